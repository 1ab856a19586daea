"""Networks, and all that they are made of. See docs/extending.md.

A network is a function `net(inputs, outputs, *, settings)` that returns a list of layers. Those of its settings that
are named in `NET_KEYS` get the sweep's keys. Lists may be nested, and None is left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from zerodl import activations
from zerodl.autodiff.matrix import no_gradient
from zerodl.backends.operands import Operand
from zerodl.checks.errors import InputError
from zerodl.checks.values import as_tuple, function_for, require
from zerodl.layers.custom import Layer, bias, scale, weight
from zerodl.layers.sliding_specs import ConvSpec as Conv
from zerodl.layers.sliding_specs import FlattenSpec as Flatten
from zerodl.layers.sliding_specs import MaxPoolSpec as MaxPool
from zerodl.layers.sliding_specs import MeanPoolSpec as MeanPool
from zerodl.layers.specs import ActivationSpec as Activate
from zerodl.layers.specs import AddSpec as Add
from zerodl.layers.specs import AffineSpec as Affine
from zerodl.layers.specs import BatchNormSpec as BatchNorm
from zerodl.layers.specs import Declared, Spec
from zerodl.layers.specs import DropoutSpec as Dropout
from zerodl.layers.specs import JoinSpec as Join
from zerodl.specs.pieces import RANGES

__all__ = ["Activate", "Add", "Affine", "BatchNorm", "Dropout", "Join", "Layer", "LayerNorm", "Times"]
__all__ += ["Conv", "Flatten", "MaxPool", "MeanPool", "bias", "no_gradient", "scale", "weight"]
__all__ += ["cnn", "deep_convnet", "lenet5", "mlp", "mnist1d_cnn", "mnist1d_mlp", "residual", "simple_convnet"]
__all__ += ["Features", "ScaledAffine", "table"]

LayerTree: TypeAlias = "Spec | Layer | activations.Activation | str | Sequence[LayerTree] | None"
"""A layer, an activation or its name, or a list of such trees."""
Net = Callable[..., LayerTree]
FIRST_FREQUENCY, FIRST_HEIGHT = 0.1, 0.3  # Of `Features`, whose inputs have a deviation of about 1.


class LayerNorm(Layer):
    """Standardizes each row, then scales and shifts it (Ba et al., 2016). The constant is PyTorch's."""

    def parameters(self, width: int) -> dict[str, Declared]:
        return {"gamma": scale(width), "beta": bias(width)}

    def forward(self, x: Operand, gamma: Operand, beta: Operand) -> Operand:
        centered = x - x.mean(axis=1, keepdims=True)
        variance = (centered**2).mean(axis=1, keepdims=True)
        return centered / np.sqrt(variance + 1e-5) * gamma + beta


@dataclass(frozen=True)
class Times(Layer):
    """Multiplies by a fixed number."""

    factor: float

    def forward(self, x: Operand) -> Operand:
        return x * self.factor


@dataclass(frozen=True)
class ScaledAffine(Layer):
    """x @ w / sqrt(fan_in) + b, for weights that start with a deviation of 1, as under init=normal.

    Adam moves each weight by about its rate, so this way one rate suits layers of every width.
    """

    width: int
    start: float | None = None  # Of weights and biases alike. None draws them.

    def parameters(self, width: int) -> dict[str, Declared]:
        biases = bias(self.width, "normal" if self.start is None else self.start)
        return {"w": weight(width, self.width, self.start), "b": biases}

    def forward(self, x: Operand, w: Operand, b: Operand) -> Operand:
        return x @ w * (1 / math.sqrt(x.shape[1])) + b


def _wave(turns: Operand) -> Operand:
    """Two parabolas that follow a sine closely, at a small part of its cost."""
    offset = turns - np.floor(turns) - 0.5
    return 16 * offset * (0.5 - abs(offset))


def _frequencies(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, FIRST_FREQUENCY, (rows, columns))


