"""Helper threads for large steps, and the judgement of whether they help."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

import numpy as np

from zerodl.backends.cpu import feed, sharing
from zerodl.backends.cpu.compiler import entry

# The slower way is tried again after this many times as long as it took, and later each time that it loses again.
FIRST_REST, REST_GROWTH, LONGEST_REST = 4, 8, 256


class Race:
    """Whether a step is faster with helpers or alone, by the clock.

    Helpers slow it down when other programs want the cores, or when the cores share no cache. Both come and go.
    """

    def __init__(self) -> None:
        self.seconds_per_step = {True: math.inf, False: math.inf}  # As last measured, with helpers and without.
        self.helpers_lead, self.rest, self.seconds_to_retrial = True, FIRST_REST, 0.0

    @property
    def is_retrial(self) -> bool:
        return self.seconds_to_retrial < 0

    @property
    def wants_helpers(self) -> bool:
        return self.helpers_lead != self.is_retrial

    def note(self, helped: bool, seconds: float, steps: int) -> None:
        other = not helped
        self.seconds_per_step[helped] = seconds / steps
        is_faster = self.seconds_per_step[helped] < self.seconds_per_step[other]
        if helped == self.helpers_lead and is_faster:
            self.seconds_to_retrial -= seconds
            return
        leader = helped if is_faster else other
        self.rest = min(REST_GROWTH * self.rest, LONGEST_REST) if leader == self.helpers_lead else FIRST_REST
        self.helpers_lead, self.seconds_to_retrial = leader, self.rest * seconds


def with_helpers(replay: Callable[[], None], feed_words: np.ndarray, helpers: int, tasks: int) -> None:
    """Call `replay`, whose program shares its steps in this many `tasks`."""
    board, assist = np.zeros(sharing.BOARD_WORDS, np.int64), entry(sharing.assist, sharing.ASSIST)
    feed_words[feed.BOARD] = board.ctypes.data
    addresses = board.ctypes.data, feed_words.ctypes.data
    firsts = [number * tasks // (helpers + 1) for number in range(1, helpers + 1)]
    threads = [threading.Thread(target=assist, args=(*addresses, own, tasks), daemon=True) for own in firsts]
    try:
        for thread in threads:
            thread.start()
        replay()
    finally:
        board[sharing.POSTED] = sharing.OVER
    for thread in threads:
        thread.join()
