"""Dropout whose random bits are a formula, so that every backend drops the same units."""

from __future__ import annotations

import operator

import numpy as np

from zerodl.backends.operands import Operand
from zerodl.backends.ops import COUNT, Buffer, Ops
from zerodl.layers.base import Layer
from zerodl.layers.counting import SPAN, random_number


def _gain(cell: Operand, key: Operand, clock: Operand, rate: Operand) -> Operand:
    return (random_number(cell, key, clock) >= rate * SPAN) * (1 / (1 - rate))


class Dropout(Layer):
    """In training, zeroes each element with probability `rate` and scales the rest to keep the mean.

    An element's fate is a hash of its position, the step's number and `key`, a whole number below 2**24.
    """

    def __init__(self, rate: float, key: int = 0, ops: Ops | None = None) -> None:
        super().__init__(ops)
        self.rate, self.key, self.clock = (self.ops.buffer((1, 1), value) for value in (rate, key, 0))

    def forward(self, x: Buffer) -> Buffer:
        x = self.ops.accept(x)
        if not self.training:
            return x
        self.ops.map(lambda clock: np.where(clock < SPAN - 1, clock + 1, 0), self.clock, out=self.clock)
        inputs = self.buffer("cells", x.shape, COUNT), self.key, self.clock, self.rate
        self.gain = self.ops.map(_gain, *inputs, out=self.buffer("gain", x.shape))
        return self.ops.map(operator.mul, x, self.gain, out=self.buffer("y", x.shape))

    def backward(self, dy: Buffer) -> Buffer:
        return self.ops.map(operator.mul, self.ops.accept(dy), self.gain, out=self.buffer("dx", self.gain.shape))
