"""Learning curves: the median over seeds, in a band from the 10th to the 90th percentile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import seaborn as sns
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from zerodl.backends.layout import divide_up
from zerodl.lab.answers.answer import Answer
from zerodl.lab.reporting.canvas import Colours, Drawing, log_scale, name_axes, panels
from zerodl.lab.reporting.standings import plain_measure
from zerodl.lab.results.records import Results, Status
from zerodl.specs.metrics import BY_EPOCH, FULL_TRAIN_ACCURACY, TRAIN_LOSS, Measure, Metric, Split, metric_of

MOST_PANELS, MOST_BANDS, MOST_THIN_LINES, MOST_POINTS = 6, 10, 400, 1000


def band(results: Results, at: int, metric: Metric) -> np.ndarray | None:
    """A configuration's 10th, 50th and 90th percentiles by epoch, over the runs that did not diverge.

    A run that `patience` ended stays as it ended.
    """
    curves = [run.history[metric.name] for run in results.judged[at] if run.history and run.status is Status.OK]
    if not curves:
        return None
    epochs = np.arange(max(map(len, curves)))
    values = np.array([curve.take(epochs, mode="clip") for curve in curves])
    return None if np.isnan(values).all() else np.percentile(values, (10, 50, 90), axis=0)


def _seconds(results: Results, at: int, epochs: np.ndarray) -> np.ndarray:
    """When each of these epochs ended."""
    runs = results.judged[at]
    histories = [run.history for run in runs if run.history]
    steps = np.minimum(epochs * runs[0].epoch_steps, max(history.steps for history in histories))
    return steps * np.median([history.seconds / history.steps for history in histories])


def learning_curve(
    answer: Answer, colours: Colours, metric: Metric, by_time: bool = False, extra: Sequence[Line2D] = ()
) -> Drawing | None:
    """`extra` are further entries for the legend."""
    results, order = answer.results, [standing.config for standing in answer.ranked]
    order = order[:: divide_up(len(order), MOST_THIN_LINES) or 1]
    bands = {at: found for at in order if (found := band(results, at, metric)) is not None}
    if not bands:
        return None
    facet = {at: results.label(at, colours.others) if colours.others else "" for at in sorted(bands)}
    titles = list(dict.fromkeys(facet.values()))
    crowded = len(titles) > MOST_PANELS or len(bands) > MOST_BANDS * len(titles)
    if crowded:
        facet, titles = dict.fromkeys(bands, ""), [""]
    figure, grid = panels(titles, sharex=True, sharey=True)
    thin, spans = [], []
    for place, (at, percentiles) in enumerate(bands.items()):
        x = np.arange(1.0, percentiles.shape[1] + 1)
        if by_time:
            x = _seconds(results, at, x)
        keep = np.unique(np.linspace(0, len(x) - 1, MOST_POINTS).round().astype(int))
        x, (low, median, high), axes = x[keep], percentiles[:, keep], grid[titles.index(facet[at])]
        spans += [x[0], x[-1]]
        if crowded and place and len(x) > 1:
            thin.append((np.c_[x, median], colours(at)))
        elif len(x) == 1:
            axes.errorbar(x, median, [median - low, high - median], color=colours(at), marker="o", capsize=3)
        else:
            width = 2.4 if crowded else 1.6
            sns.lineplot(x=x, y=median, color=colours(at), estimator=None, sort=False, linewidth=width, ax=axes)
            axes.fill_between(x, low, high, color=colours(at), alpha=0.2, linewidth=0)
    if thin:
        lines, shades = zip(*thin, strict=True)
        grid[0].add_collection(LineCollection(lines, colors=shades, linewidths=0.7, alpha=0.5, zorder=1))
        grid[0].autoscale_view()
    if metric.lower_is_better:
        log_scale(grid[0], "y", np.concatenate([found.ravel() for found in bands.values()]))
    if by_time:
        log_scale(grid[0], "x", spans)
    else:
        grid[0].xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    name_axes(figure, "seconds of training" if by_time else "epoch", metric.words)
    colours.legend(figure, extra)
    title = metric.words[0].upper() + metric.words[1:]
    how = "Each thin line is a contender's median; the leader is bold." if crowded else "Lines are medians over seeds."
    caption = f"{title} by {'time' if by_time else 'epoch'}. {how} A band holds the middle 80% of seeds."
    if any(run.status is Status.DIVERGED and not run.searching for run in results.runs):
        caption += " Diverged runs are left out."
    return Drawing(f"curves_{metric.name}_by_time" if by_time else f"curves_{metric.name}", caption, figure)


def learning_curves(answer: Answer, colours: Colours) -> Iterator[Drawing | None]:
    split = next(split for split in (Split.VALIDATION, Split.TEST, Split.TRAIN) if answer.results.has(split))
    loss, measure = metric_of(split, Measure.LOSS), plain_measure(answer.results)
    plain = [metric for metric in BY_EPOCH if (metric.split, metric.measure) == (split, measure)]
    for metric in dict.fromkeys([answer.metric, loss, TRAIN_LOSS, *plain, FULL_TRAIN_ACCURACY]):
        if metric in BY_EPOCH:
            yield learning_curve(answer, colours, metric)
    if answer.results.facts.timing:
        yield learning_curve(answer, colours, loss, by_time=True)
