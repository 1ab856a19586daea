"""Training a stack epoch by epoch, with the metrics of each and a judgement on divergence."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from zerodl.data.rows import Rows
from zerodl.networks.model import sample_rows

METRICS = (
    "train_loss",
    "train_accuracy",
    "val_loss",
    "val_accuracy",
    "test_loss",
    "test_accuracy",
    "full_train_accuracy",
)
HELD_OUT = METRICS[2:6]
BLOW_UP = 10  # A last loss this many times above both chance and the starting loss is divergence.


class Trainable(Protocol):
    """What `train` needs of a `Stack`."""

    epoch_steps: int

    def train(self, steps: int) -> np.ndarray: ...
    def evaluate(self, rows: Rows) -> np.ndarray: ...
    def finite(self) -> np.ndarray: ...
    def weights(self) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class History:
    """One run. `curves` is (epochs, METRICS), NaN where a metric was not measured or has no meaning.

    `groups` is (epochs, HELD_OUT, groups of rows) and holds sums over each group's rows.
    `seconds` is the run's equal share of its stack's time on training steps.
    """

    curves: np.ndarray
    groups: np.ndarray
    steps: int
    seconds: float
    diverged: bool

    def __getitem__(self, metric: str) -> np.ndarray:
        """A metric's value at each epoch."""
        return self.curves[:, METRICS.index(metric)]


def train(
    stack: Trainable,
    steps: int,
    classes: int,
    rows: Rows,
    validation: Rows | None = None,
    test: Rows | None = None,
    eval_train: bool = False,
) -> list[History]:
    """Train for `steps` steps on `rows`, the stack's own, and evaluate after each epoch."""
    sample = Rows(sample_rows(rows.x), sample_rows(rows.labels))
    start = stack.evaluate(sample)[0] / len(sample)
    runs, epochs, seconds = len(start), -(-steps // stack.epoch_steps), 0.0
    curves = np.full((runs, epochs, len(METRICS)), np.nan)
    groups = np.zeros((runs, epochs, len(HELD_OUT), start.shape[1]), np.float32)
    sound = np.ones(runs, bool)
    with np.errstate(all="ignore"):
        for epoch in range(epochs):
            began = time.perf_counter()
            curves[:, epoch, :2] = stack.train(min(stack.epoch_steps, steps - epoch * stack.epoch_steps)).T
            seconds += time.perf_counter() - began
            sound &= stack.finite() & np.isfinite(curves[:, epoch, 0])
            for at, held_out in ((0, validation), (2, test)):
                if held_out is not None:
                    groups[:, epoch, at : at + 2] = sums = stack.evaluate(held_out).swapaxes(0, 1)
                    curves[:, epoch, at + 2 : at + 4] = sums.sum(2) / len(held_out)
                    sound &= np.isfinite(curves[:, epoch, at + 2])
            if eval_train:
                curves[:, epoch, -1] = stack.evaluate(rows)[1].sum(1) / len(rows)
            curves[~sound, epoch], groups[~sound, epoch] = np.nan, np.nan
        diverged = ~sound | (curves[:, -1, 0] > BLOW_UP * np.fmax(start.sum(1), math.log(classes)))
    return [History(curves[run], groups[run], steps, seconds / runs, bool(diverged[run])) for run in range(runs)]
