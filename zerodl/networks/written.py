"""The guard on slopes and backward passes that the user wrote: each must agree with the one that is derived."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from zerodl.activations import Activation
from zerodl.autodiff.structure import BATCH
from zerodl.backends.ops import Immediate
from zerodl.backends.slopes import DerivedSlope
from zerodl.checks.errors import InputError
from zerodl.layers.specs import ActivationSpec, TracedSpec
from zerodl.layers.traced import Passes, Runner
from zerodl.networks.architecture import Architecture
from zerodl.specs.pieces import name_of

TOLERANCE = 1e-3  # Of a gradient's size. A slip in a derivation is larger, and a rounded constant smaller.
TINY = 1e-7  # A gradient that is truly 0 comes out as rounding error, from constants that are float32.
STEP, ROWS, DIRECTIONS = 1e-6, 7, 4
# A kink tends to lie on a round number, where either slope is right. These points miss them.
POINTS = np.linspace(-8, 8, 321) + 0.0123457


def _true_slopes(activation: Activation, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    try:
        return DerivedSlope(activation.value)(x, y)
    except InputError:  # It uses an operation that only compile=false allows.
        return (activation.value(x + STEP) - activation.value(x - STEP)) / (2 * STEP)


def _check_slope(activation: Activation) -> None:
    x = POINTS
    y = activation.value(x)
    written, true = (own + np.zeros_like(x) for own in (activation.slope(x, y), _true_slopes(activation, x, y)))
    judged = np.isfinite(y) & np.isfinite(true)
    gaps = np.where(judged, abs(written - true) / (1 + abs(true)), 0)
    if not (gaps <= TOLERANCE).all():
        at = gaps.argmax()
        raise InputError(
            f"the slope {name_of(activation.slope)} is not the derivative of {name_of(activation.value)}: at x = "
            f"{x[at]:.3g} it gives {written[at]:.4g}, not {true[at]:.4g}. Mend it, or leave it out to have it derived"
        )


def _output(passes: Passes, inputs: list[np.ndarray]) -> tuple[Runner, np.ndarray]:
    runner = Runner(passes, Immediate(np.float64))
    runner.start(inputs)
    return runner, runner.output()


def _gradients(passes: Passes, inputs: list[np.ndarray], dy: np.ndarray) -> list[np.ndarray]:
    return list(_output(passes, inputs)[0].gradients(dy, dict.fromkeys(range(len(inputs)))).values())


def _difference(passes: Passes, inputs: list[np.ndarray], dy: np.ndarray, at: int, direction: np.ndarray) -> float:
    ends = [[*inputs[:at], inputs[at] + step * direction, *inputs[at + 1 :]] for step in (STEP, -STEP)]
    above, below = (np.vdot(_output(passes, end)[1], dy) for end in ends)
    return float(above - below) / (2 * STEP)


def _pairs(passes: Passes, inputs: list[np.ndarray], rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each input, the written gradient and the true one. Where none can be derived, a few directions of both."""
    dy = rng.normal(size=(ROWS, passes.dy_extent[1]))
    written = _gradients(passes, inputs, dy)
    try:
        return list(zip(written, _gradients(replace(passes, written=None), inputs, dy), strict=True))
    except InputError:
        pairs = []
        for at, gradient in enumerate(written):
            directions = rng.normal(size=(DIRECTIONS, *gradient.shape))
            true = [_difference(passes, inputs, dy, at, direction) for direction in directions]
            pairs.append(((directions * gradient).sum((1, 2)), np.array(true)))
        return pairs


@lru_cache(maxsize=256)
def _check_backward(passes: Passes, names: tuple[str, ...]) -> None:
    """On numbers of both signs, and on positive ones in case the layer takes a root or a logarithm."""
    rng = np.random.default_rng(0)
    signed = [_random_input(rng, rows, cols) for rows, cols in passes.extents]
    for inputs in (signed, list(map(abs, signed))):
        for name, (written, true) in zip(names, _pairs(passes, inputs, rng), strict=True):
            size, gap = np.linalg.norm(true), np.linalg.norm(written - true)
            if np.isfinite(size) and not gap <= TOLERANCE * size + TINY * ROWS * true.size:
                raise InputError(
                    f"{passes.name} has a wrong backward: its gradient of {name} is off by {gap:.3g}, where the true "
                    f"one has a length of {size:.3g}. Mend it, or leave it out to have it derived"
                )


def _random_input(rng: np.random.Generator, rows: int, cols: int) -> np.ndarray:
    """Weights are small, so that their products saturate nothing, which would hide a mistake."""
    if rows == BATCH:
        return rng.normal(size=(ROWS, cols))
    return rng.normal(size=(rows, cols)) / np.sqrt(rows)


@np.errstate(all="ignore")
def check_written(architecture: Architecture) -> None:
    """Raises `InputError`, naming the function and how far it is off."""
    for spec in dict.fromkeys(placed.spec for placed in architecture.placed.values() if placed.spec.has_written):
        if isinstance(spec, ActivationSpec):
            _check_slope(spec.activation)
        elif isinstance(spec, TracedSpec):
            _check_backward(spec.passes, ("x", *(name for name, _ in spec.parameters)))
