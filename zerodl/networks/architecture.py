"""A network's description: layer specs and a loss, as frozen values."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from zerodl import activations, losses, nets
from zerodl.autodiff.matrix import tracing
from zerodl.checks import values
from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.layers import custom
from zerodl.layers.base import WEIGHT
from zerodl.layers.sliding_specs import ConvSpec, PoolSpec
from zerodl.layers.specs import (
    ActivationSpec,
    AddSpec,
    Branches,
    DropoutSpec,
    LayerSpec,
    Spec,
    TracedSpec,
    leaves,
    shape_after,
)
from zerodl.losses import Loss
from zerodl.specs.config import checked
from zerodl.specs.pieces import NET_KEYS, name_of
from zerodl.specs.settings import defaults
from zerodl.specs.shapes import Shape, as_shape, in_words, width_of


class Placed(NamedTuple):
    """A layer in its network: its `number` among those of its kind, and its input's `shape`."""

    spec: LayerSpec
    number: int
    shape: Shape

    @property
    def weight_count(self) -> int:
        declared = dict(self.spec.parameters) if isinstance(self.spec, TracedSpec) else self.spec.drawn(self.shape)
        return sum(width_of(own.shape) for own in declared.values() if own.kind == WEIGHT)


def _checked_sizes(sizes: Sequence[int]) -> tuple[int, ...]:
    given = values.as_tuple(values.plain(sizes))
    try:
        if len(given) >= 2:
            return values.widths(given)
    except ValueError:
        pass
    raise InputError(f"sizes={list(given)} must be at least two positive whole numbers")


def _resolved_branches(spec: Branches, shape: Shape) -> Branches:
    branches = [resolved(branch, shape) for branch in spec.branches]
    if len(branches) < 2:
        raise InputError(
            f"nets.{spec.kind.title()} takes at least two branches; [] is one that hands its input through"
        )
    shapes = [shape_after(branch, shape) for branch in branches]
    widths = list(map(width_of, shapes))
    if isinstance(spec, AddSpec) and len({own for own in shapes if len(own) > 1}) > 1:
        raise InputError(f"nets.Add takes branches of one shape, but they give {values.joined(map(in_words, shapes))}")
    if isinstance(spec, AddSpec) and len(set(widths)) > 1:
        raise InputError(f"nets.Add takes equally wide branches, but they are {values.joined(map(str, widths))} wide")
    return type(spec)(*branches)


def resolved(layers: nets.LayerTree, shape: Shape) -> tuple[Spec, ...]:
    """Layers as a network's function gives them, as a flat tuple of specs for inputs of this `shape`."""
    width = width_of(shape)
    if layers is None or (isinstance(layers, DropoutSpec) and not layers.rate):
        return ()
    if isinstance(layers, activations.Activation | str):
        return (ActivationSpec(layers),)
    if isinstance(layers, custom.Layer):
        return (custom.traced(layers, width),)
    if isinstance(layers, Branches):
        return (_resolved_branches(layers, shape),)
    if isinstance(layers, TracedSpec) and layers.passes.extents[0][1] != width:
        raise InputError(f"{layers.passes.name} was traced for {layers.passes.extents[0][1]} inputs, not {width}")
    if isinstance(layers, LayerSpec):
        return (layers,)
    if isinstance(layers, type):
        raise InputError(f"{layers.__name__} is a class, not a layer; write {layers.__name__}()")
    if not isinstance(layers, list | tuple):
        hint = "; an activation's formula goes in nets.Activate" if callable(layers) else ""
        raise InputError(f"{name_of(layers)} is not a layer of zerodl.nets, nor one derived from nets.Layer{hint}")
    specs: list[Spec] = []
    for layer in layers:
        own = resolved(layer, shape)
        specs += own
        shape = shape_after(own, shape)
    return tuple(specs)


def _changed(specs: Sequence[Spec], change: Callable[[Spec], Spec | None]) -> list[nets.LayerTree]:
    layers: list[nets.LayerTree] = []
    for spec in specs:
        if isinstance(spec, Branches):
            branches = [_changed(branch, change) for branch in spec.branches]
            layers.append(type(spec)(*branches))
        else:
            layers.append(change(spec))
    return layers


def keys_of_net(net: str | nets.Net) -> tuple[str, ...]:
    """Those of the sweep's keys that this network's function is handed."""
    return tuple(name for name in NET_KEYS if name in inspect.signature(nets.chosen(net)).parameters)


def _handed(name: str, value: Setting) -> Setting:
    return activations.chosen(value) if name == "activation" else checked(name, value)


