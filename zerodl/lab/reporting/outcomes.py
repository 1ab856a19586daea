"""Figures of where runs ended, as rows of dots: each seed's score, each key's effect, and time per step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from zerodl.lab.answers.answer import Answer, Contest, KeyEffect
from zerodl.lab.answers.comparison import Verdict
from zerodl.lab.answers.findings import is_at_chance
from zerodl.lab.answers.scores import flipped
from zerodl.lab.reporting import standings, words
from zerodl.lab.reporting.canvas import NEUTRAL, PALETTE, WIDTH, Drawing, caption, log_scale, wrap
from zerodl.lab.reporting.colours import Colours, evenly, levels, short_labels
from zerodl.lab.results.records import Results, label_of
from zerodl.specs.metrics import Measure

MOST_ROWS, MOST_VALUES, MOST_EFFECTS = 24, 8, 4
SPEED_KEYS = ("net", "hidden", "depth", "mode", "batch_size", "engine", "device", "compile", "tf32")


class _Row(NamedTuple):
    """Dots with a `tick`. `remark` is written at the right, and a row that `opens` a group has a rule above it."""

    name: str
    dots: np.ndarray
    tick: float
    colour: ColorType
    remark: str = ""
    opens: bool = False
    guess: float = np.nan


def _dot_rows(rows: Sequence[_Row], x_name: str, y_name: str, log: bool) -> Figure:
    names = [wrap(row.name, 34) for row in rows]
    text_lines = 1 + max(text.count("\n") for text in (*names, *(row.remark for row in rows)))
    row_height = max(0.42 if len(rows) < 7 else 0.24, 0.18 * text_lines)
    figure = Figure((WIDTH, 0.8 + max(len(rows), 2.5) * row_height), layout="constrained")
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for y, row in enumerate(rows):
        dots = row.dots[np.isfinite(row.dots)]
        heights = y + rng.uniform(-0.22, 0.22, len(dots))
        alpha, is_dense = 0.7 if len(dots) < 100 else 0.25, len(dots) > 2000
        axes.plot(dots, heights, "o", color=row.colour, ms=4, alpha=alpha, markeredgewidth=0, rasterized=is_dense)
        if np.isfinite(row.tick):
            axes.plot([row.tick] * 2, [y - 0.36, y + 0.36], color="black", linewidth=1.4)
        if np.isfinite(row.guess):
            axes.plot([row.guess] * 2, [y - 0.5, y + 0.5], ":", color=NEUTRAL, linewidth=1.2)
        if row.opens and y:
            axes.axhline(y - 0.5, color=NEUTRAL, linewidth=0.6)
        axes.text(1.015, y, row.remark, transform=axes.get_yaxis_transform(), va="center", fontsize="small")
    axes.set_yticks(range(len(rows)), names)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=x_name, ylabel=y_name)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    if log:
        log_scale(axes, "x", np.concatenate([row.dots for row in rows]), most_ticks=4)
    return figure


def _score_name(answer: Answer) -> str:
    metric = answer.metric
    return f"{metric.words} (s)" if metric.measure is Measure.TIME else f"{metric.words} {words.when(answer)}"


def _score_row(place: standings.Place, name: str, answer: Answer, colours: Colours, with_guess: bool) -> _Row:
    contest, standing, _ = place
    scored = standing.scored
    assert scored
    remark = str(standing.verdict) if contest.rivals else ""
    if scored.diverged.any():
        remark = f"{scored.diverged.sum()} of {len(scored.runs)} diverged"
    return _Row(
        name or "the network",
        flipped(answer.metric, scored.costs),
        standing.score,
        colours(standing.config),
        remark,
        opens=standing is contest.standings[0],
        guess=scored.guess if with_guess else np.nan,
    )


def final_scores(answer: Answer, colours: Colours) -> Drawing | None:
    results = answer.results
    places = [place for place in standings.places(answer) if place.standing.scored]
    shown = places[:MOST_ROWS]
    scored = [place.standing.scored for place in shown if place.standing.scored]
    if all(own.diverged.all() for own in scored):
        return None
    # Far from every score, the line of guessing would only squeeze the dots together.
    with_guess = any(is_at_chance(own) and not own.mostly_diverged for own in scored)
    names = short_labels(results, results.axes)
    rows = [_score_row(place, names[place.standing.config], answer, colours, with_guess) for place in shown]
    y_name = results.axes[0] if len(results.axes) == 1 else "configuration"
    text = caption(
        "Each dot is one seed, and the tick is the mean; the leader is on top.",
        "The dotted line is the score of guessing." if with_guess else "",
        "Much of the spread is the folds' difficulty, which the comparisons take out by matching them."
        if any(own.folded for own in scored)
        else "",
        f"These are the first {len(shown)} of {len(places):,}." if len(shown) < len(places) else "",
    )
    return Drawing("final", text, _dot_rows(rows, _score_name(answer), y_name, log=answer.metric.lower_is_better))


def _effect_rows(effect: KeyEffect, contest: Contest, results: Results, colour: ColorType) -> list[_Row]:
    key, leader = effect.key, contest.standings[0]
    bests = zip([leader, *effect.bests], [Verdict.LEADER, *effect.verdicts], strict=True)
    by_value = {results.value(best.config, key): (best, verdict) for best, verdict in bests}
    values = [value for value in levels(results, key) if value in by_value]
    values = evenly(values, MOST_VALUES, results.value(leader.config, key))
    rows: list[_Row] = []
    for value, name in zip(values, standings.key_cells(key, values), strict=True):
        best, verdict = by_value[value]
        dots = np.array([own.score for own in contest.standings if results.value(own.config, key) == value])
        remark = str(verdict) if np.isfinite(best.cost) else "diverges"
        rows.append(_Row(f"{key}={name}", dots, best.score, colour, remark, opens=not rows))
    return rows


def key_effects(answer: Answer) -> Iterator[Drawing]:
    """A figure for each of the first conditions under which several keys are compared."""
    contests = [contest for contest in answer.contests if len(contest.effects) > 1]
    for number, contest in enumerate(contests[:MOST_EFFECTS], 1):
        rows = []
        for at, effect in enumerate(contest.effects):
            rows += _effect_rows(effect, contest, answer.results, PALETTE[at % len(PALETTE)])
        is_thinned = any(len(effect.bests) >= MOST_VALUES for effect in contest.effects)
        text = caption(
            f"With {label_of(contest.condition)}:" if contest.condition else "",
            "Each key's effect, the largest first. A dot is the mean of one configuration with that value.",
            "The tick is the best of them, so the other keys are at their best there.",
            f"At most {MOST_VALUES} values of a key are shown, with the leader's." if is_thinned else "",
            f"Only {MOST_EFFECTS} of {len(contests):,} conditions are drawn." if len(contests) > MOST_EFFECTS else "",
        )
        figure = _dot_rows(rows, _score_name(answer), "value", log=answer.metric.lower_is_better)
        yield Drawing("effects" if number == 1 else f"effects_{number}", text, figure)


def varies_speed(results: Results) -> bool:
    return any(key in SPEED_KEYS for key in results.axes)


def step_times(results: Results, colours: Colours) -> Drawing | None:
    """Only with `timing=true`. Otherwise runs share stacks and cores, and their times cannot be compared."""
    timed = [run for run in results.runs if run.history and run.history.steps and not run.searching]
    if not timed or not results.facts.timing or not varies_speed(results):
        return None
    keys = [key for key in results.axes if key in (*SPEED_KEYS, "optimizer", "data", "sweep")]
    labels = {at: results.label(at, keys) for at in results.judged}
    micros: dict[str, list[float]] = {}
    for run in timed:
        assert run.history
        micros.setdefault(labels[run.config], []).append(1e6 * run.history.seconds / run.history.steps)
    by_name = {name: colours(at) if set(colours.keys) <= set(keys) else NEUTRAL for at, name in labels.items()}
    rows = [_Row(name, np.array(own), float(np.median(own)), by_name[name]) for name, own in micros.items()]
    shown = evenly(sorted(rows, key=lambda row: row.tick), MOST_ROWS)
    text = caption(
        "Time per training step, each run timed alone after a warm-up. The tick is the median.",
        f"These are {len(shown)} of {len(rows):,}, from the fastest to the slowest." if len(shown) < len(rows) else "",
    )
    return Drawing("time_per_step", text, _dot_rows(shown, "microseconds per step", "configuration", log=True))
