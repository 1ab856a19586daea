"""A network's layers in order, the same whether they compute at once or are recorded."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from zerodl import activations
from zerodl.backends.layout import divide_up
from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.checks.errors import InputError
from zerodl.data.rows import Rows
from zerodl.initializers import Initializer, WithBiases
from zerodl.layers import Activate, Dropout, Layer, Parameter, Pooling
from zerodl.layers.composite import Chain, Fork
from zerodl.layers.sliding_specs import ConvSpec
from zerodl.layers.specs import AffineSpec, Branches, Declared, JoinSpec, Spec
from zerodl.networks.architecture import Architecture
from zerodl.networks.heads import Labelling, head_for

WEIGHTS, ROW_ORDER, DROPOUT, LABEL_NOISE = range(4)  # A seed's independent random streams.
SAMPLE_ROWS = 256  # What a data-dependent initializer sees.
FEWEST_SAMPLE_ROWS, SAMPLE_FLOATS = 8, 1 << 20


def _pooling_first(layers: list[Layer]) -> list[Layer]:
    """Max pooling picks the same pixels before an activation that never falls, which then has far fewer to work on."""
    ordered: list[Layer] = []
    for layer in layers:
        follows_one = ordered and isinstance(ordered[-1], Activate) and ordered[-1].activation in activations.RISING
        if follows_one and isinstance(layer, Pooling) and layer.largest:
            ordered.insert(-1, layer)
        else:
            ordered.append(layer)
    return ordered


class Model:
    """An architecture's layers, built on `ops`. `weights` has their parameters and running statistics."""

    def __init__(self, architecture: Architecture, ops: Ops, labelling: Labelling = Labelling()) -> None:  # noqa: B008
        self.ops, self.chains = ops, list[Chain]()
        self.layers: dict[str, Layer] = {
            name: spec.build(shape, number, ops) for name, (spec, number, shape) in architecture.placed.items()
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
        self.chains.append(Chain(_pooling_first(layers)))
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
def _takes(init: Initializer, name: str) -> bool:
    return name in inspect.signature(init).parameters


def needs_rows(init: Initializer) -> bool:
    return _takes(init, "inputs")


def _checked(given: ArrayLike, shape: tuple[int, ...], wanted: str) -> np.ndarray:
    array = np.asarray(given, np.float32)
    if array.shape != shape:
        raise InputError(f"the initializer gave shape {array.shape}, not {wanted} = {shape}")
    return array


def draw_weights(
    architecture: Architecture, init: Initializer, seed: int, x: np.ndarray | None
) -> dict[str, np.ndarray]:
    """The parameters whose first values are drawn. `x` holds training rows, for an initializer that looks at data."""
    rng, drawn = np.random.default_rng([WEIGHTS, seed]), {}
    wanted = {name: spec.drawn(shape) for name, (spec, _, shape) in architecture.placed.items()}

    def initializer(declared: Declared) -> Initializer:
        return declared.start if callable(declared.start) else init

    def draw(name: str, part: str, **handed: object) -> None:
        declared, spec = wanted[name][part], architecture.placed[name].spec
        if _takes(initializer(declared), "area"):
            handed["area"] = declared.area
        given = initializer(declared)(*declared.shape, rng, **handed)
        if isinstance(given, WithBiases):
            if isinstance(spec, AffineSpec | ConvSpec) and spec.bias:
                drawn[f"{name}.b"] = _checked(given.biases, declared.shape[1:], "(fan_out,)")[None]
            given = given.weights
        drawn[f"{name}.{part}"] = _checked(given, declared.shape, "(fan_in, fan_out)")

    if not any(needs_rows(initializer(own)) for parts in wanted.values() for own in parts.values()):
        for name, parts in wanted.items():
            for part in parts:
                draw(name, part)
        return drawn
    if x is None:
        raise InputError("this initializer looks at data; pass some training rows as sample=")
    model = Model(architecture, Immediate())
    names = {layer: name for name, layer in model.layers.items()}

    def start(layer: Layer, signal: np.ndarray) -> None:
        layer.training, name = not isinstance(layer, Dropout), names[layer]
        for part, own in wanted[name].items():
            inputs = {"inputs": _met_by(layer, part, signal)} if needs_rows(initializer(own)) else {}
            draw(name, part, **inputs)
            for known, parameter in layer.parameters.items():
                parameter.value[...] = drawn.get(f"{name}.{known}", parameter.value)

    model.body.forward(sample_rows(x, rows_to_sample(architecture)), start)
    return drawn


def _met_by(layer: Layer, part: str, signal: np.ndarray) -> np.ndarray:
    """What an initializer is shown. Weights that no product reads are shown rows with a mean square of 1."""
    with np.errstate(all="ignore"):  # The layer's later weights are still 0.
        rows = layer.multiplied_by(part, signal)
    fan_in = layer.parameters[part].value.shape[0]
    if rows is None or rows.shape[1] != fan_in:
        return np.eye(fan_in, dtype=np.float32) * np.float32(np.sqrt(fan_in))
    return rows


def rows_to_sample(architecture: Architecture) -> int:
    """A convolution sees many patches in each row, so it needs fewer rows, and has room for fewer."""
    if len(architecture.shape) == 1:
        return SAMPLE_ROWS
    return max(FEWEST_SAMPLE_ROWS, min(SAMPLE_ROWS, SAMPLE_FLOATS // architecture.row_floats))


def sample_rows(x: np.ndarray, count: int = SAMPLE_ROWS) -> np.ndarray:
    """Evenly spaced rows, since data often comes sorted by class."""
    return x[:: divide_up(len(x), count)]


def sample_of(rows: Rows, count: int = SAMPLE_ROWS) -> Rows:
    return rows.every(divide_up(len(rows), count))
