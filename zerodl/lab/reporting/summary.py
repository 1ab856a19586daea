"""What the terminal and the page both say, as plain rows and sentences."""

from __future__ import annotations

from collections import Counter

import numpy as np

from zerodl.lab.config.schema import show
from zerodl.lab.reporting.ranking import Ranking, in_words, scores
from zerodl.lab.results import Results


def number(value: float) -> str:
    return "" if np.isnan(value) else "diverged" if np.isinf(value) else f"{value:.4g}"


def companion(results: Results, metric: str) -> str:
    """The accuracy shown beside the ranking metric."""
    part = "test" if all(about["rows"]["test"] for about in results.about) else "train"
    return f"{part}_loss" if metric == f"{part}_accuracy" else f"{part}_accuracy"


def ranking_table(results: Results, ranking: Ranking, most: int) -> tuple[list[str], list[list[str]]]:
    """Header and rows, best first. Configurations without a score come last."""
    keys = results.axes + ["lr"] * ("optimizer" in results.axes and "lr" not in results.axes)
    other = companion(results, ranking.metric)
    beside = scores(results, other, ranking.epoch)[0]
    entries = {entry.config: entry for entry in ranking.entries}
    rows = []
    for at in [*entries, *(at for at in range(len(results.configs)) if at not in entries)][:most]:
        runs, entry = results.members[at], entries.get(at)
        cells = ["" if results.value(at, key) is None else show(results.value(at, key)) for key in keys]
        if entry:
            known, verdict = beside[runs][~np.isnan(beside[runs])], entry.verdict
            interval = f"{number(entry.low)} to {number(entry.high)}" if entry.low != entry.high else ""
            cells += [number(entry.median), interval, number(np.median(known)) if len(known) else ""]
            cells.append("best" if verdict is None else "worse" if verdict.decided else "inconclusive")
        else:
            cells += [""] * 4
        rows.append(
            [
                *cells,
                ", ".join(f"{count:,} {status}" for status, count in Counter(results.status[runs].tolist()).items()),
            ]
        )
    return [
        *keys,
        ranking.metric,
        "95% interval" if len(results.members[0]) > 5 else "range",
        other,
        "verdict",
        "runs",
    ], rows


def problems(results: Results) -> list[str]:
    """Diverged runs, then failed and skipped ones by cause."""
    lines = []
    if count := int((results.status == "diverged").sum()):
        lines.append(f"{count:,} of {len(results.status):,} runs diverged; they rank last.")
    causes = Counter(
        zip(results.status[results.epochs == 0].tolist(), results.error[results.epochs == 0].tolist(), strict=True)
    )
    for (status, error), count in causes.most_common(10):
        lines.append(f"{count:,} run{'s' * (count > 1)} {status}: {results.facts['errors'][error]}")
    return lines + [f"runs.csv has {len(causes) - 10:,} more causes."] * (len(causes) > 10)


def saved_model(results: Results) -> str | None:
    if not (model := results.facts["model"]):
        return None
    which = f"{model['label']}, " * bool(results.axes)
    return f"model.npz holds the best run by {in_words(model['metric'])}: {which}seed {model['seed']}."


def findings(results: Results) -> list[tuple[int, str, str]]:
    """(configuration, its name by what matters at the start, the finding) for each diagnosed one."""
    starts = ("init", "activation", "hidden", "depth", "batch_norm", "bias", "data", "sweep")
    keys = [key for key in results.axes if key.split(".")[0] in starts]
    return [
        (at, results.label(at, keys), about["layers"]["finding"])
        for at, about in enumerate(results.about)
        if "layers" in about
    ]
