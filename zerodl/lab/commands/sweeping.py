"""A sweep as the commands run it, with its progress and its answer printed."""

from __future__ import annotations

import logging
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module

from zerodl.checks.dynamic import Setting
from zerodl.checks.values import show
from zerodl.lab.assessment.assess import has_columns
from zerodl.lab.commands import terminal
from zerodl.lab.commands.illustrator import Illustrator
from zerodl.lab.commands.progress import Printer
from zerodl.lab.config.grid import Grid
from zerodl.lab.execution.datasets import Reading
from zerodl.lab.reporting import model_score
from zerodl.lab.results.records import Results
from zerodl.lab.sweeps import session
from zerodl.lab.sweeps.conduct import Sweep
from zerodl.lab.sweeps.models import best_model
from zerodl.lab.sweeps.publish import publish
from zerodl.networks.saved import SavedModel
from zerodl.specs.config import NAMED_DATA

MOST_LISTED = 200


class _Once(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg not in self.said:
            self.said.add(record.msg)
            print(record.msg, file=sys.stderr)


@cache
def _set_up_logging() -> None:
    """One line if kernels must be compiled."""
    logger = logging.getLogger("zerodl")
    logger.addHandler(_Once())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _rehearse(sweep: Sweep, printer: Printer) -> None:
    grid, cost = sweep.grid, sweep.cost()
    printer.skipping(cost.first)
    keys = [*grid.conditions, *grid.compare]
    for search in sweep.searches[:MOST_LISTED] if keys else ():
        shown = search.best.shown
        printer.note("  " + " ".join(f"{key}={show(shown[key])}" for key in keys if shown.get(key) is not None))
    if len(sweep.searches) > MOST_LISTED:
        print(f"  and {len(sweep.searches) - MOST_LISTED:,} more")
    print(cost)


def _fit_command(grid: Grid, config: Mapping[str, Setting]) -> str:
    """With the keys that say how the table is read."""
    typed = [name for name in Reading._fields if name != "data" and name in grid.request.typed]
    keys = [f"{name}={show(config[name])}" for name in typed]
    return shlex.join(["zerodl", "fit", config["data"], *keys])


def _next_steps(grid: Grid, results: Results, model: SavedModel | None) -> Iterator[str]:
    """For a user's own table."""
    if model is None or not has_columns(model) or model.about["config"]["data"] in NAMED_DATA:
        return
    if command := model_score.command(results):
        yield f"To predict: {command}"
    if model.about["config"]["net"] != "table":
        yield f"For the best model of this table: {_fit_command(grid, model.about['config'])}"


def run_sweep(grid: Grid, illustrator: Illustrator) -> Results | None:
    """Train what the store lacks, then write the sweep's folder. A dry run returns None."""
    _set_up_logging()
    if grid.options.cluster:
        with suppress(ImportError):  # Importing it sets its own level. If it is missing, the sweep says so later.
            import_module("distributed")
        for name in ("distributed", "distributed.client"):  # What goes wrong there is told in our own words.
            logging.getLogger(name).setLevel(logging.CRITICAL)
    target, printer = session.folder_of(grid), Printer()
    with session.opened(grid, printer, target) as sweep:
        if grid.options.dry_run:
            _rehearse(sweep, printer)
            return None
        finished = sweep.run()
        model = best_model(finished, sweep.executor)
        terminal.summarize(finished.answer)  # Before the figures, which take longer than most small sweeps.
        publish(target, finished, model, sweep.executor, printer.note, illustrator.drawing)
    for line in _next_steps(grid, finished.answer.results, model):
        printer.note(line)
    terminal.point_to(target)
    return finished.answer.results
