"""Figures of the ranking metric over numeric keys: a line for one, a heat map for two."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, NullLocator

from zerodl.backends.layout import divide_up
from zerodl.checks.values import is_number, show
from zerodl.lab.answers.answer import Answer
from zerodl.lab.answers.scores import flipped
from zerodl.lab.reporting import words
from zerodl.lab.reporting.canvas import Colours, Drawing, log_scale, name_axes, panels
from zerodl.lab.results.records import Results

MOST_MAPS, MOST_TICKS = 6, 12


def _numeric_levels(results: Results, colours: Colours) -> dict[str, list[float]]:
    levels = {key: [value for value in colours.levels(key) if value is not None] for key in results.axes}
    return {key: values for key, values in levels.items() if len(values) > 1 and all(map(is_number, values))}


def trend(answer: Answer, colours: Colours) -> Drawing | None:
    results, metric = answer.results, answer.metric
    if len(levels := _numeric_levels(results, colours)) != 1:
        return None
    ((key, xs),) = levels.items()
    lines: dict[tuple[str, Any], list[tuple[float, ...]]] = {}
    rest = [name for name in colours.others if name != key]
    for entry in sorted(answer.ranked, key=lambda entry: entry.config):
        if (x := results.value(entry.config, key)) is not None and entry.scored and np.isfinite(entry.cost):
            line = (
                results.label(entry.config, rest) if rest else "",
                "#555555" if key == colours.key else colours(entry.config),
            )
            low, high = np.percentile(flipped(metric, entry.scored.costs[~entry.scored.diverged]), (10, 90))
            lines.setdefault(line, []).append((x, low, entry.score, high))
    titles = list(dict.fromkeys(title for title, _ in lines))
    if len(xs) < 3 or not 0 < len(titles) <= MOST_MAPS:
        return None
    figure, grid = panels(titles, sharex=True, sharey=True)
    for (title, shade), points in lines.items():
        x, low, mean, high = np.array(sorted(points)).T
        grid[titles.index(title)].plot(x, mean, "o-", color=shade, markersize=4 * (len(x) < 40))
        grid[titles.index(title)].fill_between(x, low, high, color=shade, alpha=0.2, linewidth=0)
    if min(xs) > 0 and max(xs) >= 20 * min(xs):
        log_scale(grid[0], "x", xs)
    if metric.lower_is_better:
        log_scale(grid[0], "y", [entry.score for entry in answer.ranked])
    name_axes(figure, key, metric.words)
    if key != colours.key:
        colours.legend(figure)
    return Drawing(
        "trend",
        f"Mean {metric.words} {words.when(answer)} by {key}, "
        "in a band that holds the middle 80% of seeds. Diverged configurations are left out.",
        figure,
    )


def heat_map(answer: Answer, colours: Colours) -> Drawing | None:
    results, metric = answer.results, answer.metric
    if len(levels := _numeric_levels(results, colours)) < 2:
        return None
    down, across = sorted(levels, key=lambda key: -len(levels[key]))[:2]
    rest = [key for key in results.axes if key not in (down, across)]
    entries = [e for e in answer.ranked if None not in (results.value(e.config, down), results.value(e.config, across))]
    finite = [entry.score for entry in entries if np.isfinite(entry.cost)]
    if not finite:
        return None
    facet = {e.config: results.label(e.config, rest) if rest else "" for e in sorted(entries, key=lambda e: e.config)}
    if len(set(facet.values())) > MOST_MAPS:
        facet = dict.fromkeys(facet, f"best over {', '.join(rest)}")
    ys, xs = sorted(levels[down]), sorted(levels[across])
    maps = {title: np.full((len(ys), len(xs)), np.nan) for title in facet.values()}
    for entry in sorted(entries, key=lambda entry: -entry.cost):  # The best is written last.
        maps[facet[entry.config]][
            ys.index(results.value(entry.config, down)), xs.index(results.value(entry.config, across))
        ] = flipped(metric, entry.cost)
    accuracy = not metric.lower_is_better
    log = not accuracy and 0 < 10 * min(finite) < max(finite)
    norm, palette = (LogNorm if log else Normalize)(min(finite), max(finite)), "viridis" if accuracy else "viridis_r"
    figure, grid = panels(list(maps), height=4.4)
    room = MOST_TICKS if len(maps) == 1 else MOST_TICKS // 2
    for axes, cells in zip(grid, maps.values(), strict=True):
        table = pd.DataFrame(
            np.where(np.isinf(cells), np.nan, cells), [f"{y:.6g}" for y in ys], [f"{x:.6g}" for x in xs]
        )
        notes: Any = len(xs) <= room * 2 // 3 and len(ys) <= MOST_TICKS
        ticks = {"xticklabels": divide_up(len(xs), room), "yticklabels": divide_up(len(ys), MOST_TICKS)}
        sns.heatmap(
            table,
            vmin=norm.vmin,
            vmax=norm.vmax,
            norm=norm,
            cmap=palette,
            cbar=False,
            annot=notes,
            fmt=".3g" if accuracy else ".2g",
            annot_kws={"size": 7},
            ax=axes,
            **ticks,
        )
        rows, columns = np.nonzero(np.isinf(cells))
        axes.plot(columns + 0.5, rows + 0.5, "x", color="black", markersize=4)
        axes.set(xlabel=across, ylabel=down)
        axes.tick_params(axis="y", rotation=0)
        axes.grid(False)
    bar = figure.colorbar(ScalarMappable(norm, palette), ax=grid, label=f"mean {metric.words}", aspect=30)
    bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: show(float(f"{value:.4g}"))))
    bar.ax.yaxis.set_minor_locator(NullLocator())
    return Drawing(
        "heat_map",
        f"Mean {metric.words} {words.when(answer)}. Yellow is better; a cross marks divergence.",
        figure,
    )
