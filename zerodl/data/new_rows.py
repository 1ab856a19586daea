"""Rows to predict: read as the training data was, and encoded as it was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zerodl.checks.text import one_line
from zerodl.data.encoding.doubts import doubts
from zerodl.data.encoding.encoder import Encoder
from zerodl.data.readers.formats import read_sheets, within_memory
from zerodl.data.sheet import ColumnKey, Request
from zerodl.data.source import Data


@dataclass(frozen=True)
class NewRows:
    x: np.ndarray  # A row for each record, in order.
    notes: list[str]  # What was skipped or guessed, and what training never saw.
    copied: Mapping[str, Sequence[str]]


def read_new(encoder: Encoder, rows: Data, encoding: str | None = None, copy: Sequence[ColumnKey] = ()) -> NewRows:
    sheet = read_sheets(rows, Request(encoding=encoding, like=encoder.schema, labelled=False, copy=copy))[-1]
    with within_memory(sheet.path):
        notes = [*sheet.remarks.notes, *sheet.remarks.warnings, *doubts(encoder, sheet)]
        return NewRows(encoder.encode(sheet, np.arange(len(sheet))), list(map(one_line, notes)), sheet.copied)


def typed_classes(encoder: Encoder, classes: Sequence[str]) -> np.ndarray:
    """The classes in the type that the training data gave them: text, unless it had types of its own."""
    kind = encoder.schema.label_type
    if kind == "bool":
        return np.array([name == "True" for name in classes])
    return np.array([{"int": int, "float": float, "str": str}[kind](name) for name in classes])
