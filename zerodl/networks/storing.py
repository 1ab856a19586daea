"""An architecture as plain values for a file, and back. A user's activation is stored as its traced steps, so that
predicting runs none of their code."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from zerodl import activations
from zerodl.backends.formulas import Formula, evaluate, trace
from zerodl.checks.errors import InputError
from zerodl.networks.architecture import ActivationSpec, AffineSpec, Architecture, BatchNormSpec, DropoutSpec, LayerSpec
from zerodl.networks.losses import CrossEntropy

KINDS: dict[str, type[LayerSpec]] = {spec.kind: spec for spec in (AffineSpec, BatchNormSpec, ActivationSpec)}
LOSSES = {"cross_entropy": CrossEntropy()}


@dataclass(frozen=True)
class _Traced:
    formula: Formula

    def __call__(self, x: Any) -> Any:
        return evaluate(self.formula, x)[0]


def _stored_activation(activation: activations.Activation) -> str | dict[str, Any]:
    names = {own: name for name, own in activations.BUILT_IN.items()}
    return names.get(activation) or asdict(trace(activation.value, 1, for_compiling=False))


def _activation(stored: str | dict[str, Any]) -> activations.Activation:
    if isinstance(stored, str):
        return activations.chosen(stored)
    steps = tuple((operation, kind, tuple(arguments)) for operation, kind, arguments in stored["steps"])
    return activations.chosen(_Traced(Formula(steps, tuple(stored["outputs"]))))


def described(architecture: Architecture) -> dict[str, Any]:
    """Raises `InputError` if an activation cannot be traced. Dropout does nothing to a prediction, and is left out."""
    layers = []
    for spec in architecture.without(DropoutSpec).layers:
        fields = {"activation": _stored_activation(spec.activation)} if isinstance(spec, ActivationSpec) else vars(spec)
        layers.append({"kind": spec.kind, **fields})
    loss = next(name for name, own in LOSSES.items() if own == architecture.loss)
    return {"inputs": architecture.inputs, "layers": layers, "loss": loss}


def rebuilt(description: dict[str, Any]) -> Architecture:
    layers = []
    for stored in description["layers"]:
        fields = {name: value for name, value in stored.items() if name != "kind"}
        if stored["kind"] not in KINDS:
            raise InputError(f"a stored network has a layer of the unknown kind {stored['kind']}")
        if "activation" in fields:
            fields["activation"] = _activation(fields["activation"])
        layers.append(KINDS[stored["kind"]](**fields))
    return Architecture.of(description["inputs"], layers, LOSSES[description["loss"]])


def from_format_1(description: dict[str, Any]) -> Architecture:
    """Format 1 knew one form of network, and stored its options."""
    sizes, bias, batch_norm = description["sizes"], description["bias"], description["batch_norm"]
    return Architecture(sizes, _activation(description["activation"]), bias, batch_norm)
