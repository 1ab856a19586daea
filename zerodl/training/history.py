"""What one run measured, epoch by epoch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from zerodl.specs.metrics import BY_EPOCH

if TYPE_CHECKING:
    import pandas as pd

DENSE_EPOCHS, GROWTH = 100, 1.03
NAMES = frozenset(metric.name for metric in BY_EPOCH)


def _checkpoints() -> np.ndarray:
    epochs = list(range(1, DENSE_EPOCHS + 1))
    while epochs[-1] < 1 << 48:
        epochs.append(math.ceil(epochs[-1] * GROWTH))
    return np.array(epochs)


# Sums over blocks of rows take 32 numbers where a mean takes one, so long runs keep them for these epochs and the
# last alone. The series is part of the stored formats.
CHECKPOINTS = _checkpoints()


def checkpoint_of(epoch: int) -> int:
    """The position, among a run's sums, of the first that were kept at or after `epoch` (from 1)."""
    return int(CHECKPOINTS.searchsorted(epoch))


def checkpoint_epochs(epochs: int) -> np.ndarray:
    """The epochs whose sums a run of this length keeps."""
    return np.minimum(CHECKPOINTS[: checkpoint_of(epochs) + 1], epochs)


def side_by_side(curves: Sequence[np.ndarray]) -> np.ndarray:
    """Several runs' values by epoch, as (runs, epochs). A run that has ended stays as it ended."""
    every_epoch = np.arange(max(map(len, curves)))
    return np.array([curve.take(every_epoch, mode="clip") for curve in curves])


@dataclass(eq=False)
class History(dict[str, np.ndarray]):
    """Each measured metric's value after each epoch, by name. Any other metric reads as NaN.

    `sums` has, for each held-out metric, its sums over each block of rows, as (checkpoints, BLOCKS).
    `seconds` is the run's equal share of its stack's time on training steps.
    `weights_epoch` is the epoch after which the run had the weights that it hands on.
    """

    sums: dict[str, np.ndarray]
    epochs: int
    steps: int
    seconds: float
    diverged: bool
    weights_epoch: int

    def __missing__(self, name: str) -> np.ndarray:
        if name not in NAMES:
            raise KeyError(name)
        return np.full(self.epochs, np.nan)

    def __repr__(self) -> str:
        return f"History({', '.join(self)}; epochs={self.epochs}, diverged={self.diverged})"

    def to_frame(self) -> pd.DataFrame:
        """A row for each epoch, and a column for each measured metric."""
        import pandas as pd

        return pd.DataFrame(self, index=pd.RangeIndex(1, self.epochs + 1, name="epoch"))
