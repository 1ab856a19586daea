"""A whole saved model as ONNX, and what its user must know to feed it. See docs/fit.md."""

from __future__ import annotations

import json

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, ValueInfoProto, helper

import zerodl
from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data.new_rows import typed_classes
from zerodl.export import encoding, network
from zerodl.export.encoding import PREDICTION, PROBABILITIES, Input
from zerodl.export.graph import Graph, Tensor, element_type
from zerodl.networks.saved import SavedModel

OPSETS, IR_VERSION = {"": 17, "ai.onnx.ml": 3}, 8  # Those of ONNX 1.12, so that older runtimes read the file too.


def _declared(name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["n", *shape])


def _mean_outputs(graph: Graph, model: SavedModel, inputs: dict[str, Input]) -> Tensor:
    """Over the members: each class's probability, or each target in its own units."""
    numbers, total = encoding.numbers_of(graph, model.encoder, inputs), None
    for own, encoder in model.members:
        outputs = network.forward(graph, own, encoding.encoded(graph, encoder, inputs, numbers))
        if encoder.targets:
            scaled = graph.node("Mul", graph.cast(outputs, np.float64), np.array(encoder.targets.scale))
            outputs = graph.node("Add", scaled, np.array(encoder.targets.center))
        else:
            outputs = graph.node("Softmax", outputs, axis=1)
        total = graph.node("Add", total, outputs) if total else outputs
    assert total, "a model has at least one member"
    return graph.node("Div", total, np.array(len(model.members), np.float32 if model.classes else np.float64))


def _class_outputs(graph: Graph, model: SavedModel, weights: Tensor) -> list[ValueInfoProto]:
    if model.calibration:
        weights = graph.formula(model.calibration.weights, weights)
    graph.node("Div", weights, graph.node("ReduceSum", weights, np.array([1])), name=PROBABILITIES)
    classes = typed_classes(model.encoder, model.classes)
    graph.node("Gather", classes, graph.node("ArgMax", PROBABILITIES, axis=1, keepdims=0), name=PREDICTION)
    return [_declared(PREDICTION, classes.dtype, ()), _declared(PROBABILITIES, np.float32, (len(classes),))]


def _target_outputs(graph: Graph, model: SavedModel, outputs: Tensor) -> list[ValueInfoProto]:
    count = len(model.encoder.schema.targets)
    shape = () if count == 1 else (count,)
    graph.node("Reshape", outputs, np.array([-1, *shape]), name=PREDICTION)
    return [_declared(PREDICTION, np.float64, shape)]


def _left_to_the_caller(model: SavedModel, inputs: dict[str, Input]) -> list[str]:
    encoder, sentences = model.encoder, []
    if encoder.dates:
        sentences.append(
            f"Reading dates from text cannot be exported: give {listed(list(encoder.dates), len(inputs))} "
            "as seconds since 1970-01-01."
        )
    if units := [f"{name} in {unit}" for name, unit in encoder.schema.units.items() if name in inputs]:
        sentences.append(f"Reading units cannot be exported: give {listed(units, len(inputs))} as plain numbers.")
    if encoder.categories:
        sentences.append(
            f"Loose matching of text cannot be exported: {listed(list(encoder.categories), len(inputs))} must be "
            "spelled as in training, without spaces around. Any other text counts as never seen."
        )
    for column, own in inputs.items():
        if own.name != column:
            sentences.append(f"The column {column} has the name of an output, so its input is named '{own.name}'.")
    return sentences


def converted(model: SavedModel) -> tuple[ModelProto, list[str]]:
    if model.problem:
        raise InputError(f"this model cannot be exported: {model.problem}")
    graph, inputs = Graph(), encoding.inputs_of(model.encoder)
    means = _mean_outputs(graph, model, inputs)
    outputs = _class_outputs(graph, model, means) if model.classes else _target_outputs(graph, model, means)
    notes = _left_to_the_caller(model, inputs)
    exported = helper.make_model(
        helper.make_graph(
            graph.nodes, "zerodl", [_declared(*own) for own in inputs.values()], outputs, graph.constants
        ),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="zerodl",
        producer_version=zerodl.__version__,
        doc_string="\n".join(notes),
    )
    names = {"classes": model.classes} if model.classes else {"targets": list(model.encoder.schema.targets)}
    helper.set_model_props(exported, {key: json.dumps(own) for key, own in names.items()})
    return exported, notes
