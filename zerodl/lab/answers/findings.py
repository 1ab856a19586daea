"""What a reader must know besides the order: whether anything learned, and whether training was long enough."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from zerodl.lab.answers.comparison import Pair
from zerodl.lab.answers.margins import default_margin
from zerodl.lab.answers.scores import Scored
from zerodl.lab.answers.statistics import Level
from zerodl.specs.metrics import TRAIN_LOSS, Measure, Metric, Split, metric_of

LUCK = 0.05  # How often a lone contender that has learned nothing may pass for one that has.
LAST_STRETCH = 1 / 5  # Of the epochs, over which a gain means that training was cut short.
RISE = 0.05  # A held-out loss that ends this share above its lowest has overfitted.


class Kind(Enum):
    NOT_LEARNED = auto()  # No better than guessing.
    NOT_SHOWN_TO_LEARN = auto()  # Better than guessing, but perhaps by luck.
    STILL_IMPROVING = auto()
    OVERFITS = auto()


@dataclass(frozen=True)
class Finding:
    """Where it is about a curve, `metric` went from `before` at `epoch` to `after` at the last one."""

    kind: Kind
    metric: Metric
    before: float = np.nan
    after: float = np.nan
    epoch: int = 0


def is_at_chance(scored: Scored) -> bool:
    guess = float(scored.guesses.mean())
    return not np.isnan(guess) and scored.cost > guess - scored.margin_at(guess)


def against_chance(scored: Scored, contenders: int) -> Finding | None:
    guess = scored.guesses.mean()
    if np.isnan(guess) or np.isinf(scored.cost):
        return None
    if is_at_chance(scored):
        return Finding(Kind.NOT_LEARNED, scored.metric)
    # The leader was picked for its good score, but contenders on the same rows share much of their luck.
    tail = LUCK / contenders**0.5
    pair, level = Pair(scored, scored.guessing()), Level(tail, tail)
    if pair.seeds > 1 and pair.interval(level)[0] <= 0:
        return Finding(Kind.NOT_SHOWN_TO_LEARN, scored.metric)
    return None


def mean_curve(scored: Scored, metric: Metric, epochs: int | None) -> np.ndarray:
    """Over the sound runs, as far as the shortest of them goes."""
    histories = [run.history for run in scored.runs if run.history and not run.history.diverged]
    length = min(history.epochs for history in histories)
    return np.mean([history[metric.name][: min(length, epochs or length)] for history in histories], axis=0)


def of_curves(scored: Scored, epoch: int | None) -> Iterator[Finding]:
    """An accuracy is judged by its loss, which is smoother."""
    if np.isinf(scored.cost) or scored.metric.measure is Measure.TIME:
        return
    split = scored.metric.split if scored.metric.split.held_out else Split.TRAIN
    loss = scored.metric if scored.metric.lower_is_better else metric_of(split, Measure.LOSS)
    curve, training = mean_curve(scored, loss, epoch), mean_curve(scored, TRAIN_LOSS, epoch)
    if len(curve) < 2:
        return
    lowest, earlier = int(curve.argmin()), len(curve) - 1 - max(1, round(LAST_STRETCH * len(curve)))
    margin = default_margin(loss, curve[lowest], float(scored.guesses.mean()))
    if curve[: earlier + 1].min() - curve[-1] > margin:
        yield Finding(Kind.STILL_IMPROVING, loss, curve[earlier], curve[-1], earlier + 1)
    elif curve[-1] - curve[lowest] > max(margin, RISE * curve[lowest]) and training[-1] < training[lowest]:
        yield Finding(Kind.OVERFITS, loss, curve[lowest], curve[-1], lowest + 1)
