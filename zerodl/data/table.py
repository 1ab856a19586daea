"""From a parsed table, CSV or Parquet, to a sheet: each column's kind and role."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data import cells, label
from zerodl.data.sheet import LARGEST, Coded, Request, Schema, Sheet, code, code_array

Column = np.ndarray | Coded  # Floats with NaN for a missing cell, or names.
ROWS_AT_ONCE = 1024
IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?(id|index|idx|rowid)|unnamed: 0|__index_level_\d+__)|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: Sequence[Any]  # Arrow arrays.
    header: Sequence[str] | None
    locate: Callable[[int], str]  # Where a row is in the file, in words.
    decimal_mark: str | None = "."
    notes: Sequence[str] = ()


def read_parquet(path: Path, content: bytes, request: Request) -> list[Sheet]:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        memory.require(file.metadata.num_rows * file.metadata.num_columns, str(path))
        arrow = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from None
    return [to_sheet(Table(path, arrow.columns, arrow.column_names, lambda row: f"row {row + 1}"), request)]


def _parse(table: Table, name: str, arrow: Any, numeric: bool | None) -> Column:
    """`numeric` is what the training file found, or None to judge by the cells."""
    kind = arrow.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        values = pc.cast(arrow, pa.float64(), safe=False).to_numpy()
        return code_array(values) if numeric is False else values
    if pa.types.is_nested(kind) or pa.types.is_binary(kind):
        raise InputError(f"{table.path}: column {name} holds {kind}, not numbers or text; leave it out with ignore=")
    encoded = pc.utf8_trim_whitespace(pc.cast(arrow, pa.large_string())).combine_chunks().dictionary_encode()
    distinct, positions = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
    missing = pc.is_in(distinct, pa.array(cells.MISSING, pa.large_string())).to_numpy(zero_copy_only=False)
    bare = pc.replace_substring(pc.replace_substring_regex(distinct, cells.DECORATION, ""), "\u2212", "-")
    fits = {m: pc.match_substring_regex(bare, cells.number_pattern(m)).to_numpy(zero_copy_only=False) for m in ".,"}
    counts = np.bincount(positions + 1, minlength=len(distinct) + 1)[1:] * ~missing
    either = fits["."] | fits[","]
    if numeric is None:
        share = counts[either].sum() / max(counts.sum(), 1)
        numeric = share == 1 or (share > 0.75 and either.sum() > 10 and (~either & ~missing).sum() <= 3)
    if not numeric:
        return code(["" if gone else text for text, gone in zip(distinct.to_pylist(), missing, strict=True)], positions)

    mark = table.decimal_mark or "."
    unclear = pc.match_substring(bare, ",").to_numpy(zero_copy_only=False) & (table.decimal_mark is None)
    for wrong in np.flatnonzero((~fits[mark] | unclear) & ~missing)[:1]:
        why = "may group thousands or mark decimals" if either[wrong] else "is no number"
        where = f"{table.path}, {table.locate(int((positions == wrong).argmax()))}"
        raise InputError(f"{where}: {distinct[wrong].as_py()!r} in column {name} {why}; mend it, or use ignore=")
    plain = pc.replace_substring(pc.replace_substring(bare, "," if mark == "." else ".", ""), ",", ".")
    values = pc.cast(pc.if_else(pa.array(missing), None, plain), pa.float64()).to_numpy(zero_copy_only=False)
    return np.append(values, np.nan)[positions]


def _blank(column: Column) -> np.ndarray:
    return column.codes < 0 if isinstance(column, Coded) else np.isnan(column)


def _is_identifier(name: str, column: Column) -> bool:
    """Row numbers give away the class of a sorted file. Text identifiers are the encoder's to drop."""
    if isinstance(column, Coded) or (column[:100] != np.floor(column[:100])).any():
        return False
    counts_rows = len(column) >= 20 and column[1] - column[0] == 1 and bool((np.diff(column) == 1).all())
    return counts_rows or bool(IDENTIFIER.fullmatch(name) and len(np.unique(column)) > 0.5 * len(column))


def _find(table: Table, names: Sequence[str], key: str, wanted: str | int) -> str:
    """A column by its name, in any letter case, or by its position."""
    if isinstance(wanted, int) and -len(names) <= wanted < len(names):
        return names[wanted]
    text = str(wanted).strip()
    found = [name for name in names if name == text] or [name for name in names if name.casefold() == text.casefold()]
    if len(found) != 1:
        has = (
            f"has {', '.join(names[:15])}{', ...' * (len(names) > 15)}"
            if table.header
            else f"has {len(names)} and no header"
        )
        raise InputError(f"{key} {wanted!r} is not one of the columns of {table.path}, which {has}")
    return found[0]


