"""Helper threads for large steps, and the judgement of whether this machine has cores to spare for them."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable

import numpy as np

from zerodl.backends.cpu import feed, sharing
from zerodl.backends.cpu.compiler import entry

# Shared work is judged after this long. Windows counts a thread's time in ticks of 16 ms.
EVIDENCE_SECONDS = 0.15 if sys.platform == "win32" else 0.01
FAIR_SHARE = 0.75  # Of the time, which each thread must get. With less, others wait for it more than it helps.
# After a bad spell, steps stay on one core for this many times as long, and longer after each further one.
FIRST_REST, REST_GROWTH, LONGEST_REST = 8, 8, 512


class Load:
    """What the threads of this process have seen of the machine."""

    def __init__(self) -> None:
        self.seconds = self.lost_seconds = self.busy_until = 0.0
        self.rest = FIRST_REST

    @property
    def is_busy(self) -> bool:
        return time.monotonic() < self.busy_until

    def note(self, seconds: float, lost_seconds: float) -> None:
        """`lost_seconds` is how long the thread that fared worst was kept off its core."""
        self.seconds, self.lost_seconds = self.seconds + seconds, self.lost_seconds + lost_seconds
        if self.seconds < EVIDENCE_SECONDS:
            return
        if self.lost_seconds > (1 - FAIR_SHARE) * self.seconds:
            self.busy_until = time.monotonic() + self.rest * self.seconds
            self.rest = min(REST_GROWTH * self.rest, LONGEST_REST)
        else:
            self.rest = max(self.rest // 2, FIRST_REST)
        self.seconds = self.lost_seconds = 0.0


LOAD = Load()


def with_helpers(replay: Callable[[], None], feed_words: np.ndarray, helpers: int, tasks: int) -> None:
    """Call `replay`, whose program shares its steps in this many `tasks`."""
    board, assist = np.zeros(sharing.BOARD_WORDS, np.int64), entry(sharing.assist, sharing.ASSIST)
    feed_words[feed.BOARD] = board.ctypes.data
    on_core: list[float] = []

    def timed(work: Callable[..., None], *arguments: int) -> None:
        began = time.thread_time()
        work(*arguments)
        on_core.append(time.thread_time() - began)

    def help_with(own: int) -> None:
        timed(assist, board.ctypes.data, feed_words.ctypes.data, own, tasks)

    firsts = [number * tasks // (helpers + 1) for number in range(1, helpers + 1)]
    threads = [threading.Thread(target=help_with, args=(own,), daemon=True) for own in firsts]
    began = time.perf_counter()
    try:
        for thread in threads:
            thread.start()
        timed(replay)
    finally:
        board[sharing.POSTED] = sharing.OVER
    for thread in threads:
        thread.join()
    seconds = time.perf_counter() - began
    LOAD.note(seconds, seconds - min(on_core))
