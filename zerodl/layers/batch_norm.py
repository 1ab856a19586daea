"""Batch normalization, from maps and column sums alone."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from zerodl.backends.ops import Buffer, Ops
from zerodl.checks.errors import InputError
from zerodl.layers.base import BIAS, SCALE, Layer


class BatchNorm(Layer):
    """Standardizes each column over the batch, then scales and shifts it (Ioffe and Szegedy, 2015).

    Evaluation uses running statistics. The constants, and the unbiased running variance, are PyTorch's.
    """

    EPS, MOMENTUM = 1e-5, 0.1

    def __init__(self, width: int, ops: Ops | None = None) -> None:
        super().__init__(ops)
        self.gamma, self.dgamma = self.parameter("gamma", (1, width), 1, SCALE)
        self.beta, self.dbeta = self.parameter("beta", (1, width), 0, BIAS)
        self.mean = self.statistics["mean"] = self.ops.buffer((1, width), 0)
        self.variance = self.statistics["variance"] = self.ops.buffer((1, width), 1)

    def forward(self, x: Any) -> Buffer:
        ops, row = self.ops, self.gamma.shape
        x = self.rows(x, row[1])
        self.inverse_std = self.buffer("inverse_std", row)
        mean, variance = self._measure(x) if self.training else (self.mean, self.variance)
        ops.map(lambda variance: 1 / np.sqrt(variance + self.EPS), variance, out=self.inverse_std)
        self.unit = ops.map(lambda x, m, s: (x - m) * s, x, mean, self.inverse_std, out=self.buffer("unit", x.shape))
        return ops.map(lambda u, g, b: u * g + b, self.unit, self.gamma, self.beta, out=self.buffer("y", x.shape))

    def _measure(self, x: Buffer) -> tuple[Buffer, Buffer]:
        """The batch's mean and variance, which also move the running ones."""
        ops, row, count = self.ops, self.gamma.shape, x.shape[0]
        if count < 2:
            raise InputError("batch norm needs at least 2 rows in a training batch")
        self.share = self.number(1 / count)
        mean, variance = self.buffer("mean", row), self.buffer("variance", row)
        ops.map(operator.mul, self.column_sums(x, mean), self.share, out=mean)
        squares = ops.map(lambda x, mean: np.square(x - mean), x, mean, out=self.buffer("squares", x.shape))
        ops.map(operator.mul, self.column_sums(squares, variance), self.share, out=variance)

        def follow(old_mean: Any, old_variance: Any, mean: Any, variance: Any, share: Any) -> Any:
            pairs = (old_mean, mean), (old_variance, variance / (1 - share))
            return tuple(old + self.MOMENTUM * (new - old) for old, new in pairs)

        ops.map(follow, self.mean, self.variance, mean, variance, self.share, out=(self.mean, self.variance))
        return mean, variance

    def backward(self, dy: Any) -> Buffer:
        dy = self.rows(dy, self.gamma.shape[1])
        weighted = self.ops.map(operator.mul, dy, self.unit, out=self.buffer("weighted", dy.shape))
        self.column_sums(weighted, self.dgamma)
        self.column_sums(dy, self.dbeta)

        def dx(dy: Any, unit: Any, gamma: Any, inverse_std: Any, dgamma: Any, dbeta: Any, share: Any) -> Any:
            return gamma * inverse_std * (dy - share * (dbeta + unit * dgamma))

        inputs = dy, self.unit, self.gamma, self.inverse_std, self.dgamma, self.dbeta, self.share
        return self.ops.map(dx, *inputs, out=self.buffer("dx", dy.shape))
