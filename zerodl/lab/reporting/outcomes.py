"""Figures of where runs ended: each seed's score, and time per step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zerodl.backends.layout import divide_up
from zerodl.lab.answers.answer import Answer
from zerodl.lab.answers.scores import flipped
from zerodl.lab.reporting import words
from zerodl.lab.reporting.canvas import WIDTH, Colours, Drawing, log_scale, wrap
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import Measure

MOST_ROWS = 24
SPEED_KEYS = ("net", "hidden", "depth", "mode", "batch_size", "engine", "device", "compile", "tf32")


def _dot_rows(
    names: Sequence[str],
    values: Sequence[np.ndarray],
    ticks: Sequence[float],
    shades: Sequence[Any],
    title: str,
    log: bool,
) -> Figure:
    """A row of dots for each name, with a tick. Infinite values are counted in the name."""
    diverged = [int(np.isinf(own).sum()) for own in values]
    names = [
        wrap(f"{name} ({count} diverged)" if count else name, 40) for name, count in zip(names, diverged, strict=True)
    ]
    figure = Figure(
        (WIDTH, 0.9 + max(len(names), 2.5) * (0.36 if "\n" in "".join(names) or len(names) < 8 else 0.24)),
        layout="constrained",
    )
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for row, (own, middle, shade) in enumerate(zip(values, ticks, shades, strict=True)):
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
        if np.isfinite(middle):
            axes.plot([middle, middle], [row - 0.36, row + 0.36], color="black", linewidth=1.4)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=title)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    if log:
        log_scale(axes, "x", np.concatenate(values))
    return figure


def final_scores(answer: Answer, colours: Colours) -> Drawing | None:
    results, metric, shown = answer.results, answer.metric, answer.ranked[:MOST_ROWS]
    if not shown:
        return None
    names, shades = [results.label(own.config) for own in shown], [colours(own.config) for own in shown]
    values = [flipped(metric, own.scored.costs) for own in shown if own.scored]
    title = f"{metric.words} (s)" if metric.measure is Measure.TIME else f"{metric.words} {words.when(answer)}"
    figure = _dot_rows(names, values, [own.score for own in shown], shades, title, log=metric.lower_is_better)
    figure.axes[0].set_ylabel(results.axes[0] if len(results.axes) == 1 else "configuration")
    caption = "Each dot is one seed, and the tick is the mean; the leader is on top."
    if any(own.scored and own.scored.folded for own in shown):
        caption += " Much of the spread is the folds' difficulty, which the comparisons take out by matching them."
    if len(shown) < len(answer.ranked):
        caption += f" These are the first {len(shown)} of {len(answer.ranked):,}."
    return Drawing("final", caption, figure)


def step_times(results: Results, colours: Colours) -> Drawing | None:
    timed = [run for run in results.runs if run.history and not run.searching]
    fresh = [run for run in timed if not run.reused]
    if not timed or not any(key in SPEED_KEYS for key in results.axes):
        return None
    keys = [key for key in results.axes if key in (*SPEED_KEYS, "optimizer", "data", "sweep")]
    labels = {at: results.label(at, keys) for at in results.judged}
    micros: dict[str, list[float]] = {}
    for run in fresh or timed:
        assert run.history
        micros.setdefault(labels[run.config], []).append(1e6 * run.history.seconds / run.history.steps)
    medians = {name: float(np.median(own)) for name, own in micros.items()}
    names = sorted(medians, key=medians.__getitem__)[:: divide_up(len(medians), MOST_ROWS)]
    by_name = {name: colours(at) if colours.key in keys else "#555555" for at, name in labels.items()}
    title = "microseconds per step" + ("" if results.facts.timing else " (throughput)")
    dots, ticks = [np.array(micros[name]) for name in names], [medians[name] for name in names]
    figure = _dot_rows(names, dots, ticks, [by_name[name] for name in names], title, log=True)
    figure.axes[0].set_ylabel("configuration")
    caption = "Time per training step, each run timed alone after a warm-up."
    if not results.facts.timing:
        caption = (
            "Throughput: runs shared stacks and cores, so these times depend on seeds and workers. "
            "Use timing=true to compare speeds."
        )
        if len(fresh) < len(timed):
            caption += " Reused runs are left out." if fresh else " All these times are those stored by earlier sweeps."
    return Drawing("time_per_step", caption, figure)
