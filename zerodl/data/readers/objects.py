"""Data that is in memory already: a DataFrame, an array, or a pair (x, y). None of it is changed."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from zerodl.checks import memory
from zerodl.checks.dynamic import Tabular
from zerodl.checks.errors import InputError
from zerodl.data.sheet import ColumnKey, Request, Sheet, matrix_sheet, without_padding
from zerodl.specs.metrics import REGRESSION


def is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has a DataFrame has imported it.
    return pandas is not None and isinstance(data, pandas.DataFrame)


def _as_array(path: Path, part: str, values: Tabular) -> np.ndarray:
    if hasattr(values, "toarray"):  # SciPy's sparse matrices.
        memory.require(values.shape[0] * values.shape[1], f"{path}: {part} of shape {values.shape}")
        return values.toarray()
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{path}: the rows of {part} differ in length") from None
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float if array.dtype.kind in "biuf" else object), np.nan)
    # NumPy would make text of the numbers and the gaps in a list that has some text.
    return np.array(values, object) if array.dtype.kind == "U" and not isinstance(values, np.ndarray) else array


def _labels(path: Path, y: Tabular, rows: int, request: Request) -> Tabular:
    """A Series or a vector; or for several targets, a DataFrame or a matrix."""
    if is_frame(y) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if is_frame(y) or not hasattr(y, "iloc"):
        array = without_padding(path, _as_array(path, "y", y), request)
        y = y if is_frame(y) and array.ndim == 2 else array
    if y.shape[:1] != (rows,):
        raise InputError(f"{path}: x has {rows} rows, but y has shape {y.shape}; it must have one label for each")
    return y


def _each(y: Tabular) -> list[Tabular]:
    """The columns of the labels."""
    if y.ndim == 1:
        return [y]
    return [y.iloc[:, at] for at in range(y.shape[1])] if is_frame(y) else list(y.T)


def _with_columns(request: Request, changed: Callable[[ColumnKey], ColumnKey]) -> Request:
    """With each column that shapes the data set `changed`."""

    def optional(column: ColumnKey | None) -> ColumnKey | None:
        return None if column is None else changed(column)

    return replace(
        request,
        label=optional(request.label),
        more_labels=list(map(changed, request.more_labels)),
        group=optional(request.group),
        time=optional(request.time),
        ignore=list(map(changed, request.ignore)),
        categorical=list(map(changed, request.categorical)),
    )


def _by_own_names(request: Request, names: list[object]) -> Request:
    """In a DataFrame, 3 is the column of that name if there is one, and only otherwise a position."""

    def own(column: ColumnKey) -> ColumnKey:
        return str(column) if column in names or not isinstance(column, int) else column

    return _with_columns(request, own)


def _label_names(labels: list[Tabular], taken: list[str], request: Request) -> list[str]:
    if request.like and request.like.label:
        return list(request.like.targets or [request.like.label])
    names: list[str] = []
    for at, column in enumerate(labels):
        name = str(getattr(column, "name", None) or ("y" if len(labels) == 1 else f"y{at}"))
        while name in (*taken, *names):
            name += "_"
        names.append(name)
    return names


def _table_sheet(path: Path, x: Tabular, y: Tabular, request: Request) -> Sheet:
    from zerodl.data.readers.typed import from_columns
    from zerodl.data.tables.matching import to_sheet

    header = None
    if is_frame(x):
        columns, request = [x.iloc[:, at] for at in range(x.shape[1])], _by_own_names(request, list(x.columns))
        if list(x.columns) != list(range(x.shape[1])):
            header = [str(name).strip() for name in x.columns]
    else:
        columns = list(x.T)
    if y is not None and request.like and request.like.columns and not (header and request.like.header):
        names = request.like.unlabelled
        header = names if len(names) == len(columns) else request.like.features
        if len(header) != len(columns):
            raise InputError(f"{path}: x has {len(columns)} columns, but the training data had {len(names)}")
        request = replace(request, like=replace(request.like, header=True))
    if y is not None:
        width, labels = len(columns), _each(y)
        columns += labels
        header = header and [*header, *_label_names(labels, header, request)]
        request = replace(_from_the_end(request, width), label=width, more_labels=range(width + 1, len(columns)))
    return to_sheet(from_columns(path, header, columns), request)


def _from_the_end(request: Request, width: int) -> Request:
    """Position -1 is the last column of x, not y."""

    def own(column: ColumnKey) -> ColumnKey:
        return column + width if isinstance(column, int) and -width <= column < 0 else column

    return _with_columns(request, own)


def _is_matrix(x: np.ndarray, request: Request) -> bool:
    """Plain numbers need none of a table's work."""
    if x.ndim > 2:
        return True
    has_columns = bool(request.columns or (request.like and request.like.columns))
    return x.dtype.kind in "biuf" and not has_columns


def _matrix_sheet(path: Path, x: np.ndarray, y: Tabular, request: Request) -> Sheet:
    if hasattr(y, "iloc") and y.ndim == 1 and y.dtype.kind in "iuf":  # Numbers, perhaps with pandas' own gaps.
        y = y.to_numpy(float, na_value=np.nan) if y.hasnans else np.asarray(y.tolist())
    for_targets = request.like.targets if request.like else request.task == REGRESSION
    if y is None or y.ndim == 2 or for_targets or (isinstance(y, np.ndarray) and y.dtype.kind in "biuf"):
        return matrix_sheet(path, x, None if y is None else np.asarray(y), request)
    from zerodl.data.readers.typed import from_columns
    from zerodl.data.tables import labels
    from zerodl.data.tables.collect import read_texts

    table = from_columns(path, None, [y])
    text = read_texts(table, ["y"], [0])[0].trimmed()
    marks = request.like.label_marks if request.like else labels.marks_meant(text, literally=bool(table.categorical))
    sheet = matrix_sheet(path, x, labels.coded(text, marks), request)
    return replace(sheet, schema=replace(sheet.schema, label_type=table.types[0], label_marks=marks))


def read(data: Tabular, request: Request) -> Sheet:
    """Rows to predict are a DataFrame or an array. Labelled rows are a DataFrame or a pair."""
    if is_frame(data):
        return _table_sheet(Path("DataFrame"), data, None, request)
    path, x, y = Path("arrays" if request.labelled else "array"), data, None
    if request.labelled:
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise InputError(f"data must be a name, a path, a DataFrame or a pair (x, y), not {type(data).__name__}")
        if request.label is not None:
            raise InputError("label= does not apply to a pair (x, y), whose label is y")
        x, y = data
    if not is_frame(x):
        x = _as_array(path, "x", x)
        if x.ndim < 2 or not x.size:
            raise InputError(f"{path}: x must have shape (rows, features) and not be empty, but has shape {x.shape}")
    if request.labelled:
        y = _labels(path, y, len(x), request)
    like = request.like
    if like and not like.columns and is_frame(x) and x.shape[1] == like.width and y is not None:
        x = x.to_numpy()
    if not is_frame(x) and x.ndim > 2 and like and like.columns:
        x = x.reshape(len(x), -1)
    if not is_frame(x) and _is_matrix(x, request):
        return _matrix_sheet(path, x, y, request)
    return _table_sheet(path, x, y, request)
