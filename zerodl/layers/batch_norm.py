"""Batch normalization, from maps and column sums alone."""

from __future__ import annotations

import operator

import numpy as np

from zerodl.backends.operands import Operand
from zerodl.backends.ops import Buffer, Ops
from zerodl.backends.windows import Window
from zerodl.checks.errors import InputError
from zerodl.layers.base import BIAS, SCALE, Layer


class BatchNorm(Layer):
    """Standardizes each column over the batch, then scales and shifts it (Ioffe and Szegedy, 2015).

    If a row has several `places`, each with `width` channels, a channel is standardized over all its places.
    Evaluation uses running statistics. The constants, and the unbiased running variance, are PyTorch's.
    """

    EPS, MOMENTUM = 1e-5, 0.1

    def __init__(self, width: int, ops: Ops | None = None, places: int = 1) -> None:
        super().__init__(ops)
        self.pixels = Window((1, places), width)
        self.gamma, self.dgamma = self.parameter("gamma", (1, width), 1, SCALE)
        self.beta, self.dbeta = self.parameter("beta", (1, width), 0, BIAS)
        self.mean = self.statistics["mean"] = self.ops.buffer((1, width), 0)
        self.variance = self.statistics["variance"] = self.ops.buffer((1, width), 1)

    def _channel_sums(self, x: Buffer, out: Buffer) -> Buffer:
        if self.pixels.places > 1:
            x = self.unfold("by place", self.column_sums(x, self.buffer("sums", (1, x.shape[1]))), self.pixels)
        return self.column_sums(x, out)

    def _everywhere(self, name: str, row: Buffer) -> Buffer:
        """A number for each channel, repeated at every place."""
        if self.pixels.places == 1:
            return row
        repeated = self.ops.map(np.positive, row, out=self.buffer("repeated", (self.pixels.places, row.shape[1])))
        return self.fold(f"{name} everywhere", repeated, self.pixels)

    def forward(self, x: Buffer) -> Buffer:
        ops, x = self.ops, self.rows(x, self.pixels.width)
        if self.training:
            mean, variance = self._measure(x)
        else:
            mean, variance = self._everywhere("mean", self.mean), self.variance
        inverse_std = self.buffer("inverse_std", self.gamma.shape)
        ops.map(lambda variance: 1 / np.sqrt(variance + self.EPS), variance, out=inverse_std)
        self.inverse_std = self._everywhere("inverse_std", inverse_std)
        self.scale, shift = self._everywhere("gamma", self.gamma), self._everywhere("beta", self.beta)
        self.unit = ops.map(lambda x, m, s: (x - m) * s, x, mean, self.inverse_std, out=self.buffer("unit", x.shape))
        return ops.map(lambda u, g, b: u * g + b, self.unit, self.scale, shift, out=self.buffer("y", x.shape))

    def _measure(self, x: Buffer) -> tuple[Buffer, Buffer]:
        """The batch's mean, at every place, and its variance. They also move the running ones."""
        ops, row, count = self.ops, self.gamma.shape, x.shape[0] * self.pixels.places
        if count < 2:
            raise InputError("batch norm needs at least 2 rows in a training batch")
        self.share = self.number(1 / count)
        mean, variance = self.buffer("mean", row), self.buffer("variance", row)
        ops.map(operator.mul, self._channel_sums(x, mean), self.share, out=mean)
        center = self._everywhere("mean", mean)
        squares = ops.map(lambda x, mean: np.square(x - mean), x, center, out=self.buffer("squares", x.shape))
        ops.map(operator.mul, self._channel_sums(squares, variance), self.share, out=variance)

        def follow(
            old_mean: Operand, old_variance: Operand, mean: Operand, variance: Operand, share: Operand
        ) -> Operand:
            pairs = (old_mean, mean), (old_variance, variance / (1 - share))
            return tuple(old + self.MOMENTUM * (new - old) for old, new in pairs)

        ops.map(follow, self.mean, self.variance, mean, variance, self.share, out=(self.mean, self.variance))
        return center, variance

    def backward(self, dy: Buffer) -> Buffer:
        dy = self.rows(dy, self.pixels.width)
        weighted = self.ops.map(operator.mul, dy, self.unit, out=self.buffer("weighted", dy.shape))
        dgamma = self._everywhere("dgamma", self._channel_sums(weighted, self.dgamma))
        dbeta = self._everywhere("dbeta", self._channel_sums(dy, self.dbeta))

        def dx(
            dy: Operand,
            unit: Operand,
            gamma: Operand,
            inverse_std: Operand,
            dgamma: Operand,
            dbeta: Operand,
            share: Operand,
        ) -> Operand:
            return gamma * inverse_std * (dy - share * (dbeta + unit * dgamma))

        inputs = dy, self.unit, self.scale, self.inverse_std, dgamma, dbeta, self.share
        return self.ops.map(dx, *inputs, out=self.buffer("dx", dy.shape))
