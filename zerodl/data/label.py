"""Which column is the label, and whether it holds classes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.data.sheet import Coded, numeric

# The first of these tiers that a header matches decides.
PLAIN_NAMES = ("label", "labels", "class", "classes", "target")
LIKELY_NAMES = ("species", "variety", "outcome", "diagnosis", "quality", "survived", "churn", "digit", "y")
LABEL_NAMES = PLAIN_NAMES + LIKELY_NAMES
MEASURES = ("year", "month", "day", "hour", "age", "count", "sex", "gender")  # Few-valued, yet rarely the label.
MOST_GUESSED_CLASSES = 100


def _could_be_label(column: np.ndarray | Coded) -> bool:
    """A few repeated names, or a few neighbouring whole numbers from about 0. Years and pixels are neither."""
    if isinstance(column, Coded):
        return 2 <= len(column.names) <= min(MOST_GUESSED_CLASSES, max(3, len(column.codes) // 2))
    if (column[:100] > np.floor(column[:100])).any():
        return False
    values = np.unique(column[~np.isnan(column)])
    few = 2 <= len(values) <= min(MOST_GUESSED_CLASSES, max(3, 0.7 * len(column)))
    return few and not (values % 1).any() and -1 <= values[0] <= 5 and values[-1] < 2 * len(values) + 5


def guess(path: Path, columns: Mapping[str, np.ndarray | Coded], header: bool) -> str:
    """The column that is plainly the label. Otherwise the error lists the candidates."""
    names = list(columns)
    ends = [names[0], names[-1]]
    plain, likely = ([name for name in names if name.casefold() in tier] for tier in (PLAIN_NAMES, LIKELY_NAMES))
    # "y" may be a coordinate, and "Class" a passenger's, so a name in the middle needs more support.
    likely = [name for name in likely if name == names[-1] or _could_be_label(columns[name])]
    named = plain + likely if any(name not in ends for name in plain) else plain or likely
    if len(named) == 1:
        return named[0]
    sample = [column for column in columns.values() if not isinstance(column, Coded)]
    pixels = len(sample) >= 64 and all(((c[:100] >= 0) & (c[:100] <= 255)).all() for c in sample)
    candidates = named or [name for name in (ends if pixels else names) if _could_be_label(columns[name])]
    if pixels and len(candidates) == 2:  # A corner pixel is nearly always 0, which a label is not.
        candidates = [n for n in candidates if isinstance(columns[n], Coded) or np.mean(columns[n] == 0) < 0.9]
    if len(candidates) == 1 and candidates[0] in ends and candidates[0].casefold() not in MEASURES:
        return candidates[0]
    how = "label=NAME" if header else "label=POSITION, from 0"
    if not candidates:
        raise InputError(f"{path}: no column looks like classes, and zerodl only classifies; if one does, set {how}")
    listed = ", ".join(candidates[:12]) + ", ..." * (len(candidates) > 12)
    raise InputError(f"{path}: the label is not plain; set {how}. Candidates: {listed}")


def check_classes(path: Path, name: str | None, labels: Coded) -> None:
    count, values = len(labels.names), numeric(labels.names)
    what = f"{path}: the label" + (f" column {name}" if name else "")
    if count < 2:
        raise InputError(f"{what} has a single class ({''.join(labels.names) or 'none'}); training needs at least two")
    spread = values is not None and (count > 10 if (values % 1).any() else count > 30 and np.ptp(values) > 3 * count)
    if spread or count > max(20, 0.6 * len(labels.codes)):
        raise InputError(
            f"{what} has {count:,} different values in {len(labels.codes):,} rows, "
            "so it is continuous or an identifier. "
            "zerodl classifies: choose another label=, or group the values into classes"
        )
