"""The figure of a regression model's predictions against the truth."""

from __future__ import annotations

from zerodl.checks.text import counted
from zerodl.lab.reporting.canvas import NEUTRAL, PALETTE, Drawing, caption, name_axes, panels, shorten
from zerodl.lab.results.score import ModelScore

MOST_TARGETS, MANY_POINTS = 6, 300


def against_truth(score: ModelScore | None) -> Drawing | None:
    if score is None or not score.targets:
        return None
    targets = score.targets[:MOST_TARGETS]
    is_alone, points = len(targets) == 1, len(targets[0].true)
    figure, grid = panels([""] if is_alone else [own.name for own in targets], height=4.2)
    for axes, target in zip(grid, targets, strict=True):
        ends = [min(*target.true, *target.predicted), max(*target.true, *target.predicted)]
        axes.plot(ends, ends, color=NEUTRAL, linewidth=1)
        opacity = 0.4 if points > MANY_POINTS else 0.8
        axes.plot(target.true, target.predicted, "o", color=PALETTE[0], ms=3.5, markeredgewidth=0, alpha=opacity)
    name = shorten(targets[0].name, 40) if is_alone else "value"
    name_axes(figure, f"true {name}", f"predicted {name}")
    which = f"{points:,} of the {score.rows:,} rows, drawn at random" if points < score.rows else counted(points, "row")
    text = caption(
        f"Predicted against true, for {which}. A perfect prediction lies on the line.",
        f"These are the first {MOST_TARGETS} targets." if len(score.targets) > MOST_TARGETS else "",
    )
    return Drawing("predicted_against_true", text, figure)
