"""The experiments that reproduce the two articles, and the page that sets our numbers beside theirs."""

from __future__ import annotations

import csv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from zerodl.lab.articles import article_a, article_b
from zerodl.lab.articles.section import Section
from zerodl.lab.reporting import canvas, page
from zerodl.lab.results.folder import updating
from zerodl.lab.results.records import Results


class Part(NamedTuple):
    """`quick` are the further overrides of `--quick`."""

    experiment: str
    section: Callable[[Results], Section]
    overrides: tuple[str, ...] = ()
    quick: tuple[str, ...] = ()


PARTS = (
    # He and N(0, 1) differ too little in training loss for 30 seeds to tell.
    Part("initializers", article_a.initializers, ("seeds=256",)),
    # The article gives both modes one rate.
    Part("modes", article_a.modes, ("lr=0.01", "epochs=10", "timing=true"), quick=("seeds=10",)),
    Part("mnist_curve", article_b.mnist_curve, quick=("steps=6000",)),
    Part("backends", article_b.backends, quick=("steps=200",)),
)


def write_page(found: Mapping[Part, Results], missing: list[str], folder: Path) -> list[str]:
    """Returns each claim with its verdict."""
    with updating(folder) as staging, canvas.theme():
        sections = [part.section(results) for part, results in found.items()]
        (staging / "tables").mkdir()
        for name, (_, (header, rows)) in (table for section in sections for table in section.tables.items()):
            with (staging / "tables" / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows([header, *rows])
        text = page.rendered(
            "reproduction.html",
            title="Two articles, reproduced",
            sections=[(section, page.embed(section.drawings, staging)) for section in sections],
            missing=missing,
            commands=[results.facts.command for results in found.values()],
            made=list(found.values())[-1].facts.provenance,
        )
        (staging / "report.html").write_text(text, "utf-8")
    return [f"{claim.verdict.capitalize()}: {claim.text}" for section in sections for claim in section.claims]
