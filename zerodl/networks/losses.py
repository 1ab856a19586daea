"""Losses: what a network's last scores mean, and how they are compared with the labels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from zerodl.backends.ops import Ops
from zerodl.layers import SoftmaxWithLoss


@dataclass(frozen=True)
class CrossEntropy:
    """The scores are the logarithms of the classes' odds."""

    def build(self, ops: Ops) -> SoftmaxWithLoss:
        return SoftmaxWithLoss(ops)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Each row's probability for each class."""
        odds = np.exp(scores - scores.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def of_blank_scores(self, outputs: int) -> float:
        """The loss of a network whose scores are all 0."""
        return math.log(outputs)


Loss = CrossEntropy
