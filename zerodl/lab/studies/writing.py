"""The page that sets our numbers beside a study's, with its tables and figures as files too."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zerodl.checks.text import counted
from zerodl.lab.answers import answer
from zerodl.lab.reporting import canvas, page, words
from zerodl.lab.results.folder import updating
from zerodl.lab.results.records import Results
from zerodl.lab.studies import plots
from zerodl.lab.studies.cells import cells_of
from zerodl.lab.studies.judging import Judged, judge
from zerodl.lab.studies.study import Part, Study, Table

NOT_RUN = "not run"
MOST_COLUMNS = 12
Lines = tuple[list[str], list[list[str]]]  # A header, and rows.


class Section(NamedTuple):
    title: str
    paragraphs: list[str]
    claims: list[Judged]
    tables: list[tuple[str, Lines]]
    figures: list[dict[str, str]]


def _lines(results: Results, table: Table) -> Lines:
    """For each row, other people's numbers and then ours."""
    lines = []
    for row in table.rows.values():
        for source, numbers in row.sources.items():
            theirs = [str(numbers.get(column, "")) for column in table.columns]
            lines.append([row.alias or row.name, source, *theirs])
        ours = [NOT_RUN if cell.numbers is None else cell.shown(cell.median) for cell in cells_of(results, table, row)]
        lines.append([row.name, "our median", *ours])
    return [table.heading, "source", *map(str, table.columns)], lines


def _upright(lines: Lines, axis: str) -> Lines:
    """A long table reads better down the page."""
    header, rows = lines
    if len(header) <= MOST_COLUMNS:
        return lines
    names = [f"{name}: {source}" for name, source, *_ in rows]
    _names, _sources, *columns = map(list, zip(header, *rows, strict=True))
    return [axis, *names], columns


def _paragraphs(results: Results, part: Part) -> list[str]:
    steps = max(run.history.steps for run in results.runs if run.history)
    seeds = max(map(len, results.judged.values()))
    paragraphs = [text.format(seeds=counted(seeds, "seed"), steps=f"{steps:,}") for text in part.text]
    if part.with_answer:
        own = answer.judge(results)
        headline, details = words.paragraph(own.contests[0], own, most=1)
        paragraphs += [headline, *details]
    return paragraphs


def _section(results: Results, part: Part, folder: Path) -> Section:
    tables, drawings = [], []
    for table in part.tables.values():
        header, rows = lines = _lines(results, table)
        with (folder / "tables" / f"{table.name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])
        tables.append((f"{table.caption}, by {table.axis}", _upright(lines, table.axis)))
        drawings += [plots.draw(results, table, plot) for plot in table.plots]
    claims = [judge(results, part, claim) for claim in part.claims]
    return Section(part.title, _paragraphs(results, part), claims, tables, page.embed(drawings, folder))


def write_page(
    study: Study, found: Sequence[tuple[Part, Results]], notices: Sequence[str], folder: Path
) -> list[Judged]:
    """`notices` say what is missing or shortened."""
    with updating(folder) as staging, canvas.theme():
        (staging / "tables").mkdir()
        sections = [_section(results, part, staging) for part, results in found]
        text = page.rendered(
            "reproduction.html",
            title=study.title,
            introduction=study.text,
            sections=sections,
            notices=notices,
            commands=[results.facts.command for _, results in found],
            made=found[-1][1].facts.provenance,
        )
        (staging / "report.html").write_text(text, "utf-8")
    return [claim for section in sections for claim in section.claims]
