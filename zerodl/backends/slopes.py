"""The derivative of a traced formula, by the chain rule over its steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from zerodl.backends.formulas import Formula, step_values, trace
from zerodl.backends.operands import FormulaFunction, Operand
from zerodl.checks.errors import InputError
from zerodl.specs.pieces import name_of

# For each argument of an operation: the result's gradient dy, passed back to that argument.
# A rule gets dy, the result y, and the arguments. None means that nothing passes.
RULES: dict[str, tuple[FormulaFunction | None, ...]] = {
    "add": (lambda dy, y, a, b: dy, lambda dy, y, a, b: dy),
    "subtract": (lambda dy, y, a, b: dy, lambda dy, y, a, b: -dy),
    "multiply": (lambda dy, y, a, b: dy * b, lambda dy, y, a, b: dy * a),
    "divide": (lambda dy, y, a, b: dy / b, lambda dy, y, a, b: -dy * y / b),
    "sqrt": (lambda dy, y, a: dy / (2 * y),),
    "absolute": (lambda dy, y, a: dy * np.sign(a),),
    "exp": (lambda dy, y, a: dy * y,),
    "log": (lambda dy, y, a: dy / a,),
    "tanh": (lambda dy, y, a: dy * (1 - y * y),),
    "sin": (lambda dy, y, a: dy * np.cos(a),),
    "cos": (lambda dy, y, a: -dy * np.sin(a),),
    "where": (None, lambda dy, y, c, a, b: np.where(c, dy, 0), lambda dy, y, c, a, b: np.where(c, 0, dy)),
    "floor": (None,),
    "convert": (None,),
    "view": (None,),
}
# These can be infinite or undefined: in the branch of np.where that is not taken, or where a sigmoid has saturated.
UNBOUNDED = {"divide", "sqrt", "exp", "log"}


def shares(operation: str, dy: Operand, y: Operand, arguments: Sequence[Operand]) -> list[Operand]:
    """What one step passes back to each of its arguments, or None. They may be arrays or stand-ins."""
    if operation not in RULES:
        raise InputError(f"zerodl cannot derive the slope of {operation}; write the slope or the backward pass")
    found: list[Operand] = [None if rule is None else rule(dy, y, *arguments) for rule in RULES[operation]]
    if operation in UNBOUNDED:  # No gradient times infinity is still no gradient.
        return [np.where(dy == 0, 0, share) for share in found]
    return found


def gradients(formula: Formula, inputs: tuple[Operand, ...], dy: Operand) -> list[Operand]:
    """Pass `dy` from the formula's one output back to each of its inputs."""
    values = step_values(formula, inputs)
    passed: dict[int, Operand] = {formula.outputs[0]: dy}
    found: list[Operand] = [0.0] * len(inputs)
    for at, (operation, kind, arguments) in reversed(list(enumerate(formula.steps))):
        if at not in passed or kind != "f" or operation == "constant":
            continue
        if operation == "input":
            found[arguments[0]] = passed[at]
            continue
        own = shares(operation, passed[at], values[at], [values[argument] for argument in arguments])
        for argument, share in zip(arguments, own, strict=True):
            if share is not None:
                passed[argument] = passed[argument] + share if argument in passed else share
    return found


@dataclass(frozen=True)
class DerivedSlope:
    """The slope of an activation that gives only its `value`."""

    value: Callable[[Operand], Operand]

    @property
    def __name__(self) -> str:
        return name_of(self.value)

    def __call__(self, x: Operand, y: Operand) -> Operand:
        with np.errstate(all="ignore"):
            return gradients(trace(self.value, 1, for_compiling=False), (x,), np.ones_like(x))[0]
