"""Which of this machine's GPUs a job gets."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Cards:
    """They are taken in turn from the `first` on, which differs between the workers of one machine."""

    def __init__(self) -> None:
        self.first, self._busy, self._changed = 0, set[int](), threading.Condition()

    @contextmanager
    def one(self) -> Iterator[None]:
        """Hold a card that no other thread of this process is using."""
        import cupy

        count = cupy.cuda.runtime.getDeviceCount()
        in_turn = [(self.first + step) % count for step in range(count)]
        with self._changed:
            self._changed.wait_for(lambda: len(self._busy) < count)
            card = next(card for card in in_turn if card not in self._busy)
            self._busy.add(card)
        try:
            with cupy.cuda.Device(card):
                yield
        finally:
            with self._changed:
                self._busy.remove(card)
                self._changed.notify()


CARDS = Cards()


def start_from(card: int) -> None:
    CARDS.first = card