@dataclass(frozen=True, init=False)
class Architecture:
    """`layers` take rows of this `shape`, and end in a score for each class or a number for each target.

    The constructor makes `nets.mlp`, whose `sizes` run from the input's width to the output's.
    `loss` is a name or a function. `task` says what a function is for, or picks the usual loss.
    """

    shape: Shape
    layers: tuple[Spec, ...]
    loss: Loss

    def __init__(
        self,
        sizes: Sequence[int],
        activation: activations.Choice = activations.relu,
        bias: bool = True,
        batch_norm: bool = False,
        dropout: float = 0.0,
        loss: losses.Choice = None,
        *,
        layer_norm: bool = False,
        task: str | None = None,
    ) -> None:
        inputs, *hidden, outputs = _checked_sizes(sizes)
        given = hidden, activation, bias, batch_norm, layer_norm, dropout
        keys = {name: _handed(name, value) for name, value in zip(NET_KEYS, given, strict=True)}
        self._set(inputs, nets.mlp(inputs, outputs, **keys), loss, task)

    def _set(self, inputs: int | Shape, layers: nets.LayerTree, loss: losses.Choice, task: str | None) -> None:
        shape = as_shape(inputs)
        specs = resolved(layers, shape)
        outputs = width_of(shape_after(specs, shape))
        vars(self).update(shape=shape, layers=specs, loss=losses.chosen(loss, outputs, task))

    @classmethod
    def of(
        cls, inputs: int | Shape, layers: nets.LayerTree, loss: losses.Choice = None, task: str | None = None
    ) -> Architecture:
        """Setting layers of `nets`. `inputs` is a width, (length, channels), or (height, width, channels)."""
        architecture = cls.__new__(cls)
        architecture._set(inputs, layers, loss, task)
        return architecture

    @classmethod
    def of_net(
        cls,
        net: str | nets.Net,
        inputs: int | Shape,
        outputs: int,
        loss: losses.Choice = None,
        task: str | None = None,
        settings: Mapping[str, Setting] | None = None,
        **keys: Setting,
    ) -> Architecture:
        """Call a network's function with its own `settings`, and with those of the `keys` that it declares.

        `keys` are named in `NET_KEYS`. One that is None or missing leaves the function its default, or if it has
        none gets `nets.mlp`'s. A net without a convolution or pooling takes plain columns, whatever `inputs` says.
        """
        function, shape = nets.chosen(net), as_shape(inputs)
        if unknown := keys.keys() - set(NET_KEYS):
            raise InputError(f"{min(unknown)} is not one of {values.joined(NET_KEYS)}; a net's own go in settings")
        handed, parameters = {}, inspect.signature(function).parameters
        for name in keys_of_net(function):
            if keys.get(name) is not None:
                handed[name] = _handed(name, keys[name])
            elif parameters[name].default is inspect.Parameter.empty:
                handed[name] = _handed(name, defaults(nets.mlp)[name])
        with tracing(f"the net {name_of(function)}"):
            specs = resolved(function(width_of(shape), outputs, **{**handed, **(settings or {})}), shape)
            if (width := width_of(shape_after(specs, shape))) != outputs:
                raise InputError(f"its last layer must be {outputs} wide, as `outputs` says, but is {width} wide")
        slides = any(isinstance(spec, ConvSpec | PoolSpec) for spec, _ in leaves(specs, shape))
        return cls.of(shape if slides else width_of(shape), specs, loss, task)

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached, so that an architecture pickles the same whether or not it has been used."""
        return {"shape": self.shape, "layers": self.layers, "loss": self.loss}

    @cached_property
    def _hash(self) -> int:
        return hash((self.shape, self.layers, self.loss))

    def __hash__(self) -> int:
        return self._hash

    def without(self, kind: type[LayerSpec]) -> Architecture:
        layers = _changed(self.layers, lambda spec: None if isinstance(spec, kind) else spec)
        return self.of(self.shape, layers, self.loss)

    def with_dropout(self, rate: float) -> Architecture:
        """With this rate in every dropout layer."""
        layers = _changed(self.layers, lambda spec: DropoutSpec(rate) if isinstance(spec, DropoutSpec) else spec)
        return self.of(self.shape, layers, self.loss)

    @cached_property
    def placed(self) -> dict[str, Placed]:
        """Every layer by its name, in the order in which they run."""
        placed, numbers = {}, Counter[str]()
        for spec, shape in leaves(self.layers, self.shape):
            numbers[spec.prefix] += 1
            placed[f"{spec.prefix}{numbers[spec.prefix]}"] = Placed(spec, numbers[spec.prefix], shape)
        return placed

    @property
    def dropout_rates(self) -> tuple[float, ...]:
        return tuple(spec.rate for spec, _, _ in self.placed.values() if isinstance(spec, DropoutSpec))

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The input's width, then that of each layer with drawn weights, and last the output's."""
        sizes = [width_of(spec.shape_after(shape)) for spec, _, shape in self.placed.values() if spec.drawn(shape)]
        if not sizes or sizes[-1] != self.outputs:
            sizes.append(self.outputs)
        return self.inputs, *sizes

    @property
    def inputs(self) -> int:
        return width_of(self.shape)

    @cached_property
    def outputs(self) -> int:
        return width_of(shape_after(self.layers, self.shape))

    @property
    def task(self) -> str:
        return self.loss.task

    @cached_property
    def weight_count(self) -> int:
        """Of the weight matrices."""
        return sum(layer.weight_count for layer in self.placed.values())

    @cached_property
    def work(self) -> int:
        """The multiply-adds of one row's forward pass."""
        return sum(layer.weight_count * layer.spec.uses(layer.shape) for layer in self.placed.values())

    @cached_property
    def row_floats(self) -> int:
        """About the memory that one row's forward pass takes: each layer's output, and the patches of convolutions."""
        windows = [spec.window(shape) for spec, _, shape in self.placed.values() if isinstance(spec, ConvSpec)]
        return sum(self.sizes) + sum(window.places * window.patch for window in windows)

    @property
    def is_traced(self) -> bool:
        """Whether a layer or the loss is given as traced steps."""
        return bool(self.loss.formula) or any(isinstance(spec, TracedSpec) for spec, _, _ in self.placed.values())

    @cached_property
    def has_own_code(self) -> bool:
        """Whether a step calls the user's functions. Their layers and losses are traced already, and are mere data."""
        return any(spec.has_own_code for spec, _, _ in self.placed.values())
