"""Writing a finished sweep's folder."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path

from zerodl.lab.answers.answer import Answer
from zerodl.lab.execution.executor import Executor
from zerodl.lab.results import files, folder
from zerodl.lab.sweeps.conduct import Finished
from zerodl.lab.sweeps.models import every_model
from zerodl.networks.saved import SavedModel

MODEL = "model.npz"


def write_report(answer: Answer, target: Path, formats: Collection[str] = ()) -> None:
    """The files that depend on the metric and the epoch."""
    from zerodl.lab.reporting import exports, page, tables

    tables.write(tables.ranking(answer, safe=True), target / "ranking.csv")
    exports.write_tables(answer, target, formats)
    page.write(answer, target, [name for name in formats if name in exports.FIGURE_FORMATS])


def publish(
    target: Path, finished: Finished, model: SavedModel | None, executor: Executor, note: Callable[[str], None]
) -> None:
    from zerodl.lab.reporting import exports, tables

    results = finished.answer.results
    facts, results.folder = results.facts, str(target)
    is_repeat = folder.owner(target) == facts.runs
    earlier = exports.earlier_files(target, results) if is_repeat else []
    with folder.publishing(target, facts.runs, note, earlier) as staging:
        if model and not model.problem:
            model.save(staging / MODEL)
        if executor.options.save_model == "all":
            (staging / "models").mkdir()
            for name, own in every_model(finished, executor):
                if not own.problem:
                    own.save(staging / "models" / f"{name}.npz")
        files.write(results, staging)
        tables.write(tables.runs(results, safe=True), staging / "runs.csv")
        tables.write(tables.curves(results, safe=True), staging / "curves.csv")
        package, _, configuration = facts.configuration.partition("\n")  # Hydra wants its line to be the first.
        comments = [f"# {line}" for line in facts.command.splitlines()]
        (staging / "config.yaml").write_text("\n".join([package, *comments, configuration]), "utf-8")
        write_report(finished.answer, staging, exports.formats_of(earlier))
