"""Keeping users' text as text in CSV files."""

from typing import Any


def as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Numbers are safe."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not cell.removeprefix("-").replace(".", "", 1).isdecimal() else cell
