"""Columns that alone give the label away, as one does that was filled in after the outcome was known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from zerodl.data.sheet import Sheet

SCREENED_ROWS, JUDGED_ROWS = 400, 10_000
MOST_SCREENED_CELLS = 1 << 22
FEWEST_ERRORS = 8  # If guessing makes fewer, chance may let a column make none.
ALLOWED_SHARE = 0.02  # Of guessing's errors. Iris's petal width, a fair predictor, leaves 0.06 of them.


def _sample(labels: np.ndarray, size: int) -> np.ndarray:
    """Shuffled rows, with no more of one class than half of `size`, so that a rare class is seen."""
    rows = np.random.default_rng(0).choice(len(labels), min(len(labels), 20 * JUDGED_ROWS), replace=False)
    commonest = labels[rows] == np.bincount(labels).argmax()
    return rows[~commonest | (np.cumsum(commonest) <= size // 2)][:size]


def _errors(values: np.ndarray, labels: np.ndarray, ordered: bool) -> float:
    """How many rows the better of two rules gets wrong: a label for each value, or a range of values for each label."""
    classes = labels.max() + 1
    pairs, counts = np.unique(np.unique(values, return_inverse=True)[1] * classes + labels, return_counts=True)
    starts = np.flatnonzero(np.diff(pairs // classes, prepend=-1))
    sizes, largest = np.add.reduceat(counts, starts), np.maximum.reduceat(counts, starts)
    mixed = (sizes - largest).sum()
    by_value = mixed + (sizes == 1).sum() / 2  # A value that is seen once proves nothing.
    if not ordered:
        return by_value
    winners = np.maximum.reduceat(counts * classes + pairs % classes, starts) % classes
    changes = int(np.count_nonzero(np.diff(winners))) - (len(np.unique(labels)) - 1)
    return min(by_value, mixed + max(changes, 0) / 2)


def _gives_away(values: np.ndarray, labels: np.ndarray, ordered: bool) -> bool:
    guessing = len(labels) - np.bincount(labels).max()
    return guessing >= FEWEST_ERRORS and _errors(values, labels, ordered) <= ALLOWED_SHARE * guessing


def _suspects(sheet: Sheet, labels: np.ndarray) -> np.ndarray:
    """Numeric columns in whose order neighbours share a label far more often than by chance."""
    rows = _sample(labels, min(SCREENED_ROWS, max(50, MOST_SCREENED_CELLS // max(sheet.schema.width, 1))))
    in_order = labels[rows][np.argsort(sheet.take(rows), axis=0, kind="stable")]
    by_chance = 1 - ((np.bincount(labels[rows]) / len(rows)) ** 2).sum()
    return np.flatnonzero((in_order[1:] != in_order[:-1]).sum(0) < 0.6 * by_chance * len(rows))


def _columns(sheet: Sheet, labels: np.ndarray, muted: Sequence[int]) -> Iterator[tuple[str, np.ndarray, bool]]:
    for at in np.setdiff1d(_suspects(sheet, labels), muted).astype(int):
        yield sheet.schema.number_name(at), sheet.numbers[:, at], True
    for name, seconds in sheet.dates.items():
        yield name, seconds, True
    for name, text in sheet.texts.items():
        yield name, text.codes, False


def find(sheet: Sheet, units: np.ndarray, muted: Sequence[int]) -> list[str]:
    assert sheet.labels
    labels, found = sheet.labels.codes.astype(int), []
    rows = _sample(labels, JUDGED_ROWS) if len(labels) > JUDGED_ROWS else np.arange(len(labels))
    for name, column, ordered in _columns(sheet, labels, muted):
        if not _gives_away(column[rows], labels[rows], ordered):
            continue
        # A value that only repeats within a unit is seen once.
        codes = np.unique(column[rows], return_inverse=True)[1]
        distinct = rows[np.unique(np.column_stack([units[rows], labels[rows], codes]), axis=0, return_index=True)[1]]
        if _gives_away(column[distinct], labels[distinct], ordered):
            found.append(name)
    return found
