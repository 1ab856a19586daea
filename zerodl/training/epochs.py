"""Training a stack epoch by epoch: the metrics of each, when a run ends, and a judgement on divergence."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from zerodl.backends.layout import divide_up
from zerodl.checks import memory
from zerodl.data.rows import BLOCKS, Rows
from zerodl.networks.model import sample_rows
from zerodl.specs.metrics import BY_EPOCH, FULL_TRAIN_ACCURACY, TRAIN_LOSS, VAL_LOSS, Measure, Metric, Split, metric_of
from zerodl.training.history import History, checkpoint_of
from zerodl.training.pool import EachRows, for_each_run
from zerodl.training.recipe import Recipe
from zerodl.training.stack import Evaluator

BLOW_UP = 10  # A last loss this many times above both chance and the starting loss is divergence.
TALLIED = (Measure.LOSS, Measure.ACCURACY)  # What a stack's `train` and `evaluate` give.


class Trainable(Protocol):
    """What `train` needs of a `Stack`."""

    recipe: Recipe
    rows: list[Rows]
    epoch_steps: int

    def train(self, steps: int) -> np.ndarray: ...
    def evaluator(self, rows: EachRows) -> Evaluator: ...
    def finite(self, among: np.ndarray) -> np.ndarray: ...
    def remember(self, runs: np.ndarray) -> None: ...
    def recall(self) -> None: ...
    def weights(self) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class Budget:
    """A run takes `steps` steps, or ends after `patience` epochs in which `watch` has not gained.

    With `keep_best`, it hands on the weights of the epoch at which `watch` was best, and otherwise its last.
    """

    steps: int
    patience: int | None = None
    keep_best: bool = False
    watch: Metric = VAL_LOSS
    eval_train: bool = False


def metric_floats(epochs: int) -> int:
    """The memory that one run's history takes, in float32s."""
    held_out = sum(metric.split.held_out for metric in BY_EPOCH)
    return 2 * len(BY_EPOCH) * epochs + held_out * BLOCKS * (int(checkpoint_of(epochs)) + 1)


class _Record:
    """One split's metrics for all runs. `means` is (TALLIED, runs, epochs), and `sums` has one more axis, of blocks."""

    def __init__(self, stack: Trainable, split: Split, rows: EachRows, epochs: int) -> None:
        runs = len(stack.rows)
        self.split, self.counts = split, np.array([len(own) for own in for_each_run(rows, runs)])
        self.evaluate = stack.evaluator(rows) if split is not Split.TRAIN else None
        self.means = np.full((len(TALLIED), runs, epochs), np.nan)
        checkpoints = checkpoint_of(epochs) + 1 if split.held_out else 0
        self.sums = np.zeros((len(TALLIED), runs, checkpoints, BLOCKS), np.float32)

    def of(self, measure: Measure) -> np.ndarray:
        return self.means[TALLIED.index(measure)]

    def measure(self, epoch: int, checkpoint: int, going: np.ndarray) -> None:
        """Sums are overwritten until their checkpoint is reached, so a run that ends early keeps its last."""
        if self.evaluate:
            sums = self.evaluate()
            self.means[:, :, epoch] = sums.sum(2) / self.counts
            if self.split.held_out:
                np.copyto(self.sums[:, :, checkpoint], sums, where=going[:, None])

    def metrics(self) -> dict[str, int]:
        """Each metric's name, and its place in `means` and `sums`."""
        if self.split is Split.FULL_TRAIN:
            return {FULL_TRAIN_ACCURACY.name: TALLIED.index(Measure.ACCURACY)}
        return {metric_of(self.split, measure).name: at for at, measure in enumerate(TALLIED)}


class _Gains:
    """For each run, the epoch at which the watched metric was best so far. Equal accuracies go by the loss."""

    def __init__(self, record: _Record, watch: Metric) -> None:
        self.losses, self.watched = record.of(Measure.LOSS), record.of(watch.measure)
        self.sign = 1 if watch.lower_is_better else -1
        self.epoch = np.zeros(len(self.losses), int)
        self.cost, self.loss = np.full((2, len(self.losses)), np.inf)

    def note(self, epoch: int, going: np.ndarray) -> np.ndarray:
        """Which runs are now at their best."""
        cost, loss = self.sign * self.watched[:, epoch], self.losses[:, epoch]
        gained = going & ((cost < self.cost) | ((cost == self.cost) & (loss < self.loss)))
        self.epoch[gained], self.cost[gained], self.loss[gained] = epoch, cost[gained], loss[gained]
        return gained


