"""A classifier's layers in order, the same whether they compute at once or are recorded."""

from __future__ import annotations

import inspect
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from zerodl.backends.layout import divide_up
from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.checks.errors import InputError
from zerodl.initializers import Initializer
from zerodl.layers import Affine, Dropout, Parameter
from zerodl.networks.architecture import Architecture

WEIGHTS, ROW_ORDER, DROPOUT = range(3)  # A seed's independent random streams.
SAMPLE_ROWS = 256  # What a data-dependent initializer sees.


class Model:
    """An architecture's layers, built on `ops`. `weights` has their parameters and running statistics."""

    def __init__(self, architecture: Architecture, ops: Ops) -> None:
        self.layers: dict[str, Any] = dict(architecture.build(ops))
        self.head = architecture.loss.build(ops)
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
    return x[:: divide_up(len(x), SAMPLE_ROWS)]
