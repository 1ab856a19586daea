"""A network's layers in order, the same whether they compute at once or are recorded."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from zerodl.backends.layout import divide_up
from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.checks.errors import InputError
from zerodl.data.rows import Rows
from zerodl.initializers import Initializer
from zerodl.layers import Dropout, Layer, Parameter
from zerodl.layers.composite import Chain, Fork
from zerodl.layers.specs import Branches, Declared, JoinSpec, Spec
from zerodl.networks.architecture import Architecture
from zerodl.networks.heads import Labelling, head_for

WEIGHTS, ROW_ORDER, DROPOUT, LABEL_NOISE = range(4)  # A seed's independent random streams.
SAMPLE_ROWS = 256  # What a data-dependent initializer sees.


class Model:
    """An architecture's layers, built on `ops`. `weights` has their parameters and running statistics."""

    def __init__(self, architecture: Architecture, ops: Ops, labelling: Labelling = Labelling()) -> None:  # noqa: B008
        self.ops, self.chains = ops, list[Chain]()
        self.layers: dict[str, Any] = {
            name: spec.build(width, number, ops) for name, (spec, number, width) in architecture.placed.items()
        }
        self.body = self._chain(architecture.layers, iter(self.layers.values()))
        self.head = head_for(architecture.loss, architecture.outputs, labelling, ops)
        self.parameters: dict[str, Parameter] = {
            f"{name}.{part}": parameter
            for name, layer in self.layers.items()
            for part, parameter in layer.parameters.items()
        }
        self.weights: dict[str, Buffer] = {name: parameter.value for name, parameter in self.parameters.items()}
        for name, layer in self.layers.items():
            self.weights |= {f"{name}.{part}": buffer for part, buffer in layer.statistics.items()}

    def _chain(self, specs: Sequence[Spec], built: Iterator[Layer]) -> Chain:
        layers: list[Layer] = []
        for spec in specs:
            if isinstance(spec, Branches):
                branches = [self._chain(branch, built) for branch in spec.branches]
                layers.append(Fork(branches, isinstance(spec, JoinSpec), self.ops))
            else:
                layers.append(next(built))
        self.chains.append(Chain(layers))
        return self.chains[-1]

    def forward(self, x: Buffer, training: bool) -> Buffer:
        """Each row's score for each class, or its targets."""
        for layer in self.layers.values():
            layer.training = training
        return self.body.forward(x)

    def backward(self, need_dx: bool = False) -> Buffer:
        """Fill every parameter's gradient, after `head.forward`. Gives the input's, if it is needed."""
        return self.body.backward(self.head.backward(), need_dx)

    def losses(self, x: Buffer, table: Buffer, training: bool) -> Buffer:
        """What training minimizes, for each row or for the whole batch."""
        return self.head.forward(self.forward(x, training), table)[0]


def stream_keys(seed: int, stream: int, count: int = 1) -> np.ndarray:
    return np.random.SeedSequence([stream, seed]).generate_state(count, np.uint64)


@lru_cache(maxsize=64)
def needs_rows(init: Initializer) -> bool:
    return "inputs" in inspect.signature(init).parameters


def draw_weights(
    architecture: Architecture, init: Initializer, seed: int, x: np.ndarray | None
) -> dict[str, np.ndarray]:
    """The parameters whose first values are drawn. `x` holds training rows, for an initializer that looks at data."""
    rng = np.random.default_rng([WEIGHTS, seed])
    wanted = {name: spec.drawn(width) for name, (spec, _, width) in architecture.placed.items()}

    def initializer(declared: Declared) -> Initializer:
        return declared.start if callable(declared.start) else init

    def draw(declared: Declared, **inputs: np.ndarray) -> np.ndarray:
        weights = np.asarray(initializer(declared)(*declared.shape, rng, **inputs), np.float32)
        if weights.shape != declared.shape:
            raise InputError(f"the initializer gave shape {weights.shape}, not (fan_in, fan_out) = {declared.shape}")
        return weights

    if not any(needs_rows(initializer(own)) for parts in wanted.values() for own in parts.values()):
        return {f"{name}.{part}": draw(own) for name, parts in wanted.items() for part, own in parts.items()}
    if x is None:
        raise InputError("this initializer looks at data; pass some training rows as sample=")
    model, drawn = Model(architecture, Immediate()), {}
    names = {layer: name for name, layer in model.layers.items()}

    def start(layer: Layer, signal: np.ndarray) -> None:
        layer.training = not isinstance(layer, Dropout)
        for part, own in wanted[names[layer]].items():
            inputs = {"inputs": _met_by(layer, part, signal)} if needs_rows(initializer(own)) else {}
            layer.parameters[part].value[...] = drawn[f"{names[layer]}.{part}"] = draw(own, **inputs)

    model.body.forward(sample_rows(x), start)
    return drawn


def _met_by(layer: Layer, part: str, signal: np.ndarray) -> np.ndarray:
    """What an initializer is shown. Weights that no product reads are shown rows with a mean square of 1."""
    with np.errstate(all="ignore"):  # The layer's later weights are still 0.
        rows = layer.multiplied_by(part, signal)
    fan_in = layer.parameters[part].value.shape[0]
    if rows is None or rows.shape[1] != fan_in:
        return np.eye(fan_in, dtype=np.float32) * np.float32(np.sqrt(fan_in))
    return rows


def sample_rows(x: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, since data often comes sorted by class."""
    return x[:: divide_up(len(x), SAMPLE_ROWS)]


def sample_of(rows: Rows) -> Rows:
    return rows.every(divide_up(len(rows), SAMPLE_ROWS))
