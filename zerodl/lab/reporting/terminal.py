"""The short form of a report."""

from __future__ import annotations

import re
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from zerodl.lab.reporting import summary
from zerodl.lab.reporting.ranking import Ranking
from zerodl.lab.results import Results

MOST_ROWS, MOST_VERDICTS = 20, 3


def summarize(results: Results, ranking: Ranking, folder: Path) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    header, rows = summary.ranking_table(results, ranking, MOST_ROWS)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*row)
    with console.capture() as drawn:
        console.print(table)
    print(f"\nMedians over seeds {ranking.when}:", *map(str.rstrip, drawn.get().splitlines()[1:]), sep="\n")
    lines = [f"The report ranks {len(results.configs) - len(rows):,} more."] * (len(rows) < len(results.configs))
    lines += ranking.answer(results, MOST_VERDICTS) + summary.problems(results)
    lines += [
        f"At the start, with {name}, {text}."
        for _, name, text in summary.findings(results)
        if re.search("identical|vanishes|explodes", text)
    ][:3]
    print(
        *lines,
        *filter(None, [summary.saved_model(results)]),
        f"Results: {folder}",
        f"Report:  {folder / 'report.html'}",
        sep="\n",
    )
