"""Which rows are held out. Splits are the same for every seed, so that runs compare in pairs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

Parts = tuple[np.ndarray, np.ndarray]  # The rows that are kept, and those held out.


def _ranks(classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each item, the summed size of the earlier items of its class."""
    order, totals = np.argsort(classes, kind="stable"), np.bincount(classes, sizes)
    before = np.empty(len(classes))
    before[order] = np.cumsum(sizes[order]) - sizes[order] - (np.cumsum(totals) - totals)[classes[order]]
    return before


def _levelled(levels: np.ndarray, step: float, count: int) -> np.ndarray:
    """The folds of `count` rows, if each goes to the lowest level and raises it by `step`."""
    places = levels[:, None] + step * np.arange(count)
    return np.argsort(places, axis=None, kind="stable")[:count] // count


def hold_out(labels: np.ndarray, rows: np.ndarray, count: int) -> Parts:
    """Part `rows` into those kept and up to `count` others. Every class keeps a row; both come shuffled."""
    rows = np.random.default_rng(0).permutation(rows)
    if not count:
        return rows, rows[:0]
    own = labels[rows]
    rank = _ranks(own, np.ones(len(rows), np.int8))
    # Taking the rows that stand latest in their class takes the same share of each class.
    lateness = np.where(rank == 0, -1, (rank + 0.5) / np.bincount(own)[own])
    held = np.zeros(len(rows), bool)
    held[np.argsort(-lateness, kind="stable")[: min(count, int((rank > 0).sum()))]] = True
    return rows[~held], rows[held]


@dataclass(frozen=True)
class ByRow:
    """Stratified by class, and shuffled."""

    labels: np.ndarray

    def hold_out(self, rows: np.ndarray, count: int) -> Parts:
        return hold_out(self.labels, rows, count)

    def most_folds(self, rows: np.ndarray) -> int:
        return len(rows)

    def _deal(self, rows: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Each row's fold. Dealing one class after another, as cards are dealt, makes the folds even in both ways."""
        fold_of = np.empty(len(rows), int)
        fold_of[np.argsort(self.labels[rows], kind="stable")] = np.arange(len(rows)) % folds
        return rng.permutation(folds)[fold_of]

    def folds(self, rows: np.ndarray, folds: int, shuffle: int) -> Folds:
        rng = np.random.default_rng([1, shuffle])
        rows = rng.permutation(rows)
        return Folds(rows, self._deal(rows, folds, rng))


@dataclass(frozen=True)
class Folds:
    rows: np.ndarray
    fold_of: np.ndarray
    chained: bool = False  # A fold trains on the earlier ones alone. Fold -1 is never validated.

    def parts(self, fold: int) -> Parts:
        kept = self.fold_of < fold if self.chained else self.fold_of != fold
        return self.rows[kept], self.rows[self.fold_of == fold]


@dataclass(frozen=True)
class ByUnit(ByRow):
    """As even as whole units allow."""

    units: np.ndarray

    def _shuffled_units(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each row's unit, numbered from 0 in a random order."""
        distinct, own = np.unique(self.units[rows], return_inverse=True)
        return rng.permutation(len(distinct))[own]

    def _class_counts(self, rows: np.ndarray, unit_of: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Unit, class and number of rows for each pair that has some, in order of unit."""
        classes = int(self.labels.max()) + 1
        pairs, counts = np.unique(unit_of * classes + self.labels[rows], return_counts=True)
        return pairs // classes, pairs % classes, counts

    def hold_out(self, rows: np.ndarray, count: int) -> Parts:
        rng = np.random.default_rng(0)
        rows = rng.permutation(rows)
        unit_of = self._shuffled_units(rows, rng)
        units, classes, counts = self._class_counts(rows, unit_of)
        sizes, rank = np.bincount(unit_of), _ranks(classes, counts)
        # A unit is as late as its rows stand in their classes. Each class keeps its first unit.
        lateness = np.bincount(units, counts * (rank + counts / 2) / np.bincount(classes, counts)[classes]) / sizes
        lateness[sizes > 2 * count] -= 1
        free = np.setdiff1d(np.arange(len(sizes)), units[rank == 0])
        free = free[np.argsort(-lateness[free], kind="stable")]
        taken = 1 + abs(np.cumsum(sizes[free]) - count).argmin() if count and len(free) else 0
        held = np.isin(unit_of, free[:taken])
        return rows[~held], rows[held]

    def most_folds(self, rows: np.ndarray) -> int:
        return len(np.unique(self.units[rows]))

    def _deal(self, rows: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Large units first, each to the fold that has least of its classes; single rows then even things out."""
        unit_of = self._shuffled_units(rows, rng)
        units, classes, counts = self._class_counts(rows, unit_of)
        sizes, starts = np.bincount(unit_of), np.searchsorted(units, np.arange(unit_of.max() + 2)).tolist()
        totals = np.bincount(classes, counts)
        held, filled = np.zeros((len(totals), folds)), np.zeros(folds)  # Each fold's share of each class, and of all.
        fold_of = np.empty(len(sizes), int)
        order = np.argsort(-sizes * rng.uniform(1, 1.9, len(sizes)))  # The noise makes shuffles differ.
        for unit in order[sizes[order] > 1].tolist():
            own = slice(starts[unit], starts[unit + 1])
            fold_of[unit] = fold = (counts[own] @ held[classes[own]] / sizes[unit] + filled).argmin()
            held[classes[own], fold] += counts[own] / totals[classes[own]]
            filled[fold] += sizes[unit] / len(rows)
        is_single = sizes[units] == 1
        for label in np.unique(classes[is_single]):
            singles = units[is_single & (classes == label)]
            step = float(1 / totals[label] + 1 / len(rows))
            fold_of[singles] = _levelled(held[label] + filled, step, len(singles))
            filled += np.bincount(fold_of[singles], minlength=folds) / len(rows)
        return fold_of[unit_of]


@dataclass(frozen=True)
class ByTime:
    """The latest rows are held out. Equal times stay on one side."""

    times: np.ndarray

    def _in_order(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows by time, and the places among them where a later time starts."""
        rows = rows[np.argsort(self.times[rows], kind="stable")]
        return rows, 1 + np.flatnonzero(np.diff(self.times[rows]))

    def hold_out(self, rows: np.ndarray, count: int) -> Parts:
        rows, starts = self._in_order(rows)
        cut = starts[abs(len(rows) - starts - count).argmin()] if count and len(starts) else len(rows)
        return np.random.default_rng(0).permutation(rows[:cut]), rows[cut:]

    def _later_half(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, starts = self._in_order(rows)
        if not len(starts):
            return rows, starts
        middle = abs(starts - len(rows) / 2).argmin()
        return rows, starts[middle:]

    def most_folds(self, rows: np.ndarray) -> int:
        return len(self._later_half(rows)[1])

    def folds(self, rows: np.ndarray, folds: int, shuffle: int) -> Folds:
        rows, starts = self._later_half(rows)
        chosen = [0]
        for fold in range(1, folds):
            ideal = starts[0] + (len(rows) - starts[0]) * fold / folds
            nearest, last_possible = int(abs(starts - ideal).argmin()), len(starts) - (folds - fold)
            chosen.append(min(max(nearest, chosen[-1] + 1), last_possible))
        fold_of = np.searchsorted(starts[chosen], np.arange(len(rows)), "right") - 1
        order = np.random.default_rng(0).permutation(len(rows))
        return Folds(rows[order], fold_of[order], chained=True)


Splitter = ByRow | ByTime
