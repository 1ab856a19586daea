"""Excel and OpenDocument workbooks. A sheet is read as the CSV file that it would be saved as."""

from __future__ import annotations

import csv
import io
import re
from datetime import timedelta
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data.readers import delimited
from zerodl.data.readers.decoding import measured
from zerodl.data.readers.dialect import Dialect
from zerodl.data.readers.files import require_room, scratch
from zerodl.data.sheet import Remarks, Request, Sheet

FLOATS_FOR_A_CELL = 8  # The library keeps 32 bytes for each cell of a sheet's rectangle, empty or not.


def require_room_for(path: Path, archive: ZipFile) -> None:
    require_room(path, sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            with archive.open(name) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(corner[1][::-1]))
                what = f"{path}: a sheet that reaches to {(corner[1] + corner[2]).decode()}"
                memory.require(FLOATS_FOR_A_CELL * columns * int(corner[2]), what)


def _written(cell: object) -> str:
    """On one line, so that line numbers are the sheet's row numbers."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return re.sub("[\r\n\0]+", " ", str(cell))


def _largest_sheet(path: Path, book: CalamineWorkbook, remarks: Remarks) -> CalamineSheet:
    shown = [
        about.name
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in shown]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise InputError(f"{path} is empty")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if others := [sheet.name for sheet in sheets if sheet is not largest]:
        remarks.warnings.append(f"read the largest sheet of {path.name}, {largest.name}, and not {listed(others)}")
    return largest


def read(path: Path, file: IO[bytes], request: Request) -> list[Sheet]:
    remarks = Remarks()
    file.seek(0)
    try:
        sheet = _largest_sheet(path, CalamineWorkbook.from_filelike(file), remarks)
    except CalamineError as error:
        raise InputError(f"{path} is a workbook that is damaged or has a password: {error}") from None
    with scratch() as copy:
        text = io.TextIOWrapper(copy, "utf-8", newline="")
        # The rows start at the sheet's first, and the cells at its first filled column.
        csv.writer(text, lineterminator="\n").writerows(map(_written, row) for row in sheet.iter_rows())
        text.detach()
        return delimited.read(path, measured(path, copy), request, remarks, Dialect(","))
