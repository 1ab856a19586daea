"""A classifier's layers in order, the same whether they compute at once or are recorded."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from zerodl import activations
from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.checks.errors import InputError
from zerodl.initializers import Initializer
from zerodl.layers import Activate, Affine, BatchNorm, Dropout, Parameter, SoftmaxWithLoss

WEIGHTS, ROW_ORDER, DROPOUT = range(3)  # A seed's independent random streams.
SAMPLE_ROWS = 256  # What a data-dependent initializer sees.


@dataclass(frozen=True)
class Architecture:
    """`sizes` runs from the input's width to the number of classes."""

    sizes: tuple[int, ...]
    activation: activations.Activation = activations.relu
    bias: bool = True
    batch_norm: bool = False
    dropout: float = 0.0

    def __post_init__(self) -> None:
        if len(self.sizes) < 2 or not all(isinstance(size, int | np.integer) and size > 0 for size in self.sizes):
            raise InputError(f"sizes={list(self.sizes)} must be at least two positive whole numbers")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout={self.dropout} must be at least 0 and below 1")


class Model:
    """Each hidden layer is affine, batch norm, activation, dropout. The last is affine alone."""

    def __init__(self, architecture: Architecture, ops: Ops) -> None:
        self.layers: dict[str, Any] = {}
        self.head = SoftmaxWithLoss(ops)
        for number, (fan_in, width) in enumerate(pairwise(architecture.sizes), 1):
            self.layers[f"affine{number}"] = Affine(fan_in, width, architecture.bias, ops)
            if number == len(architecture.sizes) - 1:
                break
            if architecture.batch_norm:
                self.layers[f"norm{number}"] = BatchNorm(width, ops)
            self.layers[f"activation{number}"] = Activate(architecture.activation, ops)
            if architecture.dropout:
                self.layers[f"dropout{number}"] = Dropout(architecture.dropout, key=number, ops=ops)
        self.parameters: dict[str, Parameter] = {
            f"{name}.{part}": parameter
            for name, layer in self.layers.items()
            for part, parameter in layer.parameters.items()
        }
        self.weights: dict[str, Buffer] = {name: parameter.value for name, parameter in self.parameters.items()}
        for name, layer in self.layers.items():
            self.weights |= {f"{name}.{part}": buffer for part, buffer in layer.statistics.items()}

    def forward(self, x: Buffer, training: bool) -> Buffer:
        """Each row's score for each class."""
        for layer in self.layers.values():
            layer.training = training
            x = layer.forward(x)
        return x

    def backward(self) -> None:
        """Fill every parameter's gradient, after `head.forward`."""
        first, *rest = self.layers.values()
        dy = self.head.backward()
        for layer in reversed(rest):
            dy = layer.backward(dy)
        first.backward(dy, need_dx=False)


def stream_keys(seed: int, stream: int, count: int = 1) -> np.ndarray:
    return np.random.SeedSequence([stream, seed]).generate_state(count, np.uint64)


@lru_cache(maxsize=64)
def needs_rows(init: Initializer) -> bool:
    return "inputs" in inspect.signature(init).parameters


def draw_weights(
    architecture: Architecture, init: Initializer, seed: int, x: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Each affine layer's first weights. `x` holds training rows, for an initializer that looks at data."""
    rng = np.random.default_rng([WEIGHTS, seed])

    def draw(fan_in: int, fan_out: int, **inputs: np.ndarray) -> np.ndarray:
        weights = np.asarray(init(fan_in, fan_out, rng, **inputs), np.float32)
        if weights.shape != (fan_in, fan_out):
            raise InputError(f"the initializer gave shape {weights.shape}, not (fan_in, fan_out) = {fan_in, fan_out}")
        return weights

    if not needs_rows(init):
        return {f"affine{n}.w": draw(*shape) for n, shape in enumerate(pairwise(architecture.sizes), 1)}
    if x is None:
        raise InputError("this initializer looks at data; pass some training rows as sample=")
    drawn, signal = {}, sample_rows(x)
    for name, layer in Model(architecture, Immediate()).layers.items():
        if isinstance(layer, Affine):
            layer.w[...] = drawn[f"{name}.w"] = draw(*layer.w.shape, inputs=signal)
        layer.training = not isinstance(layer, Dropout)
        signal = layer.forward(signal)
    return drawn


def sample_rows(x: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, since data often comes sorted by class."""
    return x[:: -(-len(x) // SAMPLE_ROWS)]
