"""A data set as it was read, with all that is worked out once for its many splits."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np

from zerodl.checks.dynamic import Setting, Tabular
from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data import named, sequences
from zerodl.data.digits import digits
from zerodl.data.encoding.encoder import Layout, lay_out
from zerodl.data.label import check_classes
from zerodl.data.leaks.findings import Findings, examine, refuse_the_same
from zerodl.data.readers.formats import read_sheets
from zerodl.data.sheet import ColumnKey, Request, Sheet, matrix_sheet
from zerodl.data.split import ByRow, ByTime, ByUnit, Folds, Splitter
from zerodl.data.targets import check_varied
from zerodl.specs.config import NAMED_DATA, checked
from zerodl.specs.metrics import CLASSIFICATION

Data: TypeAlias = Tabular  # Or one of NAMED_DATA, a path, or a pair (x, y).
MOST_REMEMBERED_SHUFFLES = 8


@dataclass(frozen=True, eq=False)
class Pool:
    """The rows of the training sheet that training and validation share, and those that are held out for testing."""

    rows: np.ndarray
    test: np.ndarray
    layout: Layout
    most_folds: int
    shuffles: dict[tuple[int, int], Folds] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    train: Sheet
    test: Sheet | None = None
    validation: Sheet | None = None
    built_in: bool = False
    group: ColumnKey | None = None
    _pools: dict[float, Pool] = field(default_factory=dict, init=False, repr=False)

    @property
    def rows(self) -> int:
        """The labelled rows of the training file."""
        return len(self.train)

    @cached_property
    def classes(self) -> list[str]:
        """Empty in regression."""
        assert self.train.labels
        if self.train.targets is not None:
            check_varied(self.train.path, self.train.schema.targets, self.train.targets)
            return []
        check_classes(self.train.path, self.train.schema.label, self.train.labels)
        return self.train.labels.names

    @cached_property
    def labels(self) -> np.ndarray:
        return self.labels_of(self.train)

    def labels_of(self, sheet: Sheet) -> np.ndarray:
        """Each row's place among the classes, or in regression among the ranges of its target."""
        assert sheet.labels
        if not self.classes or sheet.labels.names == self.classes:
            return sheet.labels.codes
        labels = sheet.labels.among(self.classes)
        if unknown := [sheet.labels.names[at] for at in np.unique(sheet.labels.codes[labels < 0])]:
            raise InputError(f"{sheet.path} has labels that the training data lacks: {listed(unknown, 10)}")
        return labels

    @cached_property
    def findings(self) -> Findings:
        return Findings() if self.built_in else examine(self.train, self.test, self.group is not None)

    @property
    def is_grouped(self) -> bool:
        return self.findings.units is not None

    @cached_property
    def splitter(self) -> Splitter:
        labels = self.labels
        if self.train.times is not None:
            return ByTime(self.train.times)
        units = self.findings.units
        return ByRow(labels) if units is None else ByUnit(labels, units)

    def hold_out(self, rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        kept, held = self.splitter.hold_out(rows, max(1, round(share * len(rows))) if share else 0)
        return self.apart_from(kept, held), held

    def apart_from(self, kept: np.ndarray, held: np.ndarray) -> np.ndarray:
        """A cut in time can part a unit. Its earlier rows are then left out."""
        units = self.findings.units
        if self.train.times is None or units is None:
            return kept
        kept = kept[~np.isin(units[kept], units[held])]
        if not len(kept):
            raise InputError(
                f"{self.name}: every group has some of the latest rows, so none is left to train on; "
                "set time= to predict later rows, or group= to predict other groups, but not both"
            )
        return kept

    def pool(self, test_share: float) -> Pool:
        if not 0 <= test_share < 1:
            raise InputError(f"test_share={test_share} must be from 0 to below 1")
        if test_share not in self._pools:
            rows, splitter = np.arange(len(self.labels), dtype=np.int32), self.splitter
            rows, test = (rows, rows[:0]) if self.test else self.hold_out(rows, test_share)
            layout = lay_out(self.train, rows, self.findings.muted)
            self._pools[test_share] = Pool(rows, test, layout, max(1, splitter.most_folds(rows)))
        return self._pools[test_share]

    def fold(self, pool: Pool, folds: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The training and the validation rows."""
        shuffle, fold = divmod(number, folds)
        if (dealt := pool.shuffles.get((folds, shuffle))) is None:
            if len(pool.shuffles) >= MOST_REMEMBERED_SHUFFLES:
                pool.shuffles.clear()
            dealt = pool.shuffles[folds, shuffle] = self.splitter.folds(pool.rows, folds, shuffle)
        train, validation = dealt.parts(fold)
        return self.apart_from(train, validation), validation


def _built_in(name: str, request: Request) -> list[Sheet]:
    if name in sequences.SETS:
        return sequences.read_sequences(name, request)
    if name in named.SETS:
        return named.read_named(name, request)
    parts = [digits(seed=seed) for seed in range(3)]
    return [matrix_sheet(Path("digits"), rows.x, rows.labels + 1, request) for rows in parts]


def _key(column: Setting) -> Setting:
    return column.item() if isinstance(column, np.generic) else column


def _keys(columns: Sequence[ColumnKey] | ColumnKey | None) -> list[ColumnKey]:
    if columns is None:
        return []
    return [columns] if isinstance(columns, str | int | float) else list(map(_key, columns))


def read(
    data: Data,
    test_data: Data | None = None,
    label: ColumnKey | Sequence[ColumnKey] | None = None,
    ignore: Sequence[ColumnKey] = (),
    *,
    group: ColumnKey | None = None,
    time: ColumnKey | None = None,
    categorical: Sequence[ColumnKey] = (),
    encoding: str | None = None,
    task: str = "auto",
) -> Source:
    """`data` is a name such as "mnist", a path, a DataFrame, or a pair (x, y). See docs/data.md."""
    labels = _keys(_key(label))
    first = labels[0] if labels else None
    more = labels[1:]
    request = Request(first, _keys(ignore), _key(group), _key(time), _keys(categorical), encoding)
    request = replace(request, more_labels=more, task=None if checked("task", task) == "auto" else task)
    if more and task == CLASSIFICATION:
        raise InputError("several labels are targets for regression; for classes, name one column in label=")
    built_in = isinstance(data, str) and data in NAMED_DATA
    train, *others = _built_in(data, request) if built_in else read_sheets(data, request)
    test = others[0] if others else None
    validation = others[1] if len(others) > 1 else None
    if test_data is not None:
        test = read_sheets(test_data, Request(encoding=encoding, like=train.schema))[-1]
        refuse_the_same(train, test)
    for sheet in (train, test):
        if sheet is not None and not len(sheet):
            raise InputError(f"{sheet.path} has no row with a label")
    name = train.path.name
    if isinstance(data, str | os.PathLike):
        name = Path(data).name or str(data)
    return Source(name, train, test, validation, built_in, group)
