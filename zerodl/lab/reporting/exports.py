"""The figures and tables beside a page: writing the tables, and finding those that an earlier report left."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from zerodl.lab.answers.answer import Answer
from zerodl.lab.config.naming import slug
from zerodl.lab.reporting import markup, medians, standings, words
from zerodl.lab.results.folder import has_own_page
from zerodl.lab.results.records import Results
from zerodl.specs.config import KEYS
from zerodl.specs.metrics import METRICS

FIGURE_FORMATS = ("png", "svg", "pdf")


def earlier_files(folder: Path, results: Results) -> list[Path]:
    """Only files with the very names that a report gives, so that the user's own are never among them."""
    if not has_own_page(folder):
        return []
    metric = "|".join(METRICS)
    key = "|".join(re.escape(slug(key)) for key in (*KEYS, *results.facts.tuned))
    figure = (
        rf"final|effects(_\d)?|trend|heat_map|time_per_step|layers|activations|tuning_({key})"
        rf"|curves_({metric})(_by_time)?|predicted_against_true"
    )
    names = {
        "figures": rf"({figure})\.({'|'.join(FIGURE_FORMATS)})",
        "tables": rf"(ranking|({metric})_by_epoch)\.({'|'.join(markup.WRITERS)})",
    }
    found = [path for inner in names for path in (folder / inner).glob("*") if path.is_file()]
    return [path for path in found if re.fullmatch(names[path.parent.name], path.name)]


def formats_of(files: Iterable[Path]) -> set[str]:
    """A format that was asked for once is written again, so that no file is older than the page beside it."""
    return {path.suffix.removeprefix(".") for path in files}


def of_figures(formats: Collection[str]) -> list[str]:
    return [name for name in formats if name in FIGURE_FORMATS]


def write_tables(answer: Answer, folder: Path, formats: Collection[str]) -> None:
    writers = {suffix: writer for suffix, writer in markup.WRITERS.items() if suffix in formats}
    if not writers:
        return
    ranking = standings.ranking_table(answer, standings.places(answer)).without("why")
    tables = {"ranking": (f"Ranking by {words.measure(answer)}", ranking)}
    tables |= {f"{metric.name}_by_epoch": (title, table) for metric, title, table in medians.by_epoch(answer)}
    (folder / "tables").mkdir(exist_ok=True)
    for name, (title, table) in tables.items():
        for suffix, writer in writers.items():
            (folder / "tables" / f"{name}.{suffix}").write_text(writer(table, title), "utf-8")
