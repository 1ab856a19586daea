"""Tracing: a Python formula, called on stand-ins, becomes a list of steps that backends compile.

Values are of three kinds: "f" (float32), "u" (uint32) and "b" (bool).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from zerodl.backends.operands import FormulaFunction, Operand
from zerodl.checks.errors import InputError
from zerodl.specs.pieces import name_of

ARITHMETIC = {"add", "subtract", "multiply", "divide"}
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
BITWISE = {"bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"}
FUNCTIONS = {"sqrt", "absolute", "floor", "exp", "log", "tanh", "sin", "cos"}
COMPILED = ARITHMETIC | COMPARISONS | BITWISE | FUNCTIONS | {"input", "constant", "convert", "view", "where", "fma"}
TYPES = {"f": np.float32, "u": np.uint32, "b": np.bool_}


class Unsupported(Exception):
    """The formula used an operation, named in the message, that no backend compiles."""


def require_plain_call(ufunc: np.ufunc, method: str, options: Mapping[str, object]) -> None:
    if method != "__call__":
        raise Unsupported(f"np.{ufunc.__name__}.{method}")
    if options:
        raise Unsupported(f"np.{ufunc.__name__} in place (write x = x + y, not x += y)")


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, and remembers how it was computed.

    `extent` is its rows and columns, where a whole layer is traced. By default the arguments' extents broadcast.
    """

    def __init__(self, operation: str, kind: str, *arguments: Operand, extent: tuple[int, int] | None = None) -> None:
        self.operation, self.kind, self.arguments = operation, kind, arguments
        self.extent: tuple[int, int] = extent or _broadcast(arguments)

    def astype(self, dtype: DTypeLike) -> Value:
        return _as(self, np.dtype(dtype).kind)

    def view(self, dtype: DTypeLike) -> Value:
        return Value("view", np.dtype(dtype).kind, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Operand, **options: object) -> Value:
        require_plain_call(ufunc, method, options)
        return _call(ufunc, inputs)

    def __array_function__(
        self, function: FormulaFunction, types: object, arguments: Sequence[Operand], options: Mapping[str, object]
    ) -> Value:
        if options:
            raise Unsupported(f"np.{function.__name__} with keyword arguments")
        return _call(function, arguments)

    def __bool__(self) -> NoReturn:
        raise Unsupported("a branch on a value (if, and, or, max, min); use np.where or np.maximum")

    def __float__(self) -> NoReturn:
        raise Unsupported("float() or the math module; use NumPy's function")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise Unsupported("conversion to an array")

    def __getitem__(self, index: object) -> NoReturn:
        raise Unsupported("indexing")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f".{name}")


def _broadcast(arguments: Sequence[Operand]) -> tuple[int, int]:
    rows = cols = 1
    for x in arguments:
        if not isinstance(x, Value):
            continue
        if rows == 1:
            rows = x.extent[0]
        if cols == 1:
            cols = x.extent[1]
    return rows, cols


def as_float(x: Operand) -> Value:
    return _as(x, "f")


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once where the hardware can. For formulas that are only ever traced."""
    return Value("fma", "f", _as(a, "f"), _as(b, "f"), _as(c, "f"))


def _as(x: Operand, kind: str) -> Value:
    if kind not in "fub":
        raise Unsupported("a type other than float, uint32 and bool")
    if isinstance(x, Value):
        if x.kind == kind:
            return x
        return _apply("not_equal", x, 0) if kind == "b" else Value("convert", kind, x)
    if np.ndim(x):
        raise Unsupported("an array constant")
    return Value("constant", kind, float(np.float32(x)) if kind == "f" else int(x))


def _extreme(a: Operand, b: Operand, beaten: Callable[[Operand, Operand], Operand]) -> Operand:
    """np.maximum or np.minimum, which pass NaN on, unlike the hardware's."""
    if not isinstance(a, Value):
        a, b = b, a
    takes_b = beaten(a, b)
    if isinstance(b, Value):
        takes_b = takes_b | (b != b)  # Only NaN differs from itself.
    return np.where(takes_b, b, a)


