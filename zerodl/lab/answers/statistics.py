"""The intervals behind a verdict, as pure functions of numbers. docs/answers.md gives the reasons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.035  # Below 5%, so that the skew and ties of real scores still leave false verdicts under 5%.
FOLD_INFLATION = 2  # Folds share their training rows, which the spread over rows cannot see.
MEDIAN_TAIL = 0.025  # The chance that a median lies beyond one end of its interval.
TIE_CHANCE = 1 / 4  # Two coins land one particular way this often.


class Level(NamedTuple):
    """The chance of error that is allowed to one end of an interval.

    `pair` is for the difference of two contenders, and `single` for one contender's own mean. `looks` is how often
    the seeds may be tested, as more of them come in.
    """

    pair: float
    single: float
    looks: int = 1


def level_for(sizes: list[int], looks: int = 1) -> Level:
    """For contests with this many contenders each. Any of them might have led, so every ordered pair counts."""
    pairs = sum(size * (size - 1) for size in sizes)
    return Level(LEVEL / max(pairs, 2), LEVEL / (2 * max(sum(sizes), 2)), looks)


@lru_cache(maxsize=4096)
def t_quantile(freedom: int, tail: float) -> float:
    return float(-special.stdtrit(freedom, tail)) if freedom > 0 else np.inf


def standard_error(values: np.ndarray) -> float:
    """Of their mean."""
    offsets = values - values.mean()
    return float(np.sqrt(offsets @ offsets / (len(values) * (len(values) - 1))))


class RowNoise(NamedTuple):
    """The variance that a mean owes to which rows were drawn. `lasting` is the part that no number of seeds removes.

    `rare` is the square of what one row, too rare to have been drawn, could change.
    """

    variance: float
    lasting: float
    rare: float
    freedom: int

    def __add__(self, other: RowNoise) -> RowNoise:  # type: ignore[override]
        """For a difference of means on unrelated rows."""
        variance, lasting = self.variance + other.variance, self.lasting + other.lasting
        return RowNoise(variance, lasting, max(self.rare, other.rare), min(self.freedom, other.freedom))


def _by_repeat(values: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """The runs' rows of `values`, added up within each repeat."""
    distinct, places = np.unique(repeats, return_inverse=True)
    totals = np.zeros((len(distinct), values.shape[1]))
    np.add.at(totals, places, values)
    return totals


def row_noise(sums: np.ndarray, counts: np.ndarray, repeats: np.ndarray, rare: float) -> RowNoise:
    """From each run's sums and rows, by block. Runs with different `repeats` have seen the same rows independently."""
    blocks = int(counts.any(0).sum())
    if blocks < 2:
        return RowNoise(0.0, 0.0, rare**2, 0)
    # Centred on each repeat's mean rather than each run's, or the differences between folds would be lost.
    sums, counts = _by_repeat(sums, repeats), _by_repeat(counts, repeats)
    sizes = counts.sum(1)
    offsets = sums - counts * (sums.sum(1) / sizes)[:, None]
    together, correction = float(np.square(offsets.sum(0)).sum()), blocks / (blocks - 1)
    variance = correction * together / sizes.sum() ** 2
    # What two different repeats agree on belongs to the rows.
    pairs = sizes.sum() ** 2 - sizes @ sizes
    lasting = correction * (together - np.square(offsets).sum()) / pairs if pairs else 0.0
    return RowNoise(float(variance), float(np.clip(lasting, 0, variance)), rare**2, blocks - 1)


@dataclass(frozen=True)
class Estimate:
    """A mean lead over matched seeds.

    `paired` is its standard error, and `apart` the sum of the two contenders' own. `rows` is None for a metric
    of the training rows.
    """

    mean: float
    seeds: int
    paired: float
    apart: float
    rows: RowNoise | None = None
    folded: bool = False

    def _over_seeds(self, level: Level) -> float:
        pair, single = level.pair / level.looks, level.single / level.looks
        if self.paired <= 1e-9 * abs(self.mean):  # Equal leads have no spread to judge by.
            return 0.0 if TIE_CHANCE**self.seeds < pair else abs(self.mean) * (1 + 1e-6)
        # Among thousands of contenders, a bound for each costs less than a bound for each pair.
        return min(t_quantile(self.seeds - 1, pair) * self.paired, t_quantile(self.seeds - 1, single) * self.apart)

    def reach(self, level: Level) -> float:
        """How far the true lead may lie from the mean, on one side."""
        over_seeds, rows = self._over_seeds(level), self.rows
        if rows is None:
            return over_seeds
        if not rows.freedom:
            return np.inf
        quantile = t_quantile(rows.freedom, level.pair)
        if self.folded:  # The spread of the runs has the luck of the rows in it, so the two are not added.
            return max(over_seeds, quantile * (FOLD_INFLATION * (rows.variance + rows.rare)) ** 0.5)
        over_both = (over_seeds**2 + quantile**2 * rows.lasting) ** 0.5
        return max(over_both, quantile * (rows.variance + rows.rare) ** 0.5)

    def with_seeds(self, seeds: int) -> Estimate:
        """What this many seeds would give, if they went on as these did."""
        shrink, rows = self.seeds / seeds, self.rows
        if rows:
            rows = rows._replace(variance=rows.lasting + (rows.variance - rows.lasting) * shrink)
        root = shrink**0.5
        return replace(self, seeds=seeds, paired=self.paired * root, apart=self.apart * root, rows=rows)

    @property
    def unsettled(self) -> float:
        """The standard deviation of how far more seeds could still move the mean."""
        if self.folded and self.rows:
            return (self.rows.variance - self.rows.lasting) ** 0.5
        return self.paired


RunnersUp = Sequence[tuple[float, float]]


def regret(runners_up: RunnersUp, level: Level) -> float:
    """The most that a search may have lost by luck: what one of its other finalists could gain on its choice.

    Each is given as its gap and that gap's standard error. One more of those allows for the choice being the luckiest.
    """
    errors = 1 - special.ndtri(level.pair) if runners_up else 0.0
    return max([0.0, *(float(errors * error - gap) for gap, error in runners_up)])


def damped(leads: np.ndarray, scale: float) -> np.ndarray:
    """Leads far above `scale` count by their logarithm, so that one wild seed cannot drown the steady ones.

    No lead grows, so a mean that is shown to be above 0 here is above 0 undamped too.
    """
    return np.where(leads > 0, scale * np.log1p(np.maximum(leads, 0) / scale), leads)


def median_interval(values: np.ndarray) -> tuple[float, float, float]:
    """The median, and the order statistics that bracket it with at least 95% confidence.

    With fewer than six values no such pair exists, and the interval is their range.
    """
    ordered, count = np.sort(values), len(values)
    outside = max(0, int((special.bdtr(np.arange(count // 2), count, 0.5) <= MEDIAN_TAIL).sum()) - 1)
    middle = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    return float(middle), float(ordered[outside]), float(ordered[-1 - outside])


def side_of(leads: np.ndarray, tests: int = 1) -> int:
    """1 if matched seeds' leads are shown to be above 0, -1 if below, else 0; as one of several `tests`."""
    if len(leads) < 2:
        return 0
    estimate = Estimate(float(leads.mean()), len(leads), standard_error(leads), np.inf)
    return int(np.sign(estimate.mean)) if abs(estimate.mean) > estimate.reach(level_for([2] * tests)) else 0
