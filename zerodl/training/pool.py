"""The rows that a stack's runs read: one set for all of them, or a set for each, as under cross-validation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zerodl.backends.layout import round_up
from zerodl.data.rows import BLOCKS, Rows

EachRows = Rows | Sequence[Rows]
FILLER = -1  # A row number that stands for no row.


def for_each_run(rows: EachRows, runs: int) -> list[Rows]:
    return [rows] * runs if isinstance(rows, Rows) else list(rows)


def _by_block(rows: Rows) -> np.ndarray:
    """Row numbers, placed so that position i holds a row of block i % BLOCKS, or a filler."""
    if rows.blocks is None:
        return np.arange(len(rows))
    blocks = rows.blocks
    order, sizes = np.argsort(blocks, kind="stable"), np.bincount(blocks, minlength=BLOCKS)
    turn = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    places = np.full((sizes.max(), BLOCKS), FILLER)
    places[turn, blocks[order]] = order
    return places.ravel()


class Pool:
    """The distinct sets end to end, in `x`. Run r's set is `sets[set_of[r]]`."""

    def __init__(self, rows: EachRows, runs: int) -> None:
        each = for_each_run(rows, runs)
        numbers = {own: number for number, own in enumerate(dict.fromkeys(each))}
        self.sets, self.set_of = list(numbers), np.array([numbers[own] for own in each])
        sizes = np.array([len(own) for own in self.sets], np.int32)
        self.starts, self.counts = np.cumsum(sizes, dtype=np.int32) - sizes, sizes[self.set_of]
        self.shared = len(self.sets) == 1
        self.x = self.sets[0].x if self.shared else np.concatenate([own.x for own in self.sets])

    def every_row(self, batch: int) -> np.ndarray:
        """Picks (sets, steps, batch) that go through each set's rows once, block by block."""
        orders = [_by_block(rows) for rows in self.sets]
        picks = np.full((len(orders), round_up(max(map(len, orders)), batch)), FILLER, np.int32)
        for line, order, start in zip(picks, orders, self.starts, strict=True):
            line[: len(order)] = np.where(order == FILLER, FILLER, order + start)
        return picks.reshape(len(picks), -1, batch)