def _power(x: Operand, n: Operand) -> Operand:
    if not isinstance(n, Value) and np.ndim(n):
        raise Unsupported("an array constant")
    if not isinstance(n, Value) and n == 0.5:
        return np.sqrt(x)
    if isinstance(n, Value) or n != int(n):
        return np.exp(n * np.log(x))
    if n == 0:
        return _as(1, "f")
    product = math.prod([x] * (abs(int(n)) - 1), start=x)
    return product if n > 0 else 1 / product


def _log1p(x: Operand) -> Operand:
    u = 1 + x  # The quotient below cancels this sum's rounding error.
    return np.where((u == 1) | (u == np.inf), x, np.log(u) * (x / (u - 1)))


DERIVED: dict[str, FormulaFunction] = {
    "negative": lambda x: x * -1,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": _power,
    "maximum": lambda a, b: _extreme(a, b, np.less),
    "minimum": lambda a, b: _extreme(a, b, np.greater),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)),
    "log1p": _log1p,
    "log2": lambda x: np.log(x) * (1 / math.log(2)),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "expm1": lambda x: np.where(abs(x) < 1, np.tanh(x / 2) * (np.exp(x) + 1), np.exp(x) - 1),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    "invert": lambda x: x ^ (1 if x.kind == "b" else 0xFFFFFFFF),
    "logical_not": lambda x: ~_as(x, "b"),
    "logical_and": lambda a, b: _as(a, "b") & _as(b, "b"),
    "logical_or": lambda a, b: _as(a, "b") | _as(b, "b"),
    "ones_like": lambda x: _as(1, "f"),
    "zeros_like": lambda x: _as(0, "f"),
}


def _call(function: FormulaFunction, inputs: Sequence[Operand]) -> Value:
    """One of NumPy's functions, called on stand-ins."""
    name = function.__name__
    if name in DERIVED or name in COMPILED:
        result = _apply(name, *inputs)
    elif isinstance(function, np.ufunc) and function.nout == 1 and not function.signature:
        result = Value(name, "f", *(_as(x, "f") for x in inputs))  # It can be stored and evaluated, but not compiled.
    else:
        raise Unsupported(f"np.{name}")
    if _gives_truth_value(function, inputs):
        return _as(result, "b")
    return _as(result, "f") if name in ("square", "power") else result


def _gives_truth_value(function: FormulaFunction, inputs: Sequence[Operand]) -> bool:
    """NumPy keeps to true and false in some arithmetic on comparisons: their sum is an "or". So ask it."""
    if not any(isinstance(x, Value) and x.kind == "b" for x in inputs):
        return False
    samples: list[Operand] = [np.ones(1, TYPES[x.kind]) if isinstance(x, Value) else x for x in inputs]
    try:
        with np.errstate(all="ignore"):
            return bool(function(*samples).dtype == bool)
    except TypeError:
        raise Unsupported(f"np.{function.__name__} on true and false, as NumPy cannot; multiply by 1.0 first") from None


def _apply(name: str, *inputs: Operand) -> Value:
    if name in DERIVED:
        return DERIVED[name](*inputs)
    if name == "where" and len(inputs) == 3:
        return Value(name, "f", _as(inputs[0], "b"), _as(inputs[1], "f"), _as(inputs[2], "f"))
    kinds = {x.kind for x in inputs if isinstance(x, Value)}
    if name in BITWISE and kinds in ({"u"}, {"b"}):
        kind = kinds.pop()
    elif name in ARITHMETIC | COMPARISONS | FUNCTIONS:
        whole = all(isinstance(x, Value | int | np.integer) for x in inputs)
        kind = "u" if kinds == {"u"} and whole and name in ("add", "subtract", "multiply") else "f"
    else:
        raise Unsupported(f"np.{name}")
    return Value(name, "b" if name in COMPARISONS else kind, *(_as(x, kind) for x in inputs))


class FormulaStep(NamedTuple):
    """`arguments` are earlier steps' positions, except that an "input" holds its position among the inputs, and a
    "constant" its value."""

    operation: str
    kind: str
    arguments: tuple[Any, ...]


