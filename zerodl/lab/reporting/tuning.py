"""Figures of the search: how each contender's score responds to each tuned key."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import seaborn as sns

from zerodl.checks.values import is_number, show
from zerodl.lab.answers.answer import Answer
from zerodl.lab.answers.scores import scored
from zerodl.lab.config.grid import slug
from zerodl.lab.reporting.canvas import Colours, Drawing, log_scale, name_axes, panels
from zerodl.lab.results.records import Results, Tuning
from zerodl.specs.metrics import METRICS, Metric, searched_for

MOST_PANELS = 8
WIDE_RANGE = 20  # Values that span this factor go on a logarithmic axis.


def _first_round(results: Results, tuning: Tuning, metric: Metric) -> dict[int, float]:
    """Each trial's score on the one seed that all of them share."""
    found = {at: scored(results.searched[at][:1], metric, results.configs[at].get("keep")) for at in tuning.trials}
    return {at: own.score for at, own in found.items() if own and np.isfinite(own.cost)}


def _response(results: Results, key: str, metric: Metric, colours: Colours) -> Drawing | None:
    facets = {
        own.config: results.label(own.config, colours.others) if colours.others else "" for own in results.tunings
    }
    titles = list(dict.fromkeys(facets.values()))
    figure, grid = panels(titles[:MOST_PANELS], sharex=True, sharey=True)
    values = [results.value(at, key) for own in results.tunings for at in own.trials]
    numeric = all(is_number(value) for value in values if value is not None)
    every_score: list[float] = []
    for tuning in results.tunings:
        scores = {
            at: y for at, y in _first_round(results, tuning, metric).items() if results.value(at, key) is not None
        }
        if not scores or titles.index(facets[tuning.config]) >= MOST_PANELS:
            continue
        xs: dict[int, Any] = {at: results.value(at, key) if numeric else show(results.value(at, key)) for at in scores}
        axes, colour = grid[titles.index(facets[tuning.config])], colours(tuning.config)
        line = {"marker": "o", "markersize": 4, "linewidth": 1.2 if numeric and len(results.facts.tuned) == 1 else 0}
        sns.lineplot(x=list(xs.values()), y=list(scores.values()), color=colour, estimator=None, ax=axes, **line)
        if tuning.config in scores:
            ring = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.5}
            axes.plot([xs[tuning.config]], [scores[tuning.config]], "o", color=colour, **ring)
        every_score += scores.values()
    if not every_score:
        return None
    known = [value for value in values if value is not None]
    if numeric and min(known) > 0 and max(known) >= WIDE_RANGE * min(known):
        log_scale(grid[0], "x", known)
    if metric.lower_is_better:
        log_scale(grid[0], "y", every_score)
    name_axes(figure, key, metric.words)
    colours.legend(figure)
    caption = (
        f"Each trial's {metric.words} by {key}, on the search's first seed; trials that diverged are not drawn. "
        "A ring marks the choice, which further seeds of the search decided."
    )
    if len(titles) > MOST_PANELS:
        caption += f" These are the first {MOST_PANELS} of {len(titles)} panels."
    return Drawing(f"tuning_{slug(key)}", caption, figure)


def responses(answer: Answer, colours: Colours) -> Iterator[Drawing | None]:
    results = answer.results
    for key in results.facts.tuned if results.tunings else ():
        yield _response(results, key, searched_for(METRICS[results.facts.metric]), colours)
