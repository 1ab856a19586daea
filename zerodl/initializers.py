"""Initializers: functions of (fan_in, fan_out, rng) that give weights of shape (fan_in, fan_out).

They draw on the host, so one seed gives the same weights on every device. One that has a parameter
named `inputs` is also handed what its layer receives from a sample of the training rows.

A convolution's weights have a row for each number that its window covers, so that is its fan_in, and a column for each
channel that it gives. A parameter named `area` is handed the window's pixels, and 1 for any other layer.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from zerodl.checks.values import function_for


class WithBiases(NamedTuple):
    """An initializer returns this if it draws the biases too, of shape (fan_out,). Otherwise they start at 0."""

    weights: np.ndarray
    biases: np.ndarray


Initializer = Callable[..., np.ndarray | WithBiases]


def zero(fan_in: int, fan_out: int, rng: Generator) -> np.ndarray:
    """All zeros. Every unit of a layer then gets the same gradient, so they never come to differ."""
    return np.zeros((fan_in, fan_out), np.float32)


def normal(fan_in: int, fan_out: int, rng: Generator, std: float = 1.0) -> np.ndarray:
    """Normal with mean 0 and a fixed standard deviation, whatever the layer's width."""
    return rng.standard_normal((fan_in, fan_out), dtype=np.float32) * float(std)


def xavier(fan_in: int, fan_out: int, rng: Generator) -> np.ndarray:
    """Normal with variance 1 / fan_in, which keeps a linear layer's signal at its size."""
    return normal(fan_in, fan_out, rng, math.sqrt(1 / fan_in))


def he(fan_in: int, fan_out: int, rng: Generator) -> np.ndarray:
    """Normal with variance 2 / fan_in. ReLU halves the mean square; the factor 2 restores it.

    He et al. (2015), "Delving Deep into Rectifiers", arXiv:1502.01852.
    """
    return normal(fan_in, fan_out, rng, math.sqrt(2 / fan_in))


def glorot(fan_in: int, fan_out: int, rng: Generator, area: int = 1) -> np.ndarray:
    """Normal with variance 2 / (fan_in + fan_out), a compromise between signal and gradient.

    Glorot and Bengio (2010), "Understanding the difficulty of training deep feedforward neural networks".
    """
    return normal(fan_in, fan_out, rng, math.sqrt(2 / (fan_in + area * fan_out)))


def _uniform(fan_in: int, fan_out: int, rng: Generator, variance: float) -> np.ndarray:
    return (2 * rng.random((fan_in, fan_out), dtype=np.float32) - 1) * math.sqrt(3 * variance)


def xavier_uniform(fan_in: int, fan_out: int, rng: Generator) -> np.ndarray:
    """Uniform, with `xavier`'s variance."""
    return _uniform(fan_in, fan_out, rng, 1 / fan_in)


def he_uniform(fan_in: int, fan_out: int, rng: Generator) -> np.ndarray:
    """Uniform, with `he`'s variance."""
    return _uniform(fan_in, fan_out, rng, 2 / fan_in)


def glorot_uniform(fan_in: int, fan_out: int, rng: Generator, area: int = 1) -> np.ndarray:
    """Uniform, with `glorot`'s variance."""
    return _uniform(fan_in, fan_out, rng, 2 / (fan_in + area * fan_out))


def pytorch(fan_in: int, fan_out: int, rng: Generator) -> WithBiases:
    """PyTorch's default for linear layers and convolutions: weights and biases uniform within 1 / sqrt(fan_in)."""
    variance = 1 / (3 * fan_in)
    return WithBiases(_uniform(fan_in, fan_out, rng, variance), _uniform(1, fan_out, rng, variance)[0])


def orthogonal(fan_in: int, fan_out: int, rng: Generator, gain: float = 1.0) -> np.ndarray:
    """Orthonormal rows or columns, whichever are fewer, times `gain`.

    Saxe et al. (2014), "Exact solutions to the nonlinear dynamics of learning", arXiv:1312.6120.
    """
    q, r = np.linalg.qr(rng.standard_normal((max(fan_in, fan_out), min(fan_in, fan_out))))
    q *= gain * np.sign(np.diag(r))  # QR's own signs would bias the draw.
    return (q if fan_in >= fan_out else q.T).astype(np.float32)


def lsuv(fan_in: int, fan_out: int, rng: Generator, inputs: np.ndarray) -> np.ndarray:
    """Orthogonal, then scaled until the layer's output has variance 1 on real rows.

    Mishkin and Matas (2016), "All you need is a good init", arXiv:1511.06422. Biases start at 0,
    so the output is linear in the weights and one division is exact.
    """
    weights = orthogonal(fan_in, fan_out, rng)
    return weights / (float((inputs @ weights).std()) or 1.0)


BUILT_IN: dict[str, Initializer] = {
    function.__name__: function
    for function in (
        zero,
        normal,
        xavier,
        he,
        glorot,
        xavier_uniform,
        he_uniform,
        glorot_uniform,
        pytorch,
        orthogonal,
        lsuv,
    )
}


def chosen(choice: str | Initializer) -> Initializer:
    return function_for("init", choice, BUILT_IN)
