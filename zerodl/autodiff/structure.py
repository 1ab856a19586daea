"""The steps of a traced layer that are not elementwise. Each checks its shapes, and gives its result's."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from zerodl.backends.formulas import Formula, FormulaStep, Unsupported, Value, as_float

Extent = tuple[int, int]
BATCH = 0  # As a number of rows: however many the batch has.
ROWS, COLUMNS = 0, 1  # The axes.


def shown(shape: Sequence[int]) -> str:
    return f"({', '.join('batch' if size == BATCH else str(size) for size in shape)})"


def given(position: int, extent: Extent) -> Value:
    return Value("input", "f", position, extent=extent)


def number(value: float) -> Value:
    """A constant that is kept in memory, so that one compiled kernel serves all its values."""
    return Value("number", "f", value)


def batch_rows() -> Value:
    return Value("batch_rows", "f")


def batch_share() -> Value:
    """One over the batch's number of rows."""
    return Value("batch_share", "f")


def transpose(x: Value) -> Value:
    """Only a product can read the result."""
    if x.operation == "transpose":
        return x.arguments[0]
    return Value("transpose", "f", as_float(x), extent=x.extent[::-1])


def product(a: Value, b: Value) -> Value:
    if a.extent[1] != b.extent[0]:
        raise Unsupported(f"@ on the shapes {shown(a.extent)} and {shown(b.extent)}, which do not fit")
    if b.extent[1] == BATCH:
        raise Unsupported("a product with a column for each row of the batch, which would make rows affect each other")
    return Value("product", "f", as_float(a), as_float(b), extent=(a.extent[0], b.extent[1]))


def column_sums(x: Value) -> Value:
    return Value("column_sums", "f", as_float(x), extent=(1, x.extent[1]))


def row_sums(x: Value) -> Value:
    return Value("row_sums", "f", as_float(x), extent=(x.extent[0], 1))


def total(x: Value, axis: int) -> Value:
    if x.extent[axis] == 1:
        return as_float(x)
    return column_sums(x) if axis == ROWS else row_sums(x)


def row_max(x: Value) -> Value:
    return Value("row_max", "f", as_float(x), extent=(x.extent[0], 1))


def statistic(x: Value) -> Value:
    """Marks what was summed over the batch. Evaluation takes its running average instead."""
    return Value("statistic", "f", x)


def held(x: Value) -> Value:
    """x itself, but no gradient passes back through it."""
    return Value("held", "f", as_float(x))


def cut(x: Value, first: int, end: int) -> Value:
    if not 0 <= first < end <= x.extent[1]:
        raise Unsupported(f"a slice that holds none of its {x.extent[1]} columns")
    return Value("cut", "f", as_float(x), first, end, extent=(x.extent[0], end - first))


def pad(x: Value, before: int, after: int) -> Value:
    """With columns of zeros on both sides."""
    if not before and not after:
        return x
    return Value("pad", "f", x, before, after, extent=(x.extent[0], before + x.extent[1] + after))


def join(*parts: Value) -> Value:
    if len({part.extent[0] for part in parts}) != 1:
        raise Unsupported(f"a join of {' and '.join(shown(part.extent) for part in parts)}, whose rows differ")
    return Value("join", "f", *map(as_float, parts), extent=(parts[0].extent[0], sum(x.extent[1] for x in parts)))


def spread(x: Value | float, rows: int, cols: int) -> Value:
    """Repeat a row, a column or a number up to this extent."""
    value = as_float(x)
    if value.extent == (rows, cols):
        return value
    return Value("spread", "f", value, rows, cols, extent=(rows, cols))


_MAKERS: tuple[Callable[..., Value], ...] = (
    *(number, batch_rows, batch_share, transpose, product, column_sums, row_sums),
    *(row_max, statistic, held, cut, pad, join, spread),
)
MAKERS = {maker.__name__: maker for maker in _MAKERS}


def operands(step: FormulaStep) -> tuple[int, ...]:
    """The earlier steps that a step reads. Its other arguments are plain numbers."""
    operation, _, arguments = step
    if operation in ("input", "constant", "number"):
        return ()
    return arguments[:1] if operation in ("cut", "pad", "spread") else arguments


def replayed(formula: Formula, extents: Sequence[Extent]) -> list[Value]:
    """A stand-in for each step, given the extents of the inputs."""
    values: list[Value] = []
    for step in formula.steps:
        operation, kind, arguments = step
        read = [values[at] for at in operands(step)]
        plain = arguments[len(read) :]
        if operation == "input":
            values.append(given(plain[0], extents[plain[0]]))
        elif operation in MAKERS:
            values.append(MAKERS[operation](*read, *plain))
        else:
            values.append(Value(operation, kind, *read, *plain))
    return values
