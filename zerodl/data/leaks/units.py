"""Units: the sets of rows that are independent of each other, and that no split may part."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zerodl.checks.text import counted
from zerodl.data.leaks import identifiers
from zerodl.data.sheet import Remarks, Sheet


def _numbered(sets: np.ndarray) -> np.ndarray:
    """From 0, without gaps. A row in no set is a unit of its own."""
    own = np.where(sets >= 0, sets, sets.max() + 1 + np.arange(len(sets)))
    return np.unique(own, return_inverse=True)[1]


def joined(rows: int, keys: Sequence[np.ndarray]) -> np.ndarray:
    """Each row's unit. Each key gives every row's set, or -1, and rows that share a set under any key are joined."""
    if not keys:
        return np.arange(rows, dtype=np.int32)
    units = _numbered(keys[0])
    for key in keys[1:]:
        from scipy.sparse import coo_matrix
        from scipy.sparse.csgraph import connected_components

        links = coo_matrix((np.ones(rows, bool), (units, rows + _numbered(key))), (2 * rows, 2 * rows))
        units = _numbered(connected_components(links, directed=False)[1][units])
    return units


def _can_be_split(units: np.ndarray, classes: int) -> bool:
    """Each class keeps a unit for training, so there must be others to hold out."""
    sizes = np.bincount(units)
    return len(sizes) >= classes + 2 and sizes.max() <= 0.75 * len(units)


def _subjects_first(sheet: Sheet) -> list[str]:
    return sorted(sheet.groups, key=lambda name: not identifiers.SUBJECTS.intersection(identifiers.words(name)))


def find(sheet: Sheet, copies: np.ndarray | None, asked: bool, remarks: Remarks) -> np.ndarray:
    """`asked` says that the sheet's group is the user's, so it holds whatever comes of it."""
    assert sheet.labels
    keys = [] if copies is None else [copies]
    for name in _subjects_first(sheet):
        group = sheet.groups[name]
        if not asked and not _can_be_split(joined(len(sheet), [*keys, group.codes]), len(sheet.labels.names)):
            remarks.warnings.append(
                f"dropped the identifier {name}, but its rows cannot stay together, as too few groups would be left; "
                "scores may be too good for new values of it. group= chooses what stays together"
            )
            continue
        keys.append(group.codes)
        note = f"rows with the same {name} stay together ({counted(int((group.counts() > 0).sum()), 'group')})"
        if not asked:
            note += f", and it is no feature; group= names another column, and categorical=[{name}] makes it a feature"
        remarks.notes.append(note)
    return joined(len(sheet), keys)
