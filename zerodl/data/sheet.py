"""What every reader is asked, and what it gives: a file's rows before any scaling or encoding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.checks.text import counted
from zerodl.data.names import Coded, code_array
from zerodl.data.targets import is_regression, strata
from zerodl.specs.metrics import CLASSIFICATION, REGRESSION

LARGEST = float(np.finfo(np.float32).max)
CELLS_AT_ONCE = 1 << 16  # A piece that stays in the cache.
LABEL_TYPES = {"b": "bool", "i": "int", "u": "int", "f": "float"}  # By NumPy's kind. All else is "str".

ColumnKey = str | int  # A name, or a position.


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
    dates: Mapping[str, bool | None] = field(default_factory=dict)  # Whether the day came first, where that showed.
    units: Mapping[str, str] = field(default_factory=dict)  # Of the numeric columns whose cells had one.
    units_row: bool = False
    groups: Sequence[str] = ()
    label_type: str = "str"
    label_marks: Sequence[str] = ()  # Classes, such as NA, that elsewhere mean a missing cell.
    targets: Sequence[str] = ()  # In regression. The first is the `label`, where columns have names.
    axes: Sequence[int] = ()  # Of one row, if it came with several.

    @property
    def unlabelled(self) -> list[str]:
        return [name for name in self.columns if name != self.label and name not in self.targets]

    @property
    def features(self) -> list[str]:
        used = {*self.numbers, *self.texts, *self.dates}
        return [name for name in self.columns if name in used]

    def number_name(self, at: int) -> str:
        return self.numbers[at] if self.numbers else str(at)


@dataclass(frozen=True)
class Request:
    label: ColumnKey | None = None
    ignore: Sequence[ColumnKey] = ()
    group: ColumnKey | None = None
    time: ColumnKey | None = None
    categorical: Sequence[ColumnKey] = ()
    encoding: str | None = None
    like: Schema | None = None
    labelled: bool = True  # False for rows to predict: a label column may be absent, and no row is left out.
    copy: Sequence[ColumnKey] = ()  # Columns to hand back as they are written.
    more_labels: Sequence[ColumnKey] = ()  # Further targets.
    task: str | None = None  # None leaves it to the label's values.

    @property
    def columns(self) -> list[ColumnKey]:
        """All that the user named."""
        named = (self.label, *self.more_labels, self.group, self.time, *self.ignore, *self.categorical, *self.copy)
        return [column for column in named if column is not None]


@dataclass
class Remarks:
    """What was dropped, guessed or suspected, for the user to see. A warning must not be missed."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, other: Remarks) -> None:
        self.notes += other.notes
        self.warnings += other.warnings


