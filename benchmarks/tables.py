"""Test error and CPU time of the estimators beside their peers: python -m benchmarks.tables FOLDER

FOLDER has NAME.csv and NAME.test.csv for each table, with the label in `target`, and peers.csv with each one's task.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import logging
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

FLOOR = 0.01  # Added to each error before the geometric mean, so that a table that is nearly solved does not rule it.


class Table(NamedTuple):
    name: str
    task: str
    train: pd.DataFrame
    test: pd.DataFrame


def _after_encoding(*steps: BaseEstimator) -> BaseEstimator:
    """The peers get one-hot columns and median imputation. Ours get the DataFrame."""
    encoding = make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(encoding, *steps)


def zerodl(for_classes: bool, seed: int) -> BaseEstimator:
    from zerodl import Classifier, Regressor

    return (Classifier if for_classes else Regressor)(random_state=seed, workers=1)


def realmlp(for_classes: bool, seed: int) -> BaseEstimator:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    logging.disable(logging.INFO)
    kind = RealMLP_TD_Classifier if for_classes else RealMLP_TD_Regressor
    return _after_encoding(kind(random_state=seed, device="cpu", n_threads=1))


def boosting(for_classes: bool, seed: int) -> BaseEstimator:
    kind = HistGradientBoostingClassifier if for_classes else HistGradientBoostingRegressor
    return _after_encoding(kind(random_state=seed))


def linear(for_classes: bool, seed: int) -> BaseEstimator:
    return _after_encoding(StandardScaler(), LogisticRegression(max_iter=1000) if for_classes else Ridge())


MODELS: dict[str, Callable[[bool, int], BaseEstimator]] = {
    make.__name__: make for make in (zerodl, realmlp, boosting, linear)
}


def measure(name: str, table: Table, seed: int) -> dict[str, str | float]:
    """The error is the share of wrong classes, or the RMSE over the test targets' standard deviation."""
    for_classes, truth = table.task == "classification", table.test["target"].to_numpy()
    model = MODELS[name](for_classes, seed)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        began = time.process_time()
        model.fit(table.train.drop(columns="target"), table.train["target"].to_numpy())
        seconds = time.process_time() - began
        predicted = model.predict(table.test.drop(columns="target"))
    error = np.mean(predicted != truth) if for_classes else np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std()
    return {"model": name, "table": table.name, "task": table.task, "seed": seed, "error": error, "seconds": seconds}


def measure_all(name: str, tables: list[Table], seed: int, cache: Path | None) -> list[dict[str, str | float]]:
    """Imports and compiled kernels are loaded off the clock, by a first fit for each task."""
    path = cache and cache / f"{name}-{seed}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    for table in {table.task: table for table in tables}.values():
        measure(name, table._replace(train=table.train[:100]), seed)
    rows = [measure(name, table, seed) for table in tables]
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(rows))
    return rows


def suite_score(errors: pd.Series) -> float:
    return float(np.exp(np.log(errors + FLOOR).mean()) - FLOOR)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cache", type=Path, help="a folder that keeps each model's results for each seed")
    args = parser.parse_args()
    tasks = pd.read_csv(args.folder / "peers.csv", index_col="table")["task"]
    tables = [
        Table(name, task, pd.read_csv(args.folder / f"{name}.csv"), pd.read_csv(args.folder / f"{name}.test.csv"))
        for name, task in tasks.items()
    ]
    rows = pd.DataFrame(
        row for seed in range(args.seeds) for name in args.models for row in measure_all(name, tables, seed, args.cache)
    )
    print("Mean test error over the seeds:")
    print(rows.pivot_table("error", ["task", "table"], "model")[args.models].round(4), end="\n\n")
    print("Each suite's score, as the mean and standard deviation over the seeds:")
    scores = rows.groupby(["task", "model", "seed"])["error"].agg(suite_score)
    print(scores.groupby(["task", "model"]).agg(["mean", "std"]).round(4), end="\n\n")
    print("CPU seconds of `fit` on all tables, as the mean over the seeds:")
    print((rows.groupby("model")["seconds"].sum() / args.seeds).round(1).to_string())


if __name__ == "__main__":
    main()
