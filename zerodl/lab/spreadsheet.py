"""Keeping users' text as text in CSV files."""

import re
from typing import TypeVar

Cell = TypeVar("Cell")
# A signed number, or signs alone, as in the classes + and -: no spreadsheet can run either.
HARMLESS = re.compile(r"[-+]((\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?)?|[-+]+")


def as_text(cell: Cell) -> Cell | str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell
