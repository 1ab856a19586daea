"""Where a text table starts: what is a title, a header, a row of units, and the first row of data."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from zerodl.checks.errors import InputError
from zerodl.data.label import LABEL_NAMES
from zerodl.data.readers.dialect import REMARK, Record, is_blank, usual_width
from zerodl.data.sheet import Request
from zerodl.data.tables import cells

MOST_HEADING_ROWS = 4


@dataclass(frozen=True)
class Layout:
    width: int
    header: list[str] | None
    start: int  # The first line below the heading.
    titles: list[int]  # Lines above the header that were skipped.
    units: list[int]  # And below it.


class Body:
    """What the columns hold in the rows below a candidate for the header."""

    def __init__(self, rows: list[list[str]], width: int) -> None:
        self.rows = [row for row in rows if len(row) == width and any(row)]
        columns = list(zip(*self.rows, strict=True)) or [()] * width
        self.values = [set(column).difference(cells.NO_NUMBER) for column in columns]
        # The top rows may still be heading, so the last ones say what is numeric.
        lower = [[cell for cell in column[len(column) // 3 :] if cell not in cells.NO_NUMBER] for column in columns]
        self.numeric = [bool(column) and all(map(cells.is_figure, column[-8:])) for column in lower]

    def above_numbers(self, row: list[str]) -> list[str]:
        pairs = zip(row, self.numeric, strict=True)
        return [cell for cell, numeric in pairs if numeric and cell not in cells.NO_NUMBER]

    def holds_any(self, row: list[str]) -> bool:
        return any(cell in values for cell, values in zip(row, self.values, strict=True))

    def finds_foreign(self, row: list[str]) -> bool:
        """Whether a cell is none of the few values that its column repeats."""
        pairs = zip(row, self.values, strict=True)
        return any(0 < len(values) <= len(self.rows) / 8 and cell not in values for cell, values in pairs)


def _known_names(request: Request) -> set[str]:
    trained = request.like.columns if request.like and request.like.header else ()
    names = (*LABEL_NAMES, *request.columns, *trained)
    return {name.casefold() for name in names if isinstance(name, str) and not name.isdigit()}


def _is_title(row: list[str], width: int) -> bool:
    """Mostly empty, and led by words: a title or a remark, bare or padded with delimiters."""
    filled = sum(map(bool, row))
    if not filled or (row[0].startswith(REMARK) and len(row) != width):
        return True
    is_worded = row[0] not in cells.NO_NUMBER and not cells.marks_that_fit(row[0])
    return is_worded and filled <= min(2, width / 2)


def _is_numbered(row: list[str], body: Body) -> bool:
    """Names that are rising numbers: 0, 1, 2 as pandas writes, years, or wavelengths."""
    names = [cell for cell in body.above_numbers(row) if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = {round(float(after) - float(before), 6) for before, after in pairwise(names)}
    if not steps or min(steps) <= 0:
        return False
    is_even, is_foreign = len(steps) == 1 and len(names) > 2, body.finds_foreign(row)
    if len(names) > 7:
        return is_even or is_foreign
    if not all(name.isdecimal() for name in names):
        return False
    above_fractions = any("." in cell for values in body.values for cell in values)
    counts_up = is_even and names[:2] in (["0", "1"], ["1", "2"])
    return (is_even and is_foreign) or (above_fractions and (counts_up or is_foreign))


def _is_header(row: list[str], body: Body, request: Request) -> bool:
    known = _known_names(request)
    named = [
        cell for cell, values in zip(row, body.values, strict=True) if cell.casefold() in known and cell not in values
    ]
    if any(len(cell) > 1 for cell in named) or len(named) == len(row):
        return True
    if request.like and request.like.header and row == list(request.like.columns):
        return True
    if above_numbers := body.above_numbers(row):
        words = sum(not cells.is_figure(cell) for cell in above_numbers)
        return 2 * words >= len(above_numbers) or _is_numbered(row, body)
    if request.like and request.like.columns and not request.like.header:  # A few new rows need share no word.
        return False
    return bool(body.rows) and not body.holds_any(row) and not any(map(cells.marks_that_fit, row))


def _is_more_heading(row: list[str], body: Body) -> bool:
    """Words above the numbers, and nothing that the rows below have: units, or a second row of names."""
    words = body.above_numbers(row)
    return bool(words) and not any(map(cells.is_figure, words)) and not body.holds_any(row)


def _uncommented(row: list[str], width: int) -> list[str]:
    """NumPy puts "# " before its header."""
    if row[0] == "#" and len(row) == width + 1:
        return row[1:]
    return [row[0].removeprefix("# "), *row[1:]]


def _as_names(row: list[str], body: Body, width: int) -> list[str] | None:
    """A cell for each column. A header may have a trailing delimiter, or lack the rows' one, or lack R's row names."""
    row = _uncommented(row, width)
    if len(row) >= width:
        return None if any(row[width:]) else row[:width]
    if body.rows and not any(body.values[len(row) :]):
        return row + [""] * (width - len(row))
    has_row_names = len(body.values[0]) == len(body.rows) > 0
    return ["", *row] if len(row) == width - 1 and has_row_names else None


def _heading(rows: list[Record], width: int, request: Request) -> list[Record]:
    """The first rows, as far as they are no data, each with a cell for each column."""
    heading: list[Record] = []
    for at, (line, row) in enumerate(rows[:MOST_HEADING_ROWS]):
        body = Body([record.cells for record in rows[at + 1 :]], width)
        names = _as_names(row, body, width)
        if names is None and not heading:
            continue
        if names is None or not (_is_more_heading(names, body) if heading else _is_header(names, body, request)):
            break
        heading.append(Record(line, names))
    return heading


def _may_be_names(title: list[str], request: Request) -> bool:
    """What looks like a title may be the header: "# a b label", or "label,,,"."""
    return title[0].startswith("#") or title[0].casefold() in _known_names(request)


def _best_header(heading: list[Record], request: Request) -> Record:
    """Group names above the header, and units below it, are fewer than the names."""
    known = _known_names(request)

    def merit(record: Record) -> tuple[bool, int]:
        names = set(record.cells).difference(cells.MISSING)
        return any(name.casefold() in known and len(name) > 1 for name in names), len(names)

    return max(heading, key=merit)


def find(path: Path, sample: list[Record], request: Request) -> Layout:
    filled = [Record(line, [cell.strip() for cell in row]) for line, row in sample if not is_blank(row)]
    if not filled:
        raise InputError(f"{path} has no rows")
    width = usual_width(row for _, row in filled)[0] or len(filled[-1].cells)
    top = next((at for at, (_, row) in enumerate(filled) if not _is_title(row, width)), 0)
    rows = filled[top:]
    if len(rows) == 2 and len(rows[0].cells) > width:
        width = len(rows[0].cells)
    heading = _heading(rows, width, request)
    if not heading and top and _may_be_names(filled[top - 1].cells, request):
        heading = _heading(filled[top - 1 :], width, request)[:1]
    if not heading:
        return _without_header(width, filled[:top], sample, rows[0].line, request)
    header = _best_header(heading, request)
    units = [line for line, _ in heading if line > header.line]
    if not request.labelled and not (request.like and request.like.units_row):
        units = []  # Each row to predict gets its answer, or an error.
    last = max([header.line, *units])
    start = next((line for line, _ in sample if line > last), None)
    if start is None:
        raise InputError(f"{path} has a header but no rows")
    return Layout(width, header.cells, start, [line for line, _ in filled if line < header.line], units)


def _without_header(width: int, above: list[Record], sample: list[Record], start: int, request: Request) -> Layout:
    if request.labelled:
        return Layout(width, None, start, [line for line, _ in above], [])
    # A row to predict may be as empty as a title.
    start = next(line for line, row in sample if len(row) == width)
    return Layout(width, None, start, [line for line, _ in above if line < start], [])
