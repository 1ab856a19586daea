"""The epoch at which each run is scored. Rows never score a run at an epoch that they chose themselves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zerodl.lab.results.records import RunResult
from zerodl.specs.config import CHOSEN_EPOCHS
from zerodl.specs.metrics import VAL_LOSS, Metric, Split, watched_for
from zerodl.training.halves import FIRST_HALF
from zerodl.training.history import History, checkpoint_epochs, side_by_side

TIE_DIGITS = 9  # Equal accuracies can differ in their last bits once they are summed.


class Kept(NamedTuple):
    """`epoch` counts from 1. If the run's own validation rows chose it, `by_half` has the epochs for scoring those:
    for the first half of their blocks the one that the second chose, and the other way round."""

    epoch: int
    by_half: tuple[int, int] | None = None


def _best(watched: np.ndarray, losses: np.ndarray, watch: Metric) -> int:
    """The position of the best value. Equal accuracies go by the loss."""
    if watch.lower_is_better:
        return int(watched.argmin())
    return int(np.lexsort((losses, -watched.round(TIE_DIGITS)))[0])


def _by_own_rows(run: RunResult, history: History, watch: Metric) -> Kept:
    counts, epochs = np.array(run.data.counts[Split.VALIDATION.name]), checkpoint_epochs(history.epochs)

    def chosen_by(half: np.ndarray) -> int:
        if not counts[half].any():
            return history.epochs
        watched, losses = (history.sums[metric.name][:, half].sum(1) for metric in (watch, VAL_LOSS))
        return int(epochs[_best(watched, losses, watch)])

    own = _best(history[watch.name], history[VAL_LOSS.name], watch) + 1
    return Kept(own, (chosen_by(~FIRST_HALF), chosen_by(FIRST_HALF)))


def _by_other_folds(histories: Sequence[History], watch: Metric) -> list[Kept]:
    """For the runs of one shuffle, whose validation rows do not overlap."""

    def of_the_others(metric: Metric) -> np.ndarray:
        curves = side_by_side([history[metric.name] for history in histories])
        return (1 - np.eye(len(curves))) @ curves

    choices = zip(histories, of_the_others(watch), of_the_others(VAL_LOSS), strict=True)
    return [Kept(min(_best(watched, losses, watch) + 1, history.epochs)) for history, watched, losses in choices]


def keeps_best(metric: Metric, keep: str | None) -> bool:
    """Whether runs that kept their best weights are also scored at a chosen epoch."""
    return metric.split.held_out or keep in CHOSEN_EPOCHS


def kept_epochs(runs: Sequence[RunResult], metric: Metric, keep: str | None) -> list[Kept]:
    """For the runs of one configuration, whose key `keep` is given. A run without a history gets epoch 0."""
    kept = [Kept(run.history.epochs if run.history else 0) for run in runs]
    if not keeps_best(metric, keep):
        return kept
    shuffles: dict[int | tuple[int], dict[int, History]] = {}
    for at, run in enumerate(runs):
        if run.keep_best and run.history and not run.history.diverged:
            together = run.data.shuffle if run.data.folds > 1 else (at,)
            shuffles.setdefault(together, {})[at] = run.history
    watch = watched_for(metric, keep)
    for histories in shuffles.values():
        if len(histories) > 1:
            for at, chosen in zip(histories, _by_other_folds(list(histories.values()), watch), strict=True):
                kept[at] = chosen
        else:
            ((at, history),) = histories.items()
            kept[at] = _by_own_rows(runs[at], history, watch)
    return kept
