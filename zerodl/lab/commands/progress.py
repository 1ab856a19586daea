"""A sweep's progress on the command line: a line for each round, and a bar on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from zerodl.checks.text import counted, printable
from zerodl.lab.execution.executor import Listener, Round

LOG_SECONDS = 10
Advance = Callable[[int], None]


@contextmanager
def _bar(total: int) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    columns = "Training", bars.BarColumn(), bars.MofNCompleteColumn(), "runs, left:", bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=3600) as bar:
        task = bar.add_task("", total=total)
        yield lambda count: bar.advance(task, count)


@contextmanager
def _occasional_line(total: int) -> Iterator[Advance]:
    done, began = 0, time.monotonic()
    said = began

    def advance(count: int) -> None:
        nonlocal done, said
        done, now = done + count, time.monotonic()
        if now - said >= LOG_SECONDS and done < total:
            left, said = timedelta(seconds=round((now - began) * (total - done) / done)), now
            print(f"{done:,} of {total:,} runs done, about {left} left", file=sys.stderr)

    yield advance


class Printer(Listener):
    def note(self, text: str) -> None:
        print(printable(text))

    def data(self, summary: str) -> None:
        self.note(summary)

    def skipping(self, now: Round) -> None:
        for reason, count in now.skipped.items():
            self.note(f"Skipping {counted(count, 'run')}: {reason}")

    @contextmanager
    def training(self, now: Round) -> Iterator[Advance]:
        self.skipping(now)
        if now.stored or now.missing:
            counts = f"{now.stored:,} reused, {now.missing:,} to train"
            if earlier := now.runs - now.stored - now.missing - sum(now.skipped.values()):
                counts += f", {earlier:,} counted before"
            print(f"{counted(now.runs, 'run')} ({now.title}): {counts}.")
        with _bar(now.missing) if now.missing and sys.stderr.isatty() else _occasional_line(now.missing) as advance:
            yield advance
