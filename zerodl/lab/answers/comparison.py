"""One contender against another on matched seeds: the size of its lead, an interval, and what would settle it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from zerodl.lab.answers.scores import Scored
from zerodl.lab.answers.statistics import (
    TIE_CHANCE,
    Estimate,
    Level,
    RowNoise,
    RunnersUp,
    damped,
    regret,
    row_noise,
    standard_error,
)
from zerodl.specs.metrics import REGRESSION, Measure

WILD = 0.5  # A lead of more than this share of the better cost is worth damping.
LEAST_TO_DAMP = 6  # Seeds. Fewer, once damped, too often look alike by chance.
NEARLY_EQUAL = 0.05  # Models whose losses agree within this share in every seed cannot differ much on any row.
RARE_ERROR = 5
SEED_COUNTS = (10, 20, 40, 80, 160, 320, 640)
CAUTION = 0.8  # A lead that has been noticed is more likely too large than too small.
DRIFT = 1.5  # Standard deviations by which more seeds are taken to be able to move a lead.


class Verdict(StrEnum):
    BEST = auto()  # Shown to beat all others.
    LEADER = auto()
    WORSE = auto()
    SAME = auto()  # For practical purposes: the whole interval lies within the margin.
    UNDECIDED = auto()


class Remedy(NamedTuple):
    """What would probably settle a comparison: this many seeds, or this many times the rows, or a surer tuning."""

    seeds: int | None = None
    rows_factor: float | None = None
    tuning: bool = False


class _Side(NamedTuple):
    """One contender's part in a pair. Each diverged run has been given a finite cost."""

    costs: np.ndarray
    sums: np.ndarray
    counts: np.ndarray


def _side(scored: Scored, picks: np.ndarray, worst: float) -> _Side:
    costs, sums, counts, diverged = (own[picks] for own in (scored.costs, scored.sums, scored.counts, scored.diverged))
    return _Side(np.where(diverged, worst, costs), np.where(diverged[:, None], worst * counts, sums), counts)


