"""Layers made of layers: one after another, or side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from zerodl.backends.operands import Operand
from zerodl.backends.ops import Buffer, Ops
from zerodl.layers.base import Layer
from zerodl.layers.basic import Affine
from zerodl.layers.sliding import Convolution
from zerodl.layers.traced import Traced

Visit = Callable[[Layer, Buffer], None]


def _sum(first: Operand, *others: Operand) -> Operand:
    return sum(others, first)


class Chain:
    """After the passes, `outputs` and `passed` have each layer's output, and the gradient of its input."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers
        self.outputs: dict[Layer, Buffer] = {}
        self.passed: dict[Layer, Buffer] = {}

    @property
    def learns(self) -> bool:
        return any(map(_learns, self.layers))

    def forward(self, x: Buffer, visit: Visit | None = None) -> Buffer:
        """`visit` is shown each plain layer with its input, before the layer runs."""
        for layer in self.layers:
            if isinstance(layer, Fork):
                x = layer.forward(x, visit)
                continue
            if visit:
                visit(layer, x)
            x = self.outputs[layer] = layer.forward(x)
        return x

    def backward(self, dy: Buffer, need_dx: bool = True) -> Buffer:
        """Unless it `need_dx`, the pass ends at the first layer that has parameters."""
        layers = list(self.layers)
        while layers and not need_dx and not _learns(layers[0]):
            del layers[0]
        for layer in reversed(layers):
            if layer is layers[0] and isinstance(layer, Affine | Convolution | Traced | Fork):
                dy = layer.backward(dy, need_dx)
            else:
                dy = layer.backward(dy)
            self.passed[layer] = dy
        return dy


class Fork(Layer):
    """Gives its input to each branch, and adds their outputs, or if it `joins` puts them side by side."""

    def __init__(self, branches: Sequence[Chain], joins: bool, ops: Ops) -> None:
        super().__init__(ops)
        self.branches, self.joins = branches, joins

    def forward(self, x: Buffer, visit: Visit | None = None) -> Buffer:
        parts = [branch.forward(x, visit) for branch in self.branches]
        self.widths = [part.shape[1] for part in parts]
        if not self.joins:
            return self.ops.map(_sum, *parts, out=self.buffer("y", parts[0].shape))
        return self.join(parts, self.buffer("y", (x.shape[0], sum(self.widths))))

    def _share(self, dy: Buffer, branch: int) -> Buffer:
        if not self.joins:
            return dy
        first, width = sum(self.widths[:branch]), self.widths[branch]
        return self.ops.columns([dy], [(first, first + width)], self.buffer(f"dy {branch}", (dy.shape[0], width)))

    def backward(self, dy: Buffer, need_dx: bool = True) -> Buffer:
        parts = [branch.backward(self._share(dy, at), need_dx) for at, branch in enumerate(self.branches)]
        return self.ops.map(_sum, *parts, out=self.buffer("dx", parts[0].shape)) if need_dx else None


def _learns(layer: Layer) -> bool:
    if isinstance(layer, Fork):
        return any(branch.learns for branch in layer.branches)
    return bool(layer.parameters)
