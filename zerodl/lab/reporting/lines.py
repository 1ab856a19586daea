"""Drawing lines and their bands, so that no line hides another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

LINE_WIDTH, MARKER_SIZE, BAR_WIDTH = 1.6, 4, 6
NEAR = 0.008  # Points that are within this share of a panel's size look like one.
MOSTLY = 0.7  # A line is hidden if this share of its points is.
RIM, ALL_RIMS = 2.2, 6  # In points: by how much a hidden line is widened, and the most for all in a panel.
DASH = 3
WIDENED = "Where lines coincide, the one beneath is wider."


class Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    colour: ColorType


class Band(NamedTuple):
    x: np.ndarray
    low: np.ndarray
    high: np.ndarray
    colour: ColorType


def draw(axes: Axes, lines: Sequence[Line], dashed: bool = False, marked: bool = False) -> list[Line2D]:
    """The first line lies on top. Lone points are always `marked`."""
    lines = [line for line in reversed(lines) if np.isfinite(line.y).any()]
    if not lines:
        return []
    earlier = len(axes.lines)
    # seaborn lays out an axis's ticks in order to name it, which is slow, unless it has a name.
    axes.set(xlabel=axes.get_xlabel() or " ", ylabel=axes.get_ylabel() or " ")
    sns.lineplot(
        x=np.concatenate([line.x for line in lines]),
        y=np.concatenate([line.y for line in lines]),
        units=np.repeat(np.arange(len(lines)), [len(line.x) for line in lines]),
        estimator=None,
        legend=False,
        linewidth=0.75 * LINE_WIDTH if dashed else LINE_WIDTH,
        linestyle="--" if dashed else "-",
        markersize=MARKER_SIZE,
        markeredgewidth=0,
        ax=axes,
    )
    drawn = axes.lines[earlier:]
    for artist, line in zip(drawn, lines, strict=True):
        artist.set_color(line.colour)
        if marked or len(line.x) == 1:
            artist.set_marker("o")
    return drawn


def shade(axes: Axes, bands: Sequence[Band]) -> None:
    """All in one collection, since each new one rescales every panel that shares an axis. A lone point's is a bar."""
    outlines = [np.c_[np.r_[band.x, band.x[::-1]], np.r_[band.low, band.high[::-1]]] for band in bands]
    outlines = [outline[np.isfinite(outline).all(1)] for outline in outlines]
    widths = [BAR_WIDTH if len(band.x) == 1 else 0 for band in bands]
    colours = [band.colour for band in bands]
    axes.add_collection(PolyCollection(outlines, color=colours, linewidths=widths, alpha=0.16), autolim=False)
    for outline in outlines:
        axes.update_datalim(outline)


def _is_hidden(lower: np.ndarray, upper: np.ndarray) -> bool:
    """Both are points (n, 2), from left to right, as shares of the panel."""
    x, y = lower.T
    within = (upper[0, 0] - NEAR <= x) & (x <= upper[-1, 0] + NEAR)
    return bool((within & (abs(y - np.interp(x, *upper.T)) < NEAR)).mean() >= MOSTLY)


def uncover(lines: Sequence[Line2D]) -> bool:
    """Widen each of one panel's lines that a later one hides, and say if any was. Set the axes' scales first."""
    if len(lines) < 2:
        return False
    axes = lines[0].axes
    assert isinstance(axes, Axes)
    axes.autoscale_view()
    points = [(axes.transScale + axes.transLimits).transform(line.get_xydata()) for line in lines]
    depths = [0] * len(lines)
    for at in reversed(range(len(lines))):
        covers = [depths[upper] for upper in range(at + 1, len(lines)) if _is_hidden(points[at], points[upper])]
        depths[at] = max(covers, default=-1) + 1
    rim = min(RIM, ALL_RIMS / max(*depths, 1))
    for line, depth in zip(lines, depths, strict=True):
        if line.is_dashed() and any(depths):  # Their dashes take turns.
            line.set_linestyle((DASH * depth, (DASH, DASH * (max(depths) + 0.5))))
        else:
            line.set_linewidth(line.get_linewidth() + rim * depth)
        line.set_markersize(line.get_markersize() + rim * depth)
    return any(depths)
