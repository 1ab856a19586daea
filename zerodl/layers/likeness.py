"""When two functions do the same. A network's function makes its lambdas anew each time that it is called."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from types import FunctionType

from zerodl.backends.slopes import DerivedSlope

MOST_NESTED = 8  # A function's closure may hold the function itself.


def likeness(value: object, depth: int = MOST_NESTED) -> Hashable:
    """Equal for functions with the same code that close over the same values."""
    if isinstance(value, tuple | list):
        return tuple(likeness(item, depth) for item in value)
    if isinstance(value, partial):
        return likeness((value.func, value.args, sorted(value.keywords.items())), depth)
    if isinstance(value, DerivedSlope):
        return DerivedSlope, likeness(value.value, depth)
    if isinstance(value, FunctionType) and "<" in value.__qualname__ and depth:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        held = cells, value.__defaults__, sorted((value.__kwdefaults__ or {}).items())
        return value.__code__, id(value.__globals__), likeness(held, depth - 1)
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value
