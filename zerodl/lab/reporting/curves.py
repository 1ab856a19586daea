"""Learning curves: the median over seeds, in a band from the 10th to the 90th percentile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import StrEnum

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from zerodl.lab.answers.answer import Answer
from zerodl.lab.reporting import lines, words
from zerodl.lab.reporting.canvas import NEUTRAL, Drawing, caption, log_scale, name_axes
from zerodl.lab.reporting.colours import Arrangement, Colours, evenly
from zerodl.lab.reporting.medians import bands
from zerodl.lab.reporting.standings import plain_measure
from zerodl.lab.results.records import Results, Status
from zerodl.specs.metrics import (
    BY_EPOCH,
    FULL_TRAIN_ACCURACY,
    TRAIN_ACCURACY,
    TRAIN_LOSS,
    Measure,
    Metric,
    Split,
    metric_of,
)

MOST_POINTS = 1000
MOST_WITH_TRAINING = 4  # Lines in a panel. With more, their dashed twins would be a tangle.


class Along(StrEnum):
    """What a curve's x axis counts."""

    EPOCH = "epoch"
    STEP = "step"
    TIME = "seconds of training"


def usual_axis(results: Results) -> Along:
    """With batches of different sizes, an epoch is a different number of updates for each contender."""
    batches = {(results.value(at, "mode"), results.value(at, "batch_size")) for at in results.judged}
    return Along.STEP if len(batches) > 1 else Along.EPOCH


def _positions(results: Results, at: int, epochs: int, along: Along) -> np.ndarray:
    """Where each of a contender's epochs ends."""
    numbers = np.arange(1.0, epochs + 1)
    if along is Along.EPOCH:
        return numbers
    runs = results.judged[at]
    histories = [run.history for run in runs if run.history]
    steps = np.minimum(numbers * runs[0].epoch_steps, max(history.steps for history in histories))
    if along is Along.STEP:
        return steps
    return steps * np.median([history.seconds / history.steps for history in histories])


def thinned_curves(
    results: Results, configs: Sequence[int], metric: Metric, along: Along, most: int = MOST_POINTS
) -> dict[int, np.ndarray]:
    """For each contender with a curve, four rows: positions and the band's percentiles, at up to `most` epochs."""
    found = {}
    for at, band in bands(results, configs, metric).items():
        epochs = band.shape[1]
        curve = np.vstack([_positions(results, at, epochs, along), band])
        found[at] = curve[:, evenly(range(epochs), most)]
    return found


def scale(axes: Axes, curves: Sequence[np.ndarray], metric: Metric, along: Along) -> None:
    """For curves as `thinned_curves` gives them."""
    if metric.lower_is_better:
        log_scale(axes, "y", np.concatenate([curve[1:].ravel() for curve in curves]))
    if along is not Along.TIME:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if along is not Along.EPOCH and len({curve[0, -1] for curve in curves}) > 1:
        log_scale(axes, "x", np.concatenate([curve[0] for curve in curves]))


def held_out_split(results: Results) -> Split:
    """The training rows, where there are no others."""
    return next(split for split in (Split.VALIDATION, Split.TEST, Split.TRAIN) if results.has(split))


def training_twin(results: Results, metric: Metric) -> Metric | None:
    """The same measure on the training rows, where there is one."""
    if not metric.split.held_out:
        return None
    if metric.measure is Measure.ACCURACY:
        has_full = all(results.configs[at].get("eval_train") for at in results.judged)
        return FULL_TRAIN_ACCURACY if has_full else TRAIN_ACCURACY
    return TRAIN_LOSS if metric.measure is Measure.LOSS else None


def _name_styles(figure: Figure, metric: Metric, twin: Metric) -> None:
    """A second legend, above the panels, tells the held-out rows' lines from the training rows'."""
    styles = [Line2D([], [], color=NEUTRAL, linestyle=style) for style in ("-", "--")]
    names = [metric.split.value, twin.split.value]
    figure.set_figheight(figure.get_figheight() + 0.2)
    figure.legend(styles, names, loc="outside upper center", ncols=2, frameon=False, borderpad=0)