@dataclass(frozen=True, eq=False)
class Sheet:
    """`numbers` is (rows, schema.width) of any numeric type, with NaN for a missing cell.

    A large table is kept as float32. So that its columns with a large offset keep their digits, `origin` has been
    taken off them; `take` puts it back.

    In regression, `targets` is (rows, targets), and the `labels` are ranges of the first.
    """

    path: Path
    schema: Schema
    numbers: np.ndarray
    labels: Coded | None
    origin: np.ndarray | None = None
    texts: Mapping[str, Coded] = field(default_factory=dict)
    dates: Mapping[str, np.ndarray] = field(default_factory=dict)  # Seconds since 1970, with NaN for a missing cell.
    groups: Mapping[str, Coded] = field(default_factory=dict)  # Identifiers that repeat, or the user's group=.
    times: np.ndarray | None = None  # The user's time=.
    copied: Mapping[str, Sequence[str]] = field(default_factory=dict)
    remarks: Remarks = field(default_factory=Remarks)
    targets: np.ndarray | None = None
    is_ready: bool = False  # Its rows are scaled and shuffled already, and are used as they come.

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of these rows' numbers."""
        by_column = self.numbers.flags.f_contiguous  # Tables are, and are much faster to gather from that way.
        part = self.numbers.T.take(rows, axis=1).T if by_column else self.numbers[rows]
        return part if self.origin is None else part + self.origin

    def pieces(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
        """A few of `rows` at a time: their places in `rows`, and their numbers."""
        step = max(16, CELLS_AT_ONCE // max(self.schema.width, 1))
        # Long columns are far faster to go through in the file's order.
        order = np.argsort(rows).astype(np.int32) if self.numbers.flags.f_contiguous and len(rows) > step else None
        for first in range(0, len(rows), step):
            places = slice(first, first + step) if order is None else order[first : first + step]
            yield places, self.take(rows[places])


def first_infinite(numbers: np.ndarray) -> int | None:
    """The first row with a value that float32 cannot hold."""
    if numbers.dtype.kind != "f":
        return None
    low, high = float(np.nanmin(numbers, initial=0)), float(np.nanmax(numbers, initial=0))
    if low < -LARGEST or high > LARGEST:
        return int(np.argwhere(abs(numbers) > LARGEST)[0, 0])
    return None


def _check_matrix(path: Path, x: np.ndarray, labels: np.ndarray | None, request: Request) -> None:
    if request.columns:
        options = "--copy does" if request.copy else "label=, ignore=, group=, time= and categorical= do"
        raise InputError(f"{path} has no named columns, so {options} not apply to it")
    if x.dtype.kind not in "biuf" or x.ndim < 2 or not x.size:
        raise InputError(f"{path} must hold rows of numbers, but holds {x.dtype} of shape {x.shape}")
    if labels is not None and labels.shape[:1] != (len(x),):
        raise InputError(f"{path} has {len(x)} rows but labels of shape {labels.shape}")
    memory.require(x.size, f"{path}: {len(x):,} rows of {x[0].size:,} features")
    like = request.like
    if like and (like.texts or like.dates or like.width != x[0].size):
        wanted = len(like.features) or like.width
        raise InputError(f"{path} has {x[0].size} numeric features, but the training data had {wanted} columns")
    if like and like.axes and x.ndim > 2 and _long_axes(x.shape[1:]) != _long_axes(like.axes):
        raise InputError(f"{path} has rows of shape {x.shape[1:]}, but those of the training data had {(*like.axes,)}")


def _long_axes(axes: Sequence[int]) -> list[int]:
    return [size for size in axes if size > 1]


def without_padding(path: Path, y: np.ndarray, request: Request) -> np.ndarray:
    """Keras also keeps labels as one column, or one-hot."""
    if y.ndim > 2 or not y.size:
        raise InputError(f"{path} has labels of shape {y.shape}; there must be one, or a row of targets, for each row")
    if y.ndim == 2 and y.shape[1] == 1:
        return y[:, 0]
    for_classes = not request.like.targets if request.like else request.task != REGRESSION
    one_hot = y.ndim == 2 and y.dtype.kind in "biuf" and ((y == 0) | (y == 1)).all() and (y.sum(1) == 1).all()
    return y.argmax(1) if one_hot and for_classes else y


def _as_targets(path: Path, y: np.ndarray, request: Request) -> np.ndarray | None:
    """(rows, targets), or None if these labels are classes."""
    like, numeric = request.like, y.dtype.kind in "biuf"
    if like:
        wanted = bool(like.targets)
    elif y.ndim == 2:
        wanted = request.task != CLASSIFICATION
    else:
        wanted = is_regression(request.task, "", y) if numeric else request.task == REGRESSION
    if not wanted and y.ndim == 1:
        return None
    if not (wanted and numeric):
        need = "numbers to estimate" if wanted else "one class for each row"
        raise InputError(f"{path} has labels of type {y.dtype} and shape {y.shape}, which are not {need}")
    values = y.reshape(len(y), -1).astype(float)
    if like and values.shape[1] != len(like.targets):
        raise InputError(f"{path} has {counted(values.shape[1], 'target')}, but training had {len(like.targets)}")
    if (row := first_infinite(values)) is not None:
        raise InputError(f"{path}: row {row + 1} has an infinite target")
    return values


def matrix_sheet(path: Path, x: np.ndarray, labels: np.ndarray | Coded | None, request: Request) -> Sheet:
    """A sheet for a format without named columns. Images are flattened, and the schema keeps their axes."""
    _check_matrix(path, x, labels.codes if isinstance(labels, Coded) else labels, request)
    axes = x.shape[1:] if x.ndim > 2 else ()
    x, remarks = x.reshape(len(x), -1), Remarks()
    if x.dtype == np.float16:
        x = x.astype(np.float32)
    if (row := first_infinite(x)) is not None:
        raise InputError(f"{path}: row {row + 1} has an infinite value")
    schema, values = Schema(x.shape[1], axes=axes), None
    if isinstance(labels, np.ndarray):
        y = without_padding(path, labels, request)
        values = _as_targets(path, y, request)
        if values is None:
            schema, labels = replace(schema, label_type=LABEL_TYPES.get(y.dtype.kind, "str")), code_array(y)
        else:
            names = ["y"] if y.ndim == 1 else [f"y{at}" for at in range(y.shape[1])]
            schema, labels = replace(schema, targets=names), strata(values)
    if labels is not None and request.labelled and (unlabelled := labels.codes < 0).any():
        remarks.notes.append(f"left out {counted(int(unlabelled.sum()), 'row')} of {path.name} without a label")
        x, labels = x[~unlabelled], labels.take(~unlabelled)
        values = None if values is None else values[~unlabelled]
    return Sheet(path, schema, x, labels, remarks=remarks, targets=values)
