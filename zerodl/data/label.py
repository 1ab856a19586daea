"""Which column is the label, and whether it holds classes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data.names import Coded
from zerodl.data.targets import HARDLY_REPEATING, MANY_CLASSES, starts_a_numbering

# The first of these tiers that a header matches decides.
PLAIN_NAMES = ("label", "labels", "class", "classes", "target")
LIKELY_NAMES = ("species", "variety", "outcome", "diagnosis", "quality", "survived", "churn", "digit", "y")
LABEL_NAMES = PLAIN_NAMES + LIKELY_NAMES
MEASURES = ("year", "month", "day", "hour", "age", "count", "sex", "gender")  # Few-valued, yet rarely the label.
MOST_GUESSED_CLASSES, MOST_CANDIDATES = 100, 12
FIRST_ROWS = 100  # Enough for a quick look.
FEWEST_PIXELS = 64  # Columns.

Column = np.ndarray | Coded


def _could_be_label(column: Column) -> bool:
    """A few repeated names, or a few neighbouring whole numbers from about 0. Years and pixels are neither."""
    if isinstance(column, Coded):
        return 2 <= len(column.names) <= min(MOST_GUESSED_CLASSES, max(3, len(column.codes) // 2))
    if (column[:FIRST_ROWS] > np.floor(column[:FIRST_ROWS])).any():
        return False
    values = np.unique(column[np.isfinite(column)])
    few = 2 <= len(values) <= min(MOST_GUESSED_CLASSES, max(3, 0.7 * len(column)))
    return few and not (values % 1).any() and starts_a_numbering(values[0]) and values[-1] < 2 * len(values) + 5


def _in_tier(names: Sequence[str], tier: Sequence[str]) -> list[str]:
    return [name for name in names if name.casefold() in tier]


def evident(names: Sequence[str]) -> str | None:
    """The label, if the header alone shows it."""
    plain = _in_tier(names, PLAIN_NAMES)
    alone = not _in_tier(names, LIKELY_NAMES)
    return plain[0] if len(plain) == 1 and (alone or plain[0] in (names[0], names[-1])) else None


def _named(columns: Mapping[str, Column]) -> list[str]:
    """ "y" may be a coordinate, and "Class" a passenger's, so a name in the middle needs more support."""
    names = list(columns)
    plain = _in_tier(names, PLAIN_NAMES)
    likely = [name for name in _in_tier(names, LIKELY_NAMES) if name == names[-1] or _could_be_label(columns[name])]
    if any(name not in (names[0], names[-1]) for name in plain):
        return plain + likely
    return plain or likely


def _by_values(columns: Mapping[str, Column]) -> list[str]:
    names = list(columns)
    sample = [column[:FIRST_ROWS] for column in columns.values() if not isinstance(column, Coded)]
    pixels = len(sample) >= FEWEST_PIXELS and all(((column >= 0) & (column <= 255)).all() for column in sample)
    if not pixels:
        return [name for name in names if _could_be_label(columns[name])]
    ends = [name for name in (names[0], names[-1]) if _could_be_label(columns[name])]
    if len(ends) < 2:
        return ends
    # A corner pixel is nearly always 0, which a label is not.
    return [name for name in ends if isinstance(columns[name], Coded) or np.mean(columns[name] == 0) < 0.9]


def guess(path: Path, columns: Mapping[str, Column], header: bool) -> str:
    """The column that is plainly the label. Otherwise the error lists the candidates."""
    names, named = list(columns), _named(columns)
    if len(named) == 1:
        return named[0]
    candidates = named or _by_values(columns)
    if len(candidates) == 1 and candidates[0] in (names[0], names[-1]) and candidates[0].casefold() not in MEASURES:
        return candidates[0]
    how = "label=NAME" if header else "label=POSITION, from 0"
    problem = f"{path}: it is not clear which column to predict; set {how}."
    if candidates:
        problem += f" Candidates: {listed(candidates, MOST_CANDIDATES)}."
    numbers = [name for name in names if name not in candidates and not isinstance(columns[name], Coded)]
    if numbers and not named:
        problem += f" Numbers to estimate: {listed(numbers, MOST_CANDIDATES)}."
    raise InputError(problem)


def is_class_among(mark: str, others: Sequence[str]) -> bool:
    """Whether a mark for a missing cell is a class here, being of a kind with the rest: NA beside EU, - beside +."""
    if mark == "NA":
        codes = all(re.fullmatch("[A-Z]{2,5}", name) for name in others) and any(len(name) == 2 for name in others)
        return codes and not {"NO", "OK"}.intersection(others)
    return mark == "-" and "+" in others


def check_classes(path: Path, name: str | None, labels: Coded) -> None:
    count = len(labels.names)
    what = f"{path}: the label column {name}" if name else f"{path}: the label"
    if count < 2:
        raise InputError(f"{what} has a single class ({listed(labels.names) or 'none'}); training needs at least two")
    if count > max(MANY_CLASSES, HARDLY_REPEATING * len(labels.codes)):
        raise InputError(
            f"{what} has {count:,} different values in {len(labels.codes):,} rows, which is too many for classes; "
            "choose another label=, or if they are numbers to estimate, set task=regression"
        )
