"""A table as a reader hands it over, and the names of its columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data.sheet import ColumnKey, Remarks, Schema

# Given the positions of the columns wanted, and of those wanted as they are written: a few rows of each at a time.
Pieces = Callable[[Sequence[int], Collection[int]], Iterator[Sequence[pa.Array | pa.ChunkedArray]]]


def row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Table:
    path: Path
    header: Sequence[str] | None
    width: int
    most_rows: int  # There may be fewer.
    pieces: Pieces
    locate: Callable[[int], str] = row_number  # Where a row is in the file, in words.
    decimal_mark: str | None = "."
    units_row: bool = False
    categorical: Collection[int] = ()  # Columns that the format declares to be categories.
    types: Sequence[str] = ()  # What each column would be as a label, where the format has types.
    usual_label: int | None = None  # Where the format's custom puts it.
    remarks: Remarks = field(default_factory=Remarks)

    def where(self, row: int) -> str:
        return f"{self.path}, {self.locate(row)}"


def _own_names(table: Table) -> list[str]:
    """A column without a name goes by its position, and so do those that share one."""
    given = [name or str(at) for at, name in enumerate(table.header or [""] * table.width)]
    counts = Counter(given)
    return [name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(given)]


def column_names(table: Table, like: Schema | None) -> list[str]:
    """Unless both have a header, a table's columns are the training file's, in order."""
    if not like or not like.columns or (like.header and table.header):
        return _own_names(table)
    for names in (like.columns, like.unlabelled, like.features):
        if len(names) == table.width:
            return list(names)
    raise InputError(f"{table.path} has {table.width} columns, but the training file had {len(like.columns)}")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


class Columns:
    """Finds a column by its position, or by its name: as it is, in any letter case, or by its letters alone."""

    def __init__(self, table: Table, like: Schema | None) -> None:
        self.table, self.names = table, column_names(table, like)
        self.position = {name: at for at, name in enumerate(self.names)}

    def match(self, wanted: ColumnKey) -> int | None:
        if isinstance(wanted, int) and -len(self.names) <= wanted < len(self.names):
            return wanted % len(self.names)
        text = str(wanted).strip()
        if text in self.position:
            return self.position[text]
        for form in (str.casefold, _letters):
            found = [at for at, name in enumerate(self.names) if form(name) == form(text) != ""]
            if len(found) == 1:
                return found[0]
        return None

    def find(self, role: str, wanted: ColumnKey) -> int:
        if (at := self.match(wanted)) is not None:
            return at
        has = listed(self.names, 15) if self.table.header else f"{len(self.names)} and no header"
        raise InputError(f"{role} {wanted!r} is not one of the columns of {self.table.path}, which has {has}")

    def find_optional(self, role: str, wanted: ColumnKey | None) -> int | None:
        return None if wanted is None else self.find(role, wanted)