def _phases(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((rows, columns))


@dataclass(frozen=True)
class Features(Layer):
    """Each column times a learned scale, and beside it so many learned `waves` of it.

    The scales let a network turn useless columns down. The waves let it follow one column's bends and steps, as trees
    do (Gorishniy et al., 2022). Their frequencies and phases learn at the rate of biases.
    """

    waves: int

    def parameters(self, width: int) -> dict[str, Declared]:
        if not self.waves:
            return {"scales": scale(width)}
        count = self.waves * width
        waves = {"frequencies": bias(count, _frequencies), "phases": bias(count, _phases)}
        return {"scales": scale(width), "heights": scale(count, FIRST_HEIGHT), **waves}

    def forward(
        self, x: Operand, scales: Operand, heights: Operand = None, frequencies: Operand = None, phases: Operand = None
    ) -> Operand:
        if not self.waves:
            return x * scales
        turns = np.hstack([x] * self.waves) * frequencies + phases
        return np.hstack([x * scales, _wave(turns) * heights])


def _between(activation: activations.Choice, batch_norm: bool, layer_norm: bool, dropout: float) -> list[LayerTree]:
    """What stands between two affine layers."""
    if batch_norm and layer_norm:
        raise InputError("layer_norm takes batch_norm's place; set only one of them")
    return [
        BatchNorm() if batch_norm else None,
        LayerNorm() if layer_norm else None,
        Activate(activation),
        Dropout(dropout),
    ]


def _each_followed_by(between: LayerTree, layers: Sequence[LayerTree]) -> list[LayerTree]:
    return [[layer, between] for layer in layers]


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
) -> list[LayerTree]:
    """Each hidden layer is affine, norm, activation, dropout, and the last is affine alone."""
    between = _between(activation, batch_norm, layer_norm, dropout)
    return [*_each_followed_by(between, [Affine(width, bias) for width in hidden]), Affine(outputs, bias)]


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
) -> list[LayerTree]:
    """`mlp`'s layers and weights, with a path around each block that keeps the width. A block is norm, activation,
    dropout, affine, as in He et al. (2016), arXiv:1603.05027.

    Each of n such blocks adds 1 / sqrt(n) of its output, so that the signal's size does not grow with the depth.
    """
    between = _between(activation, batch_norm, layer_norm, dropout)
    if not hidden:
        return [Affine(outputs, bias)]
    paths = sum(before == width for before, width in pairwise(hidden))
    layers: list[LayerTree] = [Affine(hidden[0], bias)]
    for before, width in pairwise(hidden):
        block: LayerTree = [between, Affine(width, bias)]
        if before == width:
            layers.append(Add([], [block, Times(1 / math.sqrt(paths))]))
        else:
            layers.append(block)
    return [*layers, between, Affine(outputs, bias)]


def table(
    inputs: int,
    outputs: int,
    *,
    waves: int = 4,
    hidden: Sequence[int] = (64, 64, 64),
    activation: activations.Choice = "selu",
    batch_norm: bool = False,
    layer_norm: bool = False,
    dropout: float = 0.0,
) -> list[LayerTree]:
    """The network of `zerodl fit`, after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024). Its last layer starts
    at 0, so that it first predicts what guessing would."""
    between = _between(activation, batch_norm, layer_norm, dropout)
    features = Features(require("waves", waves, RANGES["waves"]))
    body = _each_followed_by(between, [ScaledAffine(width) for width in hidden])
    return [features, *body, ScaledAffine(outputs, start=0.0)]


def _pooling(pool: str | None) -> MaxPool | MeanPool | None:
    choices = {"max": MaxPool(), "mean": MeanPool(), "none": None, None: None}
    if pool not in choices:
        raise InputError(f"pool={pool} must be max, mean or none")
    return choices[pool]


