"""A user's layers, each with a derived backward pass, and the same networks with written ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zerodl import activations, losses, nets
from zerodl.backends.operands import Operand
from zerodl.layers.specs import Declared


@dataclass
class Dense(nets.Layer):
    units: int

    def parameters(self, width: int) -> dict[str, Declared]:
        return {"w": nets.weight(width, self.units), "b": nets.bias(self.units)}

    def forward(self, x: Operand, w: Operand, b: Operand) -> Operand:
        return x @ w + b


class Gated(Dense):
    """Half of a product's columns gate the other half."""

    def forward(self, x: Operand, w: Operand, b: Operand) -> Operand:
        values, gates = np.split(x @ w + b, 2, axis=1)
        return values * activations.sigmoid(gates)


class Standardize(nets.LayerNorm):
    """Batch norm."""

    def forward(self, x: Operand, gamma: Operand, beta: Operand) -> Operand:
        return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5) * gamma + beta


class WrittenLayerNorm(nets.LayerNorm):
    def backward(self, dy: Operand, x: Operand, gamma: Operand, beta: Operand) -> Operand:
        centered = x - x.mean(axis=1, keepdims=True)
        std = np.sqrt((centered**2).mean(axis=1, keepdims=True) + 1e-5)
        unit, d_unit = centered / std, dy * gamma
        dx = (d_unit - d_unit.mean(axis=1, keepdims=True) - unit * (d_unit * unit).mean(axis=1, keepdims=True)) / std
        return dx, (dy * unit).sum(axis=0), dy.sum(axis=0)


def own_affine(inputs: int, outputs: int, *, hidden: tuple[int, ...]) -> nets.LayerTree:
    blocks: list[nets.LayerTree] = [[Dense(width), "relu"] for width in hidden]
    return [*blocks, Dense(outputs)]


def own_gate(inputs: int, outputs: int, *, hidden: tuple[int, ...]) -> nets.LayerTree:
    return [*(Gated(2 * width) for width in hidden), nets.Affine(outputs)]


def own_batch_norm(inputs: int, outputs: int, *, hidden: tuple[int, ...]) -> nets.LayerTree:
    blocks: list[nets.LayerTree] = [[nets.Affine(width), Standardize(), "relu"] for width in hidden]
    return [*blocks, nets.Affine(outputs)]


def written_layer_norm(inputs: int, outputs: int, *, hidden: tuple[int, ...]) -> nets.LayerTree:
    blocks: list[nets.LayerTree] = [[nets.Affine(width), WrittenLayerNorm(), "relu"] for width in hidden]
    return [*blocks, nets.Affine(outputs)]


def own_silu(x: Operand) -> Operand:
    return x / (1 + np.exp(-x))


def own_cross_entropy(scores: Operand, targets: Operand) -> Operand:
    return -(targets * losses.log_softmax(scores)).sum(axis=1)


PIECES = (own_affine, own_gate, own_batch_norm, written_layer_norm, own_silu, own_cross_entropy)
BY_NAME = {piece.__name__: piece for piece in PIECES}
