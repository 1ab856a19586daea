"""A layer of one's own: how it is declared, and how its code is traced into a spec."""

from __future__ import annotations

import re
from collections.abc import Mapping

from zerodl import initializers
from zerodl.autodiff import structure
from zerodl.autodiff.matrix import Matrix, stand_ins, tracing
from zerodl.autodiff.structure import BATCH, Extent, shown
from zerodl.backends.formulas import Value, as_float, formula_of
from zerodl.backends.operands import FormulaFunction
from zerodl.checks import values
from zerodl.checks.errors import InputError
from zerodl.layers.base import BIAS, SCALE, WEIGHT
from zerodl.layers.specs import Declared, TracedSpec
from zerodl.layers.traced import Passes

Start = float | str | initializers.Initializer


def _declared(shape: tuple[int, int], start: Start | None, kind: str) -> Declared:
    rows, cols = (values.require("a parameter's size", size, values.Whole(1)) for size in shape)
    kind = values.require("kind", kind, values.text)
    if start is None:
        return Declared((rows, cols), None, kind)
    if isinstance(start, str) or callable(start):
        return Declared((rows, cols), initializers.chosen(start), kind)
    return Declared((rows, cols), values.require("start", start, values.any_number), kind)


def weight(fan_in: int, fan_out: int, start: Start | None = None, kind: str = WEIGHT) -> Declared:
    """A matrix, drawn by the run's initializer unless `start` is a number or another initializer."""
    return _declared((fan_in, fan_out), start, kind)


def bias(width: int, start: Start = 0.0, kind: str = BIAS) -> Declared:
    """A row, of shape (1, width)."""
    return _declared((1, width), start, kind)


def scale(width: int, start: Start = 1.0, kind: str = SCALE) -> Declared:
    """A row, of shape (1, width)."""
    return _declared((1, width), start, kind)


class Layer:
    """Write `forward(self, x, **parameters)` in NumPy's style, for x of shape (batch, width). It is called once, on
    stand-ins, and its backward pass is derived.

    `backward(self, dy, x, **parameters)` may be written too. It returns the gradient of x and then of each parameter,
    and is checked against the derived one.
    """

    forward: FormulaFunction
    backward: FormulaFunction | None = None

    def parameters(self, width: int) -> Mapping[str, Declared]:
        """By name, each made by `weight`, `bias` or `scale`."""
        return {}


def _parameters(layer: Layer, width: int) -> dict[str, Declared]:
    declared = layer.parameters(width)
    if not isinstance(declared, Mapping) or not all(isinstance(own, Declared) for own in declared.values()):
        raise InputError("parameters(width) must return a dict of nets.weight, nets.bias or nets.scale")
    for name in declared:
        if re.fullmatch(r"x|average\d+|batches", name):
            raise InputError(f"a parameter cannot be named {name}, which is taken")
    return dict(declared)


def _output(y: object) -> Value:
    if not isinstance(y, Matrix):
        raise InputError(f"forward must return an array that is computed from x, not {type(y).__name__}")
    if y.ndim != 2 or y.dims[0] != BATCH:
        raise InputError(f"forward must return the shape (batch, width), but returns {shown(y.dims)}")
    return as_float(y.upright)


def _gradients(returned: object, extents: Mapping[str, Extent]) -> list[Value]:
    items = returned if isinstance(returned, tuple | list) else [returned]
    gradients = [item for item in items if isinstance(item, Matrix)]
    if not len(items) == len(gradients) == len(extents):
        raise InputError(f"backward must return the gradients of {values.joined(extents)}, in that order")
    for gradient, (name, extent) in zip(gradients, extents.items(), strict=True):
        if gradient.upright.extent != extent:
            raise InputError(f"backward's gradient of {name} has the shape {shown(gradient.dims)}, not {shown(extent)}")
    return [as_float(gradient.upright) for gradient in gradients]


def traced(layer: Layer, width: int) -> TracedSpec:
    """The layer as it is now, for inputs of this `width`. Its weights are named after its class, in snake case."""
    title = f"the layer {type(layer).__name__}"
    with tracing(title):
        declared = _parameters(layer, width)
        extents = {"x": (BATCH, width)} | {name: own.shape for name, own in declared.items()}
        x, *others = stand_ins(list(extents.values()))
        parameters = dict(zip(declared, others, strict=True))
        y, written = _output(layer.forward(x, **parameters)), None
        if layer.backward is not None:
            dy = Matrix(structure.given(len(extents), y.extent))
            written = formula_of([y, *_gradients(layer.backward(dy, x, **parameters), extents)])
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(layer).__name__).lower()
    if name[-1].isdigit():  # Its number follows.
        name += "_"
    passes = Passes(title, tuple(extents.values()), y.extent, formula_of([y]), written)
    return TracedSpec(name, tuple(declared.items()), passes)
