"""Runs done and time left: a bar on a terminal, an occasional line in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_SECONDS = 10


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of runs that finish."""
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = "Training", bars.BarColumn(), bars.MofNCompleteColumn(), "runs, left:", bars.TimeRemainingColumn()
        with bars.Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=3600) as bar:
            task = bar.add_task("", total=total)
            yield lambda count: bar.advance(task, count)
        return
    done, began = 0, time.monotonic()
    said = began

    def advance(count: int) -> None:
        nonlocal done, said
        done, now = done + count, time.monotonic()
        if now - said >= LOG_SECONDS and done < total:
            left, said = timedelta(seconds=round((now - began) * (total - done) / done)), now
            print(f"{done:,} of {total:,} runs done, about {left} left", file=sys.stderr)

    yield advance
