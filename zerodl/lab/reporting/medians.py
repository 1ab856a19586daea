"""Each contender's percentiles over seeds by epoch, and tables of the medians."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from zerodl.lab.answers.answer import Answer
from zerodl.lab.reporting.notation import column
from zerodl.lab.reporting.standings import Table
from zerodl.lab.results.records import Results, Status
from zerodl.specs.metrics import BY_EPOCH, TRAIN_ACCURACY, TRAIN_LOSS, Metric
from zerodl.training.history import side_by_side

EPOCH_COLUMNS, MOST_BY_EPOCH = 10, 24


def _curves(results: Results, at: int, metric: Metric) -> np.ndarray | None:
    """(runs, epochs). A baseline has no epochs."""
    curves = [run.history[metric.name] for run in results.judged[at] if run.history and run.status is Status.OK]
    if not curves or results.is_baseline(at):
        return None
    values = side_by_side(curves)
    return None if np.isnan(values).all() else values


def bands(results: Results, configs: Sequence[int], metric: Metric) -> dict[int, np.ndarray]:
    """Each configuration's 10th, 50th and 90th percentiles by epoch, over the runs that did not diverge."""
    alike: dict[tuple[int, ...], dict[int, np.ndarray]] = {}
    for at in configs:
        if (curves := _curves(results, at, metric)) is not None:
            alike.setdefault(curves.shape, {})[at] = curves
    found: dict[int, np.ndarray] = {}
    for group in alike.values():
        percentiles = np.percentile(np.array(list(group.values())), (10, 50, 90), axis=1)
        found |= zip(group, percentiles.swapaxes(0, 1), strict=True)
    return {at: found[at] for at in configs if at in found}


def _by_epoch(results: Results, configs: Sequence[int], metric: Metric) -> Table | None:
    medians = {at: band[1] for at, band in bands(results, configs, metric).items()}
    if not medians:
        return None
    count = max(map(len, medians.values()))
    epochs = sorted({1, *(round(count * part / EPOCH_COLUMNS) or 1 for part in range(1, EPOCH_COLUMNS + 1))})
    columns = [
        column([own[epoch - 1] if epoch <= len(own) else np.nan for own in medians.values()]) for epoch in epochs
    ]
    rows = [list(row) for row in zip(map(results.label, medians), *columns, strict=True)]
    return Table(["configuration", *map(str, epochs)], rows)


def by_epoch(answer: Answer) -> Iterator[tuple[Metric, str, Table]]:
    """Tables of medians at up to eleven epochs, each with its metric and its caption."""
    configs = [standing.config for standing in answer.ranked]
    for metric in dict.fromkeys([answer.metric, TRAIN_LOSS, TRAIN_ACCURACY]):
        if metric in BY_EPOCH and (table := _by_epoch(answer.results, configs[:MOST_BY_EPOCH], metric)):
            title = f"Median {metric.words} by epoch"
            if len(configs) > MOST_BY_EPOCH:
                title += f", for the first {MOST_BY_EPOCH} of {len(configs):,} configurations; curves.csv has all"
            yield metric, title, table
