"""`zerodl fit` on one core, from 50 rows to a million: python -m benchmarks.table_sizes [ROWSxCOLUMNS ...]"""

from __future__ import annotations

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv

from benchmarks.commands import timed

SIZES = ("50x6", "20000x15", "1000000x15", "2000x1000")


def made_up(rows: int, columns: int) -> pyarrow.Table:
    """Two classes that depend on six of the numbers, in bends and steps, and on one more column of names."""
    rng = np.random.default_rng(0)
    x, town = rng.normal(size=(rows, columns)).round(3).T, rng.choice(list("ABCDE"), rows)
    signal = np.sin(2 * x[0]) * x[1] + 1.5 * (x[2] > 0.5) + x[3] ** 2 / 2 - abs(x[4] + x[5]) + (town == "B")
    label = np.where(signal + rng.normal(size=rows) / 2 > 0.4, "yes", "no")
    return pyarrow.table({f"c{at}": own for at, own in enumerate(x)} | {"town": town, "label": label})


def main(sizes: list[str]) -> None:
    print("| Rows | Columns | Seconds | Peak MB | Network | Boosting | Linear | Guessing |\n" + "|--:" * 8 + "|")
    for size in sizes or SIZES:
        rows, columns = map(int, size.split("x"))
        with TemporaryDirectory() as folder:
            csv.write_csv(made_up(rows, columns), path := Path(folder, "table.csv"))
            keys = f"experiment=fit data={path} out={folder} workers=1"
            seconds, megabytes = timed(f"-m experiments.run {keys}", repeats=1)
            ranking = pd.read_csv(Path(folder, "fit", "ranking.csv"), index_col="model")
        scores = [*ranking.score[["network", "boosting", "linear"]], ranking.guessing.iloc[0]]
        cells = [f"{rows:,}", f"{columns:,}", f"{seconds:.0f}", f"{megabytes:,.0f}", *(f"{own:.3f}" for own in scores)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
