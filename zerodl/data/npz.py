"""NumPy archives with Keras's names: x_train, y_train, and optionally x_test, y_test."""

from __future__ import annotations

import io
import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.data.sheet import Request, Sheet, matrix_sheet


def _class_column(y: np.ndarray) -> np.ndarray:
    """Keras also keeps labels as one column, or one-hot."""
    if y.ndim == 2 and y.shape[1] == 1:
        return y[:, 0]
    one_hot = y.ndim == 2 and y.dtype.kind in "biuf" and ((y == 0) | (y == 1)).all() and (y.sum(1) == 1).all()
    return y.argmax(1) if one_hot else y


def read(path: Path, content: bytes, request: Request) -> list[Sheet]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = {name.lower(): archive[name] for name in archive.files}
    except (BadZipFile, EOFError, OSError, ValueError, MemoryError, zlib.error) as error:
        raise InputError(f"{path} is cut off, damaged or holds Python objects: {error}") from None
    if "xl/workbook.xml" in arrays:
        raise InputError(f"{path} is an Excel workbook; save the sheet as CSV")
    sheets = []
    for suffix in ("_train", "_test") if {"x_train", "x_test"} & arrays.keys() else ("",):
        x, y = arrays.get(f"x{suffix}"), arrays.get(f"y{suffix}")
        if x is not None and (y is not None or not request.labelled):
            sheets.append(matrix_sheet(path, x, None if y is None else _class_column(y), request))
        elif x is not None or suffix == "" or (suffix == "_train" and not request.like):
            raise InputError(
                f"{path} must hold x_train and y_train (and x_test with y_test), but holds {', '.join(arrays)}"
            )
    return sheets
