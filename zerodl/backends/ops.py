"""The primitives that layers are written in, and their plain meaning on arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from zerodl.backends import windows
from zerodl.backends.operands import FormulaFunction
from zerodl.backends.windows import Window

Buffer: TypeAlias = Any
"""A matrix that a layer hands to the primitives: an array under `Immediate`, a `View` under `Tape`."""
COUNT = math.inf  # As a buffer's `fill`: 0, 1, 2, ... in row order.


def first_content(shape: Sequence[int], fill: float) -> np.ndarray | float:
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape) if fill == COUNT else fill


class Ops(Protocol):
    """All that a layer may do. Layers never compute, so one text serves every backend."""

    def accept(self, value: Buffer) -> Buffer:
        """Turn a caller's argument into a buffer, without a copy where it already is one."""

    def buffer(self, shape: Sequence[int], fill: float | None = None) -> Buffer:
        """Allocate. Only a buffer with a `fill` keeps its content from one step to the next."""

    def matmul(self, a: Buffer, b: Buffer, out: Buffer) -> Buffer:
        """out = a @ b. Either factor may be a `.T`."""

    def map(self, formula: FormulaFunction, *inputs: Buffer, out: Buffer) -> Buffer:
        """out = formula(*inputs), element by element. `out` may be a tuple; a row, column or cell broadcasts."""

    def columns(self, parts: Sequence[Buffer], spans: Sequence[tuple[int, int]], out: Buffer) -> Buffer:
        """out = the columns first:end of each part, side by side."""

    def row_sums(self, x: Buffer, out: Buffer) -> Buffer:
        """out = each row's sum, as one column."""

    def row_max(self, x: Buffer, out: Buffer) -> Buffer:
        """out = each row's largest number, as one column."""

    def unfold(self, x: Buffer, window: Window, out: Buffer) -> Buffer:
        """Each row of x is an image. out has a row for each image and each place of the window: the patch under it."""

    def fold(self, patches: Buffer, window: Window, out: Buffer) -> Buffer:
        """The way back from `unfold`: out = images, with each patch added where it came from."""

    def pool(self, x: Buffer, window: Window, out: Buffer, choice: Buffer | None) -> Buffer:
        """out = each channel's mean under the window, which has no padding. Given a buffer for the `choice`, it is
        the largest number instead, and choice says at which of the window's pixels that first stood."""

    def unpool(self, dy: Buffer, choice: Buffer | None, window: Window, out: Buffer) -> Buffer:
        """The way back from `pool`: out = images, with dy added at the chosen pixels, or else shared among all."""

    def softmax_loss(self, z: Buffer, labels: Buffer, dz: Buffer, loss: Buffer, hit: Buffer) -> None:
        """Per row: cross-entropy, whether the top score is the label's, and the mean loss's gradient.

        The label -1 marks a filler row, whose loss and hit are 0.
        """


class Immediate:
    """Runs each primitive at once on NumPy or CuPy arrays. Leading axes, if any, are runs."""

    def __init__(self, dtype: DTypeLike = np.float32, xp: ModuleType = np) -> None:
        self.dtype, self.xp = dtype, xp

    def accept(self, value: Buffer) -> Buffer:
        return self.xp.asarray(value, self.dtype)

    def buffer(self, shape: Sequence[int], fill: float | None = None) -> Buffer:
        return self.xp.full(tuple(shape), first_content(shape, fill or 0), self.dtype)

    def matmul(self, a: Buffer, b: Buffer, out: Buffer) -> Buffer:
        if a.shape[-1] == 1:  # An outer product, for which NumPy's matmul has only a slow loop.
            return self.xp.multiply(a, b, out=out)
        return self.xp.matmul(a, b, out=out)

    def map(self, formula: FormulaFunction, *inputs: Buffer, out: Buffer) -> Buffer:
        values = formula(*inputs)
        if not isinstance(out, tuple):
            out[...] = values[0] if isinstance(values, tuple) else values
            return out
        # A formula may hand an input through, which an earlier output would overwrite.
        values = [value.copy() if any(value is x for x in inputs) else value for value in values]
        for target, value in zip(out, values, strict=True):
            target[...] = value
        return out

    def columns(self, parts: Sequence[Buffer], spans: Sequence[tuple[int, int]], out: Buffer) -> Buffer:
        out[...] = self.xp.concatenate([x[..., first:end] for x, (first, end) in zip(parts, spans, strict=True)], -1)
        return out

    def row_sums(self, x: Buffer, out: Buffer) -> Buffer:
        out[...] = x.sum(-1, keepdims=True)
        return out

    def row_max(self, x: Buffer, out: Buffer) -> Buffer:
        out[...] = x.max(-1, keepdims=True)
        return out

    def unfold(self, x: Buffer, window: Window, out: Buffer) -> Buffer:
        windows.unfold(self.xp, x, window, out)
        return out

    def fold(self, patches: Buffer, window: Window, out: Buffer) -> Buffer:
        windows.fold(self.xp, patches, window, out)
        return out

    def pool(self, x: Buffer, window: Window, out: Buffer, choice: Buffer | None) -> Buffer:
        windows.pool(self.xp, x, window, out, choice)
        return out

    def unpool(self, dy: Buffer, choice: Buffer | None, window: Window, out: Buffer) -> Buffer:
        windows.unpool(self.xp, dy, choice, window, out)
        return out

    def softmax_loss(self, z: Buffer, labels: Buffer, dz: Buffer, loss: Buffer, hit: Buffer) -> None:
        xp = self.xp
        truth = labels == xp.arange(z.shape[-1], dtype=z.dtype)
        shifted = z - z.max(-1, keepdims=True)
        total = xp.exp(shifted, out=dz).sum(-1, keepdims=True)
        dz[...] = (dz / total - truth) / z.shape[-2]
        loss[...] = xp.where(truth, xp.log(total) - shifted, 0).sum(-1, keepdims=True)
        hit[...] = z.argmax(-1)[..., None] == labels
