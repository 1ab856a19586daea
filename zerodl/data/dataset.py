"""From a source to rows that are ready for training: one split, or one fold of a cross-validation."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.checks.text import counted
from zerodl.data import summary
from zerodl.data.encoding.encoder import Encoder, fit
from zerodl.data.readers.formats import within_memory
from zerodl.data.rows import Rows
from zerodl.data.sheet import ColumnKey, Sheet
from zerodl.data.source import Data, Pool, Source, read
from zerodl.data.split import hold_out

TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Dataset:
    """Label i stands for `classes[i]`. In regression there are no classes, and the targets are standardized.

    `summary` says, for the user, what was understood, and has the `warnings` too.

    The units give each held-out row the number of its group, of its set of copies, or else one of its own. A row has
    the same number in every split of its source. Built-in data has none. `validation_numbers` tell which rows the
    validation rows are, likewise in every split.
    """

    train: Rows
    validation: Rows | None
    test: Rows | None
    classes: list[str]
    encoder: Encoder
    summary: str
    warnings: tuple[str, ...] = ()
    validation_units: np.ndarray | None = None
    test_units: np.ndarray | None = None
    validation_numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @property
    def outputs(self) -> int:
        """How wide a network's last layer must be."""
        return len(self.classes) or self.train.labels.shape[1]

    @property
    def fingerprint(self) -> str:
        """Changes with any number that training or evaluation sees."""
        digest = hashlib.sha256()
        for rows in (self.train, self.validation, self.test):
            digest.update(repr((rows and rows.x.shape, len(self.classes))).encode())
            for array in (rows.x, rows.labels) if rows else ():
                digest.update(array.data)
        if self.encoder.targets:  # The metrics are in the targets' own units.
            digest.update(repr(self.encoder.targets.scale).encode())
        return digest.hexdigest()


def _cut(source: Source, train: np.ndarray, train_rows: int | None) -> np.ndarray:
    if train_rows is None:
        return train
    least = int(source.labels.max()) + 1
    if not least <= train_rows <= len(train):
        each = "class" if source.classes else "range of the target"
        raise InputError(
            f"train_rows={train_rows} must be from {least} (a row per {each}) to {len(train)} for {source.name}"
        )
    return hold_out(source.labels, train, len(train) - train_rows)[0]


def _encoded(source: Source, encoder: Encoder, part: Sheet | np.ndarray) -> Rows | None:
    """`part` is a sheet of its own, or rows of the training sheet."""
    sheet, rows = (part, np.arange(len(part))) if isinstance(part, Sheet) else (source.train, part)
    if not len(rows):
        return None
    x = encoder.encode(sheet, rows)
    if encoder.targets and sheet.targets is not None:
        return Rows.of_targets(x, encoder.targets.standardized(sheet.targets[rows]), encoder.targets.scale)
    return Rows(x, source.labels_of(sheet)[rows])


def _units(source: Source, part: Sheet | np.ndarray) -> np.ndarray | None:
    if isinstance(part, Sheet):
        return source.findings.test_units
    if source.built_in or not len(part):
        return None
    units = source.findings.units
    return part.copy() if units is None else units[part]


def _dataset(
    source: Source,
    pool: Pool,
    train: np.ndarray,
    validation: Sheet | np.ndarray,
    sizes: summary.Sizes,
    sibling: Dataset | None = None,
) -> Dataset:
    test = source.test or pool.test
    encoder, how = fit(source.train, train, pool.layout)
    count = len(train) + len(validation) + len(test)
    memory.require(count * encoder.width, f"{source.train.path}: {count:,} rows of {encoder.width:,} features")
    train_rows, validation_rows = (_encoded(source, encoder, part) for part in (train, validation))
    test_rows = sibling.test if sibling and sibling.encoder.is_same(encoder) else _encoded(source, encoder, test)
    assert train_rows
    text, warnings = summary.describe(source, sizes, encoder.width, how)
    units = _units(source, validation), _units(source, test)
    numbers = np.arange(len(validation)) if isinstance(validation, Sheet) else validation
    return Dataset(train_rows, validation_rows, test_rows, source.classes, encoder, text, warnings, *units, numbers)


