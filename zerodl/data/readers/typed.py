"""Tables whose columns have types of their own: Parquet files, DataFrames and arrays."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from zerodl.checks.dynamic import Tabular
from zerodl.checks.errors import InputError
from zerodl.data.sheet import Request, Sheet
from zerodl.data.tables.matching import to_sheet
from zerodl.data.tables.table import Pieces, Table

CELLS_IN_A_PIECE = 1 << 20


def _label_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    tests = {"bool": pa.types.is_boolean, "int": pa.types.is_integer, "float": pa.types.is_floating}
    return next((name for name, test in tests.items() if test(kind)), "str")


def _table(path: Path, header: list[str] | None, kinds: list[pa.DataType], rows: int, pieces: Pieces) -> Table:
    categorical = {at for at, kind in enumerate(kinds) if pa.types.is_dictionary(kind)}
    types = [_label_type(kind) for kind in kinds]
    return Table(path, header, len(kinds), rows, pieces, categorical=categorical, types=types)


def read_parquet(path: Path, file: IO[bytes], request: Request) -> list[Sheet]:
    from pyarrow import parquet

    def pieces(wanted: Sequence[int], as_text: Collection[int]) -> Iterator[list[pa.Array]]:
        chosen = [names[at] for at in wanted] if len(set(names)) == len(names) else None
        rows = max(1024, CELLS_IN_A_PIECE // len(wanted))
        for batch in source.iter_batches(rows, columns=chosen, use_threads=False):
            yield [batch.column(names[at] if chosen else at) for at in wanted]

    try:
        source = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
        names, kinds = source.schema_arrow.names, source.schema_arrow.types
        header = [name.strip() for name in names]
        return [to_sheet(_table(path, header, kinds, source.metadata.num_rows, pieces), request)]
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from None


def as_arrow(column: Tabular) -> pa.Array | pa.ChunkedArray:
    """From a Series or a vector. Values of mixed types become text, as they would in a file."""
    import pandas as pd

    if isinstance(getattr(column, "dtype", None), pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        array = pa.array(column, from_pandas=True)
        stored = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(stored, pa.BaseExtensionType):
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    texts = [None if missing else str(item) for item, missing in zip(column, np.asarray(pd.isna(column)), strict=True)]
    return pa.array(texts, pa.large_string())


def from_columns(path: Path, header: list[str] | None, columns: Sequence[Tabular]) -> Table:
    arrays = [as_arrow(column) for column in columns]
    if not arrays:
        raise InputError(f"{path} has no columns")

    def pieces(wanted: Sequence[int], as_text: Collection[int]) -> Iterator[list[pa.Array]]:
        yield [arrays[at] for at in wanted]

    return _table(path, header, [array.type for array in arrays], len(arrays[0]), pieces)
