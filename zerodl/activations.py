"""Activations. Each is two formulas: its value y at x, and its slope given both x and y."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from zerodl.backends.slopes import DerivedSlope
from zerodl.checks.errors import InputError


class Activation(NamedTuple):
    value: Callable[[Any], Any]
    slope: Callable[[Any, Any], Any]


Choice = str | Activation | Callable[[Any], Any]
LEAK = 0.01


def _relu(x: Any) -> Any:
    return np.maximum(x, 0)


def _relu_slope(x: Any, y: Any) -> Any:
    return y > 0


def _leaky_relu(x: Any) -> Any:
    return np.where(x > 0, x, LEAK * x)


def _leaky_relu_slope(x: Any, y: Any) -> Any:
    return np.where(y > 0, 1, LEAK)


def _sigmoid(x: Any) -> Any:
    # The bound keeps exp finite in float32, where the sigmoid is 0 for every purpose.
    return 1 / (1 + np.exp(np.minimum(-x, 80)))


def _sigmoid_slope(x: Any, y: Any) -> Any:
    return y * (1 - y)


def _tanh_slope(x: Any, y: Any) -> Any:
    return 1 - y * y


relu = Activation(_relu, _relu_slope)
leaky_relu = Activation(_leaky_relu, _leaky_relu_slope)
sigmoid = Activation(_sigmoid, _sigmoid_slope)
tanh = Activation(np.tanh, _tanh_slope)

BUILT_IN = {"relu": relu, "leaky_relu": leaky_relu, "sigmoid": sigmoid, "tanh": tanh}


def chosen(choice: Choice) -> Activation:
    """From a name, a pair of formulas, or one formula whose slope is then derived."""
    if isinstance(choice, str) and choice in BUILT_IN:
        return BUILT_IN[choice]
    if isinstance(choice, tuple | list) and len(choice) == 2 and all(map(callable, choice)):
        return Activation(*choice)
    if callable(choice):
        return Activation(choice, DerivedSlope(choice))
    raise InputError(f"activation={choice} is unknown; use {', '.join(BUILT_IN)}, or a function")
