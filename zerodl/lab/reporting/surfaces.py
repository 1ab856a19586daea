"""Figures of the ranking metric over numeric keys: a line for one, a heat map for two."""

from __future__ import annotations

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from zerodl.backends.layout import divide_up
from zerodl.lab.answers.answer import Answer, Standing
from zerodl.lab.answers.scores import flipped
from zerodl.lab.reporting import lines, words
from zerodl.lab.reporting.canvas import Drawing, caption, key_scale, log_scale, name_axes, panels
from zerodl.lab.reporting.colours import Colours, is_numeric, levels, short_labels
from zerodl.lab.reporting.notation import column
from zerodl.lab.reporting.standings import key_cells
from zerodl.lab.results.records import Results

MOST_MAPS, MOST_TICKS, MOST_MARKED = 6, 12, 40


def _numeric_levels(results: Results) -> dict[str, list[float]]:
    """Of each numeric key, the one with the most first."""
    found = {key: levels(results, key) for key in results.axes if is_numeric(results, key)}
    numbers = {key: [value for value in values if isinstance(value, int | float)] for key, values in found.items()}
    return dict(sorted(numbers.items(), key=lambda item: -len(item[1])))


def _trend_lines(answer: Answer, key: str, rest: list[str]) -> dict[int, np.ndarray]:
    """For each combination of the `rest`, under its best contender: rows of x, and of low, mean and high scores."""
    results = answer.results
    points: dict[int, list[tuple[float, ...]]] = {}
    firsts: dict[tuple[object, ...], int] = {}
    for entry in answer.ranked:
        if (x := results.value(entry.config, key)) is not None and entry.scored and np.isfinite(entry.cost):
            first = firsts.setdefault(tuple(results.values(entry.config, rest).values()), entry.config)
            low, high = np.percentile(flipped(answer.metric, entry.scored.costs[~entry.scored.diverged]), (10, 90))
            points.setdefault(first, []).append((x, low, entry.score, high))
    return {at: np.array(sorted(own)).T for at, own in points.items()}


def trend(answer: Answer) -> Drawing | None:
    """Over the numeric key with the most values, if it has three."""
    results, metric = answer.results, answer.metric
    key, xs = next(iter(_numeric_levels(results).items()), ("", []))
    rest = [name for name in results.axes if name != key]
    if len(xs) < 3 or not (found := _trend_lines(answer, key, rest)):
        return None
    colours = Colours(results, rest)
    layout, drawn = colours.arrange(list(found)), []
    for axes in layout.grid:
        own = {at: found[at] for at in layout.axes if layout.axes[at] is axes}
        means = [lines.Line(x, mean, colours(at)) for at, (x, _, mean, _) in own.items()]
        drawn.append(lines.draw(axes, means, marked=len(xs) < MOST_MARKED))
        lines.shade(axes, [lines.Band(x, low, high, colours(at)) for at, (x, low, _, high) in own.items()])
    key_scale(layout.grid[0], xs)
    if metric.lower_is_better:
        log_scale(layout.grid[0], "y", np.concatenate([found[at][1:].ravel() for at in layout.axes]))
    widened = [lines.uncover(own) for own in drawn]
    name_axes(layout.figure, key, metric.words)
    colours.legend(layout.figure, layout.axes)
    text = caption(
        f"Mean {metric.words} {words.when(answer)} by {key}, in a band that holds the middle 80% of seeds.",
        "Configurations that diverged are left out." if any(np.isinf(own.cost) for own in answer.ranked) else "",
        lines.WIDENED if any(widened) else "",
        layout.omitted,
    )
    return Drawing("trend", text, layout.figure)


def _maps(answer: Answer, entries: list[Standing], sides: dict[str, list[float]]) -> dict[str, np.ndarray]:
    """The scores over the two `sides`, by each panel's title."""
    results = answer.results
    rest = [key for key in results.axes if key not in sides]
    labels = short_labels(results, rest)
    title_of = {at: labels[at] for at in sorted(entry.config for entry in entries)}
    if len(set(title_of.values())) > MOST_MAPS:
        title_of = dict.fromkeys(title_of, f"best over {', '.join(rest)}")
    maps = {title: np.full([len(values) for values in sides.values()], np.nan) for title in title_of.values()}
    for entry in sorted(entries, key=lambda entry: -entry.cost):  # The best is written last.
        cell = tuple(values.index(results.value(entry.config, key)) for key, values in sides.items())
        maps[title_of[entry.config]][cell] = flipped(answer.metric, entry.cost)
    return maps


def _map(axes: Axes, cells: np.ndarray, sides: dict[str, list[float]], shading: ScalarMappable, room: int) -> None:
    """`room` is for so many labels across."""
    (down, ys), (across, xs) = sides.items()
    scores = np.where(np.isinf(cells), np.nan, cells)
    has_room = len(xs) <= room * 2 // 3 and len(ys) <= MOST_TICKS
    digits = 2 if isinstance(shading.norm, LogNorm) else 3
    sns.heatmap(
        pd.DataFrame(scores, key_cells(down, ys), key_cells(across, xs)),
        vmin=shading.norm.vmin,
        vmax=shading.norm.vmax,
        norm=shading.norm,
        cmap=shading.cmap,
        cbar=False,
        annot=np.reshape(column(scores.ravel().tolist(), digits), scores.shape) if has_room else False,
        fmt="",
        annot_kws={"size": 7},
        xticklabels=divide_up(len(xs), room),
        yticklabels=divide_up(len(ys), MOST_TICKS),
        ax=axes,
    )
    rows, columns = np.nonzero(np.isinf(cells))
    axes.plot(columns + 0.5, rows + 0.5, "x", color="black", markersize=4)
    axes.set(xlabel=across, ylabel=down)
    axes.tick_params(axis="y", rotation=0)
    axes.grid(False)


def heat_map(answer: Answer) -> Drawing | None:
    """Over the two numeric keys with the most values."""
    results, metric = answer.results, answer.metric
    sides = dict(list(_numeric_levels(results).items())[:2])
    entries = [own for own in answer.ranked if None not in results.values(own.config, list(sides)).values()]
    finite = [entry.score for entry in entries if np.isfinite(entry.cost)]
    if len(sides) < 2 or not finite:
        return None
    maps = _maps(answer, entries, sides)
    is_wide = metric.lower_is_better and 0 < 10 * min(finite) < max(finite)
    norm = (LogNorm if is_wide else Normalize)(min(finite), max(finite))
    shading = ScalarMappable(norm, "viridis_r" if metric.lower_is_better else "viridis")
    figure, grid = panels(list(maps), height=4.4)
    for axes, cells in zip(grid, maps.values(), strict=True):
        _map(axes, cells, sides, shading, room=MOST_TICKS if len(maps) == 1 else MOST_TICKS // 2)
    bar = figure.colorbar(shading, ax=grid, label=f"mean {metric.words}", aspect=30)
    if is_wide:
        log_scale(bar.ax, "y", finite)
    text = caption(
        f"Mean {metric.words} {words.when(answer)}; {'lower' if metric.lower_is_better else 'higher'} is better.",
        "A cross marks divergence." if len(finite) < len(entries) else "",
    )
    return Drawing("heat_map", text, figure)
