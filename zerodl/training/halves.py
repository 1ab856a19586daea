"""The weights at the epoch that each half of a run's validation rows would keep.

Rows flatter an epoch that they chose. So where there are no test rows, each half is predicted with the other's choice.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from zerodl.data.rows import BLOCKS

FIRST_HALF = np.arange(BLOCKS) % 2 == 0
HALVES = FIRST_HALF, ~FIRST_HALF
Weights = dict[str, np.ndarray]


class Best:
    """For each run, the epoch of its least cost so far. Equal costs go by the loss."""

    def __init__(self, runs: int) -> None:
        self.epoch = np.zeros(runs, int)
        self.cost, self.loss = np.full((2, runs), np.inf)

    def note(self, epoch: int, cost: np.ndarray, loss: np.ndarray, going: np.ndarray) -> np.ndarray:
        """Which runs are now at their best."""
        gained = going & ((cost < self.cost) | ((cost == self.cost) & (loss < self.loss)))
        self.epoch[gained], self.cost[gained], self.loss[gained] = epoch, cost[gained], loss[gained]
        return gained


class Halves:
    """`weights` gives a stack's present ones. `chosen` has each half's choice, named as in "half0/affine1.w"."""

    def __init__(self, runs: int, weights: Callable[[], Weights]) -> None:
        self._weights, self._bests = weights, [Best(runs) for _ in HALVES]
        self.chosen: Weights = {}

    def note(self, epoch: int, costs: np.ndarray, losses: np.ndarray, going: np.ndarray) -> None:
        """`costs` and `losses` are each run's sums over the blocks of its validation rows."""
        for number, (half, best) in enumerate(zip(HALVES, self._bests, strict=True)):
            cost, loss = costs[:, half].sum(1), losses[:, half].sum(1)
            is_empty = (cost == 0) & (loss == 0)  # As when a fold is a single group. It then keeps the last epoch.
            gained = best.note(epoch, cost, np.where(is_empty, -epoch, loss), going)
            if gained.any() or epoch == 0:
                for name, present in self._weights().items():
                    self.chosen.setdefault(f"half{number}/{name}", present)[gained] = present[gained]


def chosen_by(half: int, stored: Mapping[str, np.ndarray]) -> Weights:
    """Of a run's stored weights, those that this half chose. Empty if the halves did not choose."""
    prefix = f"half{half}/"
    return {name.removeprefix(prefix): array for name, array in stored.items() if name.startswith(prefix)}
