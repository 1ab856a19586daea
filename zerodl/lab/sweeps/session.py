"""A sweep with all that it opens and closes, for the command line and for Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from zerodl.checks.errors import InputError
from zerodl.lab.config.grid import Grid, expand
from zerodl.lab.config.importing import function_of, importable_from
from zerodl.lab.execution.executor import Executor, Listener
from zerodl.lab.execution.store import Store
from zerodl.lab.results import folder
from zerodl.lab.sweeps.conduct import Sweep
from zerodl.lab.sweeps.search import Search


def folder_of(grid: Grid) -> Path:
    return Path(grid.options.out).expanduser() / grid.name


def _adapted(grid: Grid, executor: Executor) -> Grid:
    """With the keys that the function of `adapt` sets for the first configuration and its data."""
    target = grid.options.adapt
    if target is None:
        return grid
    config = Search(grid, grid.contenders[0]).best
    function, outline = function_of(target), executor.planner.datasets.outline(config)
    try:
        found = function(outline, config)
    except Exception as error:
        raise InputError(f"adapt={target}, given (outline, config), raised {type(error).__name__}: {error}") from None
    if not isinstance(found, Mapping):
        raise InputError(f"adapt={target} must return a dict of keys and their values")
    return expand(grid.request.adapted(found))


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
        sweep = Sweep(_adapted(grid, executor), executor)
        executor.options = sweep.options
        for summary in sweep.summaries():
            listener.data(summary)
        yield sweep
