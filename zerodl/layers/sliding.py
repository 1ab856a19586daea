"""Layers that slide a window over images or sequences. Each row is one image, with its channels last."""

from __future__ import annotations

from zerodl.backends.ops import Buffer, Ops
from zerodl.backends.windows import Window
from zerodl.layers.base import Layer
from zerodl.layers.basic import Affine


class Convolution(Layer):
    """One affine layer, applied to the patch under the `window` at each of its places.

    Shapes: x (B, window.width); w (window.patch, channels); b (1, channels); y (B, window.places * channels).
    """

    def __init__(self, window: Window, channels: int, bias: bool = True, ops: Ops | None = None) -> None:
        super().__init__(ops)
        self.window, self.pixels = window, Window(window.steps, channels)
        self.affine = Affine(window.patch, channels, bias, self.ops)
        self.parameters = self.affine.parameters

    def multiplied_by(self, name: str, x: Buffer) -> Buffer:
        return self.unfold("patches", x, self.window)

    def forward(self, x: Buffer) -> Buffer:
        patches = self.unfold("patches", self.rows(x, self.window.width), self.window)
        return self.fold("y", self.affine.forward(patches), self.pixels)

    def backward(self, dy: Buffer, need_dx: bool = True) -> Buffer:
        by_pixel = self.unfold("dy", self.rows(dy, self.pixels.width), self.pixels)
        dpatches = self.affine.backward(by_pixel, need_dx)
        return self.fold("dx", dpatches, self.window) if need_dx else None


class Pooling(Layer):
    """Each channel's `largest` number under the window, or else its mean. Of equal numbers, the first is chosen."""

    def __init__(self, window: Window, largest: bool = True, ops: Ops | None = None) -> None:
        super().__init__(ops)
        self.window, self.largest = window, largest

    def forward(self, x: Buffer) -> Buffer:
        x = self.rows(x, self.window.width)
        shape = x.shape[0], self.window.places * self.window.channels
        self.choice = self.buffer("choice", shape) if self.largest else None
        return self.ops.pool(x, self.window, self.buffer("y", shape), self.choice)

    def backward(self, dy: Buffer) -> Buffer:
        dy = self.ops.accept(dy)
        return self.ops.unpool(dy, self.choice, self.window, self.buffer("dx", (dy.shape[0], self.window.width)))


class Flatten(Layer):
    """An image is a row already, so only the layers after this one see a difference."""

    def forward(self, x: Buffer) -> Buffer:
        return self.ops.accept(x)

    def backward(self, dy: Buffer) -> Buffer:
        return self.ops.accept(dy)
