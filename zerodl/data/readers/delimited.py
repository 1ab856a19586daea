"""CSV and its relatives, a piece at a time.

Python's csv module says what a record is. pyarrow reads the same records several times faster, so it takes each piece
until it meets one that it might read otherwise.
"""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from zerodl.checks.errors import InputError
from zerodl.checks.text import counted
from zerodl.data.readers import dialect, header
from zerodl.data.readers.decoding import LONGEST_LINE, TextFile
from zerodl.data.readers.dialect import ONE_COLUMN, REMARK, Dialect, Record, is_blank
from zerodl.data.readers.files import BLOCK, blocks
from zerodl.data.readers.header import Layout
from zerodl.data.sheet import Remarks, Request, Schema, Sheet
from zerodl.data.tables import cells
from zerodl.data.tables.matching import to_sheet
from zerodl.data.tables.table import Table

SAMPLE_RECORDS, SAMPLE_BYTES = 200, 100_000
PIECES = 128  # Parsing takes about three times a piece's size, and each piece costs some time for each column.
PIECE_BYTES_A_COLUMN = 1000
PIECES_AHEAD = 2
MOST_COLUMNS = 1_000_000
CELLS_IN_A_SLOW_PIECE = 1 << 17
Columns = list[pa.ChunkedArray]


def _lines(text: TextFile, offset: int = 0) -> Iterator[str]:
    text.file.seek(offset)
    return (line.decode() for line in text.file)


def _fitted(path: Path, record: Record, width: int, delimiter: str) -> list[str] | None:
    """The record's cells, one for each column; or None for a line that is no record."""
    line, row = record
    if len(row) == width:
        return row
    if is_blank(row):
        return [""] if width == 1 else None
    if row[0].startswith(REMARK if len(row) == 1 else "# ") or row[0] == "#":  # But #f00,1 is a row that lacks cells.
        return None
    if len(row) > width and is_blank(row[width:]):
        return row[:width]
    if delimiter in " \t" and len(filled := [cell for cell in row if cell]) == width:
        return filled
    if len(row) > width:
        cause = "a cell may hold an unquoted delimiter"
    else:
        cause = "it lacks cells, is cut off, or is a remark that must start with #"
    raise InputError(f"{path}, line {line}, has {counted(len(row), 'cell')} where the table has {width}: {cause}")


