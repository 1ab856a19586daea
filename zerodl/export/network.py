"""A network's forward step as ONNX. It is read from the tape, so it knows the primitives and none of the layers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zerodl.backends.formulas import trace
from zerodl.backends.ops import first_content
from zerodl.backends.tape import Op, Tape, View
from zerodl.backends.windows import Window
from zerodl.export.graph import Graph, Tensor
from zerodl.networks.model import Model
from zerodl.networks.network import Network

BATCH = 2**31 - 1  # A prime that no layer is as wide as, so the sizes that grow with the batch can be told.


class Patches(NamedTuple):
    """What `unfold` would give. The product that reads it becomes a convolution, so it is never stored."""

    images: Tensor
    window: Window


class _Reader:
    """Has a method for each primitive of a forward step."""

    def __init__(self, graph: Graph, x: Tensor, weights: dict[View, np.ndarray]) -> None:
        self.graph, self.x, self.weights = graph, x, weights
        self.tensors: dict[View, Tensor] = {}
        self.patches: dict[View, Patches] = {}

    def _spread(self, x: Tensor | np.ndarray, view: View) -> Tensor:
        """Repeated up to the view's shape."""
        if view.rows % BATCH:
            return self.graph.node("Expand", x, np.array(view.shape))
        rows = self.graph.node("Mul", self.graph.node("Shape", self.x, end=1), np.array([view.rows // BATCH]))
        return self.graph.node("Expand", x, self.graph.node("Concat", rows, np.array([view.cols]), axis=0))

    def _state(self, view: View) -> Tensor:
        if view in self.weights:
            return self.graph.constant(self.weights[view])
        assert view.fill is not None
        return self._spread(np.array(first_content(view.shape, view.fill), np.float32), view)

    def read(self, view: View) -> Tensor:
        if view.base not in self.tensors:
            self.tensors[view.base] = self._state(view.base)
        tensor = self.tensors[view.base]
        return self.graph.node("Transpose", tensor) if view.flipped else tensor

    def _slide(self, operator: str, x: Tensor, window: Window, *weights: np.ndarray) -> Tensor:
        """ONNX has the channels first, where we have them last."""
        images = self.graph.node(
            "Transpose", self.graph.reshape(x, -1, *window.size, window.channels), perm=(0, 3, 1, 2)
        )
        slid = self.graph.node(
            operator, images, *weights, kernel_shape=window.kernel, strides=window.stride, pads=window.padding * 2
        )
        return self.graph.node("Transpose", slid, perm=(0, 2, 3, 1))

    def unfold(self, op: Op) -> list[Tensor]:
        assert op.window
        self.patches[op.outputs[0]] = Patches(self.read(op.inputs[0]), op.window)
        return []

    def matmul(self, op: Op) -> list[Tensor]:
        left, right = op.inputs
        if left not in self.patches:
            return [self.graph.node("MatMul", self.read(left), self.read(right))]
        images, window = self.patches[left]
        kernels = self.weights[right].reshape(*window.kernel, window.channels, -1).transpose(3, 2, 0, 1)
        return [self.graph.reshape(self._slide("Conv", images, window, kernels), -1, right.cols)]

    def fold(self, op: Op) -> list[Tensor]:
        assert op.window and op.window.area == 1, "a forward step only folds pixels back into rows"
        return [self.graph.reshape(self.read(op.inputs[0]), -1, op.window.width)]

    def pool(self, op: Op) -> list[Tensor]:
        assert op.window
        operator = "MaxPool" if len(op.outputs) == 2 else "AveragePool"
        return [self.graph.reshape(self._slide(operator, self.read(op.inputs[0]), op.window), -1, op.outputs[0].cols)]

    def map(self, op: Op) -> list[Tensor]:
        assert op.formula
        formula = trace(op.formula, len(op.inputs), for_compiling=False)
        results = self.graph.steps(formula, [self.read(view) for view in op.inputs])
        shapes = [op.inputs[at].shape for at in formula.used_inputs]
        if len(results) == 1 and tuple(np.max([(1, 1), *shapes], axis=0)) == op.outputs[0].shape:
            return results
        return [self._spread(result, view) for result, view in zip(results, op.outputs, strict=True)]

    def columns(self, op: Op) -> list[Tensor]:
        parts = []
        for view, (first, end) in zip(op.inputs, op.spans, strict=True):
            whole = self.read(view)
            parts.append(whole if end - first == view.cols else self.graph.columns(whole, range(first, end)))
        return [self.graph.join(parts)]

    def row_sums(self, op: Op) -> list[Tensor]:
        return [self.graph.node("ReduceSum", self.read(op.inputs[0]), np.array([1]))]

    def row_max(self, op: Op) -> list[Tensor]:
        return [self.graph.node("ReduceMax", self.read(op.inputs[0]), axes=[1])]


def forward(graph: Graph, network: Network, x: Tensor) -> Tensor:
    """From encoded rows to each class's score, or each standardized target."""
    tape = Tape()
    model, rows = Model(network.architecture, tape), tape.buffer((BATCH, network.architecture.inputs))
    scores = model.forward(rows, training=False)
    reader = _Reader(graph, x, {view: network.weights[name] for name, view in model.weights.items()})
    reader.tensors[rows] = x
    for op in tape.cut():
        reader.tensors.update(zip(op.outputs, getattr(reader, op.kind)(op), strict=False))
    return reader.read(scores)
