"""Any one contender's curves, without a figure for each: one figure of them all, and each one's lines in its pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from zerodl.lab.answers.answer import Answer
from zerodl.lab.reporting import curves
from zerodl.lab.reporting.canvas import PALETTE, Drawing, legend
from zerodl.lab.reporting.colours import evenly
from zerodl.specs.metrics import BY_EPOCH, Measure, Metric, metric_of

SIZE = (6.4, 3.2)
CHOSEN, LEADER, OTHERS = PALETTE[1], PALETTE[0], "#cfd4d8"
MOST_BEHIND = 200
ALL_POINTS, LEAST_POINTS, MOST_POINTS = 40_000, 12, 200  # They keep the page of a large grid to a few megabytes.


class Paths(NamedTuple):
    """One contender in all the panels, as SVG paths."""

    band: str
    median: str
    training: str


@dataclass(frozen=True)
class CloseUp:
    png: bytes
    size: tuple[int, int]
    paths: dict[int, Paths]


class _Panel(NamedTuple):
    axes: Axes
    held_out: dict[int, np.ndarray]
    training: dict[int, np.ndarray]


def _path(axes: Axes, x: np.ndarray, y: np.ndarray) -> str:
    """A line through these points, once the figure is drawn. SVG counts pixels from the top."""
    pixels = axes.transData.transform(np.c_[x, y][np.isfinite(y)]).clip(axes.bbox.min, axes.bbox.max)
    points = [f"{left:.0f},{axes.figure.bbox.height - up:.0f}" for left, up in pixels.tolist()]
    return f"M{' '.join(points)}h0" if points else ""  # h0 gives a lone point a length, so that it is drawn.


def _paths(panels: list[_Panel], at: int) -> Paths:
    band = median = training = ""
    for panel in panels:
        if at in panel.held_out:
            x, low, middle, high = panel.held_out[at]
            band += _path(panel.axes, np.r_[x, x[::-1]], np.r_[low, high[::-1]])
            median += _path(panel.axes, x, middle)
        if at in panel.training:
            x, _, middle, _ = panel.training[at]
            training += _path(panel.axes, x, middle)
    return Paths(band, median, training)


def _panel(axes: Axes, answer: Answer, configs: Sequence[int], metric: Metric) -> _Panel:
    results = answer.results
    along, twin = curves.usual_axis(results), curves.training_twin(results, metric)
    most = min(max(ALL_POINTS // len(configs), LEAST_POINTS), MOST_POINTS)
    held_out = curves.thinned_curves(results, configs, metric, along, most)
    training = curves.thinned_curves(results, configs, twin, along, most) if twin else {}
    axes.set(xlabel=along, ylabel=metric.measure.value if twin else metric.words)
    if every := [*held_out.values(), *training.values()]:
        curves.scale(axes, every, metric, along)
        behind = [curve[[0, 2]].T for curve in evenly(list(held_out.values()), MOST_BEHIND)]
        axes.add_collection(LineCollection(behind, colors=OTHERS, linewidths=0.7))
        axes.update_datalim(np.concatenate([curve[[0, 2]].T for curve in every]))
        axes.autoscale_view()
    return _Panel(axes, held_out, training)


def close_up(answer: Answer, configs: Sequence[int]) -> CloseUp:
    """The loss, and beside it the metric that ranks, or else the one that is easiest to read."""
    results = answer.results
    loss = metric_of(curves.held_out_split(results), Measure.LOSS)
    is_other = answer.metric in BY_EPOCH and answer.metric.measure is not Measure.LOSS
    second = answer.metric if is_other else curves.plain_metric(results)
    metrics = [loss, second] if second else [loss]
    figure = Figure(SIZE, layout="constrained")
    grid = figure.subplots(1, len(metrics), squeeze=False)[0]
    panels = [_panel(axes, answer, configs, metric) for axes, metric in zip(grid, metrics, strict=True)]
    keys = {loss.split.value: Line2D([], [], color=CHOSEN, linewidth=2)}
    if loss.split.held_out:
        keys["training"] = Line2D([], [], color=CHOSEN, linestyle="--")
    keys |= {"the leader": Line2D([], [], color=LEADER), "the others": Line2D([], [], color=OTHERS)}
    legend(figure, list(keys.values()), list(keys))
    png = Drawing("close_up", "", figure).png()
    paths = {at: _paths(panels, at) for at in configs if at in panels[0].held_out}
    return CloseUp(png, (int(figure.bbox.width), int(figure.bbox.height)), paths)
