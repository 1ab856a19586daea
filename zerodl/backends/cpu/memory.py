"""What planning hands out: the places of views, scratch space, tables of offsets, and the words of a call."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from zerodl.backends.cpu.compiler import compiled
from zerodl.backends.cpu.pointers import KernelFactory
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.layout import Layout, Place, divide_up, round_up
from zerodl.backends.tape import View

Words = list[int]  # A stretch of a program.
WIDE_ROW = 8  # Vectors.


def call(factory: KernelFactory, constants: tuple[Hashable, ...], *arguments: int) -> Words:
    return [compiled(factory, *constants).address, 2 + len(arguments), *arguments]


def pieces(total: int, most: int) -> Iterator[tuple[int, int]]:
    """(first, count) of the fewest nearly equal pieces of at most `most`."""
    count = divide_up(total, most)
    for at in range(count):
        first, end = total * at // count, total * (at + 1) // count
        yield first, end - first


def lone_pitch(cols: int) -> int:
    """Whole vectors; an odd number for wide rows, or they would all fall into the same cache sets."""
    vectors = divide_up(cols, LANES)
    if vectors >= WIDE_ROW and vectors % 2 == 0:
        vectors += 1
    return LANES * vectors


class Chunk(NamedTuple):
    """Some `rows` of the batch, from `first` on. Views that are `passing` are not needed after it, so one chunk
    after another uses their rows from `passing_first` on, which are still in the cache."""

    first: int
    rows: int
    passing: Collection[View] = ()
    passing_first: int = 0


class Memory:
    """An arena of `size` floats: the layout's, each `cell` floats wide, and then scratch space."""

    def __init__(self, layout: Layout, cell: int) -> None:
        self.layout, self.cell = layout, cell
        self.size = self.free = self.used = layout.size * cell
        self._tables: dict[bytes, np.ndarray] = {}

    def place(self, view: View, chunk: Chunk | None = None) -> Place:
        """Given a `chunk`, of those rows alone. A single row belongs to every chunk."""
        at, rows, cols, down, right = self.layout[view]
        if chunk and rows > 1:
            rows = chunk.rows
            at += down * (chunk.passing_first if view in chunk.passing else chunk.first)
        return Place(at * self.cell, rows, cols, down * self.cell, right * self.cell)

    def vectors(self, cols: int) -> int:
        """How many a row of this width takes."""
        return divide_up(cols * self.cell, LANES)

    def scratch(self, floats: int) -> int:
        at, self.free = self.free, self.free + round_up(floats, LANES)
        self.used, self.size = max(self.used, self.free), max(self.size, self.free)
        return at

    def release_scratch(self) -> None:
        self.free = self.used = self.layout.size * self.cell

    def keep_scratch(self) -> None:
        """Hand out nothing again that was used since the last release, since another thread may be in it."""
        self.free = self.used

    def table(self, offsets: ArrayLike) -> int:
        """The address of these numbers, which last as long as this object. All runs share them."""
        array = np.ascontiguousarray(offsets, np.int64)
        return self._tables.setdefault(array.tobytes(), array).ctypes.data
