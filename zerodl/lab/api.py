"""A sweep as a Python call. See docs/python.md."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from zerodl.checks.collecting import seldom_collecting
from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.lab import notebook
from zerodl.lab.answers.answer import judge
from zerodl.lab.config import arguments
from zerodl.lab.config.grid import Grid, expand
from zerodl.lab.config.ranges import interval, logspace
from zerodl.lab.config.request import request
from zerodl.lab.execution.executor import Listener
from zerodl.lab.result import Result
from zerodl.lab.results.merge import read_all
from zerodl.lab.sweeps import session
from zerodl.lab.sweeps.models import best_model
from zerodl.lab.sweeps.publish import publish

__all__ = ["interval", "load", "logspace", "sweep"]


def grid_for(keys: Mapping[str, Setting], config_dir: str | os.PathLike[str] | None) -> Grid:
    given = arguments.parse(keys)
    return expand(request(given, None if config_dir is None else Path(config_dir), arguments.as_call(given)))


@seldom_collecting()
def carry_out(grid: Grid, listener: Listener, writes: bool, with_score: bool = True) -> Result:
    target = session.folder_of(grid) if writes else None
    if target is None and grid.options.save_model == "all" and "save_model" in grid.request.typed:
        raise InputError("save_model=all writes a file for each run, so it needs out=")
    with session.opened(grid, listener, target) as opened:
        if grid.options.dry_run:
            return opened.cost()  # type: ignore[return-value]
        finished = opened.run()
        model = best_model(finished, opened.executor, with_score)
        if target:
            publish(target, finished, model, opened.executor, listener.note)
    return Result(finished.answer, target, model)


def sweep(*, config_dir: str | os.PathLike[str] | None = None, **keys: Setting) -> Result:
    """Train and judge, as `zerodl run` does with the same keys. A list sweeps, and a tuple is one value.

    `data` may also be a DataFrame or a pair of arrays, and a piece such as `init` a function. A setting such as
    `init.std` is spelled `init__std`. Nothing is written unless `out` is given. With `dry_run`, the cost is returned.
    """
    if keys.get("out", "") is None:
        del keys["out"]
    listener = notebook.ProgressBar() if notebook.in_notebook() else Listener()
    return carry_out(grid_for(keys, config_dir), listener, writes="out" in keys)


def load(folder: str | os.PathLike[str], *others: str | os.PathLike[str]) -> Result:
    """The result in a sweep's folder, or a comparison of several."""
    return Result(judge(read_all([folder, *others])), None if others else Path(folder).expanduser().resolve())
