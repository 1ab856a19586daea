"""Learning curves: the median over seeds, in a band from the 10th to the 90th percentile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import seaborn as sns
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from zerodl.lab.reporting.canvas import Colours, Drawing, log_scale, name_axes, panels
from zerodl.lab.reporting.ranking import Ranking, in_words
from zerodl.lab.results import Results
from zerodl.training.epochs import METRICS

MOST_PANELS, MOST_BANDS, MOST_THIN_LINES, MOST_POINTS = 6, 10, 400, 1000


def band(results: Results, at: int, metric: str) -> np.ndarray | None:
    """A configuration's 10th, 50th and 90th percentiles by epoch, over the runs that did not diverge."""
    runs = results.members[at][results.status[results.members[at]] == "ok"]
    if not len(runs):
        return None
    values = results.curves[results.first_epoch[runs, None] + np.arange(results.epochs[runs[0]]), METRICS.index(metric)]
    return None if np.isnan(values).all() else np.percentile(values, (10, 50, 90), axis=0)


def learning_curve(
    results: Results,
    ranking: Ranking,
    colours: Colours,
    metric: str,
    by_time: bool = False,
    extra: Sequence[Line2D] = (),
) -> Drawing | None:
    """`extra` are further entries for the legend."""
    order = [entry.config for entry in ranking.entries]
    order = order[:: -(-len(order) // MOST_THIN_LINES) or 1]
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
            runs = results.members[at]
            x = np.minimum(x * results.about[at]["epoch_steps"] / results.steps[runs].max(), 1) * np.nanmedian(
                results.seconds[runs]
            )
        keep = np.unique(np.linspace(0, len(x) - 1, MOST_POINTS).round().astype(int))
        x, (low, median, high), axes = x[keep], percentiles[:, keep], grid[titles.index(facet[at])]
        spans += [x[0], x[-1]]
        if crowded and place and len(x) > 1:
            thin.append((np.c_[x, median], colours(at)))
        elif len(x) == 1:
            axes.errorbar(x, median, [median - low, high - median], color=colours(at), marker="o", capsize=3)
        else:
            sns.lineplot(
                x=x, y=median, color=colours(at), estimator=None, sort=False, linewidth=2.4 if crowded else 1.6, ax=axes
            )
            axes.fill_between(x, low, high, color=colours(at), alpha=0.2, linewidth=0)
    if thin:
        lines, shades = zip(*thin, strict=True)
        grid[0].add_collection(LineCollection(lines, colors=shades, linewidths=0.7, alpha=0.5, zorder=1))
        grid[0].autoscale_view()
    if metric.endswith("loss"):
        log_scale(grid[0], "y", np.concatenate([found.ravel() for found in bands.values()]))
    if by_time:
        log_scale(grid[0], "x", spans)
    else:
        grid[0].xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    name_axes(figure, "seconds of training" if by_time else "epoch", in_words(metric))
    colours.legend(figure, extra)
    how = (
        "Each thin line is a configuration's median; the best is bold." if crowded else "Lines are medians over seeds."
    )
    caption = (
        f"{in_words(metric).capitalize()} by {'time' if by_time else 'epoch'}. "
        f"{how} A band holds the middle 80% of seeds."
    )
    caption += " Diverged runs are left out." * bool((results.status == "diverged").any())
    return Drawing(f"curves_{metric}" + "_by_time" * by_time, caption, figure)


def learning_curves(results: Results, ranking: Ranking, colours: Colours) -> Iterator[Drawing | None]:
    part = next((part for part in ("val", "test") if all(about["rows"][part] for about in results.about)), "train")
    metrics = [ranking.metric, f"{part}_loss", "train_loss", f"{part}_accuracy", "full_train_accuracy"]
    for metric in dict.fromkeys(metrics):
        if metric in METRICS:
            yield learning_curve(results, ranking, colours, metric)
    if results.facts["timing"]:
        yield learning_curve(results, ranking, colours, f"{part}_loss", by_time=True)
