"""An ONNX graph under construction, and traced formulas as its nodes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from zerodl.backends.formulas import TYPES, Formula, trace
from zerodl.backends.operands import FormulaFunction
from zerodl.checks.errors import InputError

Tensor = str  # Its name in the graph.
OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "where": "Where",
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "bitwise_xor": "Xor",
    "absolute": "Abs",
    "fabs": "Abs",
    **{name: name.title() for name in ("sqrt", "exp", "log", "floor", "ceil", "erf")},
    **{name: name.title() for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "rint": "Round",
}


def element_type(dtype: DTypeLike) -> int:
    return TensorProto.STRING if np.dtype(dtype).kind in "OU" else helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Wherever a tensor is wanted, an array may stand. A plain number is a float32."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: ArrayLike) -> Tensor:
        array = np.asarray(values, np.float32 if type(values) in (int, float) else None)
        name = f"zerodl/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name))
        return name

    def node(self, operator: str, *inputs: Tensor | ArrayLike, name: str | None = None, **attributes: object) -> Tensor:
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        name = name or f"zerodl/{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        return self.node("Cast", x, to=element_type(dtype))

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self.node("Reshape", x, np.array(shape, np.int64))

    def columns(self, x: Tensor, places: Sequence[int] | np.ndarray) -> Tensor:
        return self.node("Gather", x, np.array(places, np.int64), axis=1)

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        return self.node("Concat", *parts, axis=1)

    def one_hot(self, places: Tensor, count: int) -> Tensor:
        """From a column of whole float32s. One that is no place gives a row of zeros."""
        return self.cast(self.node("Equal", places, np.arange(count, dtype=np.float32)), np.float32)

    def _step(self, operation: str, kind: str, operands: list[Tensor]) -> Tensor:
        if operation == "convert" and kind != "u":
            return self.cast(operands[0], TYPES[kind])
        if operation == "not_equal":
            return self.node("Not", self.node("Equal", *operands))
        if operation not in OPERATORS or kind == "u":
            what = "arithmetic on bits" if kind == "u" or operation == "view" else f"the function {operation}"
            raise InputError(f"this model cannot be exported: its network uses {what}, which ONNX lacks")
        return self.node(OPERATORS[operation], *operands)

    def steps(self, formula: Formula, inputs: Sequence[Tensor | ArrayLike]) -> list[Tensor]:
        values: list[Tensor] = []
        for operation, kind, arguments in formula.steps:
            if operation == "input":
                given = inputs[arguments[0]]
                values.append(given if isinstance(given, str) else self.constant(np.asarray(given, np.float32)))
            elif operation == "constant":
                values.append(self.constant(TYPES[kind](arguments[0])))
            else:
                values.append(self._step(operation, kind, [values[at] for at in arguments]))
        return [values[at] for at in formula.outputs]

    def formula(self, function: FormulaFunction, *inputs: Tensor | ArrayLike) -> Tensor:
        """An elementwise function of float32s."""
        return self.steps(trace(function, len(inputs), for_compiling=False), inputs)[0]
