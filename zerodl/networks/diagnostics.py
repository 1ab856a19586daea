"""What happens to the signal and its gradient, layer by layer, before any training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zerodl.activations import Activation
from zerodl.backends.ops import Immediate
from zerodl.checks.text import counted
from zerodl.data.rows import Rows
from zerodl.initializers import Initializer
from zerodl.layers import Activate, Layer
from zerodl.layers.base import WEIGHT
from zerodl.layers.traced import Traced
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import Model, draw_weights, rows_to_sample, sample_of, sample_rows

FLAT = 0.05  # A slope below this share of the activation's steepest passes next to no gradient.
DRIFT, CHANGE = 5, 30  # A spread that shrinks or grows by the second factor has vanished or exploded.
MANY_STUCK = 0.25
PERCENTILES = (5, 25, 50, 75, 95)
BINS = 31  # Odd, so that in a symmetric range 0 is the middle of a bin.
SAMPLE_STEP = 4  # One row in so many goes into the percentiles and histograms.
TAIL = 0.1  # The percentage of values at each end that may fall outside a histogram.
BOUND = 10  # An activation that stays within this is bounded.
HUGE = 1e300  # Stands for what overflowed, which JSON cannot hold.


@dataclass(frozen=True)
class Diagnosis:
    """For each hidden layer, medians over seeds: the standard deviation of the `activations` and of one row's
    `gradients`, the `stuck` share and the activations' `percentiles`.

    `finding` says it in words. It is `alarming` if units are identical, or the signal or gradient is lost.
    `histograms` count all seeds' activations in equal bins over `histogram_range`. Format 1 did not store them.
    """

    activations: list[float]
    gradients: list[float]
    stuck: list[float]
    percentiles: list[list[float]]
    finding: str
    alarming: bool = False
    histograms: list[list[int]] | None = None
    histogram_range: list[float] | None = None


class _Measured(NamedTuple):
    activations: float
    gradients: float
    stuck: float
    identical: bool
    percentiles: np.ndarray
    sample: np.ndarray
    bounds: np.ndarray | None
    silent: bool  # Whether its activations, and the gradients of all the network's weights, are exactly 0.


def _bounds(activation: Activation) -> np.ndarray | None:
    """Its values far to the left and to the right, if it levels off on both sides."""
    ends = activation.value(np.array([-80.0, 80.0]))
    return ends if abs(ends).max() < BOUND else None


def _stuck_share(activation: Activation, x: np.ndarray, y: np.ndarray) -> float:
    """For a bounded activation, the share of saturated values. Otherwise, of units that are flat on every row."""
    line = np.linspace(-8, 8, 161)
    steepest = np.max(activation.slope(line, activation.value(line)) + 0.0)
    flat = abs(activation.slope(x, y) + np.zeros_like(x)) < FLAT * steepest
    return float((flat.all(0) if _bounds(activation) is None else flat).mean())


def _measure_layer(layer: Layer, y: np.ndarray, dx: np.ndarray, units: int, weights_move: bool) -> _Measured:
    """On images, the `units` are the channels, and each pixel counts as a row."""
    by_unit = y.reshape(-1, units)
    identical = units > 1 and bool((by_unit == by_unit[:, :1]).all())
    stuck, bounds = 0.0, None
    if isinstance(layer, Activate):
        stuck, bounds = _stuck_share(layer.activation, layer.x.reshape(-1, units), by_unit), _bounds(layer.activation)
    sample, silent = y[::SAMPLE_STEP].flatten(), not weights_move and not y.any()
    percentiles = np.percentile(sample, PERCENTILES)
    # A channel's gradient is spread over its pixels, and would look smaller the more of them there are.
    gradient = dx.std() * len(y) * np.sqrt(y.shape[1] / units)
    return _Measured(y.std(), gradient, stuck, identical, percentiles, sample, bounds, silent)


def _hidden(model: Model) -> list[Layer]:
    """The activations, or the user's layers with weights if those are more, since they may have theirs built in."""
    *layers, last = model.layers.values()
    own: list[Layer] = [layer for layer in layers if isinstance(layer, Traced) and _has_weights(layer)]
    found: list[Layer] = [layer for layer in (*layers, last) if isinstance(layer, Activate)]
    return max(found, own, key=len) or layers or [last]


