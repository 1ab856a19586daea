"""Figures of the search: how each contender's score responds to each tuned key."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from zerodl.checks.values import is_number, show
from zerodl.lab.answers.answer import Answer
from zerodl.lab.answers.scores import scored
from zerodl.lab.config.naming import slug
from zerodl.lab.reporting import lines
from zerodl.lab.reporting.canvas import Drawing, caption, key_scale, log_scale, name_axes, shorten
from zerodl.lab.reporting.colours import Colours
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import METRICS, Metric, searched_for

SCREENED = "Crosses are the short runs that screened the trials, and dots are those that then ran in full."


def figure_name(key: str) -> str:
    return f"tuning_{slug(key)}"


def _first_round(results: Results, trials: list[int], key: str, metric: Metric) -> dict[int, float]:
    """The score of each trial that has this key, on the one seed that all of them share."""
    trials = [at for at in trials if results.value(at, key) is not None]
    found = {at: scored(results.searched[at][:1], metric, results.configs[at].get("keep")) for at in trials}
    return {at: own.score for at, own in found.items() if own and np.isfinite(own.cost)}


def _response(answer: Answer, key: str, metric: Metric, colours: Colours) -> Drawing | None:
    results = answer.results
    searches = {own.config: _first_round(results, own.trials, key, metric) for own in results.tunings}
    screenings = {own.config: _first_round(results, own.short_trials, key, metric) for own in results.tunings}
    best_first = dict.fromkeys([*(standing.config for standing in answer.ranked), *searches])
    contenders = [at for at in best_first if searches.get(at)]
    if not contenders:
        return None
    layout = colours.arrange(contenders)
    every_score: dict[int, float] = {}
    for choice in layout.axes:
        every_score |= screenings[choice] | searches[choice]
    xs = {at: results.value(at, key) for at in every_score}
    names = [] if all(map(is_number, xs.values())) else list(dict.fromkeys(map(show, xs.values())))
    if names:
        xs = {at: names.index(show(value)) for at, value in xs.items()}
    drawn = []
    for axes in layout.grid:
        responses = []
        for choice in (at for at, own in layout.axes.items() if own is axes):
            scores, colour = searches[choice], colours(choice)
            responses.append(lines.Line(np.array([xs[at] for at in scores]), np.array([*scores.values()]), colour))
            short = screenings[choice]
            axes.plot([xs[at] for at in short], [*short.values()], "x", color=colour, ms=4, alpha=0.6, mew=0.8)
            if choice in scores:
                axes.plot(xs[choice], scores[choice], "o", color=colour, ms=11, fillstyle="none", markeredgewidth=1.5)
        drawn.append(lines.draw(axes, responses, marked=True))
    if names or len(results.facts.tuned) > 1:  # Neighbours on the axis are then no neighbours in the search.
        for line in (line for own in drawn for line in own):
            line.set_linestyle("none")
    if names:
        for axes in layout.grid:
            axes.set_xticks(range(len(names)), [shorten(name, 20) for name in names], rotation=45, ha="right")
    else:
        key_scale(layout.grid[0], list(xs.values()))
    if metric.lower_is_better:
        log_scale(layout.grid[0], "y", list(every_score.values()))
    widened = [lines.uncover(own) for own in drawn]
    name_axes(layout.figure, key, metric.words)
    colours.legend(layout.figure, layout.axes)
    text = caption(
        f"Each trial's {metric.words} by {key}, on the search's first seed; trials that diverged are not drawn.",
        SCREENED if any(screenings.values()) else "",
        "A ring marks the choice, which further seeds of the search decided.",
        lines.WIDENED if any(widened) else "",
        layout.omitted,
    )
    return Drawing(figure_name(key), text, layout.figure)


def responses(answer: Answer, colours: Colours) -> Iterator[Drawing | None]:
    facts = answer.results.facts
    for key in facts.tuned:
        yield _response(answer, key, searched_for(METRICS[facts.metric]), colours)
