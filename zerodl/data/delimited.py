"""CSV and its relatives: find the dialect and the header on a sample, then parse everything strictly."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from zerodl.checks.errors import InputError
from zerodl.data import cells
from zerodl.data.label import LABEL_NAMES
from zerodl.data.sheet import Request, Sheet
from zerodl.data.table import Table, to_sheet

SAMPLE_LINES, SAMPLE_BYTES = 200, 30_000


def _records(content: bytes, delimiter: str, quote: str) -> Iterator[tuple[int, list[str]]]:
    """(line where it starts, cells) of each record that is not a blank line."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    reader, line = csv.reader(lines, delimiter=delimiter, quotechar=quote), 1
    for record in reader:
        if len(record) > 1 or "".join(record).strip():
            yield line, [cell.strip() for cell in record]
        line = reader.line_num + 1


def _is_title(record: list[str], width: int) -> bool:
    """Mostly empty, and led by words: a title or a remark, bare or padded with delimiters."""
    filled = sum(map(bool, record))
    return not filled or bool(record[0] and not cells.marks_that_fit(record[0]) and filled <= min(2, width / 2))


def _is_header(first: list[str], body: list[list[str]], request: Request) -> bool:
    given = [str(name) for name in (request.label, *request.ignore) if isinstance(name, str)]
    known = request.like.columns if request.like and request.like.header else ()
    names = {name.casefold() for name in (*LABEL_NAMES, *given, *known) if not name.isdigit()}
    columns = [set(column) - set(cells.MISSING) for column in zip(*body, strict=True)] or [set()] * len(first)
    pairs = [(cell, column) for cell, column in zip(first, columns, strict=True) if cell not in cells.MISSING]
    if any(cell.casefold() in names and cell not in column and len(cell) > 1 for cell, column in pairs):
        return True
    above_numbers = [cell for cell, column in pairs if column and all(map(cells.marks_that_fit, islice(column, 20)))]
    if not above_numbers:
        return bool(body) and not any(cell in column or cells.marks_that_fit(cell) for cell, column in pairs)
    counted = len(above_numbers) > 2 and above_numbers == [
        str(n) for n in range(len(above_numbers))
    ]  # As pandas writes.
    words = sum(not cells.marks_that_fit(cell) for cell in above_numbers)
    return counted or 2 * words >= len(above_numbers)


def read(path: Path, content: bytes, request: Request, notes: list[str]) -> list[Sheet]:
    import pyarrow
    from clevercsv import Detector
    from pyarrow import csv as arrow_csv

    lines = list(islice(io.BytesIO(content), SAMPLE_LINES))
    sample = b"".join(lines[: max(8, SAMPLE_BYTES * len(lines) // sum(map(len, lines)))])
    dialect = Detector().detect(sample.decode(), delimiters=[",", ";", "\t", "|", " "])
    if dialect is None or not (dialect.delimiter or request.like):  # Rows to predict may have one column.
        raise InputError(f"{path} has no columns separated by commas, semicolons or tabs, and is not LIBSVM")
    delimiter, quote = dialect.delimiter or "\t", "'" if dialect.quotechar == "'" else '"'

    try:
        records = list(islice(_records(content, delimiter, quote), SAMPLE_LINES))
    except csv.Error as error:
        raise InputError(f"{path} has a quote that is never closed: {error}") from None
    width = Counter(len(record) for _, record in reversed(records)).most_common(1)[0][0]
    top = next((at for at, (_, record) in enumerate(records) if not _is_title(record, width)), 0)
    (line, first), *others = records[top:]
    if len(first) != width and len(others) < 2:
        width = len(first)
    body = [record for _, record in others if len(record) == width and any(record)]
    header = len(first) == width and _is_header(first, body, request)
    mark = cells.decimal_mark(
        (cell for record in ([] if header else [first]) + body for cell in set(record)), delimiter
    )
    start = line if not header else others[0][0] if others else 0
    if not start:
        raise InputError(f"{path} has a header but no rows")
    offset = sum(map(len, islice(io.BytesIO(content), start - 1)))

    quoted = content.find(quote.encode(), offset) >= 0

    def data_records() -> Iterator[tuple[int, list[str]]]:
        return ((at + start - 1, record) for at, record in _records(content[offset:], delimiter, quote))

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(delimiter, "").strip() else "skip"

    try:
        arrow = arrow_csv.read_csv(
            pyarrow.BufferReader(memoryview(content)[offset:]),
            arrow_csv.ReadOptions(column_names=[str(at) for at in range(width)], block_size=1 << 24),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quote,
                newlines_in_values=quoted,
                invalid_row_handler=skip_if_blank,
            ),
            arrow_csv.ConvertOptions(
                null_values=cells.MISSING,
                strings_can_be_null=True,
                decimal_point=mark or ".",
                true_values=[],
                false_values=[],
            ),
        )
        if quoted and content.count(quote.encode(), offset) % 2:  # An open quote would swallow the lines after it.
            for _ in csv.reader(
                io.StringIO(content[offset:].decode()), delimiter=delimiter, quotechar=quote, strict=True
            ):
                pass
    except (pyarrow.ArrowInvalid, csv.Error) as error:
        raise InputError(_fault(path, data_records(), width) or f"{path} cannot be parsed: {error}") from None

    def locate(row: int) -> str:
        return f"line {next(islice((at for at, record in data_records() if len(record) == width), row, None))}"

    titles = [record[0] for _, record in records[:top] if record[0]]
    notes = notes + [f"skipped {len(titles)} lines above the table of {path.name}"] * bool(titles)
    return [to_sheet(Table(path, arrow.columns, first if header else None, locate, mark, notes), request)]


def _fault(path: Path, records: Iterator[tuple[int, list[str]]], width: int) -> str | None:
    line = 0
    try:
        for line, record in records:
            if len(record) != width and any(record):
                return (
                    f"{path}, line {line}, has {len(record)} cells where the table has {width}: it is ragged or cut off"
                )
    except csv.Error:
        line += 1
    return f"{path}, line {line}, has a quote that is never closed" if line else None
