"""How many of the machine's cores one stack may use just now."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Cores:
    """`most` cores, divided among the stacks that are training at the moment."""

    def __init__(self, most: int) -> None:
        self.most, self._users = most, set[object]()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        user = object()
        self._users.add(user)
        try:
            yield
        finally:
            self._users.remove(user)

    @property
    def each(self) -> int:
        return max(1, self.most // max(1, len(self._users)))
