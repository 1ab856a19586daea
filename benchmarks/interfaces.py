"""Each feature through each interface, on a mixed table at sizes ten times apart: python -m benchmarks.interfaces"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import zerodl
from benchmarks.sources import teacher

ROOT = Path(__file__).resolve().parent.parent
SWEEP = {"label": "plan", "hidden": [16, 64], "optimizer": "adam", "mode": "minibatch", "epochs": 5}
SWEEP_WORDS = "label=plan hidden=16,64 optimizer=adam mode=minibatch epochs=5"


def customers(rows: int) -> pd.DataFrame:
    """Numbers with gaps, small and large categories, a date, an id, and a label of three classes."""
    rng = np.random.default_rng(rows)
    x, labels = teacher(rng, rows)
    table = pd.DataFrame(x.round(4), columns=[f"measure {number}" for number in range(x.shape[1])])
    table = table.mask(rng.random(table.shape) < 0.02)
    return table.assign(
        id=[f"C{number:07}" for number in rng.permutation(rows)],
        region=rng.choice(["north", "south", "east", "west"], rows),
        town=[f"town {number}" for number in rng.zipf(1.5, rows).clip(max=500)],
        joined=np.datetime64("2020-01-01") + rng.integers(1500, size=rows),
        plan=np.array(["free", "basic", "full"])[labels],
    )


def command(folder: Path, words: str) -> None:
    """`zerodl WORDS`, from start to exit."""
    program = "import sys; from zerodl.lab.commands.main import main; sys.exit(main())"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", program, *words.split()], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"zerodl {words} failed:\n{done.stderr}")


def features(folder: Path, table: pd.DataFrame) -> dict[str, Callable[[], object]]:
    """In order, since some use what earlier ones wrote."""
    path, results = folder / "table.csv", folder / "results" / "sweep"
    x, y = table.drop(columns="plan"), table.plan
    table.to_csv(path, index=False)
    table.drop(columns="joined").to_parquet(folder / "undated.parquet")
    estimator = zerodl.Classifier()
    run = partial(command, folder)
    return {
        "`run`, one step: reading, folds, statistics and report": partial(run, "run data=table.csv label=plan steps=1"),
        "`run`, two sizes with ten seeds for five epochs": partial(run, f"run data=table.csv {SWEEP_WORDS} name=sweep"),
        "The same again, from the store": partial(run, f"run data=table.csv {SWEEP_WORDS} name=sweep"),
        "`report`": partial(run, "report results/sweep"),
        "`predict`": partial(run, "predict results/sweep table.csv --copy id"),
        "`fit`, from Parquet": partial(run, "fit undated.parquet label=plan name=fit"),
        "`predict` with that model": partial(run, "predict results/fit undated.parquet"),
        "`export` of it": partial(run, "export results/fit model.onnx"),
        "`data.load` of the CSV": lambda: zerodl.data.load(path, label="plan"),
        "`sweep` of the DataFrame, as `run` above": lambda: zerodl.sweep(data=table, **SWEEP).answer,
        "`load(folder).ranking`": lambda: zerodl.load(results).ranking,
        "`model.predict` of the DataFrame": lambda: zerodl.load_model(results / "model.npz").predict(x),
        "`Classifier.fit`": lambda: estimator.fit(x, y),
        "`Classifier.predict_proba`": lambda: estimator.predict_proba(x),
    }


def seconds(rows: int) -> dict[str, float]:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, feature in features(Path(folder), customers(rows)).items():
            began = time.perf_counter()
            feature()
            found[name] = time.perf_counter() - began
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 20_000, 200_000])
    sizes = parser.parse_args().rows
    warnings.simplefilter("ignore", UserWarning)  # The estimator tells of the id column.
    seconds(sizes[0])  # Imports the libraries, and compiles the kernels.
    columns = [seconds(rows) for rows in sizes]
    print("| Seconds for |", " | ".join(f"{rows:,} rows" for rows in sizes), "|")
    print("|---|" + "--:|" * len(sizes))
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.2f}" for column in columns), "|")


if __name__ == "__main__":
    main()
