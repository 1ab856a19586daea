"""Writing a finished sweep's folder."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from zerodl.lab.answers.answer import Answer
from zerodl.lab.execution.executor import Executor
from zerodl.lab.reporting import exports
from zerodl.lab.results import files, folder
from zerodl.lab.results.records import Results
from zerodl.lab.sweeps.conduct import Finished
from zerodl.lab.sweeps.models import every_model
from zerodl.networks.saved import SavedModel

MODEL = "model.npz"


PageWriter = Callable[[Answer, Path, Sequence[str]], AbstractContextManager[None]]
"""Writes an answer's page into a folder, with its figures in these formats too, by the end of the block."""


@contextmanager
def _drawing_last(answer: Answer, target: Path, formats: Sequence[str]) -> Iterator[None]:
    from zerodl.lab.reporting import page

    yield
    page.write(answer, target, formats)


def _write_ranking(answer: Answer, target: Path, formats: Collection[str]) -> None:
    from zerodl.lab.reporting import tables

    tables.write(tables.ranking(answer, safe=True), target / "ranking.csv")
    exports.write_tables(answer, target, formats)


def write_report(answer: Answer, target: Path, formats: Collection[str] = ()) -> None:
    """The files that depend on the metric and the epoch."""
    from zerodl.lab.reporting import page

    _write_ranking(answer, target, formats)
    page.write(answer, target, exports.of_figures(formats))


def _write_models(target: Path, finished: Finished, model: SavedModel | None, executor: Executor) -> None:
    if model and not model.problem:
        model.save(target / MODEL)
    if executor.options.save_model == "all":
        (target / "models").mkdir()
        for name, own in every_model(finished, executor):
            if not own.problem:
                own.save(target / "models" / f"{name}.npz")


def _write_results(results: Results, target: Path) -> None:
    from zerodl.lab.reporting import tables

    files.write(results, target)
    tables.write(tables.runs(results, safe=True), target / "runs.csv")
    tables.write(tables.curves(results, safe=True), target / "curves.csv")
    package, _, configuration = results.facts.configuration.partition("\n")  # Hydra wants its line to be the first.
    comments = [f"# {line}" for line in results.facts.command.splitlines()]
    (target / "config.yaml").write_text("\n".join([package, *comments, configuration]), "utf-8")


def publish(
    target: Path,
    finished: Finished,
    model: SavedModel | None,
    executor: Executor,
    note: Callable[[str], None],
    drawing: PageWriter = _drawing_last,
) -> None:
    answer, results = finished.answer, finished.answer.results
    results.folder = str(target)
    is_repeat = folder.owner(target) == results.facts.runs
    earlier = exports.earlier_files(target, results) if is_repeat else []
    formats = exports.formats_of(earlier)
    with (
        folder.publishing(target, results.facts.runs, note, earlier) as staging,
        drawing(answer, staging, exports.of_figures(formats)),
    ):
        _write_models(staging, finished, model, executor)
        _write_results(results, staging)
        _write_ranking(answer, staging, formats)
