"""One-hot columns for a column of names."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zerodl.data.names import Coded

FEWEST_ALLOWED, MOST_ALLOWED = 50, 2000  # Columns for one column of names,
ALLOWED_CELLS = 1 << 26  # and between those, as many as fit in this.
FEW_ROWS = 20  # With fewer, a value that is there once gets a column too.
MOST_REMEMBERED = 10_000


def choose(column: Coded, rows: np.ndarray) -> np.ndarray:
    """The codes that get a column: the commonest of those that repeat. That of a missing cell, -1, is among them."""
    counts = np.bincount(column.codes[rows] + 1, minlength=len(column.names) + 1)
    allowed = min(MOST_ALLOWED, max(FEWEST_ALLOWED, ALLOWED_CELLS // len(rows)))
    common = np.argsort(-counts, kind="stable")[:allowed]
    least_count = 2 if len(rows) >= FEW_ROWS else 1
    return np.sort(common[counts[common] >= least_count]) - 1


@dataclass(frozen=True)
class Categories:
    """A row has a 1 in the column of its value, and zeros if its value has none.

    "" is a missing cell. None is a value that only held-out rows have: its weights were not trained, so it stays 0.
    """

    values: list[str | None]
    rare: list[str]  # Seen in training, but with no column.

    @classmethod
    def fit(cls, column: Coded, rows: np.ndarray, chosen: np.ndarray) -> Categories:
        names, seen = ["", *column.names], np.bincount(column.codes[rows] + 1, minlength=len(column.names) + 1) > 0
        values = [names[at] if seen[at] else None for at in (chosen + 1).tolist()]
        seen[0] = seen[chosen + 1] = False
        return cls(values, [names[at] for at in np.flatnonzero(seen)[:MOST_REMEMBERED]])

    @property
    def width(self) -> int:
        return len(self.values)

    def write(self, column: Coded, rows: np.ndarray, out: np.ndarray) -> None:
        places = Coded([*column.names, ""], column.codes[rows] % (len(column.names) + 1)).among(self.values)
        known = np.flatnonzero(places >= 0)
        out[known, places[known]] = 1

    def unseen(self, column: Coded) -> np.ndarray:
        """Whether each row has a value that no training row had."""
        return (column.codes >= 0) & (column.among([*self.values, *self.rare]) < 0)
