"""Activations. Each is two formulas: its value y at x, and its slope given both x and y."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Activation(NamedTuple):
    value: Callable[[Any], Any]
    slope: Callable[[Any, Any], Any]


LEAK = 0.01

relu = Activation(lambda x: np.maximum(x, 0), lambda x, y: y > 0)
leaky_relu = Activation(lambda x: np.where(x > 0, x, LEAK * x), lambda x, y: np.where(y > 0, 1, LEAK))
# The bound keeps exp finite in float32, where the sigmoid is 0 for every purpose.
sigmoid = Activation(lambda x: 1 / (1 + np.exp(np.minimum(-x, 80))), lambda x, y: y * (1 - y))
tanh = Activation(np.tanh, lambda x, y: 1 - y * y)

BUILT_IN = {"relu": relu, "leaky_relu": leaky_relu, "sigmoid": sigmoid, "tanh": tanh}
