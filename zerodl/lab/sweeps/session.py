"""A sweep with all that it opens and closes, for the command line and for Python."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from zerodl.checks.errors import InputError
from zerodl.lab.config.grid import Grid
from zerodl.lab.config.importing import importable_from
from zerodl.lab.execution.executor import Executor, Listener
from zerodl.lab.execution.store import Store
from zerodl.lab.results import folder
from zerodl.lab.sweeps.conduct import Sweep


def folder_of(grid: Grid) -> Path:
    return Path(grid.options.out).expanduser() / grid.name


@contextmanager
def opened(grid: Grid, listener: Listener, target: Path | None) -> Iterator[Sweep]:
    """Checks all that can be checked before it makes a file. Without a `target` folder, it makes none."""
    if target and target.parent.is_file():
        raise InputError(f"out={target.parent} is a file; it must be a folder")
    if target:
        folder.owner(target)
    store = Store(target and target.parent, read_only=grid.options.dry_run)
    with (
        importable_from(grid.request.library.own),
        closing(store),
        closing(Executor(grid.options, store, listener)) as executor,
    ):
        sweep = Sweep(grid, executor)
        for summary in sweep.summaries():
            listener.data(summary)
        yield sweep
