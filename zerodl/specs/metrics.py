"""What can be measured of a run, on which rows, and which way is better."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum


class Split(Enum):
    """The rows that a metric is measured on. The value is their name in a sentence."""

    TRAIN = "training"  # The batches of an epoch, as they were trained on.
    VALIDATION = "validation"
    TEST = "test"
    FULL_TRAIN = "whole-set training"

    @property
    def held_out(self) -> bool:
        return self in (Split.VALIDATION, Split.TEST)


class Measure(Enum):
    """Over several targets, each of regression's measures is the plain average of the targets' own."""

    LOSS = "loss"
    ACCURACY = "accuracy"
    BALANCED_ACCURACY = "balanced accuracy"  # The mean recall of the classes that the rows have.
    RMSE = "RMSE"
    MAE = "MAE"
    R2 = "R²"
    TIME = "time"


CLASSIFICATION, REGRESSION = TASKS = "classification", "regression"
MEASURES = {
    CLASSIFICATION: (Measure.LOSS, Measure.ACCURACY, Measure.BALANCED_ACCURACY),
    REGRESSION: (Measure.LOSS, Measure.RMSE, Measure.MAE, Measure.R2),
}


@dataclass(frozen=True)
class Metric:
    name: str
    split: Split
    measure: Measure

    @property
    def lower_is_better(self) -> bool:
        return self.measure not in (Measure.ACCURACY, Measure.BALANCED_ACCURACY, Measure.R2)

    def applies_to(self, task: str) -> bool:
        return self.measure is Measure.TIME or self.measure in MEASURES[task]

    @property
    def words(self) -> str:
        return f"{self.split.value} {self.measure.value}"

    def on(self, split: Split) -> Metric:
        """The same measure, on other rows."""
        return metric_of(split, self.measure)

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Callable[[Split, Measure], Metric], tuple[Split, Measure]]:
        """There is one of each, in another process too, so `is` can tell them apart."""
        return metric_of, (self.split, self.measure)


TRAIN_LOSS = Metric("train_loss", Split.TRAIN, Measure.LOSS)
TRAIN_ACCURACY = Metric("train_accuracy", Split.TRAIN, Measure.ACCURACY)
VAL_LOSS = Metric("val_loss", Split.VALIDATION, Measure.LOSS)
VAL_ACCURACY = Metric("val_accuracy", Split.VALIDATION, Measure.ACCURACY)
TEST_LOSS = Metric("test_loss", Split.TEST, Measure.LOSS)
TEST_ACCURACY = Metric("test_accuracy", Split.TEST, Measure.ACCURACY)
FULL_TRAIN_ACCURACY = Metric("full_train_accuracy", Split.FULL_TRAIN, Measure.ACCURACY)
VAL_BALANCED_ACCURACY = Metric("val_balanced_accuracy", Split.VALIDATION, Measure.BALANCED_ACCURACY)
TEST_BALANCED_ACCURACY = Metric("test_balanced_accuracy", Split.TEST, Measure.BALANCED_ACCURACY)
VAL_RMSE = Metric("val_rmse", Split.VALIDATION, Measure.RMSE)
VAL_MAE = Metric("val_mae", Split.VALIDATION, Measure.MAE)
VAL_R2 = Metric("val_r2", Split.VALIDATION, Measure.R2)
TEST_RMSE = Metric("test_rmse", Split.TEST, Measure.RMSE)
TEST_MAE = Metric("test_mae", Split.TEST, Measure.MAE)
TEST_R2 = Metric("test_r2", Split.TEST, Measure.R2)
TRAIN_SECONDS = Metric("train_seconds", Split.TRAIN, Measure.TIME)

BY_EPOCH = (
    *(TRAIN_LOSS, TRAIN_ACCURACY, VAL_LOSS, VAL_ACCURACY, TEST_LOSS, TEST_ACCURACY, FULL_TRAIN_ACCURACY),
    *(VAL_BALANCED_ACCURACY, TEST_BALANCED_ACCURACY, VAL_RMSE, VAL_MAE, VAL_R2, TEST_RMSE, TEST_MAE, TEST_R2),
)
METRICS = {metric.name: metric for metric in (*BY_EPOCH, TRAIN_SECONDS)}
_BY_MEANING = {(metric.split, metric.measure): metric for metric in METRICS.values()}


def metric_of(split: Split, measure: Measure) -> Metric:
    return _BY_MEANING[split, measure]


def watched_for(metric: Metric, keep: str | None = None) -> Metric:
    """What chooses epochs and models in a sweep that `metric` ranks. The test rows never choose anything."""
    return metric.on(Split.VALIDATION) if metric.split.held_out and keep != "lowest_loss" else VAL_LOSS


def searched_for(metric: Metric) -> Metric:
    """What a search goes by, in a sweep that `metric` ranks."""
    return watched_for(metric) if metric.split.held_out else metric
