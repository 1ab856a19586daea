"""Networks, and all that they are made of. See docs/extending.md.

A network is a function `net(inputs, outputs, *, settings)` that returns a list of layers. Those of its settings that
are named in `NET_KEYS` get the sweep's keys. Lists may be nested, and None is left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from zerodl import activations
from zerodl.autodiff.matrix import no_gradient
from zerodl.checks.errors import InputError
from zerodl.checks.values import function_for
from zerodl.layers.custom import Layer, bias, scale, weight
from zerodl.layers.specs import ActivationSpec as Activate
from zerodl.layers.specs import AddSpec as Add
from zerodl.layers.specs import AffineSpec as Affine
from zerodl.layers.specs import BatchNormSpec as BatchNorm
from zerodl.layers.specs import DropoutSpec as Dropout
from zerodl.layers.specs import JoinSpec as Join

__all__ = ["Activate", "Add", "Affine", "BatchNorm", "Dropout", "Join", "Layer", "LayerNorm", "Times"]
__all__ += ["bias", "mlp", "no_gradient", "residual", "scale", "weight"]

Net = Callable[..., Any]


class LayerNorm(Layer):
    """Standardizes each row, then scales and shifts it (Ba et al., 2016). The constant is PyTorch's."""

    def parameters(self, width: int) -> dict[str, Any]:
        return {"gamma": scale(width), "beta": bias(width)}

    def forward(self, x: Any, gamma: Any, beta: Any) -> Any:
        centered = x - x.mean(axis=1, keepdims=True)
        variance = (centered**2).mean(axis=1, keepdims=True)
        return centered / np.sqrt(variance + 1e-5) * gamma + beta


@dataclass(frozen=True)
class Times(Layer):
    """Multiplies by a fixed number."""

    factor: float

    def forward(self, x: Any) -> Any:
        return x * self.factor


def _between(activation: activations.Choice, batch_norm: bool, layer_norm: bool, dropout: float) -> list[Any]:
    """What stands between two affine layers."""
    if batch_norm and layer_norm:
        raise InputError("layer_norm takes batch_norm's place; set only one of them")
    return [
        BatchNorm() if batch_norm else None,
        LayerNorm() if layer_norm else None,
        Activate(activation),
        Dropout(dropout),
    ]


def mlp(
    inputs: int,
    outputs: int,
    *,
    hidden: Sequence[int] = (16, 16),
    activation: activations.Choice = "relu",
    bias: bool = True,
    batch_norm: bool = False,
    layer_norm: bool = False,
    dropout: float = 0.0,
) -> list[Any]:
    """Each hidden layer is affine, norm, activation, dropout, and the last is affine alone."""
    between = _between(activation, batch_norm, layer_norm, dropout)
    return [*([Affine(width, bias), between] for width in hidden), Affine(outputs, bias)]


def residual(
    inputs: int,
    outputs: int,
    *,
    hidden: Sequence[int] = (16, 16),
    activation: activations.Choice = "relu",
    bias: bool = True,
    batch_norm: bool = False,
    layer_norm: bool = False,
    dropout: float = 0.0,
) -> list[Any]:
    """`mlp`'s layers and weights, with a path around each block that keeps the width. A block is norm, activation,
    dropout, affine, as in He et al. (2016), arXiv:1603.05027.

    Each of n such blocks adds 1 / sqrt(n) of its output, so that the signal's size does not grow with the depth.
    """
    between = _between(activation, batch_norm, layer_norm, dropout)
    if not hidden:
        return [Affine(outputs, bias)]
    paths = sum(before == width for before, width in pairwise(hidden))
    layers: list[Any] = [Affine(hidden[0], bias)]
    for before, width in pairwise(hidden):
        block = [between, Affine(width, bias)]
        layers.append(Add([], [block, Times(1 / math.sqrt(paths))]) if before == width else block)
    return [*layers, between, Affine(outputs, bias)]


BUILT_IN: dict[str, Net] = {net.__name__: net for net in (mlp, residual)}


def chosen(choice: str | Net) -> Net:
    return function_for("net", choice, BUILT_IN)
