"""Seconds and peak memory of loading a table, beside pyarrow's own reading call. Linux only.

python -m benchmarks.loading [ROWS [COLUMNS]]
"""

from __future__ import annotations

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow
from pyarrow import csv, parquet

from zerodl import data

REPEATS = 3


def _peak_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def _measure(path: Path) -> tuple[float, float, float, int]:
    """Seconds for pyarrow alone, for reading and for preparing; and what the last two add to the peak."""
    for library in ("clevercsv", "pandas", "pyarrow.compute"):
        import_module(library)
    before, start = _peak_bytes(), time.perf_counter()
    source = data.read(path)
    read = time.perf_counter()
    data.prepare(source)
    prepared, peak = time.perf_counter(), _peak_bytes() - before
    (csv.read_csv if path.suffix == ".csv" else parquet.read_table)(path)
    return time.perf_counter() - prepared, read - start, prepared - read, peak


def main(rows: int = 200_000, columns: int = 100) -> None:
    rng = np.random.default_rng(0)
    numbers = {f"x{at}": rng.normal(size=rows).round(4) for at in range(columns)}
    table = pyarrow.table(numbers | {"label": rng.integers(3, size=rows)})
    print(f"{rows:,} rows of {columns} columns, best of {REPEATS}\n")
    print(
        "| File | pyarrow alone, s | Reading, s | Preparing, s | Peak over the float32 table |\n|---|--:|--:|--:|--:|"
    )
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, write in (("table.csv", csv.write_csv), ("table.parquet", parquet.write_table)):
            write(table, path := Path(folder) / name)
            alone, read, prepared, peak = np.min(list(fresh.map(_measure, [path] * REPEATS)), axis=0)
            print(f"| {name} | {alone:.2f} | {read:.2f} | {prepared:.2f} | {peak / (4 * rows * columns):.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
