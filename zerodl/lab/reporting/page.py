"""`report.html`: one self-contained page, with its figures also saved beside it."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from zerodl.lab.answers.answer import Answer
from zerodl.lab.answers.outline import diagnosed, keys_at_start
from zerodl.lab.reporting import (
    closeup,
    curves,
    layers,
    medians,
    model_score,
    notes,
    outcomes,
    predictions,
    standings,
    summary,
    surfaces,
    tuning,
    words,
)
from zerodl.lab.reporting.canvas import Drawing, theme
from zerodl.lab.reporting.colours import Colours
from zerodl.lab.results.records import Results, Status

MOST_ROWS, MOST_CONTESTS = 5000, 50
FEW_ROWS = 8  # So many contenders are taken in at a glance, and need no filters.
LONG_CELL, WRAPPED_CELL = 24, 16  # In characters. A cell longer than the first may wrap, down to the second.
CELL_PADDING = 2


def _is_long(cell: object) -> bool:
    return len(str(cell)) > LONG_CELL


def _least_width(table: tuple[Sequence[object], Sequence[Sequence[object]]]) -> int:
    """How many characters a table needs across, if no number is to be broken."""
    header, rows = table
    widths = [max(map(len, str(name).split()), default=0) for name in header]
    for row in rows:
        for at, cell in enumerate(row):
            widths[at] = max(widths[at], WRAPPED_CELL if _is_long(cell) else len(str(cell)))
    return sum(widths) + CELL_PADDING * len(widths)


def _base64(png: bytes) -> str:
    return base64.b64encode(png).decode()


@cache
def _environment() -> Environment:
    loader = PackageLoader("zerodl.lab.reporting")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"least_width": _least_width, "base64": _base64}
    environment.tests["long"] = _is_long
    return environment


def compile_templates() -> None:
    """Ahead of their use, for a process that would otherwise wait."""
    for name in _environment().list_templates(["html"]):
        _environment().get_template(name)


def rendered(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def embed(drawings: Iterable[Drawing | None], folder: Path | None, formats: Sequence[str] = ()) -> list[dict[str, str]]:
    """What a page needs to show each drawing. Given a folder, each is also saved under its `figures/`."""
    shown = []
    for drawing in filter(None, drawings):
        png = drawing.save(folder / "figures", formats) if folder else drawing.png()
        shown.append({"caption": drawing.caption, "png": _base64(png)})
    return shown


def themed(results: Results) -> AbstractContextManager[None]:
    targets = [own.name for own in results.facts.score.targets] if results.facts.score else []
    return theme(json.dumps([results.configs, results.facts.name, targets], ensure_ascii=False, default=str))


def _telling_figures(answer: Answer) -> list[str]:
    """The names of the figures that would show the answer, the most telling first."""
    results = answer.results
    if len(results.judged) == 1:
        curve = f"curves_{answer.metric.name}"
        return [*map(tuning.figure_name, results.facts.tuned), curve, "final"]
    if len(answer.contests) == 1 and summary.is_grid(answer.contests[0]):
        return ["effects", "final"]
    return ["trend", "final"] if len(results.judged) > FEW_ROWS or len(answer.contests) > 1 else ["final"]


def drawings(answer: Answer) -> dict[str, list[Drawing]]:
    """Every figure, by the section that shows it. Call it under `themed`."""
    results = answer.results
    colours = Colours(results)
    sections = {
        "keys": [*outcomes.key_effects(answer), surfaces.trend(answer), surfaces.heat_map(answer)],
        "ranking": [outcomes.final_scores(answer, colours)],
        "tuning": list(tuning.responses(answer, colours)),
        "curves": list(curves.learning_curves(answer, colours)),
        "speed": [outcomes.step_times(results, colours)],
        "layers": [layers.spreads(results, colours), layers.distributions(results, colours)],
        "model": [predictions.against_truth(results.facts.score)],
    }
    by_name = {drawing.name: drawing for own in sections.values() for drawing in own if drawing}
    first = next((by_name[name] for name in _telling_figures(answer) if name in by_name), None)
    rest = {section: [own for own in found if own and own is not first] for section, found in sections.items()}
    return {"answer": [first] if first else [], **rest}


def _answer_values(answer: Answer, places: list[standings.Place], most_rows: int) -> dict[str, object]:
    return {
        "title": summary.title(answer),
        "scope": summary.scope(answer),
        "sentences": summary.sentences(answer),
        "score": model_score.sentences(answer.results.facts.score),
        "cautions": notes.beside_summary(answer),
        "table": standings.ranking_table(answer, places[:most_rows]),
        "unlisted": max(0, len(places) - most_rows),
    }


def inline(answer: Answer, most_rows: int) -> str:
    """The answer, the ranking and the main figures, as a fragment for a notebook."""
    with themed(answer.results):
        sections = drawings(answer)
        main = [*sections["answer"], *sections["keys"], *sections["ranking"], *sections["tuning"]]
        figures = embed([*main, *sections["curves"][:1]], None)
    return rendered("inline.html", **_answer_values(answer, standings.places(answer), most_rows), figures=figures)


def _networks(results: Results) -> int:
    """How many different ones were trained."""
    keys = keys_at_start(results)
    return len({results.label(run.config, keys) for run in results.runs if run.history and not run.searching})


def write(answer: Answer, folder: Path, formats: Sequence[str] = ()) -> None:
    results, places = answer.results, standings.places(answer)
    configs = list(dict.fromkeys(place.standing.config for place in places[:MOST_ROWS]))
    with themed(results):
        figures = {section: embed(own, folder, formats) for section, own in drawings(answer).items()}
        close_up = closeup.close_up(answer, configs) if len(configs) > curves.MOST_WITH_TRAINING else None
    is_one_grid = len(answer.contests) == 1 and len(answer.contests[0].effects) > 1
    text = rendered(
        "report.html",
        **_answer_values(answer, places, MOST_ROWS),
        figures=figures,
        by_condition=summary.by_condition(answer, MOST_CONTESTS),
        conditions=len(answer.contests),
        by_key=list(words.by_key(answer.contests[0], results)) if is_one_grid else [],
        places=places[:MOST_ROWS],
        filters=[*standings.ranking_keys(results), "verdict"] if len(places) > FEW_ROWS else [],
        close_up=close_up,
        close_up_colours=(closeup.CHOSEN, closeup.LEADER),
        has_curves=any(run.status is Status.OK for runs in results.judged.values() for run in runs),
        by_epoch=list(medians.by_epoch(answer)),
        varies_speed=outcomes.varies_speed(results),
        diagnosed=diagnosed(results),
        networks=_networks(results),
        model=notes.saved_model(answer),
        model_comes_first=model_score.is_the_point(results),
        model_score=model_score,
        predict_command=model_score.command(results),
        facts=results.facts,
        data=results.data_sets,
    )
    (folder / "report.html").write_text(text, "utf-8")
