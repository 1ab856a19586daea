"""Numbers to predict: telling them from classes, and standardizing them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.data.leaks.identifiers import MEASURES, words
from zerodl.data.names import Coded
from zerodl.specs.metrics import REGRESSION

MOST_CODES = 10  # So few values are classes, even if they are written like 1.1 and 1.2.
MANY_CLASSES = 20
HARDLY_REPEATING = 0.6  # Different values for each row. With more, they are no classes.
ALPHABET = 30  # So many classes may have codes of any kind, as letters do.
HIGHEST_FIRST = 5  # Of a numbering whose first few classes have no rows.
SKIPPING = 1.25  # The range, over the number of values.
OFTEN_ALONE = 1 / 4  # The share of the values that have a single row.
CLASS_WORDS = {"class", "classes", "label", "labels", "category", "type", "digit", "id", "code"}
STRATA, LEAST_IN_STRATUM = 10, 20


def _pile_up(counts: np.ndarray) -> bool:
    """Measured values are common where their neighbours are. The numbers of classes have no such order."""
    return bool(counts.max() >= 10 * counts.min() and np.corrcoef(counts[1:], counts[:-1])[0, 1] > 0.5)


def starts_a_numbering(lowest: float) -> bool:
    return -1 <= lowest <= HIGHEST_FIRST


def _are_no_numbering(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Many classes are numbered in turn from about 0, and have several rows each."""
    if len(distinct) <= ALPHABET:
        return False
    starts_elsewhere = not starts_a_numbering(distinct[0])
    skips_numbers = np.ptp(distinct) > SKIPPING * len(distinct)
    return bool(starts_elsewhere or (skips_numbers and np.mean(counts == 1) > OFTEN_ALONE))


def are_measured(name: str, values: np.ndarray) -> bool:
    """Whether a label that holds numbers is something to estimate, rather than a numbering of classes."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) <= MOST_CODES:
        return False
    if (distinct % 1).any() or MEASURES.intersection(words(name)):
        return True
    if len(distinct) <= MANY_CLASSES:
        return False
    hardly_repeat = len(distinct) > HARDLY_REPEATING * counts.sum()
    are_far_apart = np.ptp(distinct) > 3 * len(distinct)
    if CLASS_WORDS.intersection(words(name)):
        return bool(hardly_repeat or (len(distinct) > ALPHABET and are_far_apart))
    return bool(hardly_repeat or are_far_apart or _pile_up(counts) or _are_no_numbering(distinct, counts))


def is_regression(task: str | None, name: str, values: np.ndarray) -> bool:
    return are_measured(name, values) if task is None else task == REGRESSION


def strata(targets: np.ndarray) -> Coded:
    """Equally large ranges of the first target. They stand for classes wherever rows are split or compared.

    A row that lacks any target is in none.
    """
    known, first = ~np.isnan(targets).any(1), targets[:, 0]
    count = int(np.clip(known.sum() // LEAST_IN_STRATUM, 2, STRATA))
    borders = np.unique(np.quantile(first[known], np.arange(1, count) / count)) if known.any() else np.zeros(0)
    used, codes = np.unique(np.searchsorted(borders, first[known]), return_inverse=True)
    every = np.full(len(first), -1, np.int32)
    every[known] = codes
    return Coded([str(at) for at in range(len(used))], every)


def check_varied(path: Path, names: Sequence[str], targets: np.ndarray) -> None:
    for name, column in zip(names, targets.T, strict=True):
        if column.min() == column.max():
            raise InputError(f"{path}: the target {name} is {column[0]:g} in every row, so there is nothing to learn")


@dataclass(frozen=True)
class TargetScale:
    """A network sees and gives (target - center) / scale."""

    center: list[float]
    scale: list[float]

    @classmethod
    def fit(cls, targets: np.ndarray) -> TargetScale:
        deviations = targets.std(0)
        return cls(targets.mean(0).tolist(), np.where(deviations > 0, deviations, 1).tolist())

    def standardized(self, targets: np.ndarray) -> np.ndarray:
        return (targets - self.center) / self.scale

    def in_own_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * np.array(self.scale) + self.center