class Pair:
    """The lead of `first` over `second`, in costs. `searches` has the runners-up of each one's tuning."""

    def __init__(self, first: Scored, second: Scored, searches: tuple[RunnersUp, RunnersUp] = ((), ())) -> None:
        _, ours, theirs = np.intersect1d(first.seeds, second.seeds, assume_unique=True, return_indices=True)
        worst = max(first.worst, second.worst)
        self._ours, self._theirs = _side(first, ours, worst), _side(second, theirs, worst)
        self.leads, self._searches = self._theirs.costs - self._ours.costs, searches
        self.seeds, self.wins = len(ours), int((first.costs[ours] < second.costs[theirs]).sum())
        self.lead = float(self.leads.mean()) if self.seeds else np.nan
        self.only_second_diverged = bool(second.diverged[theirs].all() and not first.diverged[ours].any())
        self._second_has_no_score = second.mostly_diverged
        self._estimates: tuple[Estimate, Estimate, Estimate] | None = None
        if self.seeds < 2:
            return
        data = [(first.runs[a].data, second.runs[b].data) for a, b in zip(ours, theirs, strict=True)]
        self._same_rows = all(a.held_out == b.held_out for a, b in data)
        self._folded, self._held_out = first.folded or second.folded, first.metric.split.held_out
        self._repeats = np.array([a.shuffle for a, _ in data]) if first.folded else np.arange(self.seeds)
        self._rare = self._rare_row(first.metric.measure, first.runs[0].data.task) / min(first.rows, second.rows)
        plain = self._estimate(self.leads)
        for_low = self._damped(self.leads, self._ours.costs.mean())
        for_high = self._damped(-self.leads, self._theirs.costs.mean())
        self._estimates = (
            plain,
            plain if for_low is None else self._estimate(for_low),
            plain if for_high is None else self._estimate(-for_high),
        )

    def _rare_row(self, measure: Measure, task: str) -> float:
        """What a row too rare to have been drawn might add to the other side.

        For classes that is a miss, or a loss of 1. In regression it is an error of several times the usual.
        """
        if measure in (Measure.ACCURACY, Measure.BALANCED_ACCURACY):
            return 1.0
        size = RARE_ERROR * float(self._ours.costs.mean()) if task == REGRESSION else 1.0
        shares = abs(self.leads) / np.maximum(self._ours.costs, np.finfo(float).tiny)
        return size * min(1.0, float(shares.max()) / NEARLY_EQUAL)

    @staticmethod
    def _damped(leads: np.ndarray, scale: float) -> np.ndarray | None:
        is_wild = 0 < WILD * scale < leads.max()
        return damped(leads, scale) if is_wild and len(leads) >= LEAST_TO_DAMP else None

    def _row_noise(self, weights: np.ndarray) -> RowNoise:
        def noise(sums: np.ndarray, counts: np.ndarray) -> RowNoise:
            return row_noise(sums * weights[:, None], counts, self._repeats, self._rare * weights.mean())

        ours, theirs = self._ours, self._theirs
        if self._same_rows:
            return noise(theirs.sums - ours.sums, ours.counts)
        return noise(ours.sums, ours.counts) + noise(theirs.sums, theirs.counts)

    def _estimate(self, leads: np.ndarray) -> Estimate:
        """Of these leads, which are the pair's own or damped."""
        weights = np.divide(leads, self.leads, out=np.ones(self.seeds), where=self.leads != 0)
        apart = standard_error(self._ours.costs) + standard_error(self._ours.costs + leads)
        rows = self._row_noise(weights) if self._held_out else None
        return Estimate(float(leads.mean()), self.seeds, standard_error(leads), apart, rows, self._folded)

    def interval(self, level: Level, seeds: int | None = None) -> tuple[float, float]:
        """Where the true lead lies. With `seeds`, where that many would put it if they went on as these did."""
        if self._estimates is None:
            return -np.inf, np.inf
        plain, for_low, for_high = (own.with_seeds(seeds) if seeds else own for own in self._estimates)
        reach = plain.reach(level)
        low, high = plain.mean - reach, plain.mean + reach
        if self._estimates[1] is not self._estimates[0]:
            low = max(low, for_low.mean - for_low.reach(level))
        if self._estimates[2] is not self._estimates[0]:
            high = min(high, for_high.mean + for_high.reach(level))
        ours, theirs = self._regrets(level)
        return self.lead - math.hypot(self.lead - low, theirs), self.lead + math.hypot(high - self.lead, ours)

    def _regrets(self, level: Level) -> list[float]:
        return [regret(runners_up, level) for runners_up in self._searches]

    def verdict(self, level: Level, margin: float) -> Verdict:
        """Of the second contender."""
        if self.only_second_diverged and self.seeds > 1 and TIE_CHANCE**self.seeds < level.pair / level.looks:
            return Verdict.WORSE
        # Divergence counts as guessing, but is no match for a leader that only guesses.
        return _verdict(*self.interval(level), 0 if self._second_has_no_score else margin)

    def remedy(self, level: Level, margin: float) -> Remedy:
        if self._estimates is None:
            return Remedy(seeds=SEED_COUNTS[0])
        doubt = (1 - CAUTION) * self.lead
        for seeds in SEED_COUNTS:
            low, high = self.interval(level, seeds)
            if seeds > self.seeds and (low > doubt > 0 or _verdict(low, high, CAUTION * margin) is Verdict.SAME):
                return Remedy(seeds=seeds)
        wanted = CAUTION * max(abs(self.lead), margin - abs(self.lead))
        low, high = self.interval(level, max(self.seeds, SEED_COUNTS[-1]))
        reach = (high - low) / 2
        if np.mean(self._regrets(level)) ** 2 > reach**2 / 2:
            return Remedy(tuning=True)
        if not self._held_out or not wanted:
            return Remedy()
        return Remedy(rows_factor=(reach / wanted) ** 2) if wanted < reach < np.inf else Remedy()

    def could_settle(self, level: Level, margin: float, most_seeds: int) -> bool:
        """Whether up to this many seeds might still end the comparison. They never remove the luck of the rows."""
        if self._estimates is None or self.seeds >= most_seeds:
            return False
        low, high = self.interval(level, most_seeds)
        drift = DRIFT * self._estimates[0].unsettled
        could_differ = low + drift > 0 or high - drift < 0
        could_be_same = high - low < 2 * margin and high - drift < margin and low + drift > -margin
        return could_differ or could_be_same


def _verdict(low: float, high: float, margin: float) -> Verdict:
    if -margin <= low and high <= margin and margin > 0:
        return Verdict.SAME
    return Verdict.WORSE if low > 0 else Verdict.UNDECIDED


@dataclass(frozen=True)
class Comparison:
    """By how much a contender is behind the leader, in the metric's units, and the interval for that.

    The leader `wins` this many of the matched `seeds`. `remedy` is given where the comparison is undecided.
    """

    verdict: Verdict
    behind: float
    low: float
    high: float
    wins: int
    seeds: int
    remedy: Remedy | None


def concluded(pair: Pair, level: Level, margin: float) -> Comparison:
    verdict = pair.verdict(level, margin)
    remedy = pair.remedy(level, margin) if verdict is Verdict.UNDECIDED else None
    return Comparison(verdict, pair.lead, *pair.interval(level), pair.wins, pair.seeds, remedy)
