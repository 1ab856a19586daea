"""A table's label column, spelled as the user spelled it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from zerodl.checks.text import counted, listed
from zerodl.data import label, names
from zerodl.data.names import Coded
from zerodl.data.sheet import Remarks
from zerodl.data.tables import cells
from zerodl.data.tables.text import Text

MOST_COMPARED = 1000


def _spellings(text: Text) -> dict[str, int]:
    """The rows of each of the first spellings."""
    pairs = zip(text.distinct[:MOST_COMPARED].to_pylist(), text.counts()[:MOST_COMPARED].tolist(), strict=True)
    return {spelling: count for spelling, count in pairs if spelling and count}


def marks_meant(text: Text, literally: bool = False) -> list[str]:
    """The marks for a missing cell that are classes in this column."""
    spellings = _spellings(text)
    marks, others = ([name for name in spellings if (name in cells.MISSING) == chosen] for chosen in (True, False))
    return [mark for mark in marks if literally or label.is_class_among(mark, others)]


def coded(text: Text, marks: Sequence[str]) -> Coded:
    return text.coded([mark for mark in cells.MISSING if mark not in marks])


def _on_marks(name: str, text: Text, labels: Coded, remarks: Remarks) -> None:
    if names.numeric(labels.names) is not None:
        return
    for mark, count in _spellings(text).items():
        if mark in labels.names and mark in cells.MISSING:
            remarks.notes.append(f"took {mark} for a class; if it marks a missing label, empty those cells")
        elif mark in cells.MISSING and mark.casefold() not in ("nan", "null"):
            remarks.warnings.append(
                f"is {mark} a class, or a missing label? Took it for missing in {counted(count, 'row')}; "
                f"categorical=[{name}] makes it a class"
            )


def _on_spellings(text: Text, labels: Coded, remarks: Remarks) -> None:
    """Say which spellings were merged, and which were kept apart though they are one number."""
    merged: dict[str, list[str]] = defaultdict(list)
    equal: dict[float | None, list[str]] = defaultdict(list)
    for spelling in _spellings(text):
        merged[names.key(spelling)].append(spelling)
    for name in labels.names[:MOST_COMPARED]:
        equal[names.value(name)].append(name)
    if alike := [" = ".join(group) for group in merged.values() if len(group) > 1]:
        remarks.notes.append(f"took for one class: {listed(alike)}")
    if apart := [" and ".join(group) for number, group in equal.items() if number is not None and len(group) > 1]:
        remarks.warnings.append(f"kept apart the classes {listed(apart)}; if they are one, spell them alike")


def remark(name: str, text: Text, labels: Coded, remarks: Remarks) -> None:
    _on_marks(name, text, labels, remarks)
    _on_spellings(text, labels, remarks)


def rows_with(labels: Coded, filled: np.ndarray, file: str, remarks: Remarks) -> np.ndarray | slice:
    """The rows that have a label. Those that had something else are counted."""
    keep = labels.codes >= 0
    if count := int((filled & ~keep).sum()):
        remarks.notes.append(f"left out {counted(count, 'row')} of {file} without a label")
    return slice(None) if keep.all() else keep
