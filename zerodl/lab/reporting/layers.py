"""Figures of the layers at initialization."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.typing import ColorType

from zerodl.lab.answers.outline import Diagnosed, diagnosed, keys_at_start
from zerodl.lab.reporting import lines
from zerodl.lab.reporting.canvas import PALETTE, WIDTH, Drawing, caption, legend, log_scale, name_axes, panels
from zerodl.lab.reporting.colours import MOST_LINES, MOST_PANELS, Colours, evenly
from zerodl.lab.results.records import Results
from zerodl.networks.diagnostics import Diagnosis

MEASURES = {"activations": "std of activations", "gradients": "std of gradients", "stuck": "dead or saturated"}
MOST_LAYERS, MOST_MARKED = 6, 12
LARGEST = 1e100  # Beyond this, an axis's own arithmetic overflows.
TALLEST_BAR = 0.85  # Of the distance between two layers.


def _follows_the_start(colours: Colours) -> bool:
    return set(colours.keys) <= set(keys_at_start(colours.results))


def _shades(colours: Colours, shown: list[Diagnosed]) -> list[ColorType]:
    """The sweep's own colours, if they tell these networks apart."""
    own = [colours(network.config) for network in shown]
    if len(set(own)) == len(own) and _follows_the_start(colours):
        return own
    return [PALETTE[at % len(PALETTE)] for at in range(len(shown))]


def _sampled(shown: list[Diagnosed], found: list[Diagnosed]) -> str:
    return f"These are {len(shown)} of the {len(found)} networks." if len(shown) < len(found) else ""


def _spread(axes: Axes, measure: str, values: list[np.ndarray], shades: list[ColorType]) -> bool:
    """Returns whether lines coincide."""
    depth = max(map(len, values))
    axes.set(xlabel="hidden layer", ylabel=MEASURES[measure], xlim=(0.5, depth + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    drawn, at_zero = [], 0
    for own, shade in zip(values, shades, strict=True):
        layers, is_shown = np.arange(1, len(own) + 1), (own > 0) | (measure == "stuck")
        if is_shown.any():
            size = lines.MARKER_SIZE if len(own) < MOST_MARKED else 0
            drawn += axes.plot(layers[is_shown], own[is_shown], "o-", color=shade, ms=size, lw=lines.LINE_WIDTH)
        if not is_shown.all():  # A logarithmic axis has no 0, so these stand on its lower edge.
            edge = np.full((~is_shown).sum(), 0.02 + 0.03 * at_zero)
            axes.plot(layers[~is_shown], edge, "v", color=shade, transform=axes.get_xaxis_transform())
            at_zero += 1
    if measure == "stuck":
        axes.set_ylim(-0.04, 1.04)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        log_scale(axes, "y", np.concatenate(values))
    return lines.uncover(drawn)


def spreads(results: Results, colours: Colours) -> Drawing | None:
    if not (found := diagnosed(results)):
        return None
    shown = evenly(found, MOST_LINES)
    shades, figure = _shades(colours, shown), Figure((WIDTH, 2.7), layout="constrained")
    widened = []
    for axes, measure in zip(figure.subplots(1, 3), MEASURES, strict=True):
        values = [np.array(getattr(own.layers, measure)).clip(max=LARGEST) for own in shown]
        widened.append(_spread(axes, measure, values, shades))
    legend(figure, [Line2D([], [], color=shade, linewidth=3) for shade in shades], [own.name for own in shown])
    has_zeros = any(0 in (*own.layers.activations, *own.layers.gradients) for own in shown)
    text = caption(
        "Each hidden layer before training, one line for each network.",
        "A triangle on the lower edge is a spread of exactly 0." if has_zeros else "",
        lines.WIDENED if any(widened) else "",
        _sampled(shown, found),
    )
    return Drawing("layers", text, figure)


def _histograms(axes: Axes, measured: Diagnosis, shade: ColorType) -> None:
    """One above the other, with the first layer on top."""
    assert measured.histograms and measured.histogram_range
    layers = evenly(range(len(measured.histograms)), MOST_LAYERS)
    low, high = measured.histogram_range
    edges = np.linspace(low, high, len(measured.histograms[0]) + 1)
    for row, layer in enumerate(layers):
        counts = np.array(measured.histograms[layer])
        heights = TALLEST_BAR * counts / max(counts.max(), 1)
        axes.stairs(heights - row, edges, baseline=-row, fill=True, color=shade, linewidth=0)
    axes.set_yticks(-np.arange(len(layers)), [str(layer + 1) for layer in layers])
    axes.set_ylim(0.9 - len(layers), 1)
    axes.xaxis.set_major_locator(MaxNLocator(3))


def _boxes(axes: Axes, measured: Diagnosis, shade: ColorType) -> None:
    lowest, low, middle, high, highest = np.array(measured.percentiles).clip(-LARGEST, LARGEST).T
    layers = np.arange(1, len(middle) + 1)
    axes.hlines(layers, lowest, highest, color=shade, linewidth=1)
    axes.barh(layers, high - low, 0.6, low, color=shade, linewidth=0)
    axes.plot(middle, layers, "|", color="black")
    axes.set_ylim(len(layers) + 0.5, 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_locator(MaxNLocator(MOST_LAYERS, integer=True, min_n_ticks=1))


def distributions(results: Results, colours: Colours) -> Drawing | None:
    """Histograms. A folder from before they were stored has only percentiles, and gets boxes."""
    if not (found := diagnosed(results)):
        return None
    shown = evenly(found, MOST_PANELS)
    depth = max(len(own.layers.stuck) for own in shown)
    height = 1.5 + 0.35 * min(depth, MOST_LAYERS)
    figure, grid = panels([own.name for own in shown], height, columns=2 if len(shown) in (2, 4) else 3)
    has_histograms = all(own.layers.histograms for own in shown)
    draw = _histograms if has_histograms else _boxes
    for axes, own in zip(grid, shown, strict=True):
        draw(axes, own.layers, colours(own.config) if _follows_the_start(colours) else PALETTE[0])
    name_axes(figure, "activation", "hidden layer")
    if not has_histograms:
        text = "Activations before training: the median, the middle half, and the 5th to 95th percentile."
        return Drawing("activations", caption(text, _sampled(shown, found)), figure)
    text = caption(
        "Histograms of each layer's activations before training, each scaled to its tallest bar.",
        "A pile at either end of a sigmoid's or tanh's range is saturation; a lone bar is a spread too small to show.",
        f"At most {MOST_LAYERS} layers of each are shown." if depth > MOST_LAYERS else "",
        _sampled(shown, found),
    )
    return Drawing("activations", text, figure)