@dataclass(frozen=True)
class Parser:
    path: Path
    text: TextFile
    dialect: Dialect
    layout: Layout
    decimal_mark: str | None
    numeric: Collection[int]  # Columns that start with bare numbers.

    def _offset(self) -> int:
        self.text.file.seek(0)
        return sum(map(len, islice(self.text.file, self.layout.start - 1)))

    def _records(self, offset: int, line: int) -> Iterator[Record]:
        waiting: list[Record] = []  # In a single column a blank line is a missing cell, unless only such lines follow.
        for record in dialect.records(self.path, _lines(self.text, offset), self.dialect, line):
            if (row := _fitted(self.path, record, self.layout.width, self.dialect.delimiter)) is not None:
                waiting.append(Record(record.line, row))
                if record.cells:
                    yield from waiting
                    waiting.clear()

    def locate(self, row: int) -> str:
        return f"line {next(islice(self._records(self._offset(), self.layout.start), row, None)).line}"

    def _read_fast(self, piece: bytes, wanted: Sequence[int], numeric: Collection[int]) -> Columns | None:
        def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
            return "error" if row.text.replace(self.dialect.delimiter, "").strip() else "skip"

        names = [str(at) for at in range(self.layout.width)]
        quoted = self.dialect.quote.encode() in piece
        try:
            columns = arrow_csv.read_csv(
                pa.BufferReader(piece),
                arrow_csv.ReadOptions(column_names=names, block_size=len(piece) + 1, use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    quote_char=self.dialect.quote,
                    invalid_row_handler=skip_if_blank,
                ),
                arrow_csv.ConvertOptions(
                    column_types={names[at]: pa.float64() if at in numeric else pa.string() for at in wanted},
                    include_columns=[names[at] for at in wanted],
                    null_values=cells.MISSING,
                    decimal_point=self.decimal_mark or ".",
                ),
            ).columns
        except pa.ArrowInvalid:
            return None
        return None if quoted and _hides_lines(piece, columns) else columns

    def _is_plain(self, piece: bytes) -> bool:
        if self.dialect.aligned or self.dialect.escape or self.layout.width == 1:
            return False
        quote = self.dialect.quote
        return quote.encode() not in piece or f"{self.dialect.delimiter} {quote}".encode() not in piece

    def _read_if_plain(self, piece: bytes, wanted: Sequence[int], numeric: Collection[int]) -> Columns | None:
        if not self._is_plain(piece):
            return None
        return self._read_fast(piece, wanted, numeric) or self._read_fast(piece, wanted, ())

    def _whole_lines(self, size: int) -> Iterator[tuple[int, bytes]]:
        """Stretches of about `size` bytes, each with its offset."""
        file, offset = self.text.file, self._offset()
        while offset < self.text.size:
            file.seek(offset)
            piece = file.read(size) + file.readline().removesuffix(b"\n") + b"\n"
            first, offset = offset, file.tell()
            yield first, piece

    def pieces(self, wanted: Sequence[int], as_text: Collection[int]) -> Iterator[Sequence[pa.Array | pa.ChunkedArray]]:
        """While the caller takes in one piece, threads parse the next ones."""
        numeric = set(self.numeric).difference(as_text)
        size = max(BLOCK, self.text.size // PIECES, PIECE_BYTES_A_COLUMN * len(wanted))
        with ThreadPoolExecutor(PIECES_AHEAD) as threads:
            started = (
                (offset, threads.submit(self._read_if_plain, piece, wanted, numeric))
                for offset, piece in self._whole_lines(size)
            )
            waiting = deque(islice(started, PIECES_AHEAD))
            while waiting:
                offset, parsing = waiting.popleft()
                columns = parsing.result()
                if columns is None:
                    yield from self._slow_pieces(offset, wanted)
                    return
                waiting.extend(islice(started, 1))
                yield columns

    def _slow_pieces(self, offset: int, wanted: Sequence[int]) -> Iterator[list[pa.Array]]:
        records = self._records(offset, 1 + _breaks_before(self.text, offset))
        while rows := [record.cells for record in islice(records, max(64, CELLS_IN_A_SLOW_PIECE // self.layout.width))]:
            columns = list(zip(*rows, strict=True))
            yield [pa.array(columns[at], pa.large_string()) for at in wanted]


def _hides_lines(piece: bytes, columns: Columns) -> bool:
    """Whether a quote may span lines: there are fewer rows than filled lines, or the last cell runs to the end."""
    rows = len(columns[0])
    if rows != piece.count(b"\n") and rows != sum(1 for line in piece.splitlines() if line.strip()):
        return True
    texts = [column[-1:] for column in columns if pa.types.is_string(column.type)]
    last_line = piece[piece.rfind(b"\n", 0, -1) + 1 :]
    return last_line.count(b'"') % 2 == 1 or any(pc.any(pc.match_substring(text, "\n")).as_py() for text in texts)


def _breaks_before(text: TextFile, offset: int) -> int:
    text.file.seek(0)
    return sum(text.file.read(min(BLOCK, offset - first)).count(b"\n") for first in range(0, offset, BLOCK))


def _has_escapes(text: TextFile) -> bool:
    """A backslash and a quote in the middle of a cell. At its end they may be a Windows folder and a closing quote."""
    text.file.seek(0)
    return any(b"\\" in block and re.search(rb'\\"[^,;\t|\n"]', block) for block in blocks(text.file))


def _first_lines(text: TextFile) -> list[str]:
    lines, size = [], 0
    for line in islice(_lines(text), SAMPLE_RECORDS):
        lines.append(line)
        size += len(line)
        if size > SAMPLE_BYTES and len(lines) >= 20:
            break
    return lines


def _check_width(path: Path, lines: list[str]) -> None:
    for number, line in enumerate(lines, 1):
        if len(line) > MOST_COLUMNS and '"' not in line and max(map(line.count, ",;\t|")) > MOST_COLUMNS:
            raise InputError(f"{path}, line {number}, has too many cells; the limit is {MOST_COLUMNS:,} columns")


def _is_one_column(line: str, like: Schema) -> bool:
    """Rows for a model of one feature need no delimiter, and a space is none in a name such as New York."""
    if (len(like.features) or like.width) > 1 or re.search(r"[,;\t|]", line):
        return False
    words = line.replace('"', "").split()
    if len(words) < 2 or " ".join(words) in like.features:
        return True
    return bool(like.texts) and like.texts[0] not in words and not any(map(cells.marks_that_fit, words))


def _dialect(path: Path, text: TextFile, lines: list[str], request: Request) -> Dialect:
    like = request.like
    if like and not request.labelled and _is_one_column(lines[0], like):
        return Dialect(ONE_COLUMN)
    found = dialect.detect(lines, _has_escapes(text))
    if found.delimiter == ONE_COLUMN and not like:
        raise InputError(
            f"{path} has a single column: nothing is separated by commas, semicolons, tabs, bars or spaces. "
            "A table needs a label and at least one feature"
        )
    return found


def _bare_columns(rows: list[list[str]], mark: str | None) -> set[int]:
    bare = re.compile(rf"[-+]?[\d{mark or '.'}]+([eE][-+]?\d+)?")
    columns = enumerate(zip(*rows[:20], strict=True))
    return {at for at, column in columns if all(cell in cells.MISSING or bare.fullmatch(cell) for cell in set(column))}


@contextmanager
def _long_cells_allowed() -> Iterator[None]:
    before = csv.field_size_limit(LONGEST_LINE)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _remark_on(path: Path, layout: Layout, remarks: Remarks) -> None:
    if layout.titles:
        remarks.notes.append(f"skipped {counted(len(layout.titles), 'line')} above the table of {path.name}")
    for line in layout.units:
        remarks.notes.append(f"skipped line {line} of {path.name}, which has units or more names")


def read(path: Path, text: TextFile, request: Request, remarks: Remarks, known: Dialect | None = None) -> list[Sheet]:
    with _long_cells_allowed():
        lines = _first_lines(text)
        _check_width(path, lines)
        form = known or _dialect(path, text, lines, request)
        sample = list(islice(dialect.records(path, _lines(text), form), len(lines)))
        layout = header.find(path, sample, request)
        _remark_on(path, layout, remarks)
        body = [
            [cell.strip() for cell in row] for line, row in sample if line >= layout.start and len(row) == layout.width
        ]
        mark = cells.decimal_mark((cell for row in body for cell in row), form.delimiter)
        parser = Parser(path, text, form, layout, mark, _bare_columns(body, mark))
        table = Table(
            path,
            layout.header,
            layout.width,
            text.lines,
            parser.pieces,
            parser.locate,
            mark,
            units_row=bool(layout.units),
            remarks=remarks,
        )
        return [to_sheet(table, request)]
