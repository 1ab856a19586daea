"""`report.html`: one self-contained page, with its figures also saved beside it."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from zerodl.lab.reporting import curves, layers, outcomes, summary, surfaces
from zerodl.lab.reporting.canvas import Colours, Drawing, theme
from zerodl.lab.reporting.ranking import Ranking, in_words
from zerodl.lab.results import Results

MOST_ROWS, MOST_VERDICTS, MOST_SETTINGS, MOST_BY_EPOCH = 1000, 5, 20, 12


def render(template: str, path: Path, **values: Any) -> None:
    loader = PackageLoader("zerodl.lab.reporting")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    path.write_text(environment.get_template(template).render(values), "utf-8")


def embed(drawings: Iterable[Drawing | None], folder: Path, formats: Sequence[str] = ()) -> list[dict[str, str]]:
    """Save each drawing under `figures/`, and return what the page needs to show it."""
    return [
        {"caption": drawing.caption, "png": base64.b64encode(drawing.save(folder / "figures", formats)).decode()}
        for drawing in drawings
        if drawing
    ]


def _by_epoch(results: Results, metric: str) -> tuple[list[str], list[list[str]]]:
    """Medians at up to ten epochs."""
    count = int(results.epochs.max())
    epochs = sorted({1, *(round(count * tenth / 10) or 1 for tenth in range(1, 11))})
    bands = {at: curves.band(results, at, metric) for at in range(len(results.configs))}
    rows = [
        [results.label(at), *(summary.number(band[1, epoch - 1]) if epoch <= band.shape[1] else "" for epoch in epochs)]
        for at, band in bands.items()
        if band is not None
    ]
    return ["epoch", *map(str, epochs)], rows


def write(results: Results, ranking: Ranking, folder: Path, formats: Sequence[str] = ()) -> None:
    colours = Colours(results)
    with theme(json.dumps([results.configs, results.facts["name"]], ensure_ascii=False)):
        final = [draw(results, ranking, colours) for draw in (outcomes.final_scores, surfaces.trend, surfaces.heat_map)]
        figures = {
            "final": embed(final, folder, formats),
            "curves": embed(curves.learning_curves(results, ranking, colours), folder, formats),
            "speed": embed([outcomes.step_times(results, colours)], folder, formats),
            "layers": embed(
                [layers.spreads(results, colours), layers.distributions(results, colours)], folder, formats
            ),
        }
    header, rows = summary.ranking_table(results, ranking, MOST_ROWS)
    shares = [
        entry.verdict.share if entry.verdict and entry.verdict.seeds else "" for entry in ranking.entries[:MOST_ROWS]
    ]
    rows = [[*row[:-1], share, row[-1]] for row, share in zip(rows, shares + [""] * len(rows), strict=False)]
    metrics = (
        dict.fromkeys([ranking.metric, "train_loss", "train_accuracy"]).keys() - {"train_seconds"}
        if len(results.configs) <= MOST_BY_EPOCH
        else ()
    )
    render(
        "report.html",
        folder / "report.html",
        title=results.facts["question"] or results.facts["name"],
        facts=results.facts,
        ranking=ranking,
        metric=in_words(ranking.metric),
        answer=ranking.answer(results, MOST_VERDICTS),
        head_to_head=ranking.head_to_head(results, colours.key, MOST_SETTINGS) if colours.key else {},
        problems=summary.problems(results),
        table=([*header[:-1], "seeds that the best wins", header[-1]], rows),
        unlisted=len(results.configs) - len(rows),
        by_epoch={in_words(metric): _by_epoch(results, metric) for metric in sorted(metrics)},
        findings=summary.findings(results),
        model=summary.saved_model(results),
        data={about["summary"]: about["data_hash"] for about in results.about},
        figures=figures,
    )
