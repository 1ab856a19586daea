"""The shape of one row: (width,) for plain columns, (length, channels) for a sequence, and (height, width, channels)
for an image."""

from __future__ import annotations

import math

from zerodl.checks import values
from zerodl.checks.errors import InputError

Shape = tuple[int, ...]


def as_shape(given: object) -> Shape:
    """From a width, or a shape."""
    sizes = values.as_tuple(values.plain(given))
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"inputs={given} must be a width, (length, channels), or (height, width, channels)")
    return tuple(values.require("inputs", size, values.Whole(1)) for size in sizes)


def width_of(shape: Shape) -> int:
    return math.prod(shape)


def in_words(shape: Shape) -> str:
    *size, channels = shape
    if not size:
        return f"{channels} plain columns"
    words = f"images of {size[0]} x {size[1]}" if len(size) == 2 else f"sequences of {size[0]}"
    return words if channels == 1 else f"{words} with {channels} channels"
