"""What all layers share: their primitives, parameters and buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.backends.windows import Window
from zerodl.checks.errors import InputError

WEIGHT, BIAS, SCALE = "weight", "bias", "scale"  # The usual kinds of parameter.


class Parameter(NamedTuple):
    """Learning rates may differ by `kind`, and only weights decay."""

    value: Buffer
    gradient: Buffer
    kind: str


class Layer:
    # Each kind of layer has its own arguments for these.
    forward: Callable[..., Buffer]
    backward: Callable[..., Buffer]
    training = True  # Batch norm and dropout act differently when this is False.

    def __init__(self, ops: Ops | None = None) -> None:
        self.ops = ops or Immediate()
        self.parameters: dict[str, Parameter] = {}
        self.statistics: dict[str, Buffer] = {}  # Learned without a gradient, and saved with the weights.
        self._buffers: dict[str, Buffer] = {}

    def buffer(self, name: str, shape: Sequence[int], fill: float | None = None) -> Buffer:
        """The buffer of this name, allocated again only when the shape changes."""
        if name not in self._buffers or self._buffers[name].shape != tuple(shape):
            self._buffers[name] = self.ops.buffer(shape, fill)
        return self._buffers[name]

    def parameter(self, name: str, shape: Sequence[int], fill: float, kind: str) -> tuple[Buffer, Buffer]:
        value, gradient = self.ops.buffer(shape, fill), self.ops.buffer(shape)
        self.parameters[name] = Parameter(value, gradient, kind)
        return value, gradient

    def filled(self, shape: tuple[int, int], fill: float) -> Buffer:
        """A constant matrix."""
        return self.buffer(f"{shape} of {fill}", shape, fill)

    def number(self, value: float) -> Buffer:
        return self.filled((1, 1), value)

    def column_sums(self, x: Buffer, out: Buffer) -> Buffer:
        return self.ops.matmul(self.filled((1, x.shape[0]), 1), x, out)

    def join(self, parts: Sequence[Buffer], out: Buffer) -> Buffer:
        """out = the parts, side by side."""
        return self.ops.columns(parts, [(0, part.shape[1]) for part in parts], out)

    def unfold(self, name: str, x: Buffer, window: Window) -> Buffer:
        return self.ops.unfold(x, window, self.buffer(name, (x.shape[0] * window.places, window.patch)))

    def fold(self, name: str, patches: Buffer, window: Window) -> Buffer:
        return self.ops.fold(patches, window, self.buffer(name, (patches.shape[0] // window.places, window.width)))

    def multiplied_by(self, name: str, x: Buffer) -> Buffer:
        """The rows that meet the weights `name` in a product, when the layer is given `x`. None if there are none."""
        return x

    def rows(self, x: Buffer, width: int) -> Buffer:
        x = self.ops.accept(x)
        if len(x.shape) != 2 or x.shape[1] != width:
            raise InputError(f"{type(self).__name__} takes rows of {width} numbers, but got shape {x.shape}")
        return x

    def pair(self, x: Buffer, y: Buffer) -> tuple[Buffer, Buffer]:
        x, y = self.ops.accept(x), self.ops.accept(y)
        if x.shape != y.shape:
            raise InputError(f"{type(self).__name__} takes two inputs of one shape, but got {x.shape} and {y.shape}")
        return x, y
