"""Weka's ARFF, dense or sparse."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import arff
import pyarrow as pa

from zerodl.checks.dynamic import Json
from zerodl.checks.errors import InputError
from zerodl.data.readers.decoding import TextFile
from zerodl.data.sheet import Remarks, Request, Sheet
from zerodl.data.tables.matching import to_sheet
from zerodl.data.tables.table import Table

CELLS_IN_A_PIECE = 1 << 17
ATTRIBUTE = r"""(?i)^\s*(@attribute)\s+('[^']*'|"[^"]*"|[^\s{]+)\s*"""


def _for_the_library(line: str) -> str:
    """It knows no dates, would round an integer attribute's fractions, and wants spaces after its keywords."""
    if declared := re.match(ATTRIBUTE, line):
        kind = re.sub(r"(?i)^date\b.*", "string", line[declared.end() :].strip())
        kind = re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", kind)
        return f"{declared[1]} {declared[2]} {kind}"
    return "@relation any" if line.lstrip().lower().startswith("@relation") else line


class Parser:
    def __init__(self, path: Path, text: TextFile) -> None:
        self.path, self.text, self.line = path, text, 0

    def _lines(self) -> Iterator[str]:
        self.text.file.seek(0)
        for self.line, line in enumerate(self.text.file, 1):  # noqa: B020
            yield _for_the_library(line.decode()) if b"@" in line[:40] else line.decode()

    def _fault(self, error: Exception) -> InputError:
        if isinstance(error, arff.ArffException):
            error.line = self.line
        cause = type(error).__name__ if "%" in getattr(error, "message", "").replace("%d", "") else error
        return InputError(f"{self.path}, line {self.line}, is not valid ARFF: {cause}")

    def load(self) -> dict[str, Json]:
        try:
            return arff.load(self._lines(), return_type=arff.DENSE_GEN)
        except (arff.ArffException, ValueError) as error:
            raise self._fault(error) from None

    def rows(self) -> Iterator[list[str | float | None]]:
        rows = self.load()["data"]
        try:
            yield from rows
        except (arff.ArffException, ValueError) as error:
            raise self._fault(error) from None

    def pieces(self, wanted: Sequence[int], as_text: Collection[int]) -> Iterator[list[pa.Array]]:
        rows = self.rows()
        while piece := list(islice(rows, max(64, CELLS_IN_A_PIECE // len(wanted)))):
            columns = list(zip(*piece, strict=True))
            yield [pa.array(columns[at]) for at in wanted]

    def locate(self, row: int) -> str:
        next(islice(self.rows(), row, None))
        return f"line {self.line}"


def read(path: Path, text: TextFile, request: Request, remarks: Remarks) -> list[Sheet]:
    parser = Parser(path, text)
    attributes = parser.load()["attributes"]
    nominal = {at for at, (_, kind) in enumerate(attributes) if isinstance(kind, list)}
    last = len(attributes) - 1
    table = Table(
        path,
        [name for name, _ in attributes],
        len(attributes),
        text.lines,
        parser.pieces,
        parser.locate,
        categorical=nominal,
        usual_label=last if last in nominal else None,
        remarks=remarks,
    )
    return [to_sheet(table, request)]
