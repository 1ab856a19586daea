"""Arithmetic, affine, activation and loss layers. In shapes, B is the batch size."""

from __future__ import annotations

import operator
from collections.abc import Callable

from zerodl import activations
from zerodl.backends.formulas import trace
from zerodl.backends.operands import Operand
from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.checks.errors import InputError
from zerodl.layers.base import BIAS, WEIGHT, Layer
from zerodl.specs.pieces import name_of


class Multiply(Layer):
    """z = x * y, for numbers or arrays of one shape."""

    def forward(self, x: Buffer, y: Buffer) -> Buffer:
        self.x, self.y = self.pair(x, y)
        return self.ops.map(operator.mul, self.x, self.y, out=self.buffer("z", self.x.shape))

    def backward(self, dz: Buffer) -> tuple[Buffer, Buffer]:
        out = self.buffer("dx", self.x.shape), self.buffer("dy", self.x.shape)
        return self.ops.map(lambda dz, x, y: (dz * y, dz * x), self.ops.accept(dz), self.x, self.y, out=out)


class Add(Layer):
    """z = x + y, for numbers or arrays of one shape."""

    def forward(self, x: Buffer, y: Buffer) -> Buffer:
        x, y = self.pair(x, y)
        self.shape = x.shape
        return self.ops.map(operator.add, x, y, out=self.buffer("z", self.shape))

    def backward(self, dz: Buffer) -> tuple[Buffer, Buffer]:
        out = self.buffer("dx", self.shape), self.buffer("dy", self.shape)
        return self.ops.map(lambda dz: (dz, dz), self.ops.accept(dz), out=out)


class Affine(Layer):
    """y = x @ w + b. Shapes: x (B, I); w, dw (I, O); b, db (1, O); y (B, O). All start at 0."""

    def __init__(self, fan_in: int, fan_out: int, bias: bool = True, ops: Ops | None = None) -> None:
        super().__init__(ops)
        self.w, self.dw = self.parameter("w", (fan_in, fan_out), 0, WEIGHT)
        self.b = self.db = None
        if bias:
            self.b, self.db = self.parameter("b", (1, fan_out), 0, BIAS)

    def forward(self, x: Buffer) -> Buffer:
        self.x = self.rows(x, self.w.shape[0])
        y = self.ops.matmul(self.x, self.w, self.buffer("y", (self.x.shape[0], self.w.shape[1])))
        return y if self.b is None else self.ops.map(operator.add, y, self.b, out=y)

    def backward(self, dy: Buffer, need_dx: bool = True) -> Buffer:
        dy = self.rows(dy, self.w.shape[1])
        self.ops.matmul(self.x.T, dy, self.dw)
        if self.b is not None:
            self.column_sums(dy, self.db)
        return self.ops.matmul(dy, self.w.T, self.buffer("dx", self.x.shape)) if need_dx else None


def _reads_x(slope: Callable[[Operand, Operand], Operand]) -> bool:
    try:
        return 0 in trace(slope, 2, for_compiling=False).used_inputs
    except Exception:  # With compile=false it need not be traceable, and otherwise compiling says what is wrong.
        return False


class Activate(Layer):
    """y = value(x), element by element."""

    def __init__(self, activation: activations.Choice, ops: Ops | None = None) -> None:
        super().__init__(ops)
        self.activation = activations.chosen(activation)
        # A slope that starts from x repeats much of the value's work, which compiling both into one map saves.
        self.slope_ahead = not isinstance(self.ops, Immediate) and _reads_x(self.activation.slope)

    def forward(self, x: Buffer) -> Buffer:
        self.x = self.ops.accept(x)
        self.y = self.ops.map(self.activation.value, self.x, out=self.buffer("y", self.x.shape))
        if self.slope_ahead and self.training:
            self.slope = self.ops.map(self.activation.slope, self.x, self.y, out=self.buffer("slope", self.x.shape))
        return self.y

    def backward(self, dy: Buffer) -> Buffer:
        if self.slope_ahead:
            return self.ops.map(operator.mul, dy, self.slope, out=self.buffer("dx", self.x.shape))

        def chain(dy: Operand, x: Operand, y: Operand) -> Operand:
            return dy * self.activation.slope(x, y)

        chain.__name__ = name_of(self.activation.slope)
        return self.ops.map(chain, self.ops.accept(dy), self.x, self.y, out=self.buffer("dx", self.x.shape))


class ReLU(Activate):
    def __init__(self, ops: Ops | None = None) -> None:
        super().__init__(activations.relu, ops)


class LeakyReLU(Activate):
    def __init__(self, ops: Ops | None = None) -> None:
        super().__init__(activations.leaky_relu, ops)


class Sigmoid(Activate):
    def __init__(self, ops: Ops | None = None) -> None:
        super().__init__(activations.sigmoid, ops)


class Tanh(Activate):
    def __init__(self, ops: Ops | None = None) -> None:
        super().__init__(activations.tanh, ops)


class SoftmaxWithLoss(Layer):
    """Cross-entropy of softmax(z). Shapes: z (B, classes); labels, losses and `hits` (B, 1)."""

    def forward(self, z: Buffer, labels: Buffer) -> Buffer:
        """Each row's loss."""
        z, labels = self.ops.accept(z), self.ops.accept(labels)
        if len(labels.shape) == 1:
            labels = labels[:, None]
        if labels.shape != (z.shape[0], 1):
            raise InputError(f"SoftmaxWithLoss takes one class number per row, but got shape {labels.shape}")
        self.dz, self.hits = self.buffer("dz", z.shape), self.buffer("hits", labels.shape)
        losses = self.buffer("losses", labels.shape)
        self.ops.softmax_loss(z, labels, self.dz, losses, self.hits)
        return losses

    def backward(self) -> Buffer:
        """The gradient of the batch's mean loss."""
        return self.dz
