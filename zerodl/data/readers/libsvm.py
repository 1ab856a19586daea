"""LIBSVM text: a label, then index:value pairs."""

from __future__ import annotations

import io
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.readers.decoding import TextFile
from zerodl.data.readers.files import BLOCK
from zerodl.data.sheet import LARGEST, Request, Sheet, matrix_sheet

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def _parse(lines: list[bytes]) -> tuple[csr_matrix, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    # Indices are taken as written. Whether they start at 0 or 1 is the training file's to say.
    x, labels = load_svmlight_file(io.BytesIO(b"".join(lines)), zero_based=True)
    if (abs(x.data) > LARGEST).any() or not np.isfinite(labels).all():
        raise ValueError("a value is infinite")
    return x.astype(np.float32), labels


def _fault(lines: list[bytes]) -> str | None:
    try:
        _parse(lines)
    except OverflowError:
        return "an index is above 2,147,483,647"
    except ValueError as error:
        return "an index is there twice" if "sorted and unique" in str(error) else str(error)
    return None


def _in_order(line: bytes) -> bytes:
    """The library wants indices to rise."""

    def index(pair: bytes) -> int:
        digits = pair.partition(b":")[0]
        return int(digits) if digits.isdigit() else -1

    words = line.partition(b"#")[0].split()
    return b" ".join(words[:1] + sorted(words[1:], key=index)) + b"\n"


def _pieces(path: Path, text: TextFile) -> Iterator[tuple[csr_matrix, np.ndarray]]:
    text.file.seek(0)
    done = 0
    while lines := text.file.readlines(4 * BLOCK):
        try:
            yield _parse(lines)
        except (ValueError, OverflowError):
            yield _parse_sorted(path, list(map(_in_order, lines)), done)
        done += len(lines)


def _parse_sorted(path: Path, lines: list[bytes], done: int) -> tuple[csr_matrix, np.ndarray]:
    if _fault(lines) is None:
        return _parse(lines)
    # The library's errors name no line.
    count = bisect_left(range(len(lines) + 1), True, 1, key=lambda count: _fault(lines[:count]) is not None)
    raise InputError(f"{path}, line {done + count}, is cut off or not valid LIBSVM: {_fault(lines[:count])}")


def read(path: Path, text: TextFile, request: Request) -> list[Sheet]:
    like, parts, labels = request.like, [], []
    for part, own_labels in _pieces(path, text):
        width = like.width if like else part.shape[1]
        memory.require(text.lines * width, f"{path}: {text.lines - 1:,} rows of {width:,} features")
        parts.append(part)
        labels.append(own_labels)
    indices = np.unique(np.concatenate([np.unique(part.indices) for part in parts]))
    first = like.first_index if like else int(indices.min(initial=1) > 0)
    width = like.width if like else max(part.shape[1] for part in parts) - first
    x, row = np.zeros((sum(map(len, labels)), width), np.float32), 0
    for part in parts:
        part.resize(part.shape[0], first + width)
        part[:, first:].toarray(out=x[row : row + part.shape[0]])
        row += part.shape[0]
    sheet = matrix_sheet(path, x, np.concatenate(labels), request)
    if unknown := np.count_nonzero((indices < first) | (indices >= first + width)):
        sheet.remarks.notes.append(f"left out {unknown} features of {path.name} that the training file lacks")
    return [replace(sheet, schema=replace(sheet.schema, first_index=first, label_type="str"))]