def _names(table: Table, request: Request) -> list[str]:
    like, count = request.like, len(table.columns)
    if like and like.columns and not (like.header and table.header):  # Columns then match by position.
        features = [name for name in like.columns if name in {*like.numbers, *like.texts}]
        unlabelled = [name for name in like.columns if name != like.label]
        for names in (like.columns, unlabelled, features):
            if len(names) == count:
                return list(names)
        raise InputError(f"{table.path} has {count} columns, but the training file had {len(like.columns)}")
    given = [name or str(at) for at, name in enumerate(table.header or [""] * count)]
    twice = {name for name in given if given.count(name) > 1} if len(set(given)) < count else set()
    return [f"{name} ({at})" if name in twice else name for at, name in enumerate(given)]


def _roles_like(table: Table, arrays: dict[str, Any], request: Request) -> tuple[dict[str, Column], Column | None]:
    """The features and the label of a file that must match the training file."""
    like, names = request.like, list(arrays)
    assert like
    if not like.columns:  # The training data had no named columns.
        columns = {name: _parse(table, name, array, None) for name, array in arrays.items()}
        has_label = len(names) == like.width + 1
        target = columns.pop(label.guess(table.path, columns, bool(table.header))) if has_label else None
        if len(columns) != like.width or any(isinstance(column, Coded) for column in columns.values()):
            raise InputError(f"{table.path} must have {like.width} numeric features, as the training data had")
        return columns, target

    def take(name: str, numeric: bool | None) -> Column:
        return _parse(table, name, arrays[_find(table, names, "the training column", name)], numeric)

    columns = {name: take(name, True) for name in like.numbers} | {name: take(name, False) for name in like.texts}
    return columns, take(str(like.label), None) if request.labelled else None


def to_sheet(table: Table, request: Request) -> Sheet:
    names, notes = _names(table, request), list(table.notes)
    arrays = dict(zip(names, table.columns, strict=True))
    if not len(table.columns[0]):
        raise InputError(f"{table.path} has no rows")
    target: Column | None
    if request.like:
        label_name = request.like.label
        columns, target = _roles_like(table, arrays, request)
    else:
        ignored = {_find(table, names, "ignore:", wanted) for wanted in request.ignore}
        label_name = None if request.label is None else _find(table, names, "label:", request.label)
        columns = {
            n: _parse(table, n, array, None) for n, array in arrays.items() if n == label_name or n not in ignored
        }
        unused = [name for name, column in columns.items() if name != label_name and _blank(column).all()]
        notes += [f"dropped the empty column {name}" for name in unused]
        for name in [name for name in columns if name != label_name and name not in unused]:
            if len(columns) - len(unused) > 2 and _is_identifier(name, columns[name]):  # Never the only feature.
                unused.append(name)
                notes.append(f"dropped the identifier {name}")
        columns = {name: column for name, column in columns.items() if name not in unused}
        if len(columns) < 2:
            raise InputError(f"{table.path} needs a label column and at least one feature column")
        label_name = label_name or label.guess(table.path, columns, bool(table.header))
        target = columns.pop(label_name)

    numbers = {name: column for name, column in columns.items() if not isinstance(column, Coded)}
    texts = {name: column for name, column in columns.items() if isinstance(column, Coded)}
    for name, column in (numbers | {str(label_name): target}).items():
        if isinstance(column, np.ndarray) and (huge := abs(column) > LARGEST).any():
            raise InputError(f"{table.path}, {table.locate(int(huge.argmax()))}: column {name} has an infinite value")
    labels = code_array(target) if isinstance(target, np.ndarray) else target
    matrix = np.empty((len(table.columns[0]), len(numbers)))
    for first in range(0, len(matrix) if numbers else 0, ROWS_AT_ONCE):  # Piece by piece, to stay in the cache.
        part = slice(first, first + ROWS_AT_ONCE)
        matrix[part] = np.array([column[part] for column in numbers.values()]).T
    if all(array.null_count for array in table.columns):  # Rows such as ",,," are padding, not data.
        keep = np.any([array.is_valid().to_numpy() for array in table.columns], axis=0)
        matrix, labels = matrix[keep], labels and labels._replace(codes=labels.codes[keep])
        texts = {name: text._replace(codes=text.codes[keep]) for name, text in texts.items()}
    schema = Schema(len(numbers), names, list(numbers), list(texts), label_name, bool(table.header))
    return Sheet(table.path, schema, matrix, labels, texts, sorted(notes))