def _has_weights(layer: Layer) -> bool:
    return any(parameter.kind == WEIGHT for parameter in layer.parameters.values())


def _measure(architecture: Architecture, init: Initializer, rows: Rows, seed: int) -> list[_Measured]:
    model = Model(architecture, Immediate(np.float64))  # float32 would overflow on the very cases of interest.
    for name, weights in draw_weights(architecture, init, seed, rows.x).items():
        model.weights[name][...] = weights
    sample = sample_of(rows, rows_to_sample(architecture))
    model.losses(sample.x, model.head.table(sample, training=True), training=True)
    model.backward(need_dx=True)
    passes = {layer: (y, chain.passed[layer]) for chain in model.chains for layer, y in chain.outputs.items()}
    units = {model.layers[name]: spec.shape_after(shape)[-1] for name, (spec, _, shape) in architecture.placed.items()}
    weights_move = any(own.gradient.any() for own in model.parameters.values() if own.kind == WEIGHT)
    return [_measure_layer(layer, *passes[layer], units[layer], weights_move) for layer in _hidden(model)]


def _histograms(by_seed: list[list[_Measured]]) -> tuple[list[list[int]], list[float]]:
    """All layers share one range. It covers the whole of a bounded activation's, so that saturation is at its ends."""
    samples = [np.concatenate([own.sample for own in layer]) for layer in zip(*by_seed, strict=True)]
    samples = [sample[abs(sample) < HUGE] for sample in samples]
    ends = [end for sample in samples if len(sample) for end in np.percentile(sample, (TAIL, 100 - TAIL))]
    ends += [end for own in by_seed[0] if own.bounds is not None for end in own.bounds]
    low, high = float(min(ends, default=0)), float(max(ends, default=0))
    if np.isclose(low, high, atol=1 / HUGE):
        low, high = low - max(1, abs(low)), high + max(1, abs(high))
    return [np.histogram(sample, BINS, (low, high))[0].tolist() for sample in samples], [low, high]


def _is_lost(factor: float) -> bool:
    return not 1 / CHANGE <= factor <= CHANGE


def _in_words(growth: float, back: float, stuck: np.ndarray) -> str:
    limits = 1 / CHANGE, 1 / DRIFT, DRIFT, CHANGE
    verbs = "vanishes", "shrinks", "holds", "grows", "explodes"  # Below, between and above the limits.
    verb = verbs[np.searchsorted(limits, growth)]
    parts = [f"the signal {verb}: after {counted(len(stuck), 'layer')} its spread is {growth:.2g} times the input's"]
    if _is_lost(back):
        verb = "vanishes" if back < 1 else "explodes"
        parts.append(f"the gradient {verb} on its way back, to {back:.2g} times its size")
    if stuck.max() >= MANY_STUCK:
        parts.append(f"up to {stuck.max():.0%} of a layer is dead or saturated")
    return "; ".join(parts)


@np.errstate(all="ignore")
def at_start(architecture: Architecture, init: Initializer, rows: Rows, seeds: Sequence[int]) -> Diagnosis:
    by_seed = [_measure(architecture, init, rows, seed) for seed in seeds]

    def median(name: str) -> np.ndarray:
        measured = np.array([[getattr(layer, name) for layer in layers] for layers in by_seed], float)
        return np.nan_to_num(np.median(measured, axis=0), nan=HUGE, posinf=HUGE)

    activations, gradients, stuck = median("activations"), median("gradients"), median("stuck")
    if median("silent").all():
        finding, alarming = "every activation and weight gradient is exactly 0, so no weight moves", True
    elif median("identical").all():
        finding = "all units of a layer are identical, so they get the same gradient and can never come to differ"
        alarming = True
    else:
        growth, back = activations[-1] / sample_rows(rows.x).std(), gradients[0] / gradients[-1]
        back = back if np.isfinite(back) else 1.0
        finding, alarming = _in_words(growth, back, stuck), _is_lost(growth) or _is_lost(back)
    lists = activations.tolist(), gradients.tolist(), stuck.tolist(), median("percentiles").tolist()
    return Diagnosis(*lists, finding, alarming, *_histograms(by_seed))
