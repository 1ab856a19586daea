"""A data set: read once, then split and encoded."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.data import encoder, named
from zerodl.data.digits import digits
from zerodl.data.formats import read_sheets
from zerodl.data.label import check_classes
from zerodl.data.rows import Rows
from zerodl.data.sheet import Request, Sheet, matrix_sheet
from zerodl.data.split import hold_out

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Source:
    name: str
    train: Sheet
    test: Sheet | None = None
    validation: Sheet | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """`summary` says, for the user, what was understood. Label i stands for `classes[i]`."""

    train: Rows
    validation: Rows | None
    test: Rows | None
    classes: list[str]
    encoder: encoder.Encoder
    summary: str

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any number that training or evaluation sees."""
        digest = hashlib.sha256()
        for rows in (self.train, self.validation, self.test):
            digest.update(repr((rows and rows.x.shape, len(self.classes))).encode())
            for array in (rows.x, rows.labels) if rows else ():
                digest.update(array.data)
        return digest.hexdigest()


def read(
    data: str | os.PathLike[str],
    test_data: str | os.PathLike[str] | None = None,
    label: str | int | None = None,
    ignore: Sequence[str | int] = (),
) -> Source:
    request = Request(label, ignore)
    if data == "digits":
        parts = [digits(seed=seed) for seed in range(3)]
        sheets = [matrix_sheet(Path("digits"), rows.x, rows.labels + 1, request) for rows in parts]
    elif data in named.SETS:
        sheets = named.read_named(str(data), request)
    else:
        sheets = read_sheets(Path(data).expanduser(), request)
    source = Source(Path(data).name or str(data), *sheets)
    if test_data is None:
        return source
    test = read_sheets(Path(test_data).expanduser(), Request(like=source.train.schema))[-1]
    return replace(source, test=test)


def _labelled(sheet: Sheet, classes: list[str], notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Every row's class number, and the rows that have one."""
    if sheet.labels is None:
        raise InputError(f"{sheet.path} has no label column")
    labels = sheet.labels.among(classes)
    if unknown := [sheet.labels.names[at] for at in np.unique(sheet.labels.codes[labels < 0]) if at >= 0]:
        raise InputError(f"{sheet.path} has labels that the training data lacks: {', '.join(unknown[:10])}")
    notes += sheet.notes
    if count := int((labels < 0).sum()):
        notes.append(f"left out {count:,} rows of {sheet.path.name} that have no label")
    return labels, np.flatnonzero(labels >= 0)


def prepare(source: Source, validation: float = 0.1, train_rows: int | None = None) -> Dataset:
    sheet, notes = source.train, list[str]()
    assert sheet.labels
    check_classes(sheet.path, sheet.schema.label, sheet.labels)
    classes = sheet.labels.names
    labels, train = _labelled(sheet, classes, notes)

    def part(own: Sheet | None, share: float) -> tuple[Sheet, np.ndarray, np.ndarray]:
        """The source's own sheet for this purpose, or else a share of the training rows."""
        nonlocal train
        if own and share:
            return own, *_labelled(own, classes, notes)
        train, held = hold_out(labels, train, max(1, round(share * len(train))) if share else 0)
        return sheet, labels, held

    test_part, validation_part = part(source.test, TEST_SHARE), part(source.validation, validation)
    if train_rows is not None and not len(classes) <= train_rows <= len(train):
        raise InputError(
            f"train_rows={train_rows} must be from {len(classes)} (a row per class) to {len(train)} for {source.name}"
        )
    train = hold_out(labels, train, len(train) - (train_rows or len(train)))[0]
    fitted, how = encoder.fit(sheet, train)
    splits = [
        Rows(fitted.encode(own, rows), numbers[rows]) if len(rows) else None
        for own, numbers, rows in ((sheet, labels, train), validation_part, test_part)
    ]
    sizes = [len(rows) if rows else 0 for rows in splits]
    shown = ", ".join(classes[:10]) + ", ..." * (len(classes) > 10)
    column = sheet.schema.label and f"label {'' if sheet.schema.header else 'in column '}{sheet.schema.label}, "
    summary = (
        f"{source.name}: {sum(sizes):,} rows, {fitted.width:,} features, "
        f"{column or ''}{len(classes):,} classes ({shown}); "
        f"{sizes[0]:,} train, {sizes[1]:,} validation, {sizes[2]:,} test; {'; '.join(how + notes)}."
    )
    summary = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", summary)  # A cell must not steer the terminal.
    assert splits[0]
    return Dataset(splits[0], splits[1], splits[2], classes, fitted, summary)


def load(
    data: str | os.PathLike[str],
    test_data: str | os.PathLike[str] | None = None,
    *,
    label: str | int | None = None,
    ignore: Sequence[str | int] = (),
    validation: float = 0.1,
    train_rows: int | None = None,
) -> Dataset:
    """`data` is "digits", "mnist", "fashion_mnist" or a path."""
    return prepare(read(data, test_data, label, ignore), validation, train_rows)
