"""Which of a search's trials is best, going by a few noisy runs of each."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zerodl.lab.answers.scores import Scored, flipped, scored
from zerodl.lab.answers.statistics import standard_error
from zerodl.lab.results.records import RunResult
from zerodl.specs.config import Config
from zerodl.specs.metrics import TRAIN_LOSS, VAL_ACCURACY, VAL_BALANCED_ACCURACY, VAL_LOSS, Metric, watched_for
from zerodl.training.history import side_by_side

ACCURACIES = VAL_ACCURACY, VAL_BALANCED_ACCURACY
STRETCH = 1 / 4  # Of the epochs.
MOST_LUCK = 4  # In standard errors. A best epoch that stands out by more than this from its stretch is no luck.
CLOSE = 1 / 2  # Of a standard error.
FURTHER_GAIN = 1.5  # The doublings that remain gain less than the last one did, each.
WILD_GAP = 3  # A finalist's bad seed counts up to this many times the median gap.


def _luck_of_rows(metric: Metric, cost: float, rows: int) -> float:
    """About the standard error of a cost. A row's loss or error varies by about as much as its mean."""
    variance = max(0.0, cost * (1 - cost)) if metric in ACCURACIES else cost**2
    return math.sqrt(variance / rows)


def _cost_curves(runs: Sequence[RunResult], metric: Metric) -> np.ndarray:
    return side_by_side([flipped(metric, run.history[metric.name]) for run in runs if run.history])


def _over_best_stretch(watched: np.ndarray, costs: np.ndarray, epochs: int) -> np.ndarray:
    """Each run's mean cost over that many epochs in a row, chosen by the mean of the `watched` curves."""
    first = sliding_window_view(watched.mean(0), epochs).mean(1).argmin()
    return costs[:, first : first + epochs].mean(1)


def steadied(runs: Sequence[RunResult], metric: Metric, keep: str | None) -> Scored | None:
    """As `scored`, but where the best epoch is kept, over the best stretch of epochs.

    On a few seeds the best epoch is largely luck, most of all at a high rate, and fresh seeds do not repeat it.
    """
    own = scored(runs, metric, keep)
    if own is None or not own.at_best or own.mostly_diverged:
        return own
    sound = [run for run, diverged in zip(own.runs, own.diverged, strict=True) if not diverged]
    watched, curves = _cost_curves(sound, watched_for(metric, keep)), _cost_curves(sound, metric)
    at_best = _over_best_stretch(watched, curves, 1)
    steady = _over_best_stretch(watched, curves, max(1, round(STRETCH * curves.shape[1])))
    luck = MOST_LUCK * _luck_of_rows(metric, at_best.mean(), own.rows)
    costs = own.costs.copy()
    costs[~own.diverged] = steady if steady.mean() <= at_best.mean() + luck else at_best + luck
    return replace(own, costs=costs)


def promise(run: RunResult, metric: Metric) -> float:
    """The loss that a short run might reach in full, if it went on as in its second half."""
    if run.history is None or run.history.diverged:
        return np.inf
    losses = run.history[(VAL_LOSS if metric.split.held_out else TRAIN_LOSS).name]
    return float(losses[-1] - FURTHER_GAIN * (losses[(len(losses) - 1) // 2] - losses[-1]))


def cost_of(own: Scored | None) -> float:
    return own.cost if own else np.inf


def best_first(found: Mapping[Config, Scored | None]) -> list[Config]:
    """On few rows an accuracy is coarse and mostly luck, and choosing by it would fit that luck. So the trials
    that are close to the best accuracy go by their loss."""
    order = sorted(found, key=lambda config: cost_of(found[config]))
    top = found[order[0]]
    if top is None or top.metric not in ACCURACIES or np.isinf(top.cost):
        return order
    limit = top.cost + CLOSE * _luck_of_rows(top.metric, top.cost, top.rows) + 1e-9
    close = {config: own for config in order if (own := found[config]) and own.cost <= limit}
    by_loss = sorted(close, key=lambda config: cost_of(steadied(close[config].runs, VAL_LOSS, config.keep)))
    return by_loss + order[len(close) :]


def gaps_behind(finalists: Mapping[Config, Scored | None]) -> dict[Config, tuple[float, float]]:
    """How far each other sound finalist is behind the first, and the standard error of that.

    A few seeds tell little of a variance, so each is averaged with the median of all finalists'.
    """
    winner = next(iter(finalists.values()))
    if winner is None or winner.diverged.any() or len(winner.costs) < 2:
        return {}
    gaps = {
        config: own.costs - winner.costs
        for config, own in finalists.items()
        if own and own is not winner and not own.diverged.any() and len(own.costs) == len(winner.costs)
    }
    if not gaps:
        return {}
    cap = WILD_GAP * np.median(np.abs(list(gaps.values())))
    gaps = {config: np.minimum(own, cap or np.inf) for config, own in gaps.items()}
    variances = {config: standard_error(own) ** 2 for config, own in gaps.items()}
    typical = float(np.median(list(variances.values())))
    return {config: (float(own.mean()), math.sqrt((variances[config] + typical) / 2)) for config, own in gaps.items()}