def prepare(
    source: Source, validation: float = 0.1, train_rows: int | None = None, test_share: float = TEST_SHARE
) -> Dataset:
    """`test_share` is held out unless the source has test rows, and then `validation` of the rest."""
    if not 0 <= validation < 1:
        raise InputError(f"validation={validation} must be from 0 to below 1")
    with within_memory(source.name):
        pool = source.pool(test_share)
        held: Sheet | np.ndarray
        if source.validation and validation:
            train, held = pool.rows, source.validation
        else:
            train, held = source.hold_out(pool.rows, validation)
        unused = max(0, source.rows - len(train) - len(held) - len(pool.test))
        if train_rows is None:
            train, _ = hold_out(source.labels, train, 0)  # Holding out none only shuffles them.
        else:
            train = _cut(source, train, train_rows)
        if source.train.is_ready:
            train = np.sort(train)
        sizes = summary.Sizes(len(train), len(held), len(source.test or pool.test), left_out=unused)
        return _dataset(source, pool, train, held, sizes)


def most_folds(source: Source, test_share: float = TEST_SHARE) -> int:
    """The most folds that `prepare_fold` can make, or 1 if it can make none."""
    pool = source.pool(test_share)
    if source.train.times is not None and source.is_grouped and pool.most_folds > 1:
        # With the fewest folds, the stretches are longest, and most units reach from them into the earlier rows.
        try:
            for number in range(2):
                source.fold(pool, 2, number)
        except InputError:
            return 1
    return pool.most_folds


def prepare_fold(
    source: Source,
    folds: int,
    number: int,
    train_rows: int | None = None,
    test_share: float = TEST_SHARE,
    sibling: Dataset | None = None,
) -> Dataset:
    """Validates on fold `number % folds` of shuffle `number // folds`. The test rows are those of `prepare`.

    Given another fold as its `sibling`, it shares that one's test rows if both encode them alike, as with pixels.
    """
    if folds < 2 or number < 0:
        raise InputError(f"folds={folds} must be at least 2, and a fold's number ({number}) at least 0")
    with within_memory(source.name):
        pool = source.pool(test_share)
        if folds > pool.most_folds:
            unit = "group" if source.is_grouped else "row"
            if source.train.times is not None:
                unit = "later time"
            raise InputError(
                f"folds={folds} is too many for {source.name}: it has {counted(pool.most_folds, unit)} to validate on"
            )
        train, held = source.fold(pool, folds, number)
        train = _cut(source, train, train_rows)
        return _dataset(source, pool, train, held, _fold_sizes(source, pool, folds, train_rows), sibling)


def _fold_sizes(source: Source, pool: Pool, folds: int, train_rows: int | None) -> summary.Sizes:
    """Those of an average fold."""
    rows, test = len(pool.rows), len(source.test or pool.test)
    if source.train.times is None:
        validation = round(rows / folds)
        train = rows - validation
    else:
        parts = [source.fold(pool, folds, number) for number in range(folds)]
        train, validation = (round(sum(map(len, side)) / folds) for side in zip(*parts, strict=True))
    return summary.Sizes(train_rows or train, validation, test, folds, rows + test, source.rows - rows - len(pool.test))


def load(
    data: Data,
    test_data: Data | None = None,
    *,
    label: ColumnKey | Sequence[ColumnKey] | None = None,
    ignore: Sequence[ColumnKey] = (),
    group: ColumnKey | None = None,
    time: ColumnKey | None = None,
    categorical: Sequence[ColumnKey] = (),
    encoding: str | None = None,
    task: str = "auto",
    validation: float = 0.1,
    train_rows: int | None = None,
    test_share: float = TEST_SHARE,
) -> Dataset:
    """`read`, then `prepare`."""
    source = read(
        data, test_data, label, ignore, group=group, time=time, categorical=categorical, encoding=encoding, task=task
    )
    return prepare(source, validation, train_rows, test_share)
