"""exp, log and tanh from arithmetic alone: they vectorize, and give the same bits in every lane."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from zerodl.backends.formulas import fma
from zerodl.backends.operands import Operand

LN2_HIGH = 355 / 512  # Few bits, so that its product with an exponent is exact.
LN2_LOW = math.log(2) - LN2_HIGH
ROUNDER = 1.5 * 2**23  # Adding this leaves a float's nearest whole number in its low bits.
MANTISSA_BITS, EXPONENT_BIAS = 23, 127  # Of float32.
MANTISSA_MASK = (1 << MANTISSA_BITS) - 1


def _polynomial(x: Operand, coefficients: Sequence[float]) -> Operand:
    """Lowest power first. Neighbours are paired (Estrin's scheme), which shortens the chain of waits."""
    terms: list[Operand] = list(coefficients)
    while len(terms) > 1:
        pairs = [fma(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _split_exp(x: Operand) -> tuple[Operand, Operand]:
    """(scale, rest) with exp(x) = scale * (1 + rest), for x within float32's normal range."""
    shifted = fma(x, 1 / math.log(2), ROUNDER + EXPONENT_BIAS)
    power = shifted - (ROUNDER + EXPONENT_BIAS)
    r = fma(power, -LN2_LOW, fma(power, -LN2_HIGH, x))
    rest = fma(_polynomial(r, [1 / math.factorial(n) for n in range(2, 8)]), r * r, r)
    return (shifted.view(np.uint32) << MANTISSA_BITS).view(np.float32), rest


def exp(x: Operand) -> Operand:
    scale, rest = _split_exp(np.clip(x, -88, 89))  # The ends give a scale of 0 and of infinity.
    return scale * (1 + rest)


def tanh(x: Operand) -> Operand:
    scale, rest = _split_exp(2 * np.clip(x, -10, 10))
    grown = fma(scale, rest, scale - 1)  # exp(2x) - 1, exact near 0
    return grown / (grown + 2)


def log(x: Operand) -> Operand:
    """x = m * 2**e with m within a factor of sqrt(2) from 1, and log m = 2 artanh((m - 1) / (m + 1))."""
    low, one = (int(np.float32(value).view(np.uint32)) for value in (math.sqrt(0.5), 1))
    bits = x.view(np.uint32) + (one - low)
    e = (bits >> MANTISSA_BITS).astype(np.float32) - EXPONENT_BIAS
    m = ((bits & MANTISSA_MASK) + low).view(np.float32)
    s = (m - 1) / (m + 1)
    value = fma(e, math.log(2), s * _polynomial(s * s, [2 / n for n in (1, 3, 5, 7, 9)]))
    return np.where(x > 0, np.where(x < np.inf, value, x), np.where(x == 0, -np.inf, np.nan))


EXPANSIONS = {"exp": exp, "log": log, "tanh": tanh}
