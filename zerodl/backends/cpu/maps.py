"""Traced formulas as vector code: inside other kernels through `lift`, and as the `map` kernel."""

from __future__ import annotations

import json
from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils

from zerodl.backends.cpu.elementary import EXPANSIONS
from zerodl.backends.cpu.pointers import Floats, Intrinsic, Ints, Kernel
from zerodl.backends.cpu.vectors import (
    FLOAT,
    INT32,
    INT64,
    LANES,
    call_llvm,
    read,
    returns,
    spread,
    vector,
    write,
)
from zerodl.backends.formulas import Formula, steps_from, trace
from zerodl.backends.operands import FormulaFunction, Operand

KINDS = {"f": FLOAT, "u": INT32, "b": ir.IntType(1)}
ON_FLOATS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "where": "select"}
ON_BITS = {"add": "add", "subtract": "sub", "multiply": "mul", "left_shift": "shl", "right_shift": "lshr"}
ON_BITS |= {"bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor"}
RELATIONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
LLVM_NAMES = {"absolute": "fabs", "fma": "fmuladd"}


def as_text(formula: Formula) -> str:
    """A formula as a constant that a kernel can close over, and that names it in the cache."""
    return json.dumps([formula.steps, formula.outputs])


def _converted(b: ir.IRBuilder, value: ir.Value, to: ir.VectorType) -> ir.Value:
    if to.element == FLOAT:
        return b.uitofp(value, to)
    if value.type.element == FLOAT:
        return b.fptoui(value, to)
    return b.zext(value, to)


def _compute(b: ir.IRBuilder, text: str, inputs: Sequence[ir.Value]) -> list[ir.Value]:
    """Emit a formula on vectors. An input that is one float goes into every lane."""
    steps, outputs = json.loads(text)
    compact = Formula(steps_from(steps), tuple(outputs))
    formula = trace(lambda *values: compact(*values, expand=EXPANSIONS), len(inputs))
    values: list[ir.Value] = []
    for operation, kind, arguments in formula.steps:
        result = ir.VectorType(KINDS[kind], LANES)
        if operation in ("input", "constant"):
            value = inputs[arguments[0]] if operation == "input" else KINDS[kind](arguments[0])
            values.append(spread(b, value))
            continue
        operands = [values[at] for at in arguments]
        if operation in RELATIONS:
            compare = b.fcmp_unordered if operation == "not_equal" else b.fcmp_ordered
            values.append(compare(RELATIONS[operation], *operands))
        elif operation == "view":
            values.append(b.bitcast(operands[0], result))
        elif operation == "convert":
            values.append(_converted(b, operands[0], result))
        elif method := (ON_FLOATS if kind == "f" else ON_BITS).get(operation):
            values.append(getattr(b, method)(*operands))
        else:
            values.append(call_llvm(b, LLVM_NAMES.get(operation, operation), *operands))
    return [values[at] for at in formula.outputs]


def lift(function: FormulaFunction) -> Intrinsic:
    """Make a formula callable from kernels."""
    formula = trace(function, function.__code__.co_argcount)
    count = len(formula.outputs)

    def lifted(b: ir.IRBuilder, *inputs: ir.Value) -> ir.Value:
        outputs = _compute(b, as_text(formula), inputs)
        return outputs[0] if count == 1 else outputs

    return returns(vector if count == 1 else types.UniTuple(vector, count))(lifted)


@lift
def add(x: Operand, y: Operand) -> Operand:
    return x + y


@returns(types.void)
def _sweep(b: ir.IRBuilder, text: str, roles: str, lanes: bool, flat: bool, arena: ir.Value, args: ir.Value) -> None:
    """The loop of a map. Its number of operands varies, which a Numba function cannot express."""
    rows, vectors, *fields = (b.load(b.gep(args, [INT64(at)])) for at in range(2 + 2 * len(roles)))
    starts, downs = [b.gep(arena, [at]) for at in fields[::2]], fields[1::2]
    fixed = {at: spread(b, read(b, starts[at], lanes)) for at, role in enumerate(roles) if role == "s"}
    first_output = roles.index("o")
    with cgutils.for_range(b, INT64(1) if flat else rows) as row:
        lines = [b.gep(start, [b.mul(row.index, down)]) for start, down in zip(starts, downs, strict=True)]
        fixed |= {at: spread(b, read(b, lines[at], lanes)) for at, role in enumerate(roles) if role == "c"}
        with cgutils.for_range(b, vectors) as column:
            cells = [b.gep(line, [b.mul(column.index, INT64(LANES))]) for line in lines]
            inputs = [fixed[at] if at in fixed else read(b, cells[at]) for at in range(first_output)]
            for cell, value in zip(cells[first_output:], _compute(b, text, inputs), strict=True):
                write(b, cell, value)


def map_kernel(text: str, roles: str, lanes: bool, flat: bool) -> Kernel:
    """Arguments: rows (1 if `flat`), vectors per row, then each operand's start and row step.

    `roles` has a letter for each operand: "m" for a matrix input, "c" for a column that is spread along the
    rows, "s" for a scalar, and "o" for an output.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        _sweep(text, roles, lanes, flat, arena, args)
        return 0

    return kernel
