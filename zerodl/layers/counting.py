"""Whole numbers on a tape of float32: a step counter, and random numbers that are a formula of counters."""

from __future__ import annotations

import numpy as np

from zerodl.backends.operands import Operand
from zerodl.backends.ops import Buffer, Ops

SPAN = 1 << 24  # float32 holds every whole number up to this.


def _scramble(bits: Operand) -> Operand:
    """MurmurHash3's 32-bit finalizer."""
    bits = (bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> np.uint32(16))


def random_number(position: Operand, key: Operand, turn: Operand) -> Operand:
    """A whole number below SPAN, hashed from three such numbers."""
    stream = _scramble(position.astype(np.uint32) + _scramble(key.astype(np.uint32)))
    bits = _scramble(stream ^ _scramble(turn.astype(np.uint32)))
    return (bits >> np.uint32(8)).astype(np.float32)


def _advance(low: Operand, high: Operand) -> Operand:
    full = low >= SPAN
    low, high = np.where(full, 1, low + 1), np.where(full, high + SPAN, high)
    return low, high, high + low


class StepCounter:
    """Counts in two parts, since a lone float32 stalls at SPAN. Beyond it, their sum is the nearest float32."""

    def __init__(self, ops: Ops) -> None:
        self.ops, self.low, self.high = ops, ops.buffer((1, 1), 0), ops.buffer((1, 1), 0)

    def advance(self, out: Buffer) -> Buffer:
        """out = the number of this step, from 1."""
        self.ops.map(_advance, self.low, self.high, out=(self.low, self.high, out))
        return out
