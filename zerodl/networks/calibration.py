"""Taking label smoothing back out of a model's probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zerodl.backends.operands import Operand

FLOORS = (0.3, 0.1, 0.03, 1.0)  # The first is used where there are no rows to choose by.
POWERS = np.geomspace(1 / 2, 2, 15).tolist()
POWER_PRIOR = 0.5  # The standard deviation of the power's logarithm. A few easy rows must not make a model certain.
MOST_CELLS = 1 << 16


@dataclass(frozen=True)
class Calibration:
    """Smoothing teaches a network to give each class `share` more than it has earned, so that is taken off again.

    A network misses its mark a little, so the rest is bent to stay positive: where nothing would be left, `floor`
    shares are. It is then raised to `power`, as a temperature does. The order of a row's classes never changes.
    """

    share: float
    floor: float = FLOORS[0]
    power: float = 1.0

    def weights(self, probabilities: Operand) -> Operand:
        """A formula, whose results are in proportion to the calibrated probabilities."""
        earned = probabilities / self.share - 1
        return np.exp(self.power * np.arcsinh(earned / (2 * self.floor)))

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        weights = self.weights(probabilities.astype(float))
        return (weights / weights.sum(1, keepdims=True)).astype(probabilities.dtype)


def fitted(smoothing: float, probabilities: np.ndarray, labels: np.ndarray) -> Calibration:
    """The likeliest floor and power for these held-out rows, of which there may be none."""
    share, step = smoothing / probabilities.shape[1], 1 + probabilities.size // MOST_CELLS
    probabilities, labels = probabilities[::step].astype(float), labels[::step]

    def cost(calibration: Calibration) -> float:
        of_truth = calibration(probabilities)[np.arange(len(labels)), labels]
        return float((np.log(calibration.power) / POWER_PRIOR) ** 2 / 2 - np.log(of_truth).sum())

    return min((Calibration(share, floor, power) for floor in FLOORS for power in POWERS), key=cost)
