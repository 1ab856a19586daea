"""An architecture as plain values for a file, and back. A user's activation, layer or loss is stored as its traced
steps, so that predicting runs none of their code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np

from zerodl import activations
from zerodl.autodiff.structure import BATCH, replayed
from zerodl.backends.formulas import Formula, Unsupported, evaluate, steps_from, trace
from zerodl.checks.dynamic import Json
from zerodl.checks.errors import InputError
from zerodl.layers.sliding_specs import ConvSpec, FlattenSpec, MaxPoolSpec, MeanPoolSpec
from zerodl.layers.specs import (
    ActivationSpec,
    AddSpec,
    AffineSpec,
    BatchNormSpec,
    Branches,
    Declared,
    DropoutSpec,
    JoinSpec,
    LayerSpec,
    Spec,
    TracedSpec,
)
from zerodl.layers.traced import Passes
from zerodl.losses import Loss
from zerodl.networks.architecture import Architecture
from zerodl.specs.metrics import TASKS
from zerodl.specs.shapes import Shape, as_shape, width_of

Stored = dict[str, Json]
# Layers whose fields are plain values, but for an initializer, which a trained network no longer needs.
PLAIN = {spec.kind: spec for spec in (AffineSpec, BatchNormSpec, ConvSpec, FlattenSpec, MaxPoolSpec, MeanPoolSpec)}


@dataclass(frozen=True)
class _Traced:
    formula: Formula

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return evaluate(self.formula, x)[0]


def _formula(stored: Stored) -> Formula:
    return Formula(steps_from(stored["steps"]), tuple(stored["outputs"]))


def _stored_activation(activation: activations.Activation) -> str | Stored:
    names = {own: name for name, own in activations.BUILT_IN.items()}
    return names.get(activation) or asdict(trace(activation.value, 1, for_compiling=False))


def _activation(stored: str | Stored) -> activations.Activation:
    return activations.chosen(stored if isinstance(stored, str) else _Traced(_formula(stored)))


def _plain_fields(kind: str) -> list[str]:
    return [own.name for own in fields(PLAIN[kind]) if own.name != "init"]


def _stored_layer(spec: Spec) -> Stored:
    if isinstance(spec, Branches):
        return {"kind": spec.kind, "branches": [list(map(_stored_layer, branch)) for branch in spec.branches]}
    if isinstance(spec, LayerSpec) and spec.kind in PLAIN:
        return {"kind": spec.kind} | {name: getattr(spec, name) for name in _plain_fields(spec.kind)}
    if isinstance(spec, ActivationSpec):
        return {"kind": spec.kind, "activation": _stored_activation(spec.activation)}
    if not isinstance(spec, TracedSpec):
        raise InputError(f"a layer of the type {type(spec).__name__} cannot be stored")
    parameters = [
        {"name": name, "shape": own.shape, "kind": own.kind, "start": None if own.is_drawn else own.start}
        for name, own in spec.parameters
    ]
    return {"kind": spec.kind, "name": spec.name, "parameters": parameters, "forward": asdict(spec.passes.forward)}


def _traced_layer(stored: Stored, width: int) -> TracedSpec:
    declared = {own["name"]: Declared(tuple(own["shape"]), own["start"], own["kind"]) for own in stored["parameters"]}
    extents, forward = ((BATCH, width), *(own.shape for own in declared.values())), _formula(stored["forward"])
    y = replayed(forward, extents)[forward.outputs[0]]
    passes = Passes(f"the layer {stored['name']}", extents, y.extent, forward)
    return TracedSpec(stored["name"], tuple(declared.items()), passes)


def _layer(stored: Stored, shape: Shape) -> Spec:
    kind = stored["kind"]
    if kind in (AddSpec.kind, JoinSpec.kind):
        branches = [_layers(branch, shape) for branch in stored["branches"]]
        return AddSpec(*branches) if kind == AddSpec.kind else JoinSpec(*branches)
    if kind in PLAIN:
        return PLAIN[kind](**{name: stored[name] for name in _plain_fields(kind)})
    if kind == ActivationSpec.kind:
        return ActivationSpec(_activation(stored["activation"]))
    if kind == TracedSpec.kind:
        return _traced_layer(stored, width_of(shape))
    raise InputError(f"a stored network has a layer of the unknown kind {kind}")


def _layers(stored: Sequence[Stored], shape: Shape) -> list[Spec]:
    specs = []
    for own in stored:
        specs.append(_layer(own, shape))
        shape = specs[-1].shape_after(shape)
    return specs


def _loss(stored: Stored) -> Loss:
    if stored["task"] not in TASKS:
        raise InputError(f"a stored network has the unknown task {stored['task']}")
    formula = _formula(stored["formula"]) if stored["formula"] else None
    return Loss(stored["name"], stored["task"], formula, stored["outputs"])


def described(architecture: Architecture) -> Stored:
    """Raises `InputError` if an activation cannot be traced. Dropout does nothing to a prediction, and is left out."""
    layers = list(map(_stored_layer, architecture.without(DropoutSpec).layers))
    return {"inputs": list(architecture.shape), "layers": layers, "loss": asdict(architecture.loss)}


def rebuilt(description: Stored) -> Architecture:
    """It can be trained on, with derived slopes and backward passes."""
    try:
        inputs = as_shape(description["inputs"])
        return Architecture.of(inputs, _layers(description["layers"], inputs), _loss(description["loss"]))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, Unsupported) as error:
        raise InputError(f"a stored network is damaged: {type(error).__name__}: {error}") from None


def from_format_1(description: Stored) -> Architecture:
    """Format 1 knew one form of network, and stored its options."""
    sizes, bias, batch_norm = description["sizes"], description["bias"], description["batch_norm"]
    return Architecture(sizes, _activation(description["activation"]), bias, batch_norm)
