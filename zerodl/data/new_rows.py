"""Rows to predict, read as the training data was."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zerodl.checks.text import one_line
from zerodl.data.encoding.doubts import doubts
from zerodl.data.encoding.encoder import Encoder
from zerodl.data.readers.formats import read_sheets, within_memory
from zerodl.data.sheet import ColumnKey, Request, Sheet
from zerodl.data.source import Data


@dataclass(frozen=True)
class NewRows:
    sheet: Sheet  # A row for each record, in order.
    notes: list[str]  # What was skipped or guessed, and what training never saw.


def read_new(
    encoders: Sequence[Encoder], rows: Data, encoding: str | None = None, copy: Sequence[ColumnKey] = ()
) -> NewRows:
    """The `encoders` were fitted on folds of one data set."""
    sheet = read_sheets(rows, Request(encoding=encoding, like=encoders[0].schema, labelled=False, copy=copy))[-1]
    with within_memory(sheet.path):
        notes = [*sheet.remarks.notes, *sheet.remarks.warnings, *doubts(encoders, sheet)]
        return NewRows(sheet, list(map(one_line, notes)))


def typed_classes(encoder: Encoder, classes: Sequence[str]) -> np.ndarray:
    """The classes in the type that the training data gave them: text, unless it had types of its own."""
    kind = encoder.schema.label_type
    if kind == "bool":
        return np.array([name == "True" for name in classes])
    return np.array([{"int": int, "float": float, "str": str}[kind](name) for name in classes])
