"""Gathering a table's pieces: plain numbers go straight into one matrix, and all else is kept as text."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.sheet import first_infinite
from zerodl.data.tables import cells
from zerodl.data.tables.table import Table
from zerodl.data.tables.text import TEXT, Text, is_among, mask

MOST_FLOAT64_CELLS = 1 << 21  # A larger table is kept as float32.


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null, pa.types.is_duration)
    return any(test(kind) for test in tests)


def _as_floats(array: pa.Array) -> np.ndarray:
    if pa.types.is_duration(array.type):
        return array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if array.type != pa.float64():
        array = pc.cast(array, pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)


def _plain_numbers(array: pa.Array, mark: str | None) -> np.ndarray | None:
    """The cells as floats, if each is missing or a bare number."""
    if is_numeric(array.type):
        return _as_floats(array)
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
        return None
    strings = pc.utf8_trim_whitespace(array)
    strings = pc.if_else(is_among(strings, cells.MISSING), None, strings)
    if mark == ",":
        if pc.any(pc.match_substring(strings, ".")).as_py():
            return None
        strings = pc.replace_substring(strings, ",", ".")
    try:
        return _as_floats(pc.cast(strings, pa.float64()))
    except pa.ArrowInvalid:
        return None


def _as_text(table: Table, name: str, array: pa.Array) -> pa.DictionaryArray:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        raise InputError(f"{table.path}: column {name} holds {array.type}, not numbers or text; use ignore=[{name}]")
    if pa.types.is_boolean(array.type):
        array = pc.if_else(array, "True", "False")
    elif isinstance(array.type, pa.BaseExtensionType):  # Such as UUIDs.
        array = pa.array(["" if item is None else str(item) for item in array.to_pylist()])
    try:
        strings = pc.cast(array, TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Bytes that are no text can still be told apart.
        strings = pa.array(["" if item is None else repr(item) for item in array.to_pylist()], TEXT)
    return strings.fill_null("").dictionary_encode()


def _offset(values: np.ndarray) -> float:
    """What to take off a column, such as a time in seconds, whose differences float32 would blur."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    near = min(abs(low), abs(high))
    return round(low) if 4096 < near < 2**62 and 0 < high - low < near / 16 else 0.0


@dataclass
class Cells:
    """Column `at` of the table is in `texts`, or else in row `slots[at]` of `store`, less its `origin`."""

    table: Table
    names: Sequence[str]
    slots: dict[int, int]
    store: np.ndarray
    origin: np.ndarray
    texts: dict[int, Text]
    rows: int = 0

    def numbers(self, at: int) -> np.ndarray:
        slot = self.slots[at]
        stored = self.store[slot, : self.rows]
        return stored + self.origin[slot] if self.origin[slot] else stored

    def put(self, at: int, values: np.ndarray, first: int = 0) -> None:
        slot = self.slots[at]
        if first == 0 and self.store.dtype == np.float32:
            self.origin[slot] = _offset(values)
        with np.errstate(over="ignore"):
            self.store[slot, first : first + len(values)] = values - self.origin[slot] if self.origin[slot] else values

    def filled(self, at: int) -> np.ndarray:
        if at in self.texts:
            return ~mask(is_among(self.texts[at].distinct, [""]))[self.texts[at].codes]
        return ~np.isnan(self.numbers(at))

    def filled_rows(self) -> np.ndarray:
        """Rows such as ",,," are padding, not data."""
        filled = np.zeros(self.rows, bool)
        for at in self.slots:
            filled |= self.filled(at)
            if filled.all():
                break
        return filled

    def empty(self, rows: Sequence[int]) -> None:
        self.store[:, rows] = np.nan
        self.texts = {at: text.emptied(rows) for at, text in self.texts.items()}

    def matrix(self, columns: Sequence[int], keep: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray | None]:
        """These columns, in the order of their slots, and their origin. It is made in place, which ends the store."""
        flat, rows = self.store.reshape(-1), len(np.empty(self.rows, bool)[keep])
        for place, at in enumerate(columns):
            stored = self.store[self.slots[at], : self.rows]
            if (row := first_infinite(stored)) is not None:
                raise InputError(f"{self.table.where(row)}: column {self.names[at]} has an infinite value")
            flat[place * rows : (place + 1) * rows] = stored[keep]
        origin = self.origin[[self.slots[at] for at in columns]]
        return flat[: len(columns) * rows].reshape(len(columns), rows).T, origin if origin.any() else None


def read_texts(table: Table, names: Sequence[str], columns: Sequence[int]) -> dict[int, Text]:
    """These columns as they are written."""
    parts: dict[int, list[pa.DictionaryArray]] = {at: [] for at in columns}
    for piece in table.pieces(columns, columns) if columns else ():
        for at, array in zip(columns, piece, strict=True):
            parts[at].append(_as_text(table, names[at], array))
    return {at: Text.joined(parts[at]) for at in columns}


def collect(
    table: Table, names: Sequence[str], wanted: Sequence[int], as_text: Collection[int], exact: bool = False
) -> Cells:
    """`as_text` are kept as written even if they hold numbers. `exact` keeps float64 whatever the size."""
    size = table.most_rows * len(wanted)
    memory.require(size, f"{table.path}: {table.most_rows:,} rows of {len(wanted):,} columns")
    store = np.empty((len(wanted), table.most_rows), float if exact or size <= MOST_FLOAT64_CELLS else np.float32)
    found = Cells(table, names, {at: slot for slot, at in enumerate(wanted)}, store, np.zeros(len(wanted)), {})
    parts: dict[int, list[pa.DictionaryArray]] = {at: [] for at in as_text}
    late: set[int] = set()  # Columns whose first word came after pieces of numbers.
    for piece in table.pieces(wanted, as_text):
        if not len(piece[0]):
            continue
        for at, array in zip(wanted, piece, strict=True):
            if at in late:
                continue
            values = None if at in parts else _plain_numbers(array, table.decimal_mark)
            if values is not None:
                found.put(at, values, found.rows)
            elif at in parts or not found.rows:
                parts.setdefault(at, []).append(_as_text(table, names[at], array))
            else:
                late.add(at)
        found.rows += len(piece[0])
    if not found.rows:
        raise InputError(f"{table.path} has no rows")
    texts = {at: Text.joined(parts.pop(at)) for at in list(parts)} | read_texts(table, names, sorted(late))
    found.texts = {at: text.trimmed() for at, text in texts.items()}
    return found
