"""What our runs give for one cell of a study's table: a number for each seed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zerodl.lab.reporting import words
from zerodl.lab.results.records import Results, RunResult
from zerodl.lab.studies.study import Column, Row, Table
from zerodl.specs.metrics import METRICS, TEST_ACCURACY, TRAIN_ACCURACY, Metric
from zerodl.training.history import History

# A quantity is a metric, or one of these.
ERRORS = {"test_error": TEST_ACCURACY, "train_error": TRAIN_ACCURACY}
SECONDS, TIMED_STEPS = "seconds_for_10000_steps", 10_000
EPOCHS_TO_PERFECT = "epochs_to_full_training_accuracy"  # One more than were trained, for a run that never gets there.
TIMELINES = ("epoch", "step")


def metric_behind(quantity: str) -> Metric | None:
    return ERRORS.get(quantity) or METRICS.get(quantity)


def lower_is_better(quantity: str) -> bool:
    return quantity not in METRICS or METRICS[quantity].lower_is_better


def by_epoch(history: History, quantity: str) -> np.ndarray:
    """A metric or an error. A run that diverged gets the worst that there is."""
    metric = metric_behind(quantity)
    assert metric
    curve = history[metric.name]
    if history.diverged:
        curve = np.full(len(curve), np.inf if metric.lower_is_better else 0.0)
    return 1 - curve if quantity in ERRORS else curve


def _number(history: History, quantity: str, epoch: int | None) -> float:
    if quantity == SECONDS:
        return history.seconds * TIMED_STEPS / history.steps
    if quantity == EPOCHS_TO_PERFECT:
        accuracies = history[TRAIN_ACCURACY.name]
        perfect = np.flatnonzero(accuracies == 1)
        epochs_before = perfect[0] if len(perfect) else len(accuracies)
        return float(epochs_before + 1)
    return float(by_epoch(history, quantity)[-1 if epoch is None else epoch - 1])


@dataclass(frozen=True)
class Cell:
    results: Results
    table: Table
    row: Row
    column: Column

    @cached_property
    def config(self) -> int | None:
        wanted = dict(self.row.where)
        if self.table.along not in TIMELINES:
            wanted[self.table.along] = self.column
        return next((at for at in self.results.judged if self.results.values(at, list(wanted)) == wanted), None)

    @property
    def runs(self) -> list[RunResult]:
        return [] if self.config is None else self.results.judged[self.config]

    @property
    def epoch(self) -> int | None:
        """None for the last."""
        if self.table.along == "step":
            return int(self.column) // self.runs[0].epoch_steps
        return int(self.column) if self.table.along == "epoch" else None

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """None if it was not run, or not for so long."""
        histories = [run.history for run in self.runs if run.history]
        if not histories:
            return None
        if self.epoch and histories[0].steps < self.epoch * self.runs[0].epoch_steps:
            return None
        return np.array([_number(history, self.row.quantity, self.epoch) for history in histories])

    @property
    def median(self) -> float:
        return np.nan if self.numbers is None else float(np.median(self.numbers))

    @property
    def published(self) -> float | None:
        return self.row.published.get(self.column)

    @property
    def place(self) -> str:
        """Its column, in words."""
        return self.column if isinstance(self.column, str) else f"{self.table.axis} {self.column:,}"

    @property
    def name(self) -> str:
        return f"{self.place} ({self.row.name})"

    def shown(self, number: float) -> str:
        return words.number(number) if self.table.decimals is None else f"{number:.{self.table.decimals}f}"


def cells_of(results: Results, table: Table, row: Row) -> list[Cell]:
    return [Cell(results, table, row, column) for column in table.columns]
