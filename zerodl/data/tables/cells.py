"""What a table's text cells look like: missing, or a number under one of the two decimal marks."""

from __future__ import annotations

import re
from collections.abc import Iterable

SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"]
MISSING = [
    "",
    "?",
    "-",
    ".",
    "NA",
    "N/A",
    "n/a",
    "na",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    "<NA>",
    *SPREADSHEET_ERRORS,
]
NO_NUMBER = [*MISSING, "None", "none", "NaT", "--", "–", "—", r"\N"]  # Among words, "None" is a word.
DECORATION = r"[\s\xa0" + "\u202f$€£¥₹%'’]"  # Spaces and signs that spreadsheets put in and around numbers.
CURRENCY = r"(?:USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|Rs\.?|kr\.?|(?:US|R|A|C)\$) ?"
UNIT = "(?:sq\\.? |cu\\.? |fl\\.? )?[A-Za-zµμΩ°℃℉円元а-яА-Я][A-Za-zµμ°а-яА-Я/²³23.]{0,11}"
AMOUNT = re.compile(rf"(?:{CURRENCY})?[-+−(\s$€£¥₹.,]*\d[\d\s.,]*(?:[-)]|(?!st|nd|rd|th){UNIT})?")
DATE = re.compile(r"\d+[-/.:]\d|(\w+,? )?\d\d?[- ]\w{3,9}[-, ]+\d\d|\w{3,9}\.? \d\d?,? \d{4}")


def number_pattern(mark: str) -> str:
    """A number whose decimal mark is `mark`, and whose thousands may be grouped by the other mark."""
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = rf"([1-9]\d?\d?({group}\d\d\d)+|\d+)"
    return rf"^[-+]?(({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"


PATTERNS = {mark: re.compile(number_pattern(mark)) for mark in ".,"}


def marks_that_fit(cell: str) -> set[str]:
    """Empty if the cell is no number."""
    bare = re.sub(DECORATION, "", cell).replace("−", "-")
    return {mark for mark, pattern in PATTERNS.items() if pattern.match(bare)}


def is_figure(cell: str) -> bool:
    """A number, an amount with a unit, or a date: what no column's name looks like."""
    return bool(AMOUNT.fullmatch(cell) or DATE.match(cell) or marks_that_fit(cell))


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that the cells which allow only one agree on. None if a cell such as 1,234 leaves it open."""
    marked = set(cells)
    if not any("," in cell for cell in marked):
        return "."
    fits = {cell: marks_that_fit(re.sub(f"{UNIT}$|[()]", "", cell)) for cell in marked}
    votes = [next(iter(marks)) for marks in fits.values() if len(marks) == 1]
    if votes:
        return max(".,", key=votes.count)
    if any(marks and "," in cell for cell, marks in fits.items()):
        return "," if delimiter == ";" else None
    return "."
