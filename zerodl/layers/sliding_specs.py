"""The specs of convolution, pooling and flattening. They slide along a sequence or over an image, as they are given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from zerodl import initializers
from zerodl.backends.ops import Ops
from zerodl.backends.windows import Pair, Window
from zerodl.checks import values
from zerodl.checks.errors import InputError
from zerodl.layers import Convolution, Flatten, Layer, Pooling
from zerodl.layers.base import WEIGHT
from zerodl.layers.specs import Declared, LayerSpec, own_initializer
from zerodl.specs.config import checked
from zerodl.specs.shapes import Shape, in_words, width_of

Extent = int | tuple[int, ...]  # One number for every axis, or (down, across).


def _extent(name: str, given: object, least: int) -> Extent:
    sizes = [values.require(name, size, values.Whole(least)) for size in values.as_tuple(values.plain(given))]
    if len(sizes) not in (1, 2):
        raise InputError(f"{name}={values.show(given)} must be one whole number, or two: down and across")
    return sizes[0] if len(sizes) == 1 else tuple(sizes)


def _pair(extent: Extent, shape: Shape, across_lines: int) -> Pair:
    """A sequence has one line, across which the window does as `across_lines` says."""
    is_image = len(shape) == 3
    if isinstance(extent, int):
        return (extent if is_image else across_lines), extent
    if not is_image:
        raise InputError(f"{list(extent)} is a size for images, but the layer is given {in_words(shape)}")
    return extent[0], extent[1]


def _window(what: str, shape: Shape, kernel: Extent, stride: Extent, padding: Extent) -> Window:
    if len(shape) == 1:
        raise InputError(
            f"{what} slides over images or sequences, but is given {in_words(shape)}; see docs/convolutions.md"
        )
    size = (shape[0], shape[1]) if len(shape) == 3 else (1, shape[0])
    window = Window(size, shape[-1], _pair(kernel, shape, 1), _pair(stride, shape, 1), _pair(padding, shape, 0))
    if min(window.steps) < 1:
        with_padding = f", with a padding of {values.show(padding)}" if padding else ""
        raise InputError(f"{what} of size {values.show(kernel)} does not fit on {in_words(shape)}{with_padding}")
    return window


def _shape_after(window: Window, before: Shape, channels: int) -> Shape:
    return (*window.steps, channels) if len(before) == 3 else (window.steps[1], channels)


@dataclass(frozen=True, eq=False)
class ConvSpec(LayerSpec):
    """A convolution that gives this many `channels`. `init` takes the place of the run's initializer for this layer."""

    kind = "conv"
    channels: int
    kernel: Extent = 3
    stride: Extent = 1
    padding: Extent = 0
    bias: bool = True
    init: str | initializers.Initializer | None = None

    def __post_init__(self) -> None:
        self._set(channels=values.require("channels", self.channels, values.Whole(1)), bias=checked("bias", self.bias))
        self._set(kernel=_extent("kernel", self.kernel, 1), stride=_extent("stride", self.stride, 1))
        self._set(padding=_extent("padding", self.padding, 0))
        self._set(init=own_initializer(self.init))

    def window(self, shape: Shape) -> Window:
        return _window("a convolution", shape, self.kernel, self.stride, self.padding)

    def shape_after(self, shape: Shape) -> Shape:
        return _shape_after(self.window(shape), shape, self.channels)

    def drawn(self, shape: Shape) -> dict[str, Declared]:
        window = self.window(shape)
        return {"w": Declared((window.patch, self.channels), own_initializer(self.init), WEIGHT, window.area)}

    def uses(self, shape: Shape) -> int:
        return self.window(shape).places

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        return Convolution(self.window(shape), self.channels, self.bias, ops)


@dataclass(frozen=True, eq=False)
class PoolSpec(LayerSpec):
    """With no `stride`, it moves by its own `size`."""

    largest: ClassVar[bool]
    size: Extent = 2
    stride: Extent | None = None

    def __post_init__(self) -> None:
        self._set(size=_extent("size", self.size, 1))
        self._set(stride=self.size if self.stride is None else _extent("stride", self.stride, 1))

    def window(self, shape: Shape) -> Window:
        return _window("pooling", shape, self.size, self.stride or self.size, 0)

    def shape_after(self, shape: Shape) -> Shape:
        return _shape_after(self.window(shape), shape, shape[-1])

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        return Pooling(self.window(shape), self.largest, ops)


class MaxPoolSpec(PoolSpec):
    kind, largest = "max_pool", True


class MeanPoolSpec(PoolSpec):
    kind, largest = "mean_pool", False


@dataclass(frozen=True, eq=False)
class FlattenSpec(LayerSpec):
    """Makes plain columns of an image or a sequence. An affine layer does that by itself."""

    kind = "flatten"

    def shape_after(self, shape: Shape) -> Shape:
        return (width_of(shape),)

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        return Flatten(ops)
