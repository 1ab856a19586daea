"""A network's description: a sequence of layer specs and a loss, as frozen values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from zerodl import activations
from zerodl.backends.ops import Ops
from zerodl.checks import values
from zerodl.checks.errors import InputError
from zerodl.layers import Activate, Affine, BatchNorm, Dropout, Layer
from zerodl.networks.losses import CrossEntropy, Loss
from zerodl.specs.config import checked


@dataclass(frozen=True)
class LayerSpec:
    """A layer is named by its `kind` and its `number` among those of that kind, as in "affine2"."""

    kind: ClassVar[str]

    def width_after(self, width: int) -> int:
        return width

    def build(self, width: int, number: int, ops: Ops) -> Layer:
        """The layer itself, for inputs of this `width`."""
        raise NotImplementedError


@dataclass(frozen=True)
class AffineSpec(LayerSpec):
    kind = "affine"
    width: int
    bias: bool = True

    def width_after(self, width: int) -> int:
        return self.width

    def build(self, width: int, number: int, ops: Ops) -> Layer:
        return Affine(width, self.width, self.bias, ops)


@dataclass(frozen=True)
class BatchNormSpec(LayerSpec):
    kind = "norm"

    def build(self, width: int, number: int, ops: Ops) -> Layer:
        return BatchNorm(width, ops)


@dataclass(frozen=True)
class ActivationSpec(LayerSpec):
    kind = "activation"
    activation: activations.Activation

    def build(self, width: int, number: int, ops: Ops) -> Layer:
        return Activate(self.activation, ops)


@dataclass(frozen=True)
class DropoutSpec(LayerSpec):
    kind = "dropout"
    rate: float

    def build(self, width: int, number: int, ops: Ops) -> Layer:
        return Dropout(self.rate, key=number, ops=ops)


def _checked_sizes(sizes: Sequence[int]) -> tuple[int, ...]:
    given = values.as_tuple(values.plain(sizes))
    try:
        if len(given) >= 2:
            return values.widths(given)
    except ValueError:
        pass
    raise InputError(f"sizes={list(given)} must be at least two positive whole numbers")


@dataclass(frozen=True, init=False)
class Architecture:
    """`layers` take rows of `inputs` numbers, and end in a score for each class.

    The constructor makes the usual form, whose `sizes` run from the input's width to the number of classes.
    Each hidden layer is affine, batch norm, activation, dropout, and the last is affine alone.
    """

    inputs: int
    layers: tuple[LayerSpec, ...]
    loss: Loss

    def __init__(
        self,
        sizes: Sequence[int],
        activation: activations.Choice = activations.relu,
        bias: bool = True,
        batch_norm: bool = False,
        dropout: float = 0.0,
        loss: Loss = CrossEntropy(),  # noqa: B008 - it is frozen
    ) -> None:
        inputs, *hidden, outputs = _checked_sizes(sizes)
        bias = checked("bias", bias)
        after_affine: list[LayerSpec] = [ActivationSpec(activations.chosen(activation))]
        if checked("batch_norm", batch_norm):
            after_affine.insert(0, BatchNormSpec())
        if rate := checked("dropout", dropout):
            after_affine.append(DropoutSpec(rate))
        specs = [spec for width in hidden for spec in (AffineSpec(width, bias), *after_affine)]
        vars(self).update(inputs=inputs, layers=(*specs, AffineSpec(outputs, bias)), loss=loss)

    @classmethod
    def of(cls, inputs: int, layers: Sequence[LayerSpec], loss: Loss) -> Architecture:
        """Any sequence of layers."""
        architecture = cls.__new__(cls)
        vars(architecture).update(inputs=inputs, layers=tuple(layers), loss=loss)
        return architecture

    def without(self, kind: type[LayerSpec]) -> Architecture:
        return self.of(self.inputs, [spec for spec in self.layers if not isinstance(spec, kind)], self.loss)

    def build(self, ops: Ops) -> Iterator[tuple[str, Layer]]:
        """Each layer, with its name."""
        width, numbers = self.inputs, Counter[str]()
        for spec in self.layers:
            numbers[spec.kind] += 1
            yield f"{spec.kind}{numbers[spec.kind]}", spec.build(width, numbers[spec.kind], ops)
            width = spec.width_after(width)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The input's width, then each affine layer's."""
        return self.inputs, *(spec.width for spec in self.layers if isinstance(spec, AffineSpec))

    @property
    def outputs(self) -> int:
        return self.sizes[-1]

    @property
    def weight_count(self) -> int:
        return sum(fan_in * fan_out for fan_in, fan_out in pairwise(self.sizes))

    @property
    def has_own_code(self) -> bool:
        chosen = [spec.activation for spec in self.layers if isinstance(spec, ActivationSpec)]
        return any(activation not in activations.BUILT_IN.values() for activation in chosen)
