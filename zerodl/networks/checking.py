"""`check_gradients`: a backward pass against central differences of its forward pass."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from zerodl import initializers
from zerodl.backends.ops import Immediate
from zerodl.checks.errors import InputError
from zerodl.data.rows import as_features
from zerodl.layers import (
    Add,
    Affine,
    BatchNorm,
    Convolution,
    Dropout,
    Layer,
    Multiply,
    Parameter,
    Pooling,
    SoftmaxWithLoss,
)
from zerodl.nets import LayerTree
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import Model, draw_weights
from zerodl.networks.network import Network, flat_rows, rows_for
from zerodl.specs.metrics import REGRESSION
from zerodl.specs.shapes import Shape, width_of

STEP, DIRECTIONS = 1e-6, 5
ROWS, WIDTH = 6, 4  # Of the random input, where none is given.
JITTER = 0.1  # Moves the parameters off 0, where kinks lie and where a wrong gradient may vanish too.
SMALLEST = 1e-4  # Gradients below this share of the objective are rounding error.
EXACT = Immediate(np.float64)
Pairs = dict[str, tuple[np.ndarray, np.ndarray]]  # By name: a live array, and the gradient that was computed for it.


class GradientErrors(dict[str, float]):
    """Each gradient's relative error, by name. Right ones are near 1e-8, and wrong ones rarely below 1e-2."""

    TOLERANCE = 1e-4

    @property
    def worst(self) -> float:
        return float(np.max(list(self.values())))

    @property
    def ok(self) -> bool:
        return self.worst < self.TOLERANCE

    def __bool__(self) -> bool:
        """So that `assert check_gradients(...)` means what it seems to."""
        return self.ok


def _errors(objective: Callable[[], float], pairs: Pairs, rng: np.random.Generator) -> GradientErrors:
    """The median over directions, since one of them may happen to cross a kink."""
    floor, errors = SMALLEST * max(abs(objective()), 1), GradientErrors()
    for name, (value, gradient) in pairs.items():
        start, claimed, measured = value.copy(), np.zeros(DIRECTIONS), np.zeros(DIRECTIONS)
        for at in range(DIRECTIONS):
            direction = rng.normal(size=value.shape)
            value[...] = start + STEP * direction
            above = objective()
            value[...] = start - STEP * direction
            claimed[at], measured[at] = np.vdot(gradient, direction), (above - objective()) / (2 * STEP)
        value[...] = start
        size = max(np.median(abs(claimed)), np.median(abs(measured)), floor)
        errors[name] = float(np.median(abs(claimed - measured)) / size)
    return errors


def _rewind(layers: Iterable[Layer]) -> None:
    """Dropout then drops the same units in every pass."""
    for layer in layers:
        if isinstance(layer, Dropout):
            layer.clock[...] = 0


def _jitter(parameters: Mapping[str, Parameter], rng: np.random.Generator) -> None:
    for parameter in parameters.values():
        parameter.value[...] += JITTER * rng.normal(size=parameter.value.shape) / np.sqrt(len(parameter.value))


def _pairs(
    inputs: Mapping[str, np.ndarray], gradients: Iterable[np.ndarray], parameters: Mapping[str, Parameter]
) -> Pairs:
    pairs = {name: (x, dx.copy()) for (name, x), dx in zip(inputs.items(), gradients, strict=True)}
    return pairs | {name: (own.value, own.gradient.copy()) for name, own in parameters.items()}


