"""Results as pandas tables, and as `runs.csv` and `curves.csv`."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zerodl.lab.config.grid import varying
from zerodl.lab.results import Results
from zerodl.lab.spreadsheet import as_text
from zerodl.training.epochs import METRICS


class Tables(NamedTuple):
    runs: pd.DataFrame
    curves: pd.DataFrame


def shown_keys(results: Results) -> list[str]:
    """Every key that varies, and the rate used whenever optimizers do."""
    keys = varying(results.configs)
    return keys + ["lr"] * ("optimizer" in keys and "lr" not in keys)


def tables(results: Results, safe: bool = False) -> Tables:
    """`safe` makes users' text harmless to a spreadsheet."""

    def column(cells: list[Any], picks: np.ndarray) -> Any:
        kinds = {type(cell) for cell in cells}
        dtype = "Int64" if kinds == {int, type(None)} else object if len(kinds - {type(None)}) > 1 else None
        return pd.Series(list(map(as_text, cells)) if safe else cells, dtype=dtype).array[picks]

    count = len(results.configs)
    keys = pd.DataFrame(
        {key: column([results.value(at, key) for at in range(count)], results.config) for key in shown_keys(results)},
        index=range(len(results.seed)),
    )
    keys["seed"] = results.seed
    names = list(METRICS if any(config["eval_train"] for config in results.configs) else METRICS[:-1])
    metrics = pd.DataFrame(results.curves[:, : len(names)], columns=names)

    runs = keys.assign(status=results.status, steps=results.steps, train_seconds=results.seconds)
    runs = runs.assign(stack_size=results.stack_size, reused=results.reused)
    last = np.where(results.epochs > 0, results.first_epoch + results.epochs - 1, -1)
    runs[names] = metrics.reindex(last).to_numpy()
    runs["error"] = column(results.facts["errors"], results.error)

    owner = np.repeat(np.arange(len(runs)), results.epochs)
    epoch = np.arange(len(owner)) - results.first_epoch[owner] + 1
    epoch_steps = np.array([about["epoch_steps"] for about in results.about])[results.config[owner]]
    curves = (
        keys.iloc[owner]
        .reset_index(drop=True)
        .assign(epoch=epoch, step=np.minimum(epoch * epoch_steps, results.steps[owner]))
    )
    return Tables(runs, curves.join(metrics))


def write(results: Results, folder: Path) -> None:
    for name, table in tables(results, safe=True)._asdict().items():
        table.to_csv(folder / f"{name}.csv", index=False, lineterminator="\n")