def steps_from(lists: Iterable[Sequence[Any]]) -> tuple[FormulaStep, ...]:
    """Steps as JSON gives them back."""
    return tuple(FormulaStep(operation, kind, tuple(arguments)) for operation, kind, arguments in lists)


@dataclass(frozen=True)
class Formula:
    """`outputs` are the positions of the steps that it gives."""

    steps: tuple[FormulaStep, ...]
    outputs: tuple[int, ...]

    def __call__(self, *inputs: Value, expand: Mapping[str, Callable[..., Value]] | None = None) -> tuple[Value, ...]:
        """Trace this formula again on other values, with the operations in `expand` spelled out."""
        values: list[Value] = []
        for operation, kind, arguments in self.steps:
            if operation == "input":
                values.append(inputs[arguments[0]])
            elif operation == "constant":
                values.append(Value(operation, kind, *arguments))
            elif expand and operation in expand:
                values.append(expand[operation](*(values[at] for at in arguments)))
            else:
                values.append(Value(operation, kind, *(values[at] for at in arguments)))
        return tuple(values[at] for at in self.outputs)

    @property
    def used_inputs(self) -> list[int]:
        return sorted(step.arguments[0] for step in self.steps if step.operation == "input")


def formula_of(results: Sequence[Value], for_compiling: bool = False) -> Formula:
    """The steps that lead to these values. Repeated and unused work drops out."""
    steps: dict[FormulaStep, int] = {}
    seen: dict[int, int] = {}

    def position(value: Value) -> int:
        if for_compiling and value.operation not in COMPILED:
            raise Unsupported(f"np.{value.operation}")
        if id(value) not in seen:
            arguments = tuple(position(x) if isinstance(x, Value) else x for x in value.arguments)
            seen[id(value)] = steps.setdefault(FormulaStep(value.operation, value.kind, arguments), len(steps))
        return seen[id(value)]

    outputs = tuple(map(position, results))
    return Formula(tuple(steps), outputs)


def trace(function: FormulaFunction, arity: int, for_compiling: bool = True) -> Formula:
    """Call `function` on stand-ins.

    Unless it is `for_compiling`, it may use any elementwise function of NumPy or `scipy.special`.
    """
    try:
        result = function(*(Value("input", "f", at) for at in range(arity)))
        results = [_as(x, "f") for x in (result if isinstance(result, tuple) else (result,))]
        return formula_of(results, for_compiling)
    except Unsupported as error:
        if not for_compiling:
            raise InputError(f"the formula {name_of(function)} cannot be traced: it uses {error}") from None
        raise InputError(
            f"the formula {name_of(function)} cannot be compiled: it uses {error}. "
            "Keep to the operations listed in docs/extending.md, or set compile=false"
        ) from None


def _elementwise(operation: str) -> FormulaFunction:
    """The function behind a step. Steps may come from a file, so nothing but elementwise functions is looked up."""
    if operation == "where":
        return np.where
    function = getattr(np, operation, None)
    if function is None:
        from scipy import special

        function = getattr(special, operation, None)
    if not isinstance(function, np.ufunc):
        raise InputError(f"a formula has the unknown operation {operation}")
    return function


def step_values(formula: Formula, inputs: Sequence[Operand]) -> list[Operand]:
    """What each step gives for these inputs, which may be arrays or stand-ins."""
    values: list[Operand] = []
    for operation, kind, arguments in formula.steps:
        if operation == "input":
            values.append(inputs[arguments[0]])
        elif operation == "constant":
            values.append(TYPES[kind](arguments[0]))
        elif operation == "view":
            values.append(values[arguments[0]].view(TYPES[kind]))
        elif operation == "convert":
            values.append(values[arguments[0]].astype(TYPES[kind]))
        else:
            values.append(_elementwise(operation)(*(values[at] for at in arguments)))
    return values


def evaluate(formula: Formula, *inputs: np.ndarray) -> list[np.ndarray]:
    """Run traced steps on arrays."""
    with np.errstate(all="ignore"):  # np.where computes the branch that it does not take, too.
        values = step_values(formula, inputs)
    return [values[at] for at in formula.outputs]
