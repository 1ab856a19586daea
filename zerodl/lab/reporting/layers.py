"""Figures of the layers at initialization."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from zerodl.backends.layout import divide_up
from zerodl.lab.reporting.canvas import WIDTH, Colours, Drawing, log_scale, name_axes, panels
from zerodl.lab.reporting.notes import diagnosed
from zerodl.lab.results.records import Results

MEASURES = {"activations": "std of activations", "gradients": "std of gradients", "stuck": "dead or saturated"}
MOST_PANELS = 12


def spreads(results: Results, colours: Colours) -> Drawing | None:
    if not (found := diagnosed(results)):
        return None
    figure = Figure((WIDTH, 2.7), layout="constrained")
    for axes, (measure, title) in zip(figure.subplots(1, 3), MEASURES.items(), strict=True):
        lines = [np.array(getattr(own.layers, measure)).clip(max=1e100) for own in found]
        for (at, _, _), line in zip(found, lines, strict=True):
            shown = line if measure == "stuck" else np.where(line > 0, line, np.nan)
            axes.plot(
                np.arange(1, len(line) + 1), shown, "o-", color=colours(at), markersize=3 if len(line) < 12 else 0
            )
        axes.set(xlabel="hidden layer", ylabel=title, xlim=(0.5, max(map(len, lines)) + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        if measure == "stuck":
            axes.set_ylim(-0.04, 1.04)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            log_scale(axes, "y", np.concatenate(lines))
    colours.legend(figure)
    return Drawing(
        "layers",
        "Each hidden layer before training, one line for each network. A spread of exactly 0 is not drawn.",
        figure,
    )


def distributions(results: Results, colours: Colours) -> Drawing | None:
    """Only for deep networks, where the shape of the activations has room to change."""
    found = [own for own in diagnosed(results) if len(own.layers.stuck) > 2]
    if not found:
        return None
    found = found[:: divide_up(len(found), MOST_PANELS)]
    figure, grid = panels([own.name for own in found], height=2.5)
    for axes, (at, _, measured) in zip(grid, found, strict=True):
        lowest, low, middle, high, highest = np.array(measured.percentiles).clip(-1e100, 1e100).T
        layers = np.arange(1, len(middle) + 1)
        axes.vlines(layers, lowest, highest, color=colours(at), linewidth=1)
        axes.bar(layers, high - low, 0.6, low, color=colours(at), linewidth=0)
        axes.plot(layers, middle, "_", color="black")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    name_axes(figure, "hidden layer", "activations")
    return Drawing(
        "activations",
        "Activations before training: the median, the middle half, and the 5th to 95th percentile.",
        figure,
    )
