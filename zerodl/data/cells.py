"""What a table's text cells mean: missing, or a number under one of the two decimal marks."""

from __future__ import annotations

import re
from collections.abc import Iterable

MISSING = ["", "?", "-", ".", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>"]
DECORATION = r"[\s\xa0" + "\u202f$€£¥%'’]"  # Spaces and units that spreadsheets put in and around numbers.


def number_pattern(mark: str) -> str:
    """A number whose decimal mark is `mark`, and whose thousands may be grouped by the other mark."""
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = rf"([1-9]\d?\d?({group}\d\d\d)+|\d+)"
    return rf"^[-+]?(({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


def marks_that_fit(cell: str) -> set[str]:
    """Empty if the cell is no number."""
    bare = re.sub(DECORATION, "", cell).replace("\u2212", "-")
    return {mark for mark in ".," if re.match(number_pattern(mark), bare)}


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that the cells which allow only one agree on. None if a cell such as 1,234 leaves it open."""
    fits = {cell: marks_that_fit(cell) for cell in cells}
    votes = [next(iter(marks)) for marks in fits.values() if len(marks) == 1]
    if votes:
        return max(".,", key=votes.count)
    if any(marks and "," in cell for cell, marks in fits.items()):
        return "," if delimiter == ";" else None
    return "."
