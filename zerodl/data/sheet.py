"""What every reader is asked, and what it gives: a file's rows before any scaling or encoding."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zerodl.checks.errors import InputError

LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Schema:
    """How a training file was read, so that test files and new rows are read the same way."""

    width: int  # Of the numeric features.
    columns: Sequence[str] = ()  # All of a table's, in order. Without a header, their positions.
    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()
    label: str | None = None
    header: bool = False
    first_index: int = 1  # Of a LIBSVM file.


@dataclass(frozen=True)
class Request:
    label: str | int | None = None
    ignore: Sequence[str | int] = ()
    like: Schema | None = None
    labelled: bool = True  # False for rows to predict, where a label column may be absent.


class Coded(NamedTuple):
    """A column of names as numbers: row i holds `names[codes[i]]`, or nothing if its code is -1."""

    names: list[str]
    codes: np.ndarray

    def among(self, known: Sequence[str]) -> np.ndarray:
        """Each row's position in `known`, or -1."""
        position = {_essence(name): at for at, name in enumerate(known)}
        return np.array([position.get(_essence(name), -1) for name in self.names] + [-1], np.int32)[self.codes]


def _essence(name: str) -> str:
    """Equal for "Yes", "yes" and "yes.". Short names keep their case, since "A" and "a" may be two classes."""
    return name.casefold().removesuffix(".") if len(name) > 2 else name


def spelled(value: Any) -> str:
    """One spelling for equal values, so that +1, 1 and 1.0 are one class in any file."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFKC", text).strip()
    try:
        number = float(text.replace("_", " "))
    except ValueError:
        return text
    return "" if number != number else str(int(number)) if number % 1 == 0 and abs(number) < 2**53 else text


def code(distinct: Iterable[Any], positions: np.ndarray) -> Coded:
    """From distinct values and each row's position among them (-1 if missing). Numbers sort by value."""
    spellings = [spelled(value) for value in distinct]
    counts = np.bincount(positions + 1, minlength=len(spellings) + 1)[1:]
    commonest = {_essence(spellings[at]): spellings[at] for at in np.argsort(counts, kind="stable") if spellings[at]}
    names = [commonest[essence] for essence in sorted(commonest)]
    if numeric(names) is not None:
        names.sort(key=float)
    return Coded(names, Coded(spellings, positions).among(names))


def code_array(values: np.ndarray) -> Coded:
    distinct, positions = np.unique(values, return_inverse=True)
    return code(distinct, positions)


def numeric(names: Sequence[str]) -> np.ndarray | None:
    try:
        return np.array(names, float)
    except ValueError:
        return None


@dataclass(frozen=True)
class Sheet:
    """`numbers` is (rows, schema.width) of any numeric type, with NaN for a missing cell."""

    path: Path
    schema: Schema
    numbers: np.ndarray
    labels: Coded | None
    texts: dict[str, Coded] = field(default_factory=dict)
    notes: Sequence[str] = ()  # What the reader left out, for the user to see.


def matrix_sheet(path: Path, x: np.ndarray, labels: np.ndarray | None, request: Request, **schema: Any) -> Sheet:
    """A sheet for a format without named columns. Images are flattened."""
    if not request.like and (request.label is not None or request.ignore):
        raise InputError(f"{path} has no named columns, so label= and ignore= do not apply to it")
    if x.dtype.kind not in "biuf" or x.ndim < 2 or not x.size:
        raise InputError(f"{path} must hold rows of numbers, but holds {x.dtype} of shape {x.shape}")
    x = x.reshape(len(x), -1)
    if labels is not None and labels.shape != (len(x),):
        raise InputError(f"{path} has {len(x)} rows but labels of shape {labels.shape}")
    if x.dtype.kind == "f" and (abs(x) > LARGEST).any():
        raise InputError(f"{path}: row {(abs(x) > LARGEST).any(1).argmax() + 1} has an infinite value")
    if request.like and (request.like.texts or request.like.width != x.shape[1]):
        wanted = request.like.width + len(request.like.texts)
        raise InputError(f"{path} has {x.shape[1]} numeric features, but the training data had {wanted} columns")
    return Sheet(path, Schema(x.shape[1], **schema), x, None if labels is None else code_array(labels))
