"""LIBSVM text: a label, then index:value pairs."""

from __future__ import annotations

import io
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.sheet import LARGEST, Request, Sheet, matrix_sheet


def _parse(content: bytes) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    # Indices are taken as written. Whether they start at 0 or 1 is the training file's to say.
    x, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
    if (abs(x.data) > LARGEST).any() or not np.isfinite(labels).all():
        raise ValueError("a value is infinite")
    return x, labels


def _fails(content: bytes) -> bool:
    try:
        _parse(content)
    except (ValueError, OverflowError):
        return True
    return False


def _first_bad_line(content: bytes) -> int:
    """The library's errors name no line."""
    lines, size = content.split(b"\n"), 1000
    start = next(at for at in range(0, len(lines), size) if _fails(b"\n".join(lines[at : at + size])))
    return start + bisect_left(range(size + 1), True, 1, key=lambda n: _fails(b"\n".join(lines[start : start + n])))


def read(path: Path, content: bytes, request: Request) -> list[Sheet]:
    try:
        x, labels = _parse(content)
    except (ValueError, OverflowError) as error:
        cause = "an index is above 2,147,483,647" if isinstance(error, OverflowError) else error
        raise InputError(f"{path}, line {_first_bad_line(content)}, is cut off or not valid LIBSVM: {cause}") from None
    first = request.like.first_index if request.like else int(x.indices.min(initial=1) > 0)
    width = request.like.width if request.like else x.shape[1] - first
    memory.require(x.shape[0] * width, f"{path}: {x.shape[0]:,} rows of {width:,} features")
    unknown = np.unique(x.indices[(x.indices < first) | (x.indices >= first + width)])
    x.resize(x.shape[0], first + width)
    sheet = matrix_sheet(path, x[:, first:].astype(np.float32).toarray(), labels, request, first_index=first)
    notes = [f"left out {len(unknown)} features of {path.name} that the training file lacks"] if len(unknown) else []
    return [replace(sheet, notes=notes)]
