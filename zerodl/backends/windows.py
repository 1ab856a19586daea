"""A window that slides over images, and what the primitives that use one mean on arrays.

An image is one row of a matrix: line after line, with each pixel's channels side by side. A sequence is an image of
one line.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from types import ModuleType

from zerodl.backends.operands import DeviceArray

Pair = tuple[int, int]  # Down, and across.


@dataclass(frozen=True)
class Window:
    """It covers `kernel` pixels of an image of `size`, and moves by `stride`. `padding` zeros surround the image."""

    size: Pair
    channels: int
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)

    @property
    def padded(self) -> Pair:
        return self.size[0] + 2 * self.padding[0], self.size[1] + 2 * self.padding[1]

    @property
    def steps(self) -> Pair:
        """How many places it has down, and how many across. Pixels left over at the far edges are never covered."""
        down, across = ((self.padded[axis] - self.kernel[axis]) // self.stride[axis] + 1 for axis in (0, 1))
        return down, across

    @property
    def places(self) -> int:
        return self.steps[0] * self.steps[1]

    @property
    def area(self) -> int:
        return self.kernel[0] * self.kernel[1]

    @property
    def patch(self) -> int:
        """How many numbers it covers at once."""
        return self.area * self.channels

    @property
    def width(self) -> int:
        """How many numbers an image has."""
        return self.size[0] * self.size[1] * self.channels


def _taps(padded: DeviceArray, window: Window) -> Iterator[DeviceArray]:
    """For each pixel of the kernel, a view of what it meets at every place: (..., down, across, channels)."""
    (down, across), (stride_down, stride_across) = window.steps, window.stride
    for top, left in product(*map(range, window.kernel)):
        lines = slice(top, top + down * stride_down, stride_down)
        yield padded[..., lines, left : left + across * stride_across : stride_across, :]


def _canvas(xp: ModuleType, images: DeviceArray, window: Window) -> tuple[DeviceArray, DeviceArray]:
    """Zeros in the shape of the padded images, and the view of them that leaves the padding out."""
    canvas = xp.zeros((*images.shape[:-1], *window.padded, window.channels), images.dtype)
    (top, left), (height, width) = window.padding, window.size
    return canvas, canvas[..., top : top + height, left : left + width, :]


def _taps_of(xp: ModuleType, x: DeviceArray, window: Window) -> list[DeviceArray]:
    canvas, inside = _canvas(xp, x, window)
    inside[...] = x.reshape(inside.shape)
    return list(_taps(canvas, window))


def unfold(xp: ModuleType, x: DeviceArray, window: Window, out: DeviceArray) -> None:
    out[...] = xp.concatenate(_taps_of(xp, x, window), axis=-1).reshape(out.shape)


def fold(xp: ModuleType, patches: DeviceArray, window: Window, out: DeviceArray) -> None:
    canvas, inside = _canvas(xp, out, window)
    by_tap = patches.reshape(*out.shape[:-1], *window.steps, window.area, window.channels)
    for number, tap in enumerate(_taps(canvas, window)):
        tap += by_tap[..., number, :]
    out[...] = inside.reshape(out.shape)


def pool(xp: ModuleType, x: DeviceArray, window: Window, out: DeviceArray, choice: DeviceArray | None) -> None:
    first, *others = _taps_of(xp, x, window)
    if choice is None:
        out[...] = (sum(others, first) / window.area).reshape(out.shape)
        return
    largest, chosen = first, xp.zeros_like(first)
    for number, tap in enumerate(others, 1):
        chosen = xp.where(tap > largest, number, chosen)
        largest = xp.maximum(largest, tap)
    out[...], choice[...] = largest.reshape(out.shape), chosen.reshape(out.shape)


def unpool(xp: ModuleType, dy: DeviceArray, choice: DeviceArray | None, window: Window, out: DeviceArray) -> None:
    canvas, inside = _canvas(xp, out, window)
    for number, tap in enumerate(_taps(canvas, window)):
        share = dy / window.area if choice is None else xp.where(choice == number, dy, 0)
        tap += share.reshape(tap.shape)
    out[...] = inside.reshape(out.shape)
