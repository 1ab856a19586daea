"""Activations. Each is two formulas: its value y at x, and its slope given both x and y."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zerodl.backends.operands import Operand
from zerodl.backends.slopes import DerivedSlope
from zerodl.checks.errors import InputError


class Activation(NamedTuple):
    value: Callable[[Operand], Operand]
    slope: Callable[[Operand, Operand], Operand]

    def __call__(self, x: Operand) -> Operand:
        return self.value(x)


Choice = str | Activation | Callable[[Operand], Operand]
LEAK = 0.01
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
# Abramowitz and Stegun's formula 26.2.17 for the normal distribution's tail, good to 7.5e-8. Highest power first.
TAIL_STRETCH, TAIL_TERMS = 0.2316419, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


def _relu(x: Operand) -> Operand:
    return np.maximum(x, 0)


def _relu_slope(x: Operand, y: Operand) -> Operand:
    return y > 0


def _leaky_relu(x: Operand) -> Operand:
    return np.where(x > 0, x, LEAK * x)


def _leaky_relu_slope(x: Operand, y: Operand) -> Operand:
    return np.where(y > 0, 1, LEAK)


def _sigmoid(x: Operand) -> Operand:
    # The bound keeps exp finite in float32, where the sigmoid is 0 for every purpose.
    return 1 / (1 + np.exp(np.minimum(-x, 80)))


def _sigmoid_slope(x: Operand, y: Operand) -> Operand:
    return y * (1 - y)


def _tanh_slope(x: Operand, y: Operand) -> Operand:
    return 1 - y * y


def _normal(x: Operand) -> tuple[Operand, Operand]:
    """The standard normal distribution at x: the share below it, and the density."""
    density = np.exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    t = 1 / (1 + TAIL_STRETCH * abs(x))
    series = TAIL_TERMS[0] * t
    for term in TAIL_TERMS[1:]:
        series = (series + term) * t
    tail = density * series
    return np.where(x < 0, tail, 1 - tail), density


def _gelu(x: Operand) -> Operand:
    """x times the normal distribution's share below x, not the form with tanh. Hendrycks and Gimpel (2016)."""
    return x * _normal(x)[0]


def _gelu_slope(x: Operand, y: Operand) -> Operand:
    below, density = _normal(x)
    return below + x * density


def _silu(x: Operand) -> Operand:
    """Also known as swish. Elfwing et al. (2017)."""
    return x * _sigmoid(x)


def _silu_slope(x: Operand, y: Operand) -> Operand:
    return y + _sigmoid(x) * (1 - y)


def _selu(x: Operand) -> Operand:
    """Its constants keep a mean of 0 and a variance of 1, under `xavier`'s weights. Klambauer et al. (2017)."""
    return SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * (np.exp(np.minimum(x, 0)) - 1))


def _selu_slope(x: Operand, y: Operand) -> Operand:
    return np.where(y > 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA)


def _mish_gate(x: Operand) -> tuple[Operand, Operand]:
    """tanh(log(1 + e)) for e = exp(x), which is n / (n + 2) for n = e * (e + 2), and its slope. From 20 on it is 1."""
    e = np.exp(np.minimum(x, 20))
    n = e * (e + 2)
    inverse = 1 / (n + 2)
    return n * inverse, 4 * (e * inverse) * ((e + 1) * inverse)


def _mish(x: Operand) -> Operand:
    """x * tanh(softplus(x)). Misra (2019)."""
    return x * _mish_gate(x)[0]


def _mish_slope(x: Operand, y: Operand) -> Operand:
    gate, slope = _mish_gate(x)
    return gate + x * slope


relu = Activation(_relu, _relu_slope)
leaky_relu = Activation(_leaky_relu, _leaky_relu_slope)
sigmoid = Activation(_sigmoid, _sigmoid_slope)
tanh = Activation(np.tanh, _tanh_slope)
gelu = Activation(_gelu, _gelu_slope)
silu = Activation(_silu, _silu_slope)
selu = Activation(_selu, _selu_slope)
mish = Activation(_mish, _mish_slope)

BUILT_IN = {"relu": relu, "leaky_relu": leaky_relu, "sigmoid": sigmoid, "tanh": tanh}
BUILT_IN |= {"gelu": gelu, "silu": silu, "selu": selu, "mish": mish}
RISING = (relu, leaky_relu, sigmoid, tanh, selu)  # Those that never fall.


def chosen(choice: Choice) -> Activation:
    """From a name, a pair of formulas, or one formula whose slope is then derived."""
    if isinstance(choice, str) and choice in BUILT_IN:
        return BUILT_IN[choice]
    if isinstance(choice, Activation):
        return choice
    if isinstance(choice, tuple | list) and len(choice) == 2 and all(map(callable, choice)):
        return Activation(*choice)
    if callable(choice):
        return Activation(choice, DerivedSlope(choice))
    raise InputError(f"activation={choice} is unknown; use {', '.join(BUILT_IN)}, or a function")
