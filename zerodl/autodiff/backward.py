"""The backward pass of a traced forward pass, by the chain rule over its steps.

A gradient may have a smaller extent than its step, and then stands for itself repeated.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from zerodl.autodiff import structure
from zerodl.autodiff.structure import BATCH, COLUMNS, ROWS, Extent, product, transpose
from zerodl.backends import slopes
from zerodl.backends.formulas import Formula, Value, as_float, formula_of


class _Sums:
    """Sums gradients over the axes along which an argument was repeated.

    What is the same all along the axis is taken out of the sum, as one does on paper. The sums that remain are then
    often the same ones, which is what makes a derived normalization as cheap as a written one.
    """

    def __init__(self) -> None:
        self._met: dict[int, tuple[int, Value]] = {}  # The value is held, so that its id stays its own.

    def _turn(self, x: Value) -> int:
        return self._met.setdefault(id(x), (len(self._met), x))[0]

    def _factors(self, x: Value, axis: int) -> list[Value]:
        if x.operation == "multiply" and x.kind == "f" and x.extent[axis] != 1:
            return [factor for argument in x.arguments for factor in self._factors(argument, axis)]
        return [x]

    def _simplifies(self, x: Value, axis: int) -> bool:
        """Whether anything can be taken out of this term's sum."""
        if x.operation == "add" and any(self._simplifies(term, axis) for term in x.arguments):
            return True
        return any(factor.extent[axis] == 1 for factor in self._factors(x, axis))

    def _along(self, x: Value, axis: int, size: int) -> Value:
        if x.extent[axis] == 1:
            return x * (structure.batch_rows() if size == BATCH else structure.number(size))
        if x.operation in ("add", "subtract") and any(self._simplifies(term, axis) for term in x.arguments):
            return Value(x.operation, "f", *(self._along(term, axis, size) for term in x.arguments))
        factors = self._factors(x, axis)
        if len(factors) == 1:
            return structure.total(x, axis)
        first, *others = sorted((own for own in factors if own.extent[axis] != 1), key=self._turn)
        summed = structure.total(_product_of(first, others), axis) if others else self._along(first, axis, size)
        return _product_of(summed, [own for own in factors if own.extent[axis] == 1])

    def down_to(self, extent: Extent, share: Value, repeated_to: Extent) -> Value:
        for axis in (ROWS, COLUMNS):
            if extent[axis] != repeated_to[axis]:
                share = self._along(share, axis, repeated_to[axis])
        return share


def _product_of(first: Value, others: Sequence[Value]) -> Value:
    return reduce(operator.mul, others, first)


def _factor_gradient(factor: Value, left: Value, right: Value) -> Value:
    """left @ right. For a transposed factor, the gradient of the matrix as it is stored."""
    if factor.operation == "transpose":
        return product(transpose(right), transpose(left))
    return product(left, right)


def _structural_shares(y: Value, dy: Value) -> list[Value]:
    """What a step of `structure` passes back to each of its operands."""
    x = y.arguments[0]
    if y.operation in ("column_sums", "row_sums", "statistic", "transpose"):
        return [dy]
    if y.operation == "row_max":  # Equal numbers share the gradient.
        top = as_float(x == y)
        return [top * (dy / structure.row_sums(top))]
    dy = structure.spread(dy, *y.extent)
    if y.operation == "product":
        a, b = y.arguments
        return [_factor_gradient(a, dy, transpose(b)), _factor_gradient(b, transpose(a), dy)]
    if y.operation == "cut":
        _, first, end = y.arguments
        return [structure.pad(dy, first, x.extent[1] - end)]
    assert y.operation == "join", y.operation
    parts, first = [], 0
    for part in y.arguments:
        parts.append(structure.cut(dy, first, first + part.extent[1]))
        first += part.extent[1]
    return parts


def _added(a: Value, b: Value) -> Value:
    """a + b. The gradients of two neighbouring slices are simply joined."""
    if a.operation == b.operation == "pad":
        for first, second in ((a, b), (b, a)):
            (left, before, _), (right, start, after) = first.arguments, second.arguments
            if before + left.extent[1] == start:
                return structure.pad(structure.join(left, right), before, after)
    return a + b


def with_gradients(forward: Formula, extents: Sequence[Extent], dy_extent: Extent) -> Formula:
    """A formula of the same inputs and then dy, which gives the output and then each input's gradient."""
    values, sums = structure.replayed(forward, extents), _Sums()
    (output,) = forward.outputs
    passed = {output: structure.given(len(extents), dy_extent)}
    found: list[Value | float] = [0.0] * len(extents)
    for at, step in reversed(list(enumerate(forward.steps))):
        y, operands = values[at], structure.operands(step)
        if at in passed and y.operation == "input":
            found[y.arguments[0]] = passed[at]
        if at not in passed or y.kind != "f" or y.operation == "held" or not operands:
            continue
        if y.operation in structure.MAKERS and y.operation != "spread":
            shares: Sequence[Value | None] = _structural_shares(y, passed[at])
        else:
            raw = [passed[at]] if y.operation == "spread" else slopes.shares(y.operation, passed[at], y, y.arguments)
            shares = [
                None if share is None else sums.down_to(values[operand].extent, share, y.extent)
                for operand, share in zip(operands, raw, strict=True)
            ]
        for operand, share in zip(operands, shares, strict=True):
            if share is not None:
                passed[operand] = _added(passed[operand], share) if operand in passed else share
    gradients = [structure.spread(gradient, *extent) for gradient, extent in zip(found, extents, strict=True)]
    return formula_of([values[output], *gradients])
