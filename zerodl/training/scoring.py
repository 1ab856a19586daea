"""From sums of hits and errors over blocks of rows to sums whose total, over the number of rows, is a metric."""

from __future__ import annotations

import numpy as np

from zerodl.data.rows import BLOCKS, Rows
from zerodl.specs.metrics import BY_EPOCH, MEASURES, REGRESSION, Measure, Split
from zerodl.training.starting import balanced_weights

ABSENT_CLASS = 0.5  # Rows that guessing credits to a class that the training rows lack.


class TargetScorer:
    """For runs that are each evaluated on their own `rows`."""

    def __init__(self, rows: list[Rows]) -> None:
        facts = {own: (np.bincount(own.block_of_each, None, BLOCKS), own.labels.var(0, float)) for own in set(rows)}
        self.counts = np.array([facts[own][0] for own in rows], float)[:, :, None]
        self.variances = np.array([facts[own][1] for own in rows])[:, None]
        self.scales = np.array([own.scales for own in rows])[:, None]

    @np.errstate(all="ignore")
    def __call__(self, squared: np.ndarray, absolute: np.ndarray) -> np.ndarray:
        """From sums of standardized errors, (runs, BLOCKS, targets), to those of `MEASURES[REGRESSION]`."""
        root = np.sqrt(squared.sum(1, keepdims=True) / self.counts.sum(1, keepdims=True))
        # The root's tangent at the mean: it adds up to the root, and varies from block to block as the root would.
        rooted = np.where(root == 0, 0, (squared / root + self.counts * root) / 2)
        # As in scikit-learn, a constant target scores 1 if it is met exactly, and otherwise 0.
        explained = np.where(self.variances > 0, self.counts - squared / self.variances, self.counts * (root == 0))
        return np.array([squared, self.scales * rooted, self.scales * absolute, explained]).mean(3)


def _by_block(rows: Rows, values: np.ndarray) -> np.ndarray:
    return np.bincount(rows.block_of_each, values, BLOCKS)


def _of_targets(rows: Rows, predicted: np.ndarray) -> np.ndarray:
    errors = (rows.labels - predicted).T
    squared, absolute = (np.stack([_by_block(rows, own) for own in sizes], 1) for sizes in (errors**2, abs(errors)))
    return TargetScorer([rows])(squared[None], absolute[None])[:, 0]


def _of_classes(rows: Rows, probabilities: np.ndarray) -> np.ndarray:
    classes = probabilities.shape[1]
    of_label = np.broadcast_to(probabilities, (len(rows), classes))[np.arange(len(rows)), rows.labels]
    hits = probabilities.argmax(1) == rows.labels
    by_row = -np.log(of_label), hits, hits * balanced_weights(rows.labels, classes)[rows.labels]
    return np.array([_by_block(rows, own) for own in by_row])


def predicted_sums(rows: Rows, outputs: np.ndarray) -> dict[Measure, np.ndarray]:
    """The sums over each block of `rows` for these probabilities or standardized targets: a row of them for each
    row, or one for all."""
    sums = _of_targets(rows, outputs) if rows.task == REGRESSION else _of_classes(rows, outputs)
    return dict(zip(MEASURES[rows.task], sums, strict=True))


def guessed(train: Rows, rows: Rows, classes: int) -> dict[Measure, np.ndarray]:
    """The sums over each block of `rows` for a model that only guesses: it gives each class its share of the
    training rows, or each target its mean over them. For regression, `classes` is not used."""
    if train.task == REGRESSION:
        return predicted_sums(rows, train.labels.mean(0, float)[None])
    counts = np.maximum(np.bincount(train.labels, minlength=classes), ABSENT_CLASS)
    return predicted_sums(rows, counts[None] / counts.sum())


def guessed_sums(train: Rows, validation: Rows | None, test: Rows | None, classes: int) -> dict[str, np.ndarray]:
    """`guessed`, by name, for every metric that these rows can have."""
    splits = {Split.TRAIN: train, Split.FULL_TRAIN: train, Split.VALIDATION: validation, Split.TEST: test}
    sums = {split: guessed(train, rows, classes) for split, rows in splits.items() if rows}
    metrics = [metric for metric in BY_EPOCH if metric.split in sums and metric.applies_to(train.task)]
    return {metric.name: sums[metric.split][metric.measure] for metric in metrics}
