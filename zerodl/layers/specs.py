"""Layer specs: frozen values that say what a layer is, and build it on any `Ops`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

from zerodl import activations, initializers
from zerodl.backends.ops import Ops
from zerodl.backends.slopes import DerivedSlope
from zerodl.checks.values import Whole, require
from zerodl.layers import Activate, Affine, BatchNorm, Dropout, Layer
from zerodl.layers.base import WEIGHT
from zerodl.layers.likeness import likeness
from zerodl.layers.traced import Passes, Traced
from zerodl.specs.config import checked
from zerodl.specs.shapes import Shape, width_of


class Declared(NamedTuple):
    """A parameter. `start` is its first value, or an initializer, or None for the run's initializer.

    A convolution's weights cover an `area` of several pixels.
    """

    shape: tuple[int, int]
    start: float | initializers.Initializer | None
    kind: str
    area: int = 1

    @property
    def is_drawn(self) -> bool:
        return not isinstance(self.start, float)


def own_initializer(choice: str | initializers.Initializer | None) -> initializers.Initializer | None:
    """None leaves the layer to the run's initializer."""
    return None if choice is None else initializers.chosen(choice)


class Spec:
    """Specs are equal where they do the same, even if their functions were made apart."""

    def _set(self, **values: object) -> None:
        vars(self).update(values)

    def _likeness(self) -> Hashable:
        return likeness([type(self), *(getattr(self, own.name) for own in fields(self))])  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self._likeness() == other._likeness()

    def __hash__(self) -> int:
        return hash(self._likeness())

    def shape_after(self, shape: Shape) -> Shape:
        return shape


class LayerSpec(Spec):
    """A layer is named by its `kind` and its `number` among those of that kind, as in "affine2"."""

    kind: ClassVar[str]

    @property
    def prefix(self) -> str:
        return self.kind

    @property
    def has_own_code(self) -> bool:
        return False

    @property
    def has_written(self) -> bool:
        """Whether the user wrote its slope or its backward pass."""
        return False

    def drawn(self, shape: Shape) -> dict[str, Declared]:
        """The parameters whose first values are drawn, for inputs of this `shape`."""
        return {}

    def uses(self, shape: Shape) -> int:
        """How often one row meets the layer's weights."""
        return 1

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        """The layer itself."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class AffineSpec(LayerSpec):
    """x @ w + b, with `width` outputs. `init` takes the place of the run's initializer for this layer."""

    kind = "affine"
    width: int
    bias: bool = True
    init: str | initializers.Initializer | None = None

    def __post_init__(self) -> None:
        self._set(width=require("width", self.width, Whole(1)), bias=checked("bias", self.bias))
        self._set(init=own_initializer(self.init))

    def shape_after(self, shape: Shape) -> Shape:
        return (self.width,)

    def drawn(self, shape: Shape) -> dict[str, Declared]:
        return {"w": Declared((width_of(shape), self.width), own_initializer(self.init), WEIGHT)}

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        return Affine(width_of(shape), self.width, self.bias, ops)


@dataclass(frozen=True, eq=False)
class BatchNormSpec(LayerSpec):
    """By channel, on images and sequences."""

    kind = "norm"

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        return BatchNorm(shape[-1], ops, places=width_of(shape[:-1]))


@dataclass(frozen=True, eq=False, init=False)
class ActivationSpec(LayerSpec):
    """Takes a name, a formula or an `Activation`."""

    kind = "activation"
    activation: activations.Activation

    def __init__(self, activation: activations.Choice) -> None:
        self._set(activation=activations.chosen(activation))

    @property
    def has_own_code(self) -> bool:
        return self.activation not in activations.BUILT_IN.values()

    @property
    def has_written(self) -> bool:
        return self.has_own_code and not isinstance(self.activation.slope, DerivedSlope)

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        return Activate(self.activation, ops)


@dataclass(frozen=True, eq=False)
class DropoutSpec(LayerSpec):
    """With a `rate` of 0, a network leaves it out."""

    kind = "dropout"
    rate: float

    def __post_init__(self) -> None:
        self._set(rate=checked("dropout", self.rate))

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        return Dropout(self.rate, key=number, ops=ops)


@dataclass(frozen=True, eq=False)
class TracedSpec(LayerSpec):
    """What became of a `nets.Layer`. It holds the traced steps, and none of the code."""

    kind = "traced"
    name: str
    parameters: tuple[tuple[str, Declared], ...]
    passes: Passes

    @property
    def prefix(self) -> str:
        return self.name

    @property
    def has_written(self) -> bool:
        return self.passes.written is not None

    def shape_after(self, shape: Shape) -> Shape:
        width = self.passes.dy_extent[1]
        return shape if width == width_of(shape) else (width,)

    def drawn(self, shape: Shape) -> dict[str, Declared]:
        return {name: own for name, own in self.parameters if own.is_drawn}

    def build(self, shape: Shape, number: int, ops: Ops) -> Layer:
        fills = [(name, own.start if isinstance(own.start, float) else 0, own.kind) for name, own in self.parameters]
        return Traced(self.passes, fills, ops)


@dataclass(frozen=True, eq=False, init=False)
class Branches(Spec):
    """Each branch is a layer or a list of layers, and gets the same input. An empty list hands it through."""

    kind: ClassVar[str]
    branches: tuple[Any, ...]  # As they were given, until an `Architecture` has made each a tuple of specs.

    def __init__(self, *branches: object) -> None:
        self._set(branches=branches)


class AddSpec(Branches):
    """The sum of its branches, which must be equally wide."""

    kind = "add"

    def shape_after(self, shape: Shape) -> Shape:
        first, *others = (shape_after(branch, shape) for branch in self.branches)
        return first if all(other == first for other in others) else (width_of(first),)


class JoinSpec(Branches):
    """Its branches' columns, side by side."""

    kind = "join"

    def shape_after(self, shape: Shape) -> Shape:
        return (sum(width_of(shape_after(branch, shape)) for branch in self.branches),)


def shape_after(specs: Sequence[Spec], shape: Shape) -> Shape:
    for spec in specs:
        shape = spec.shape_after(shape)
    return shape


def leaves(specs: Sequence[Spec], shape: Shape) -> Iterator[tuple[LayerSpec, Shape]]:
    """Every layer in order, those in branches too, with its input's shape."""
    for spec in specs:
        if isinstance(spec, Branches):
            for branch in spec.branches:
                yield from leaves(branch, shape)
        elif isinstance(spec, LayerSpec):
            yield spec, shape
        shape = spec.shape_after(shape)
