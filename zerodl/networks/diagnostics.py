"""What happens to the signal and its gradient, layer by layer, before any training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zerodl.activations import Activation
from zerodl.backends.ops import Immediate
from zerodl.data.rows import Rows
from zerodl.initializers import Initializer
from zerodl.layers import Activate
from zerodl.networks.model import Architecture, Model, draw_weights, sample_rows

FLAT = 0.05  # A slope below this share of the activation's steepest passes next to no gradient.
CHANGE = 30  # A spread that shrinks or grows by this factor has vanished or exploded.
PERCENTILES = (5, 25, 50, 75, 95)


def _stuck_share(activation: Activation, x: np.ndarray, y: np.ndarray) -> float:
    """For a bounded activation, the share of saturated values. Otherwise, of units that are flat on every row."""
    line = np.linspace(-8, 8, 161)
    flat = abs(activation.slope(x, y) + np.zeros_like(x)) < FLAT * np.max(
        activation.slope(line, activation.value(line)) + 0.0
    )
    bounded = abs(activation.value(np.array([-80.0, 80.0]))).max() < 10
    return float((flat if bounded else flat.all(0)).mean())


def _measure(architecture: Architecture, init: Initializer, rows: Rows, seed: int) -> list[list[float]]:
    model = Model(architecture, Immediate(np.float64))  # float32 would overflow on the very cases of interest.
    for name, weights in draw_weights(architecture, init, seed, rows.x).items():
        model.weights[name][...] = weights
    x = sample_rows(rows.x)
    model.head.forward(model.forward(x, training=True), sample_rows(rows.labels))
    model.backward()
    found = []
    for layer in model.layers.values():
        if isinstance(layer, Activate):
            y, dx = layer.y, layer.buffer("dx", layer.x.shape)
            identical = y.shape[1] > 1 and (y == y[:, :1]).all()
            found.append(
                [
                    y.std(),
                    dx.std() * len(x),
                    _stuck_share(layer.activation, layer.x, y),
                    identical,
                    *np.percentile(y[::4], PERCENTILES),
                ]
            )
    return found


def at_start(architecture: Architecture, init: Initializer, rows: Rows, seeds: Sequence[int]) -> dict[str, Any]:
    """For each hidden layer, medians over `seeds`: the standard deviation of the `activations` and of one
    row's `gradients`, the `stuck` share and the activations' `percentiles`. `finding` says it in words."""
    with np.errstate(all="ignore"):
        measured = np.median([_measure(architecture, init, rows, seed) for seed in seeds], axis=0)
        measured = np.nan_to_num(measured, nan=1e300, posinf=1e300)
        activations, gradients, stuck, identical = measured[:, :4].T
        growth = activations[-1] / sample_rows(rows.x).std()
        back = gradients[0] / gradients[-1]
    depth = f"{len(measured)} layer{'s' * (len(measured) > 1)}"
    if identical.all():
        finding = "all units of a layer are identical, so they get the same gradient and can never come to differ"
    else:
        limits = 1 / CHANGE, 1 / 5, 5, CHANGE
        verb = ("vanishes", "shrinks", "holds", "grows", "explodes")[np.searchsorted(limits, growth)]
        finding = f"the signal {verb}: after {depth} its spread is {growth:.2g} times the input's"
        if not 1 / CHANGE <= back <= CHANGE and np.isfinite(back):
            finding += (
                f"; the gradient {'vanishes' if back < 1 else 'explodes'} on its way back, to {back:.2g} times its size"
            )
        if stuck.max() >= 0.25:
            finding += f"; up to {stuck.max():.0%} of a layer is dead or saturated"
    arrays = {"activations": activations, "gradients": gradients, "stuck": stuck, "percentiles": measured[:, 4:]}
    return {name: array.tolist() for name, array in arrays.items()} | {"finding": finding}
