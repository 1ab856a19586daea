"""Numbers as text. They are plain decimals where that is readable, and a column never mixes two notations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

SMALLEST_PLAIN, LARGEST_PLAIN = 1e-7, 1e9


def needs_exponent(values: Iterable[float]) -> bool:
    return any(math.isfinite(value) and value and not SMALLEST_PLAIN <= abs(value) < LARGEST_PLAIN for value in values)


def written(value: float, digits: int, exponent: bool) -> str:
    """To this many significant digits, or all those before the point. NaN is blank."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    if exponent:
        return np.format_float_scientific(float(f"{value:.{digits}g}"), trim="-")
    if abs(value) >= 10**digits:
        return f"{value:,.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def number(value: float, digits: int = 4) -> str:
    return written(value, digits, needs_exponent([value]))


def column(values: Sequence[float], digits: int = 4) -> list[str]:
    exponent = needs_exponent(values)
    return [written(value, digits, exponent) for value in values]


def extent(values: Sequence[float], digits: int = 2) -> str:
    """From the least to the greatest, as in "0.1 to 0.3". Ends that look the same are given once."""
    return " to ".join(dict.fromkeys(column([min(values), max(values)], digits)))