def cnn(
    inputs: int,
    outputs: int,
    *,
    channels: int | Sequence[int] = (8, 16),
    kernel: int = 3,
    stride: int = 1,
    padding: int = 1,
    pool: str | None = "max",
    hidden: Sequence[int] = (16, 16),
    activation: activations.Choice = "relu",
    bias: bool = True,
    batch_norm: bool = False,
    layer_norm: bool = False,
    dropout: float = 0.0,
) -> list[LayerTree]:
    """For each of `channels`: a convolution, norm, activation, pooling of size 2, and dropout. Then `mlp`'s layers."""
    between = _between(activation, batch_norm, layer_norm, dropout)
    *active, drop = between
    blocks: list[LayerTree] = []
    for count in as_tuple(channels):
        blocks.append([Conv(count, kernel, stride, padding, bias), active, _pooling(pool), drop])
    dense = _each_followed_by(between, [Affine(width, bias) for width in hidden])
    return [blocks, Flatten(), *dense, Affine(outputs, bias)]


def lenet5(
    inputs: int,
    outputs: int,
    *,
    activation: activations.Choice = "relu",
    batch_norm: bool = False,
    dropout: float = 0.0,
) -> list[LayerTree]:
    """The usual modern form of the network of LeCun et al. (1998), with max pooling."""
    net = partial(cnn, channels=(6, 16), kernel=5, padding=0, hidden=(120, 84))
    return net(inputs, outputs, activation=activation, batch_norm=batch_norm, dropout=dropout)


def simple_convnet(
    inputs: int,
    outputs: int,
    *,
    activation: activations.Choice = "relu",
    batch_norm: bool = False,
    dropout: float = 0.0,
) -> list[LayerTree]:
    """Chapter 7 of Saitoh's "Deep Learning from Scratch"."""
    net = partial(cnn, channels=30, kernel=5, padding=0, hidden=(100,))
    return net(inputs, outputs, activation=activation, batch_norm=batch_norm, dropout=dropout)


def deep_convnet(
    inputs: int,
    outputs: int,
    *,
    activation: activations.Choice = "relu",
    batch_norm: bool = False,
    dropout: float = 0.5,
) -> list[LayerTree]:
    """Chapter 8 of the same book. Its dropout follows the 50 units, and the scores too."""
    active = _between(activation, batch_norm, layer_norm=False, dropout=0)
    layers: list[LayerTree] = []
    for channels, padding in ((16, 1), (32, 2), (64, 1)):
        layers += [Conv(channels, padding=1), active, Conv(channels, padding=padding), active, MaxPool()]
    return [*layers, Flatten(), Affine(50), active, Dropout(dropout), Affine(outputs), Dropout(dropout)]


def mnist1d_mlp(
    inputs: int,
    outputs: int,
    *,
    activation: activations.Choice = "relu",
    batch_norm: bool = False,
    dropout: float = 0.0,
) -> list[LayerTree]:
    """From Greydanus and Kobak, "Scaling down deep learning with MNIST-1D"."""
    active = _between(activation, batch_norm, layer_norm=False, dropout=dropout)
    return [Affine(100), active, Add([], [Affine(100), active]), Affine(outputs)]


def mnist1d_cnn(
    inputs: int,
    outputs: int,
    *,
    activation: activations.Choice = "relu",
    batch_norm: bool = False,
    dropout: float = 0.0,
) -> list[LayerTree]:
    """From the same paper."""
    active = _between(activation, batch_norm, layer_norm=False, dropout=dropout)
    convolutions = [Conv(25, kernel, stride=2, padding=1) for kernel in (5, 3, 3)]
    return [*_each_followed_by(active, convolutions), Flatten(), Affine(outputs)]


BUILT_IN: dict[str, Net] = {
    net.__name__: net
    for net in (mlp, residual, table, cnn, lenet5, simple_convnet, deep_convnet, mnist1d_mlp, mnist1d_cnn)
}


def chosen(choice: str | Net) -> Net:
    return function_for("net", choice, BUILT_IN)
