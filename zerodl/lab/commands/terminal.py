"""The short form of a report."""

from __future__ import annotations

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from zerodl.checks.text import printable
from zerodl.lab.answers.answer import Answer
from zerodl.lab.reporting import notes, standings, words

MOST_ROWS, MOST_CONTESTS, MOST_DETAILS, MOST_DIAGNOSES = 20, 16, 4, 3
LOG_WIDTH = 200


def _drawn(ranking: standings.Table) -> list[str]:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in ranking.header:
        table.add_column(printable(name), overflow="fold")
    for row in ranking.rows:
        table.add_row(*map(printable, row))
    with console.capture() as drawn:
        console.print(table)
    return [line.rstrip() for line in drawn.get().splitlines()[1:]]


def summarize(answer: Answer) -> None:
    ranking, results = standings.ranking_table(answer, MOST_ROWS), answer.results
    print(f"\nBy {words.measure(answer)}:", *_drawn(ranking), sep="\n")
    lines = []
    if unlisted := standings.row_count(answer) - len(ranking.rows):
        lines.append(f"The report ranks {unlisted:,} more.")
    lines += words.answer_lines(answer, MOST_CONTESTS, MOST_DETAILS) + notes.problems(results)
    alarming = [own for own in notes.diagnosed(results) if own.layers.alarming][:MOST_DIAGNOSES]
    lines += [f"At the start, with {own.name}, {own.layers.finding}." for own in alarming]
    lines += filter(None, [notes.saved_model(answer)])
    print(*map(printable, lines), sep="\n")


def point_to(folder: Path) -> None:
    print(printable(f"Results: {folder}"), printable(f"Report:  {folder / 'report.html'}"), sep="\n")