def _starting_losses(stack: Trainable) -> np.ndarray:
    samples = {rows: Rows(sample_rows(rows.x), sample_rows(rows.labels)) for rows in set(stack.rows)}
    each = [samples[rows] for rows in stack.rows]
    return stack.evaluator(each)()[TALLIED.index(Measure.LOSS)].sum(1) / len(each[0])


@np.errstate(all="ignore")  # A diverging run is a result, not a warning.
def train(
    stack: Trainable, budget: Budget, validation: EachRows | None = None, test: EachRows | None = None
) -> list[History]:
    """Train, and evaluate after each epoch. The stack is left with the weights that each run hands on."""
    runs, epochs = len(stack.rows), divide_up(budget.steps, stack.epoch_steps)
    memory.require(runs * metric_floats(epochs), f"the metrics of {epochs:,} epochs")
    start = _starting_losses(stack)
    measured = {Split.TRAIN: stack.rows, Split.VALIDATION: validation, Split.TEST: test}
    if budget.eval_train:
        measured[Split.FULL_TRAIN] = stack.rows
    records = {split: _Record(stack, split, rows, epochs) for split, rows in measured.items() if rows}
    checked_losses = [record.of(Measure.LOSS) for split, record in records.items() if split is not Split.FULL_TRAIN]
    gains = _Gains(records.get(budget.watch.split, records[Split.TRAIN]), budget.watch)

    going, sound = np.ones(runs, bool), np.ones(runs, bool)
    lengths, sound_lengths, seconds = np.zeros(runs, int), np.zeros(runs, int), np.zeros(runs)
    for epoch, checkpoint in enumerate(checkpoint_of(np.arange(1, epochs + 1)).tolist()):
        steps, began = min(stack.epoch_steps, budget.steps - epoch * stack.epoch_steps), time.perf_counter()
        records[Split.TRAIN].means[:, :, epoch] = stack.train(steps)
        seconds += going * ((time.perf_counter() - began) / runs)
        for record in records.values():
            record.measure(epoch, checkpoint, going)
        sound = stack.finite(sound & going & np.isfinite(sum(losses[:, epoch] for losses in checked_losses)))
        lengths += going
        sound_lengths += sound
        if budget.keep_best or budget.patience:
            gained = gains.note(epoch, sound)
            wanted = gained if budget.keep_best else going
            if wanted.any() or epoch == 0:
                stack.remember(wanted)
        if budget.patience:
            going = going & (epoch - gains.epoch < budget.patience)
            if not going.any():
                break
    if budget.keep_best or budget.patience:
        stack.recall()

    architecture = stack.recipe.architecture
    limits = BLOW_UP * np.fmax(start, architecture.loss.of_blank_scores(architecture.outputs))
    histories = []
    for run, (length, sound_length) in enumerate(zip(lengths.tolist(), sound_lengths.tolist(), strict=True)):
        history = History(
            sums={},
            epochs=length,
            steps=min(budget.steps, length * stack.epoch_steps),
            seconds=float(seconds[run]),
            diverged=sound_length < length,
            weights_epoch=int(gains.epoch[run]) + 1 if budget.keep_best else length,
        )
        for record in records.values():
            _hand_over(record, run, sound_length, history)
        history.diverged |= bool(history[TRAIN_LOSS.name][-1] > limits[run])
        histories.append(history)
    return histories


def _hand_over(record: _Record, run: int, sound_length: int, history: History) -> None:
    """From the epoch in which a number stopped being finite, a run's metrics mean nothing."""
    checkpoints = checkpoint_of(history.epochs) + 1
    if sound_length < history.epochs:
        record.means[:, run, sound_length:] = np.nan
        record.sums[:, run, checkpoint_of(sound_length + 1) :] = np.nan
    for name, at in record.metrics().items():
        history[name] = record.means[at, run, : history.epochs]
        if record.split.held_out:
            history.sums[name] = record.sums[at, run, :checkpoints]
