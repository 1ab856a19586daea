"""tky823's files: the row count, then each row's label and features, one number to a line."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.readers.decoding import TextFile
from zerodl.data.sheet import Request, Sheet, matrix_sheet


def read(path: Path, text: TextFile, request: Request) -> list[Sheet]:
    memory.require(2 * text.lines, f"{path}: {text.lines:,} numbers")  # They are read as float64.
    text.file.seek(0)
    try:
        numbers = np.loadtxt(text.file, ndmin=1)
    except ValueError as error:
        raise InputError(f"{path} must hold one number on each line: {error}") from None
    count, values = numbers[0], numbers[1:]
    if count < 1 or count % 1 or len(values) % count or len(values) < 2 * count:
        raise InputError(
            f"{path} has one number on each line, so line 1 promises {count:g} rows of one length, but {len(values)} "
            "numbers follow. It is cut off, or else a table that lacks a label or features"
        )
    rows = values.reshape(int(count), -1)
    if (rows[:, 0] % 1).any():
        line = 2 + int((rows[:, 0] % 1 != 0).argmax()) * rows.shape[1]
        raise InputError(f"{path} is cut off or damaged: line {line} should hold a label, but is no whole number")
    return [matrix_sheet(path, rows[:, 1:], rows[:, 0].astype(int), request)]
