"""Results as pandas tables, and as `ranking.csv`, `runs.csv` and `curves.csv`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from zerodl.lab.answers.answer import Answer, Contest, Standing, default_metric
from zerodl.lab.answers.kept import kept_epochs
from zerodl.lab.config.naming import varying
from zerodl.lab.reporting import standings, words
from zerodl.lab.results.records import Results
from zerodl.lab.spreadsheet import as_text
from zerodl.specs.metrics import BY_EPOCH, Measure, Metric, Split


def _column(cells: Sequence[object], safe: bool) -> pd.api.extensions.ExtensionArray:
    """Whole numbers with gaps stay whole. `safe` makes users' text harmless to a spreadsheet."""
    kinds = {type(cell) for cell in cells}
    dtype = "object" if len(kinds - {type(None)}) > 1 else None
    if kinds == {int, type(None)}:
        dtype = "Int64"
    return pd.Series(list(map(as_text, cells)) if safe else cells, dtype=dtype).array


def _metric_names(results: Results) -> list[str]:
    """The task's usual metrics, measured or not, and those that are only measured when they are wanted."""
    some = [run.history for runs in results.judged.values() for run in runs if run.history]

    def is_shown(metric: Metric) -> bool:
        if metric.split is Split.FULL_TRAIN or metric.measure is Measure.BALANCED_ACCURACY:
            return any(not np.isnan(history[metric.name]).all() for history in some if metric.name in history)
        return any(metric.applies_to(task) for task in results.tasks)

    return [metric.name for metric in BY_EPOCH if is_shown(metric)]


def _run_keys(results: Results, safe: bool) -> pd.DataFrame:
    """What tells the runs apart: every key that varies, the rate whenever optimizers do, seed, fold and phase."""
    keys, runs = varying(results.configs), results.runs
    if "optimizer" in keys and "lr" not in keys:
        keys.append("lr")
    owners, every = np.array([run.config for run in runs]), range(len(results.configs))
    columns = {key: _column([results.value(at, key) for at in every], safe)[owners] for key in keys}
    columns["seed"] = np.array([run.seed for run in runs])
    if any(data.folds > 1 for data in results.data):
        columns["fold"] = _column([run.data.fold if run.data.folds > 1 else None for run in runs], safe)
    if results.facts.tuned:
        columns["phase"] = ["search" if run.searching else "judge" for run in runs]
    return pd.DataFrame(columns)


def _kept_epochs(results: Results) -> list[int]:
    metric, epochs = default_metric(results), dict[int, int]()
    for at, runs in [*results.judged.items(), *results.searched.items()]:
        kept = kept_epochs(runs, metric, results.configs[at].get("keep"))
        epochs |= {id(run): own.epoch for run, own in zip(runs, kept, strict=True)}
    return [epochs[id(run)] for run in results.runs]


def runs(results: Results, safe: bool = False) -> pd.DataFrame:
    histories, epochs = [run.history for run in results.runs], _kept_epochs(results)
    columns = {
        "status": [str(run.status) for run in results.runs],
        "steps": [history.steps if history else 0 for history in histories],
        "train_seconds": [history.seconds if history else np.nan for history in histories],
        "stack_size": [run.stack_size for run in results.runs],
        "reused": [run.reused for run in results.runs],
        "kept_epoch": _column([epoch or None for epoch in epochs], safe),
    }
    for name in _metric_names(results):
        columns[name] = [own[name][epoch - 1] if own else np.nan for own, epoch in zip(histories, epochs, strict=True)]
    return _run_keys(results, safe).assign(**columns, error=_column([run.error for run in results.runs], safe))


def curves(results: Results, safe: bool = False) -> pd.DataFrame:
    histories = [run.history for run in results.runs]
    lengths = np.array([history.epochs if history else 0 for history in histories])
    owners = np.repeat(np.arange(len(lengths)), lengths)
    epochs = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners] + 1
    epoch_steps = np.array([run.epoch_steps for run in results.runs])[owners]
    all_steps = np.array([history.steps if history else 0 for history in histories])[owners]
    columns = {"epoch": epochs, "step": np.minimum(epochs * epoch_steps, all_steps)}
    for name in _metric_names(results):
        columns[name] = np.concatenate([np.zeros(0), *(history[name] for history in histories if history)])
    return _run_keys(results, safe).iloc[owners].reset_index(drop=True).assign(**columns)


def _ranking_row(contest: Contest, standing: Standing, answer: Answer) -> dict[str, object]:
    scored, comparison, other = standing.scored, standing.comparison, standings.companion(answer)
    compared = comparison and np.isfinite(standing.cost)
    note = "" if scored else "no run ended"
    if comparison and comparison.remedy:
        note = words.remedy(comparison.remedy, short=True)
    return standings.key_values(contest, standing, answer.results) | {
        "score": standing.score,
        "verdict": str(standing.verdict),
        "behind": comparison.behind if comparison and compared else np.nan,
        "behind_low": comparison.low if comparison and compared else np.nan,
        "behind_high": comparison.high if comparison and compared else np.nan,
        "margin": contest.margin,
        "guessing": scored.guess if scored else np.nan,
        other.name: standings.beside(standing, other),
        "seeds": len(scored.runs) if scored else 0,
        "diverged": int(scored.diverged.sum()) if scored else 0,
        "note": note,
    }


def ranking(answer: Answer, safe: bool = False) -> pd.DataFrame:
    rows = [_ranking_row(contest, standing, answer) for contest in answer.contests for standing in contest.standings]
    return pd.DataFrame({name: _column([row[name] for row in rows], safe) for name in rows[0]})


def write(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False, lineterminator="\n")