def _arrays_in(value: object) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Layer):
        yield from _arrays_in(vars(value))
    elif isinstance(value, dict):
        yield from _arrays_in(list(value.values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _arrays_in(item)


def _input(x: ArrayLike | None, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    if x is None:
        return rng.normal(size=(ROWS, width_of(shape)))
    return as_features(flat_rows(x, shape), np.float64).copy()


def _width_taken(layer: Layer) -> int:
    if isinstance(layer, Convolution | Pooling):
        return layer.window.width
    if isinstance(layer, BatchNorm):
        return layer.pixels.width
    return len(layer.w) if isinstance(layer, Affine) else WIDTH


def _of_layer(
    original: Layer, x: ArrayLike | None, labels: ArrayLike | None, rng: np.random.Generator
) -> GradientErrors:
    in_float64 = {id(array): array.astype(np.float64) for array in _arrays_in(original)}
    layer = copy.deepcopy(original, in_float64 | {id(original.ops): EXACT})
    layer.training = True
    _jitter(layer.parameters, rng)
    inputs = {"x": _input(x, (_width_taken(layer),), rng)}
    if isinstance(layer, Add | Multiply):
        inputs["y"] = rng.normal(size=inputs["x"].shape)
    if isinstance(layer, SoftmaxWithLoss):
        z = inputs["x"]
        labels = rng.integers(z.shape[1], size=len(z)) if labels is None else labels
        layer.forward(z, labels)
        return _errors(lambda: layer.forward(z, labels).mean(), _pairs(inputs, [layer.backward()], {}), rng)

    def forward() -> np.ndarray:
        _rewind([layer])
        return layer.forward(*inputs.values())

    dy = rng.normal(size=forward().shape)
    dx = layer.backward(dy)
    pairs = _pairs(inputs, dx if isinstance(dx, tuple) else [dx], layer.parameters)
    return _errors(lambda: float(np.vdot(forward(), dy)), pairs, rng)


def _model(architecture: Architecture, weights: Mapping[str, np.ndarray], rng: np.random.Generator) -> Model:
    model = Model(architecture, EXACT)
    for name, values in weights.items():
        model.weights[name][...] = values
    _jitter(model.parameters, rng)
    return model


def _of_layers(layers: LayerTree, x: np.ndarray, shape: Shape, seed: int, rng: np.random.Generator) -> GradientErrors:
    architecture = Architecture.of(shape, layers)
    model = _model(architecture, draw_weights(architecture, initializers.xavier, seed, x), rng)

    def forward() -> np.ndarray:
        _rewind(model.layers.values())
        return model.forward(x, training=True)

    dy = rng.normal(size=forward().shape)
    pairs = _pairs({"x": x}, [model.body.backward(dy)], model.parameters)
    return _errors(lambda: float(np.vdot(forward(), dy)), pairs, rng)


def _of_network(
    architecture: Architecture,
    weights: Mapping[str, np.ndarray],
    x: np.ndarray,
    labels: ArrayLike | None,
    rng: np.random.Generator,
) -> GradientErrors:
    if labels is None and architecture.task == REGRESSION:
        labels = rng.normal(size=(len(x), architecture.outputs))
    elif labels is None:
        labels = rng.integers(architecture.outputs, size=len(x))
    model = _model(architecture, weights, rng)
    table = model.head.table(rows_for(architecture, x, labels), training=True).astype(np.float64)

    def loss() -> float:
        _rewind(model.layers.values())
        return float(model.losses(x, table, training=True).mean())

    loss()
    return _errors(loss, _pairs({"x": x}, [model.backward(need_dx=True)], model.parameters), rng)


def check_gradients(
    subject: Network | Architecture | Layer | LayerTree,
    x: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    seed: int = 0,
) -> GradientErrors:
    """Compare the backward pass with central differences, for the input `x` and each parameter.

    `subject` is a `Network`, an `Architecture`, a layer such as `Affine(3, 5)`, or one or more layers of `nets`,
    whose convolutions need an `x` of shape (rows, length, channels) or (rows, height, width, channels).
    `x` and `labels` are random unless given. The check runs on a float64 copy in training mode, whose parameters are
    moved a little at random and whose dropout drops the same units in every pass. `subject` stays as it is.
    """
    rng = np.random.default_rng(seed)
    if isinstance(subject, Layer):
        return _of_layer(subject, x, labels, rng)
    if isinstance(subject, Network):
        rows = _input(x, subject.architecture.shape, rng)
        return _of_network(subject.architecture, subject.weights, rows, labels, rng)
    if isinstance(subject, Architecture):
        rows = _input(x, subject.shape, rng)
        return _of_network(subject, draw_weights(subject, initializers.xavier, seed, rows), rows, labels, rng)
    if labels is not None:
        raise InputError("labels are for a network, which has a loss; layers are checked without")
    x = rng.normal(size=(ROWS, WIDTH)) if x is None else x
    shape = np.shape(x)[1:] if np.ndim(x) > 1 else (WIDTH,)
    return _of_layers(subject, _input(np.asarray(x), shape, rng), shape, seed, rng)
