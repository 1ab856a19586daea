"""Keeping users' text as text in CSV files."""

import re
from typing import Any

# A signed number, or signs alone, as in the classes + and -: no spreadsheet can run either.
HARMLESS = re.compile(r"[-+]((\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?)?|[-+]+")


def as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not HARMLESS.fullmatch(cell) else cell
