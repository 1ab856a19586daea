"""The ranking as rows of text, for the terminal, the page and the exported tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zerodl.checks.text import clipped
from zerodl.checks.values import show
from zerodl.lab.answers.answer import Answer, Contest, Standing
from zerodl.lab.answers.comparison import Comparison, Verdict
from zerodl.lab.answers.conditions import is_blank
from zerodl.lab.answers.findings import is_at_chance
from zerodl.lab.reporting import notation, words
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import REGRESSION, TRAIN_ACCURACY, TRAIN_LOSS, Measure, Metric, Split, metric_of

TYPED_DIGITS, KEY_DIGITS = 7, 12


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]

    def without(self, name: str) -> Table:
        kept = [at for at, own in enumerate(self.header) if own != name]
        return Table([self.header[at] for at in kept], [[row[at] for at in kept] for row in self.rows])


class Place(NamedTuple):
    """One row of the ranking. Equal scores share a `rank`, and a contender without a score has none."""

    contest: Contest
    standing: Standing
    rank: int | None


def places(answer: Answer) -> list[Place]:
    """Best first within each condition."""
    found = []
    for contest in answer.contests:
        ranks: dict[float, int] = {}
        for position, standing in enumerate(contest.standings, 1):
            rank = ranks.setdefault(standing.cost, position) if np.isfinite(standing.cost) else None
            found.append(Place(contest, standing, rank))
    return found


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


def key_digits(numbers: set[float]) -> int:
    """Numbers that look typed are shown whole. Those from `logspace` get as few digits as tell them apart."""
    if all(value == float(f"{value:.{TYPED_DIGITS}g}") for value in numbers):
        return TYPED_DIGITS
    enough = (
        digits for digits in range(3, KEY_DIGITS) if len(set(notation.column([*numbers], digits))) == len(numbers)
    )
    return next(enough, KEY_DIGITS)


def key_cells(key: str, values: Sequence[object]) -> list[str]:
    """A key's values in one notation. Where the key means nothing, the cell is empty."""
    numbers = {value for value in values if isinstance(value, float)}
    digits, exponent = key_digits(numbers), notation.needs_exponent(numbers)
    cells = []
    for value in values:
        if isinstance(value, float) or (exponent and isinstance(value, int)):
            cells.append(notation.written(value, digits, exponent))
        elif value is None:
            cells.append("" if is_blank(key, value) else "none")
        else:
            cells.append(show(value))
    return cells


def verdict(standing: Standing, results: Results) -> str:
    """A contender that never ran has the status of its runs in its place."""
    return str(standing.verdict if standing.scored else results.judged[standing.config][0].status)


def _doubt(comparison: Comparison) -> str:
    """Why a comparison is undecided, and what would settle it."""
    remedy = comparison.remedy
    assert remedy
    if comparison.seeds < 2:
        cause = "too few seeds in common"
    elif remedy.seeds:
        cause = "could be the seeds' luck"
    elif remedy.tuning:
        cause = "could be the search's luck"
    elif remedy.rows_factor:
        cause = "too close for more seeds alone"
    else:
        cause = "too close to call"
    return f"{cause}; {words.remedy(remedy, short=True)}"


def _reason(place: Place, answer: Answer) -> str:
    standing, comparison = place.standing, place.standing.comparison
    if standing.scored is None:
        return clipped(answer.results.judged[standing.config][0].error) or f"no {answer.metric.words} was measured"
    if standing.scored.mostly_diverged:
        return words.diverged(standing)
    reasons = []
    if comparison and comparison.verdict is Verdict.UNDECIDED:
        reasons.append(_doubt(comparison))
    elif comparison and comparison.verdict is Verdict.SAME:
        reasons.append(f"within {notation.number(place.contest.margin)}")
    elif comparison:
        reasons.append(f"behind in {comparison.wins} of {comparison.seeds} seeds")
    if standing.scored.diverged.any():
        reasons.append(words.diverged(standing))
    elif is_at_chance(standing.scored):
        reasons.append("no better than guessing")
    return "; ".join(reasons)


def _score_cells(standings: list[Standing]) -> list[str]:
    cells = notation.column([own.score for own in standings])
    return [cell or ("diverged" if own.scored else "") for cell, own in zip(cells, standings, strict=True)]


def _gap_cells(standings: list[Standing]) -> tuple[list[str], list[str]]:
    """How far each is behind, and the interval. Both columns share a notation."""
    comparisons = [own.comparison if np.isfinite(own.cost) else None for own in standings]
    exponent = notation.needs_exponent(end for own in comparisons if own for end in (own.behind, own.low, own.high))
    gaps = [words.behind(own, exponent) if own else "" for own in comparisons]
    return gaps, [words.span(own, exponent) if own else "" for own in comparisons]


def _runs_cell(standing: Standing, results: Results) -> str:
    statuses = Counter(run.status for run in results.judged[standing.config])
    return ", ".join(f"{count:,} {status}" for status, count in statuses.items())


def ranking_table(answer: Answer, shown: Sequence[Place]) -> Table:
    """Columns that would be empty are left out."""
    results, other = answer.results, companion(answer)
    standings = [place.standing for place in shown]
    values = [key_values(place.contest, place.standing, results) for place in shown]
    gaps, intervals = _gap_cells(standings)
    columns = {"rank": [str(place.rank or "") for place in shown]}
    columns |= {key: key_cells(key, [own[key] for own in values]) for key in ranking_keys(results)}
    columns |= {
        "verdict": [verdict(own, results) for own in standings],
        answer.metric.name: _score_cells(standings),
        "behind": gaps,
        "interval": intervals,
    }
    columns.setdefault(other.name, notation.column([beside(own, other) for own in standings]))
    columns["runs"] = [_runs_cell(own, results) for own in standings]
    columns["why"] = [_reason(place, answer) for place in shown]
    used = {name: cells for name, cells in columns.items() if any(cells)}
    return Table(list(used), [list(row) for row in zip(*used.values(), strict=True)])
