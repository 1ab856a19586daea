"""A table's label: classes spelled as the user spelled them, or numbers to estimate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.checks.text import clipped, counted, listed
from zerodl.data import label, names
from zerodl.data.names import Coded
from zerodl.data.sheet import Remarks, first_infinite
from zerodl.data.tables import cells
from zerodl.data.tables.numbers import Figures, could_be_numbers
from zerodl.data.tables.table import Table
from zerodl.data.tables.text import Text
from zerodl.data.targets import MOST_CODES, are_measured, strata
from zerodl.specs.metrics import REGRESSION

MOST_COMPARED = 1000


def _spellings(text: Text) -> dict[str, int]:
    """The rows of each of the first spellings."""
    pairs = zip(text.distinct[:MOST_COMPARED].to_pylist(), text.counts()[:MOST_COMPARED].tolist(), strict=True)
    return {spelling: count for spelling, count in pairs if spelling and count}


def marks_meant(text: Text, literally: bool = False) -> list[str]:
    """The marks for a missing cell that are classes in this column."""
    spellings = _spellings(text)
    marks = [name for name in spellings if name in cells.MISSING]
    others = [name for name in spellings if name not in cells.MISSING]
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


class Targets(NamedTuple):
    """`values` is (rows, targets), with NaN for a missing cell. `units` are those that the cells had, by name."""

    values: np.ndarray
    strata: Coded
    units: dict[str, str]


def _measured(table: Table, name: str, text: Text, unit: str | None) -> tuple[np.ndarray, str]:
    figures = Figures(table, name, text)
    if figures.words.any():
        row = text.first_row(figures.words)
        raise InputError(f"{table.where(row)}: {clipped(text.cell(row))!r} in the target {name} is no number")
    unit = figures.usual_unit() if unit is None else unit
    values = figures.values(unit)
    if (infinite := first_infinite(values)) is not None:
        raise InputError(f"{table.where(infinite)}: the target {name} has an infinite value")
    return values, unit


def as_targets(table: Table, texts: Mapping[str, Text], units: Mapping[str, str] | None = None) -> Targets:
    """`units` are the training file's, if this is another."""
    found = {
        name: _measured(table, name, text, None if units is None else units.get(name, ""))
        for name, text in texts.items()
    }
    values = np.column_stack([column for column, _ in found.values()])
    return Targets(values, strata(values), {name: unit for name, (_, unit) in found.items() if unit})


def are_targets(table: Table, name: str, text: Text, task: str | None) -> bool:
    """Whether this label is for regression. A few slips do not make classes of a column of measurements."""
    if task is not None or len(text.distinct) <= MOST_CODES or not could_be_numbers(text):
        return task == REGRESSION
    figures = Figures(table, name, text)
    return figures.are_meant() and are_measured(name, figures.rough_values())
