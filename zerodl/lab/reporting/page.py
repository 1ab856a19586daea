"""`report.html`: one self-contained page, with its figures also saved beside it."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from zerodl.lab.answers.answer import Answer
from zerodl.lab.reporting import curves, layers, notes, outcomes, standings, surfaces, tuning, words
from zerodl.lab.reporting.canvas import Colours, Drawing, theme
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import BY_EPOCH, TRAIN_ACCURACY, TRAIN_LOSS, Metric

MOST_ROWS, MOST_CONTESTS, MOST_DETAILS, MOST_BY_EPOCH = 1000, 50, 5, 12
EPOCH_COLUMNS = 10


def rendered(template: str, **values: Any) -> str:
    loader = PackageLoader("zerodl.lab.reporting")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(values)


def embed(drawings: Iterable[Drawing | None], folder: Path | None, formats: Sequence[str] = ()) -> list[dict[str, str]]:
    """What a page needs to show each drawing. Given a folder, each is also saved under its `figures/`."""
    shown = []
    for drawing in filter(None, drawings):
        png = drawing.save(folder / "figures", formats) if folder else drawing.png()
        shown.append({"caption": drawing.caption, "png": base64.b64encode(png).decode()})
    return shown


def themed(results: Results) -> AbstractContextManager[None]:
    return theme(json.dumps([results.configs, results.facts.name], ensure_ascii=False, default=str))


def drawings(answer: Answer) -> dict[str, list[Drawing]]:
    """Every figure, by the section that shows it. Call it under `themed`."""
    results = answer.results
    colours = Colours(results)
    sections = {
        "final": [draw(answer, colours) for draw in (outcomes.final_scores, surfaces.trend, surfaces.heat_map)],
        "tuning": list(tuning.responses(answer, colours)),
        "curves": list(curves.learning_curves(answer, colours)),
        "speed": [outcomes.step_times(results, colours)],
        "layers": [layers.spreads(results, colours), layers.distributions(results, colours)],
    }
    return {section: list(filter(None, own)) for section, own in sections.items()}


def _by_epoch(results: Results, metric: Metric) -> standings.Table:
    """Medians at up to ten epochs."""
    medians = {at: band[1] for at in results.judged if (band := curves.band(results, at, metric)) is not None}
    count = max(map(len, medians.values()), default=1)
    epochs = sorted({1, *(round(count * part / EPOCH_COLUMNS) or 1 for part in range(1, EPOCH_COLUMNS + 1))})
    rows = [
        [results.label(at), *(words.number(median[epoch - 1]) if epoch <= len(median) else "" for epoch in epochs)]
        for at, median in medians.items()
    ]
    return standings.Table(["epoch", *map(str, epochs)], rows)


def _answer_values(answer: Answer, most_rows: int) -> dict[str, Any]:
    table = standings.ranking_table(answer, most_rows, with_remedies=True)
    return {
        "paragraphs": [words.paragraph(contest, answer, MOST_DETAILS) for contest in answer.contests[:MOST_CONTESTS]],
        "more_contests": max(0, len(answer.contests) - MOST_CONTESTS),
        "cautions": words.cautions(answer) + notes.problems(answer.results),
        "measure": words.measure(answer),
        "table": table,
        "unlisted": standings.row_count(answer) - len(table.rows),
    }


def inline(answer: Answer, most_rows: int) -> str:
    """The answer, the ranking and the main figures, as a fragment for a notebook."""
    with themed(answer.results):
        sections = drawings(answer)
        figures = embed([*sections["final"], *sections["tuning"], *sections["curves"][:1]], None)
    return rendered("inline.html", **_answer_values(answer, most_rows), figures=figures)


def write(answer: Answer, folder: Path, formats: Sequence[str] = ()) -> None:
    results = answer.results
    with themed(results):
        figures = {section: embed(own, folder, formats) for section, own in drawings(answer).items()}
    measured = {name for run in results.runs if run.history for name in run.history}
    wanted = {answer.metric, TRAIN_LOSS, TRAIN_ACCURACY}
    tabled = [metric for metric in BY_EPOCH if metric in wanted and metric.name in measured]
    text = rendered(
        "report.html",
        **_answer_values(answer, MOST_ROWS),
        title=results.facts.question or results.facts.name,
        facts=results.facts,
        by_epoch={own.words: _by_epoch(results, own) for own in tabled if len(results.judged) <= MOST_BY_EPOCH},
        diagnosed=notes.diagnosed(results),
        model=notes.saved_model(answer),
        data=results.data_sets,
        figures=figures,
    )
    (folder / "report.html").write_text(text, "utf-8")
