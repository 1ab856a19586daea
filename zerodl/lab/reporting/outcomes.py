"""Figures of where runs ended: each seed's score, and time per step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zerodl.lab.reporting.canvas import WIDTH, Colours, Drawing, log_scale, wrap
from zerodl.lab.reporting.ranking import Ranking, in_words, scores
from zerodl.lab.results import Results

MOST_ROWS = 24
SPEED_KEYS = ("hidden", "depth", "mode", "batch_size", "engine", "device", "compile", "tf32")


def _dot_rows(
    names: Sequence[str], values: Sequence[np.ndarray], shades: Sequence[Any], title: str, log: bool
) -> Figure:
    """A row of dots for each name, with a tick at its median. Infinite values are counted in the name."""
    diverged = [int(np.isinf(own).sum()) for own in values]
    names = [wrap(name + f" ({count} diverged)" * bool(count), 40) for name, count in zip(names, diverged, strict=True)]
    figure = Figure(
        (WIDTH, 0.9 + max(len(names), 2.5) * (0.36 if "\n" in "".join(names) or len(names) < 8 else 0.24)),
        layout="constrained",
    )
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for row, (own, shade) in enumerate(zip(values, shades, strict=True)):
        dots = own[np.isfinite(own)]
        axes.plot(
            dots,
            row + rng.uniform(-0.22, 0.22, len(dots)),
            "o",
            color=shade,
            markersize=4,
            alpha=0.7 if len(dots) < 100 else 0.25,
            markeredgewidth=0,
            rasterized=len(dots) > 2000,
        )
        if np.isfinite(middle := np.median(own)):
            axes.plot([middle, middle], [row - 0.36, row + 0.36], color="black", linewidth=1.4)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=title)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    if log:
        log_scale(axes, "x", np.concatenate(values))
    return figure


def final_scores(results: Results, ranking: Ranking, colours: Colours) -> Drawing | None:
    shown, values = (
        [entry.config for entry in ranking.entries[:MOST_ROWS]],
        scores(results, ranking.metric, ranking.epoch)[0],
    )
    if not shown:
        return None
    own = [values[results.members[at]][~np.isnan(values[results.members[at]])] for at in shown]
    title = in_words(ranking.metric) + (" (s)" if ranking.metric == "train_seconds" else f" {ranking.when}")
    figure = _dot_rows(
        list(map(results.label, shown)), own, list(map(colours, shown)), title, "accuracy" not in ranking.metric
    )
    figure.axes[0].set_ylabel(results.axes[0] if len(results.axes) == 1 else "configuration")
    cut = f" These are the best {len(shown)} of {len(ranking.entries):,}." * (len(shown) < len(ranking.entries))
    return Drawing("final", f"Each dot is one seed, and the tick is the median; the best is on top.{cut}", figure)


def step_times(results: Results, colours: Colours) -> Drawing | None:
    keys, timed = [key for key in results.axes if key in SPEED_KEYS], results.epochs > 0
    fresh = timed & ~results.reused
    if not keys or not timed.any():
        return None
    keys = [key for key in results.axes if key in (*keys, "optimizer", "data", "sweep")]
    rows: dict[str, list[int]] = {}
    for at, runs in enumerate(results.members):
        rows.setdefault(results.label(at, keys), []).extend(runs[(fresh if fresh.any() else timed)[runs]])
    micros = 1e6 * results.seconds / np.maximum(results.steps, 1)
    names = sorted((name for name in rows if rows[name]), key=lambda name: np.median(micros[rows[name]]))
    names = names[:: -(-len(names) // MOST_ROWS)]
    shades = [colours(results.config[rows[name][0]]) if colours.key in keys else "#555555" for name in names]
    title = "microseconds per step" + ("" if results.facts["timing"] else " (throughput)")
    figure = _dot_rows(names, [micros[rows[name]] for name in names], shades, title, log=True)
    figure.axes[0].set_ylabel("configuration")
    caption = "Time per training step, each run timed alone after a warm-up."
    if not results.facts["timing"]:
        caption = (
            "Throughput: runs shared stacks and cores, so these times depend on seeds and workers. "
            "Use timing=true to compare speeds."
        )
        if results.reused.any():
            caption += (
                " Reused runs are left out." if fresh.any() else " All these times are those stored by earlier sweeps."
            )
    return Drawing("time_per_step", caption, figure)
