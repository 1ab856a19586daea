"""The ranking as rows of text, for the terminal and the page."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np

from zerodl.checks.values import show
from zerodl.lab.answers.answer import Answer, Contest, Standing
from zerodl.lab.reporting import words
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import REGRESSION, TRAIN_ACCURACY, TRAIN_LOSS, Measure, Metric, Split, metric_of


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def ranking_keys(results: Results) -> list[str]:
    """Conditions, then what is compared, then what was tuned; and the rate used whenever optimizers differ."""
    facts = results.facts
    keys = [*facts.conditions, *facts.compare, *facts.tuned]
    return list(dict.fromkeys([*keys, "lr"] if "optimizer" in keys else keys))


def key_values(contest: Contest, standing: Standing, results: Results) -> dict[str, object]:
    """A contender to which a condition's key means nothing shows the value that it stands under."""
    return results.values(standing.config, ranking_keys(results)) | contest.condition


def plain_measure(results: Results) -> Measure:
    """The one that is easiest to read."""
    return Measure.R2 if results.tasks == {REGRESSION} else Measure.ACCURACY


def companion(answer: Answer) -> Metric:
    """What is shown beside the ranking metric."""
    results, measure = answer.results, plain_measure(answer.results)
    if not results.has(Split.TEST):
        return TRAIN_ACCURACY if measure is Measure.ACCURACY and answer.metric is not TRAIN_ACCURACY else TRAIN_LOSS
    metric = metric_of(Split.TEST, measure)
    return metric_of(Split.TEST, Measure.LOSS) if metric is answer.metric else metric


def beside(standing: Standing, metric: Metric) -> float:
    """Another metric's mean over the sound runs, at the epochs that were scored."""
    scored = standing.scored
    runs = zip(scored.runs, scored.epochs.tolist(), strict=True) if scored else ()
    values = [run.history[metric.name][epoch - 1] for run, epoch in runs if run.history and not run.history.diverged]
    return float(np.mean(values)) if values else np.nan


def _row(contest: Contest, standing: Standing, answer: Answer, with_remedy: bool) -> list[str]:
    results, comparison = answer.results, standing.comparison
    cells = ["" if value is None else show(value) for value in key_values(contest, standing, results).values()]
    sound = np.isfinite(standing.cost)
    cells.append("diverged" if standing.scored and not sound else words.number(standing.score))
    cells += [words.behind(comparison), words.span(comparison)] if comparison and sound else ["", ""]
    cells.append(str(standing.verdict) if standing.scored else "")
    if with_remedy and comparison and comparison.remedy:
        cells[-1] += f": {words.remedy(comparison.remedy, short=True)}"
    statuses = Counter(run.status for run in results.judged[standing.config])
    runs = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    return [*cells, words.number(beside(standing, companion(answer))), runs]


def row_count(answer: Answer) -> int:
    return sum(len(contest.standings) for contest in answer.contests)


def ranking_table(answer: Answer, most: int, with_remedies: bool = False) -> Table:
    """Best first within each condition."""
    places = ((contest, standing) for contest in answer.contests for standing in contest.standings)
    rows = [_row(contest, standing, answer, with_remedies) for contest, standing in islice(places, most)]
    header = [*ranking_keys(answer.results), answer.metric.name, "behind", "interval", "verdict"]
    header += [companion(answer).name, "runs"]
    used = [at for at in range(len(header)) if any(row[at] for row in rows)]
    return Table([header[at] for at in used], [[row[at] for at in used] for row in rows])
