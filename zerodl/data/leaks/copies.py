"""Rows whose features are all equal, and whether chance explains them.

Rows are compared by a 64-bit hash: the sum of a hash of each cell. Most rows differ within a few columns, and are not
looked at again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zerodl.data.sheet import CELLS_AT_ONCE, Sheet

FIRST_COLUMNS = 4
SIMULATED_ROWS = 4000  # A small table is shuffled several times, to steady the count.


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, in place: each bit of the result depends on all those of the input."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


class Features:
    """A sheet's features as numbered columns, with values that compare to those of the training sheet."""

    def __init__(self, sheet: Sheet, training: Sheet, muted: Sequence[int]) -> None:
        self.sheet, self.training, width = sheet, training, training.schema.width
        self.others = [sheet.dates[name] for name in training.dates]
        for name, known in training.texts.items():
            own = sheet.texts[name]
            codes = own.codes if own is known else own.among(known.names)
            self.others.append(np.where((codes < 0) & (own.codes >= 0), -2 - own.codes, codes))
        self.columns = np.setdiff1d(np.arange(width + len(self.others)), muted)

    def _numbers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = self.sheet.numbers[np.ix_(rows, columns)].astype(float)
        if self.sheet is self.training:
            return values
        if self.sheet.origin is not None:
            values += self.sheet.origin[columns]
        if self.training.origin is not None:
            values -= self.training.origin[columns]
        return values.astype(np.float32).astype(float) if self.training.numbers.dtype == np.float32 else values

    def values(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`columns` must rise."""
        width = self.training.schema.width
        others = [self.others[at - width][rows] for at in columns[columns >= width]]
        return np.column_stack([self._numbers(rows, columns[columns < width]), *others])

    def hashes(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        salts = _scrambled(columns.astype(np.uint64) + np.uint64(1))
        total, step = np.zeros(len(rows), np.uint64), max(1, CELLS_AT_ONCE // len(columns))
        for first in range(0, len(rows), step):
            values = self.values(rows[first : first + step], columns) + 0.0  # Which makes 0 of -0.
            values[np.isnan(values)] = np.inf
            total[first : first + step] = _scrambled(values.view(np.uint64) ^ salts).sum(1, dtype=np.uint64)
        return total

    def rounds(self) -> Iterator[np.ndarray]:
        """Ever more columns, from all over the table: an image's first pixels tell few rows apart."""
        columns, size = np.random.default_rng(0).permutation(self.columns), FIRST_COLUMNS
        while len(columns):
            yield np.sort(columns[:size])
            columns, size = columns[size:], 4 * size


def _repeated(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes)
    return _among(hashes, ordered[1:][ordered[1:] == ordered[:-1]])


def _among(hashes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    return ordered[np.searchsorted(ordered, hashes).clip(max=len(ordered) - 1)] == hashes


def _repeats(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The rows that equal another, and their hashes."""
    rows = np.arange(len(features.sheet))
    hashes = np.zeros(len(rows), np.uint64)
    for columns in features.rounds():
        hashes += features.hashes(rows, columns)
        again = _repeated(hashes)
        rows, hashes = rows[again], hashes[again]
    return rows, hashes


def _variables(features: Features) -> Iterator[np.ndarray]:
    """Each column, but neighbours that are 0 or 1 and never 1 together as one: they are a one-hot category."""
    rows = np.arange(len(features.sheet))
    run: list[int] = []
    hot = np.ones(len(rows))
    for at in features.columns:
        values = features.values(rows, np.array([at]))[:, 0]
        is_flag = ((values == 0) | (values == 1)).all()
        if is_flag and run and (hot + values).max() <= 1:
            hot += values
        else:
            if run:
                yield np.array(run)
            run = []
            hot = values if is_flag else np.full(len(rows), 2.0)  # No flag can join a column that is none.
        run.append(at)
    yield np.array(run)


def _repeats_by_chance(features: Features, rng: np.random.Generator) -> np.ndarray:
    """The hashes of the rows that equal another once each column has been shuffled on its own."""
    count = len(features.sheet)
    hashes = np.zeros(count, np.uint64)
    for number, columns in enumerate(_variables(features), 1):
        hashes += features.hashes(rng.choice(count, len(hashes), replace=False), columns)
        if number % FIRST_COLUMNS == 0:
            hashes = hashes[_repeated(hashes)]
        if not len(hashes):
            break
    return hashes[_repeated(hashes)]


@dataclass(frozen=True)
class Copies:
    sets: np.ndarray | None  # For each row, the number of its set of copies, or -1.
    by_chance: int = 0  # Repeats that are no copies.

    @property
    def count(self) -> int:
        """The rows beyond the first of each set."""
        return 0 if self.sets is None else int((self.sets >= 0).sum() - self.sets.max() - 1)


def _chance_explains(found: int, expected: float, disagreeing: int) -> bool:
    """Real columns depend on each other, so they repeat somewhat more than shuffled ones do.

    They may repeat much more if many repeats disagree on the label, which a copy would not.
    """
    allowance = 8 if disagreeing >= found / 10 else 1.5
    return bool(found <= allowance * expected + 3 * np.sqrt(expected))


def find(sheet: Sheet, muted: Sequence[int]) -> Copies:
    features = Features(sheet, sheet, muted)
    rows, hashes = _repeats(features)
    if not len(rows):
        return Copies(None)
    patterns, pattern_of, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    rng, shuffles = np.random.default_rng(0), min(5, max(1, SIMULATED_ROWS // len(sheet)))
    chance = [_repeats_by_chance(features, rng) for _ in range(shuffles)]
    found, expected = len(rows) - len(patterns), np.mean([len(own) - len(np.unique(own)) for own in chance])
    assert sheet.labels
    disagreeing = len(np.unique(pattern_of * len(sheet.labels.names) + sheet.labels.codes[rows])) - len(patterns)
    if _chance_explains(found, float(expected), disagreeing):
        return Copies(None, found)
    # Beside the copies, a common row, such as one of zeros, may still repeat by chance.
    every = np.sort(np.concatenate(chance))
    expected_sizes = (np.searchsorted(every, patterns, "right") - np.searchsorted(every, patterns)) / shuffles
    is_copied = (expected_sizes < 5) | (sizes > 3 * expected_sizes)
    sets = np.full(len(sheet), -1)
    sets[rows] = np.where(is_copied, np.cumsum(is_copied) - 1, -1)[pattern_of]
    return Copies(sets if is_copied.any() else None, int((sizes[~is_copied] - 1).sum()))


def shared(training: Sheet, test: Sheet, muted: Sequence[int]) -> int:
    """How many test rows equal a training row."""
    sides = [Features(sheet, training, muted) for sheet in (training, test)]
    rows = [np.arange(len(sheet)) for sheet in (training, test)]
    hashes = [np.zeros(len(own), np.uint64) for own in rows]
    for columns in sides[0].rounds():
        hashes = [hashes[side] + sides[side].hashes(rows[side], columns) for side in (0, 1)]
        common = [_among(hashes[side], np.sort(hashes[1 - side])) for side in (0, 1)]
        rows = [rows[side][common[side]] for side in (0, 1)]
        hashes = [hashes[side][common[side]] for side in (0, 1)]
    return len(rows[1])


def are_the_same(training: Sheet, test: Sheet) -> bool:
    """Whether both have the same rows in the same order."""
    if not len(test) or len(training) != len(test):
        return False
    first, second = (Features(sheet, training, ()) for sheet in (training, test))
    rows = np.arange(len(test))
    return all((first.hashes(rows, columns) == second.hashes(rows, columns)).all() for columns in first.rounds())
