"""A study's table as a figure: our medians in a band that holds the middle 80% of seeds, and published crosses."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from zerodl.lab.reporting.canvas import PALETTE, Drawing, legend, log_scale, name_axes, panels
from zerodl.lab.results.records import Results
from zerodl.lab.studies.cells import TIMELINES, Cell, by_epoch, cells_of
from zerodl.lab.studies.study import Column, Plot, Row, Table

PERCENTILES = (10, 50, 90)
DODGE = 0.12  # How far the rows stand apart, at a column that is a name.
EXPLANATION = "Ours is the median over seeds, with the middle 80% of them around it."


class Line(NamedTuple):
    x: np.ndarray
    band: np.ndarray  # The percentiles, as (3, points).


def _over_time(cell: Cell, by_time: bool) -> Line | None:
    """Every epoch, not only those of the table."""
    histories = [run.history for run in cell.runs if run.history]
    if not histories:
        return None
    band = np.percentile([by_epoch(own, cell.row.quantity) for own in histories], PERCENTILES, axis=0, method="nearest")
    epochs = np.arange(1, band.shape[1] + 1)
    steps = np.minimum(epochs * cell.runs[0].epoch_steps, histories[0].steps)
    if by_time:
        return Line(steps * np.median([own.seconds / own.steps for own in histories]), band)
    return Line(steps if cell.table.along == "step" else steps / cell.runs[0].epoch_steps, band)


def _is_named(table: Table) -> bool:
    return isinstance(table.columns[0], str)


def _position(table: Table, column: Column) -> float:
    return list(table.columns).index(column) if isinstance(column, str) else column


def _line(results: Results, table: Table, row: Row, plot: Plot) -> Line | None:
    cells = cells_of(results, table, row)
    if table.along in TIMELINES:
        return _over_time(cells[0], plot.by_time)
    found = {_position(table, cell.column): cell.numbers for cell in cells if cell.numbers is not None}
    if not found:
        return None
    return Line(np.array(list(found)), np.array([np.percentile(own, PERCENTILES) for own in found.values()]).T)


def _draw(axes: Axes, line: Line, colour: str, as_points: bool) -> None:
    low, median, high = line.band
    if as_points or len(line.x) == 1:
        axes.errorbar(line.x, median, [median - low, high - median], color=colour, fmt="o", capsize=3)
    else:
        axes.plot(line.x, median, color=colour)
        axes.fill_between(line.x, low, high, color=colour, alpha=0.2, linewidth=0)


def _scale(axes: Axes, table: Table, plot: Plot) -> None:
    for side, limits in (("x", axes.dataLim.intervalx), ("y", axes.dataLim.intervaly)):
        if side in plot.log:
            log_scale(axes, side, limits)
    if _is_named(table):
        axes.set_xticks(range(len(table.columns)), list(map(str, table.columns)))
        axes.set_xlim(-0.5, len(table.columns) - 0.5)
    elif "x" not in plot.log:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def draw(results: Results, table: Table, plot: Plot) -> Drawing:
    """Rows of the same `panel` stand together, and the n-th row of each panel has the n-th colour."""
    titles = list(dict.fromkeys(row.panel for row in table.rows.values()))
    figure, grid = panels(titles, height=3.5 if len(titles) == 1 else 4.5, shared=True)
    entries: dict[str, Line2D] = {}
    for axes, title in zip(grid, titles, strict=True):
        rows = [row for row in table.rows.values() if row.panel == title]
        for number, (row, colour) in enumerate(zip(rows, PALETTE, strict=False)):
            shift = DODGE * (2 * number - len(rows) + 1) if _is_named(table) else 0
            name = row.name.removesuffix(f", {title}")
            if line := _line(results, table, row, plot):
                _draw(axes, line._replace(x=line.x + shift), colour, as_points=_is_named(table))
                entries[name] = Line2D([], [], color=colour, linewidth=3)
            if row.published and not plot.by_time:
                x = [_position(table, column) + shift for column in row.published]
                (crosses,) = axes.plot(x, list(row.published.values()), "x", color=colour, markeredgewidth=1.5)
                if row.alias:
                    entries[f"published: {row.alias}"] = crosses
    if any(row.published and not row.alias for row in table.rows.values()):
        entries["published"] = Line2D([], [], color="black", marker="x", linestyle="", markeredgewidth=1.5)
    _scale(grid[0], table, plot)
    name_axes(figure, "seconds of training" if plot.by_time else table.axis, plot.y)
    legend(figure, list(entries.values()), list(entries))
    return Drawing(plot.name, f"{plot.caption} {EXPLANATION}", figure)