def _draw(layout: Arrangement, colours: Colours, curves: dict[int, np.ndarray], dashed: bool) -> list[list[Line2D]]:
    """Returns each panel's lines."""
    drawn = []
    for axes in layout.grid:
        own = {at: curve for at, curve in curves.items() if layout.axes[at] is axes}
        medians = [lines.Line(curve[0], curve[2], colours(at)) for at, curve in own.items()]
        drawn.append(lines.draw(axes, medians, dashed))
        if not dashed:
            lines.shade(axes, [lines.Band(x, low, high, colours(at)) for at, (x, low, _, high) in own.items()])
    return drawn


def _left_out(results: Results) -> str:
    diverged = {at: [run.status is Status.DIVERGED for run in runs] for at, runs in results.judged.items()}
    wholly = [words.held_together(results.label(at)) for at, own in diverged.items() if all(own)]
    if wholly:
        return f"Diverged runs are left out, and with them all of {words.some(wholly)}."
    return "Diverged runs are left out." if any(map(any, diverged.values())) else ""


def learning_curve(
    answer: Answer,
    colours: Colours,
    metric: Metric,
    by_time: bool = False,
    extra: Sequence[Line2D] = (),
    twin: Metric | None = None,
) -> Drawing | None:
    """`extra` are further entries for the legend. A `twin` is drawn dashed, if the panels have room for it."""
    results = answer.results
    along = Along.TIME if by_time else usual_axis(results)
    curves = thinned_curves(results, [standing.config for standing in answer.ranked], metric, along)
    if not curves:
        return None
    layout = colours.arrange(list(curves))
    curves = {at: curves[at] for at in layout.axes}
    drawn = _draw(layout, colours, curves, dashed=False)
    are_lines = any(curve.shape[1] > 1 for curve in curves.values())  # A lone point cannot be dashed.
    has_room = are_lines and max(map(len, drawn)) <= MOST_WITH_TRAINING
    twins = thinned_curves(results, list(curves), twin, along) if twin and has_room else {}
    drawn += _draw(layout, colours, twins, dashed=True)
    scale(layout.grid[0], [*curves.values(), *twins.values()], metric, along)
    widened = [lines.uncover(own) for own in drawn]
    what, y_name = metric.words, metric.words
    if twin and twins:
        what, y_name = f"{metric.words} (solid) and {twin.words} (dashed)", metric.measure.value
        _name_styles(layout.figure, metric, twin)
    name_axes(layout.figure, along, y_name)
    colours.legend(layout.figure, curves, extra)
    text = caption(
        f"{what[0].upper()}{what[1:]} by {'time' if by_time else along}.",
        "Lines are medians over seeds, and a band holds the middle 80% of seeds.",
        lines.WIDENED if any(widened) else "",
        _left_out(results),
        layout.omitted,
    )
    return Drawing(f"curves_{metric.name}_by_time" if by_time else f"curves_{metric.name}", text, layout.figure)


def plain_metric(results: Results) -> Metric | None:
    """Accuracy or R², on the rows that the curves show."""
    wanted = held_out_split(results), plain_measure(results)
    return next((metric for metric in BY_EPOCH if (metric.split, metric.measure) == wanted), None)


def learning_curves(answer: Answer, colours: Colours) -> Iterator[Drawing | None]:
    results = answer.results
    loss = metric_of(held_out_split(results), Measure.LOSS)
    for metric in dict.fromkeys([answer.metric, loss, TRAIN_LOSS, plain_metric(results), FULL_TRAIN_ACCURACY]):
        if metric and metric in BY_EPOCH:
            yield learning_curve(answer, colours, metric, twin=training_twin(results, metric))
    if results.facts.timing:
        yield learning_curve(answer, colours, loss, by_time=True)
