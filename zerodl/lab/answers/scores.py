"""One configuration's runs under one metric, as costs: numbers from 0 up, of which less is better."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np

from zerodl.data.rows import BLOCKS
from zerodl.lab.answers.kept import Kept, keeps_best, kept_epochs
from zerodl.lab.answers.margins import default_margin
from zerodl.lab.results.records import DataFacts, RunResult
from zerodl.specs.metrics import TRAIN_SECONDS, Metric, Split
from zerodl.training.halves import FIRST_HALF
from zerodl.training.history import History, checkpoint_of

Amount = TypeVar("Amount", float, np.ndarray)


def flipped(metric: Metric, value: Amount, whole: Amount | int = 1) -> Amount:
    """A score as a cost, or a cost as a score. An accuracy's cost is the share of misses, and R²'s is 1 - R²."""
    return value if metric.lower_is_better else whole - value


@dataclass(frozen=True)
class Scored:
    """Arrays have an entry for each of the `runs`, and `sums` and `counts` a column for each block of rows.

    A diverged run's cost is infinite. `guesses` are the costs of guessing, NaN where they are not known.
    """

    metric: Metric
    runs: list[RunResult]
    epochs: np.ndarray
    costs: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    guess_sums: np.ndarray
    at_best: bool  # Whether the epochs were chosen, rather than the last or the one asked for.

    @cached_property
    def seeds(self) -> np.ndarray:
        return np.array([run.seed for run in self.runs])

    @cached_property
    def guesses(self) -> np.ndarray:
        return self.guess_sums.sum(1) / self.counts.sum(1)

    @cached_property
    def diverged(self) -> np.ndarray:
        return np.isinf(self.costs)

    @cached_property
    def worst(self) -> float:
        """What a diverged run counts as: no better than guessing, nor than any run that ended soundly."""
        known = np.concatenate([self.costs, self.guesses])
        return float(known[np.isfinite(known)].max(initial=0))

    @property
    def mostly_diverged(self) -> bool:
        """Whether at least half of the runs did."""
        return bool(2 * self.diverged.sum() >= len(self.costs))

    @cached_property
    def cost(self) -> float:
        """The mean over the runs. Infinite if they mostly diverged."""
        if self.mostly_diverged:
            return np.inf
        return float(np.where(self.diverged, self.worst, self.costs).mean())

    @property
    def score(self) -> float:
        return flipped(self.metric, self.cost)

    @property
    def guess(self) -> float:
        """The score of guessing."""
        return flipped(self.metric, float(self.guesses.mean()))

    @property
    def margin(self) -> float:
        """The default, if this contender leads."""
        return self.margin_at(self.cost)

    def margin_at(self, cost: float) -> float:
        return default_margin(self.metric, cost, float(self.guesses.mean()))

    @property
    def folded(self) -> bool:
        """Whether the runs are scored on different folds of the same rows."""
        return self.metric.split is Split.VALIDATION and self.runs[0].data.folds > 1

    @cached_property
    def rows(self) -> int:
        """How many different rows the scores rest on."""
        rows = self.counts.sum(1)
        if not self.folded:
            return int(rows[0])
        _, shuffles = np.unique([run.data.shuffle for run in self.runs], return_inverse=True)
        return int(np.bincount(shuffles, rows).max())

    def guessing(self) -> Scored:
        """A contender that only guesses, on the same rows."""
        return replace(self, costs=self.guesses, sums=self.guess_sums)


@lru_cache(maxsize=1024)
def _blocks(data: DataFacts, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """The rows in each block, and the sums of guessing's scores."""
    guess = data.guess.get(metric.name, [np.nan] * BLOCKS)
    return np.array(data.counts[metric.split.name], float), np.array(guess)


def _score(history: History, metric: Metric, kept: Kept, rows: float) -> tuple[float, np.ndarray]:
    """A run's score, and its sums over the blocks."""
    if metric is TRAIN_SECONDS:
        return history.seconds, np.zeros(BLOCKS)
    score = history[metric.name][kept.epoch - 1]
    if not metric.split.held_out:
        return score, np.zeros(BLOCKS)
    sums = history.sums[metric.name]
    if kept.by_half and metric.split is Split.VALIDATION:
        first, second = (sums[checkpoint_of(epoch)] for epoch in kept.by_half)
        crossed = np.where(FIRST_HALF, first, second).astype(float)
        return crossed.sum() / rows, crossed
    return score, sums[checkpoint_of(kept.epoch)]


def _measured(run: RunResult, metric: Metric) -> bool:
    if not run.history or not run.data.rows(metric.split):
        return False
    return metric is TRAIN_SECONDS or run.history.diverged or not np.isnan(run.history[metric.name][0])


def scored(runs: Sequence[RunResult], metric: Metric, keep: str | None, epoch: int | None = None) -> Scored | None:
    """At `epoch`, or else at each run's kept one. None if no run has such a score."""
    runs = [run for run in runs if _measured(run, metric)]
    if epoch is None:
        kept = kept_epochs(runs, metric, keep)
    else:  # A run that `patience` ended stays as it ended. One that was never meant to get this far has no score.
        reached = any(run.history and run.history.epochs >= epoch for run in runs)
        runs = runs if reached else []
        kept = [Kept(min(epoch, run.history.epochs)) for run in runs if run.history]
    if not runs:
        return None
    counts, guesses = map(np.array, zip(*(_blocks(run.data, metric) for run in runs), strict=True))
    scores, sums = np.zeros(len(runs)), np.zeros((len(runs), BLOCKS))
    for at, (run, rows) in enumerate(zip(runs, counts.sum(1).tolist(), strict=True)):
        assert run.history
        scores[at], sums[at] = _score(run.history, metric, kept[at], rows)
    diverged = [bool(run.history and run.history.diverged) and metric is not TRAIN_SECONDS for run in runs]
    costs, epochs = np.where(diverged, np.inf, flipped(metric, scores)), np.array([own.epoch for own in kept])
    sums, guesses = flipped(metric, sums, counts), flipped(metric, guesses, counts)
    at_best = epoch is None and keeps_best(metric, keep) and any(run.keep_best for run in runs)
    return Scored(metric, runs, epochs, costs, sums, counts, guesses, at_best)
