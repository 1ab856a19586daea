"""A sweep's progress in Jupyter: one bar, which each round fills anew."""

from __future__ import annotations

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from zerodl.lab.execution.executor import Listener, Round

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

REDRAW_SECONDS = 0.1


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressBar(Listener):
    def __init__(self) -> None:
        self._handle: DisplayHandle | None = None

    def _show(self, markup: str) -> None:
        from IPython.display import HTML, display

        if self._handle is None:
            self._handle = display(HTML(markup), display_id=True)
        else:
            self._handle.update(HTML(markup))

    def data(self, summary: str) -> None:
        print(summary)

    def note(self, text: str) -> None:
        print(text)

    @contextmanager
    def training(self, now: Round) -> Iterator[Callable[[int], None]]:
        done, drawn = now.runs - now.missing, 0.0

        def advance(count: int) -> None:
            nonlocal done, drawn
            done += count
            if time.monotonic() - drawn >= REDRAW_SECONDS or done == now.runs:
                drawn = time.monotonic()
                bar = f'<progress max="{now.runs}" value="{done}"></progress>'
                self._show(f"{bar} {done:,} of {now.runs:,} runs ({html.escape(now.title)})")

        advance(0)
        yield advance
