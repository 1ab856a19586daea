"""The short form of a report."""

from __future__ import annotations

from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from zerodl.checks.text import printable
from zerodl.lab.answers.answer import Answer
from zerodl.lab.answers.outline import diagnosed
from zerodl.lab.reporting import model_score, notes, standings, summary, words
from zerodl.lab.results.records import Results

MOST_ROWS, MOST_DIAGNOSES = 20, 3
LOG_WIDTH = 200
GUTTER = 2


def _width(ranking: standings.Table) -> int:
    return sum(max(map(cell_len, column)) + GUTTER for column in zip(ranking.header, *ranking.rows, strict=True))


def _drawn(ranking: standings.Table, dispensable: list[str]) -> list[str]:
    """A narrow terminal loses the `dispensable` columns, in that order, before a number is broken in two."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    for name in dispensable:
        if _width(ranking) > console.width:
            ranking = ranking.without(name)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in ranking.header:
        table.add_column(printable(name), overflow="fold")
    for row in ranking.rows:
        table.add_row(*map(printable, row))
    with console.capture() as drawn:
        console.print(table)
    return [line.rstrip() for line in drawn.get().splitlines()[1:]]


def _bad_starts(answer: Answer, said: str) -> list[str]:
    alarming = [own for own in diagnosed(answer.results) if own.layers.alarming and own.layers.finding not in said]
    return [f"At the start, with {own.name}, {own.layers.finding}." for own in alarming[:MOST_DIAGNOSES]]


def _tell_of_the_model(results: Results) -> None:
    score = results.facts.score
    for sentence in model_score.sentences(score):
        print(printable(f"  {sentence}"))
    if score and score.classes and len(score.classes.names) <= MOST_ROWS and model_score.is_the_point(results):
        print("", *_drawn(model_score.classes_table(score.classes), []), sep="\n")


def summarize(answer: Answer) -> None:
    """The answer follows the table, so that it is still on the screen at the end."""
    places = standings.places(answer)
    ranking = standings.ranking_table(answer, places[:MOST_ROWS])
    dispensable = ["why", "runs", standings.companion(answer).name, "interval", "behind"]
    print(f"\nBy {words.measure(answer)}:", *_drawn(ranking, dispensable), sep="\n")
    lines = []
    if len(places) > MOST_ROWS:
        lines += [f"The report ranks {len(places) - MOST_ROWS:,} more.", ""]
    sentences = summary.sentences(answer)
    lines += [summary.title(answer), *(f"  {sentence}" for sentence in sentences), ""]
    lines += notes.beside_summary(answer) + _bad_starts(answer, said=" ".join(sentences))
    lines += filter(None, [notes.saved_model(answer)])
    print(*map(printable, lines), sep="\n")
    _tell_of_the_model(answer.results)


def point_to(folder: Path) -> None:
    print(printable(f"Results: {folder}"), printable(f"Report:  {folder / 'report.html'}"), sep="\n")
