"""Training a stack epoch by epoch: the metrics of each, when a run ends, and a judgement on divergence."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from zerodl.backends.layout import divide_up
from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.rows import BLOCKS, Rows
from zerodl.networks.model import sample_of
from zerodl.specs.metrics import BY_EPOCH, MEASURES, REGRESSION, TASKS, TRAIN_LOSS, VAL_LOSS, Measure, Metric, Split
from zerodl.training.halves import Best, Halves
from zerodl.training.history import History, checkpoint_of
from zerodl.training.pool import EachRows, for_each_run
from zerodl.training.recipe import Recipe
from zerodl.training.stack import Evaluator

BLOW_UP = 10  # A last loss this many times above both chance and the starting loss is divergence.


class Trainable(Protocol):
    """What `train` needs of a `Stack`."""

    recipe: Recipe
    rows: list[Rows]
    epoch_steps: int

    def plan(self, steps: int) -> None: ...
    def train(self, steps: int) -> np.ndarray: ...
    def evaluator(self, rows: EachRows, balanced: bool = False) -> Evaluator: ...
    def finite(self, among: np.ndarray) -> np.ndarray: ...
    def remember(self, runs: np.ndarray) -> None: ...
    def recall(self) -> None: ...
    def weights(self) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class Budget:
    """A run takes `steps` steps, or ends after `patience` epochs in which `watch` has not gained.

    With `keep_best`, it hands on the weights of the epoch at which `watch` was best, and otherwise its last.
    Balanced accuracy is measured only if `balanced` or watched.
    """

    steps: int
    patience: int | None = None
    keep_best: bool = False
    watch: Metric = VAL_LOSS
    eval_train: bool = False
    balanced: bool = False


def metric_floats(epochs: int) -> int:
    """The memory that one run's history takes at most, in float32s."""
    metrics = max(sum(metric.applies_to(task) for metric in BY_EPOCH) for task in TASKS)
    held_out = 2 * max(map(len, MEASURES.values()))
    return 2 * metrics * epochs + held_out * BLOCKS * (checkpoint_of(epochs) + 1)


def _measures(task: str, split: Split, balanced: bool) -> list[Measure]:
    """What a stack's `train` or `evaluate` gives."""
    if task == REGRESSION and split is Split.TRAIN:
        return [Measure.LOSS]
    return [measure for measure in MEASURES[task] if balanced or measure is not Measure.BALANCED_ACCURACY]


class _Record:
    """One split's metrics for all runs. `means` is (measures, runs, epochs); `sums` has one more axis, of blocks."""

    def __init__(self, stack: Trainable, split: Split, rows: EachRows, epochs: int, balanced: bool) -> None:
        runs, balanced = len(stack.rows), balanced and split.held_out
        self.measures = _measures(stack.recipe.architecture.task, split, balanced)
        self.split, self.counts = split, np.array([len(own) for own in for_each_run(rows, runs)])
        self.evaluate = stack.evaluator(rows, balanced) if split is not Split.TRAIN else None
        self.means = np.full((len(self.measures), runs, epochs), np.nan)
        checkpoints = checkpoint_of(epochs) + 1 if split.held_out else 0
        self.sums = np.zeros((len(self.measures), runs, checkpoints, BLOCKS), np.float32)

    def of(self, measure: Measure) -> np.ndarray:
        return self.means[self.measures.index(measure)]

    def measure(self, epoch: int, checkpoint: int, going: np.ndarray) -> None:
        """Sums are overwritten until their checkpoint is reached, so a run that ends early keeps its last."""
        if self.evaluate:
            sums = self.evaluate()
            self.means[:, :, epoch] = sums.sum(2) / self.counts
            if self.split.held_out:
                np.copyto(self.sums[:, :, checkpoint], sums, where=going[:, None])

    def metrics(self) -> dict[str, int]:
        """Each metric's name, and its place in `means` and `sums`."""
        own = [metric for metric in BY_EPOCH if metric.split is self.split and metric.measure in self.measures]
        return {metric.name: self.measures.index(metric.measure) for metric in own}


class _Gains:
    """For each run, the epoch at which the watched metric was best so far. Equal accuracies go by the loss."""

    def __init__(self, record: _Record, watch: Metric, halves: Halves | None) -> None:
        if watch.measure not in record.measures:  # There are no held-out rows to measure it on.
            watch = TRAIN_LOSS
        self.record, self.halves, self.best = record, halves, Best(len(record.counts))
        self.watched, self.loss = map(record.measures.index, (watch.measure, Measure.LOSS))
        self.sign = 1 if watch.lower_is_better else -1

    def note(self, epoch: int, checkpoint: int, going: np.ndarray) -> np.ndarray:
        """Which runs are now at their best."""
        if self.halves:
            sums = self.record.sums[:, :, checkpoint]
            self.halves.note(epoch, self.sign * sums[self.watched], sums[self.loss], going)
        means = self.record.means[:, :, epoch]
        return self.best.note(epoch, self.sign * means[self.watched], means[self.loss], going)


class _BlowUp:
    """Finds the runs whose last loss is far above both chance and their first, on a sample of the training rows."""

    def __init__(self, stack: Trainable) -> None:
        architecture, samples = stack.recipe.architecture, {rows: sample_of(rows) for rows in set(stack.rows)}
        each = [samples[rows] for rows in stack.rows]
        self.evaluate, self.count = stack.evaluator(each), len(each[0])
        self.comparable = architecture.loss.formula is None  # Any other training loss has a scale of its own.
        if architecture.task == REGRESSION:
            of_zeros = [np.square(rows.labels, dtype=float).mean() for rows in each]
        else:
            of_zeros = [math.log(architecture.outputs)] * len(each)
        self.limits, self.found = BLOW_UP * np.fmax(self._losses(), of_zeros), np.zeros(len(each), bool)

    def _losses(self) -> np.ndarray:
        return self.evaluate()[0].sum(1) / self.count

    def judge(self, ending: np.ndarray, train_losses: np.ndarray) -> None:
        self.found |= ending & ((train_losses if self.comparable else self._losses()) > self.limits)


@np.errstate(all="ignore")  # A diverging run is a result, not a warning.
def train(
    stack: Trainable,
    budget: Budget,
    validation: EachRows | None = None,
    test: EachRows | None = None,
    halves: Halves | None = None,
) -> list[History]:
    """Train, and evaluate after each epoch. The stack is left with the weights that each run hands on.

    With `keep_best`, `halves` is told how each epoch did on the validation rows.
    """
    runs, epochs = len(stack.rows), divide_up(budget.steps, stack.epoch_steps)
    memory.require(runs * metric_floats(epochs), f"the metrics of {epochs:,} epochs")
    task = stack.recipe.architecture.task
    if not budget.watch.applies_to(task):
        raise InputError(f"{budget.watch} is not measured in {task}")
    stack.plan(budget.steps)
    blow_up = _BlowUp(stack)
    measured = {Split.TRAIN: stack.rows, Split.VALIDATION: validation, Split.TEST: test}
    if budget.eval_train and task != REGRESSION:
        measured[Split.FULL_TRAIN] = stack.rows
    balanced = budget.balanced or budget.watch.measure is Measure.BALANCED_ACCURACY
    records = {split: _Record(stack, split, rows, epochs, balanced) for split, rows in measured.items() if rows}
    checked_losses = [record.of(Measure.LOSS) for split, record in records.items() if split is not Split.FULL_TRAIN]
    train_losses = records[Split.TRAIN].of(Measure.LOSS)
    gains = _Gains(records.get(budget.watch.split, records[Split.TRAIN]), budget.watch, halves)

    going, sound = np.ones(runs, bool), np.ones(runs, bool)
    lengths, sound_lengths, seconds = np.zeros(runs, int), np.zeros(runs, int), np.zeros(runs)
    for epoch in range(epochs):
        checkpoint = checkpoint_of(epoch + 1)
        steps, began = min(stack.epoch_steps, budget.steps - epoch * stack.epoch_steps), time.perf_counter()
        records[Split.TRAIN].means[:, :, epoch] = stack.train(steps)
        seconds += going * ((time.perf_counter() - began) / runs)
        for record in records.values():
            record.measure(epoch, checkpoint, going)
        sound = stack.finite(sound & going & np.isfinite(sum(losses[:, epoch] for losses in checked_losses)))
        lengths += going
        sound_lengths += sound
        if budget.keep_best or budget.patience:
            gained = gains.note(epoch, checkpoint, sound)
            wanted = gained if budget.keep_best else going
            if wanted.any() or epoch == 0:
                stack.remember(wanted)
        if epoch == epochs - 1:
            blow_up.judge(going, train_losses[:, epoch])
        elif budget.patience and (ending := going & (epoch - gains.best.epoch >= budget.patience)).any():
            blow_up.judge(ending, train_losses[:, epoch])
            going = going & ~ending
            if not going.any():
                break
    if budget.keep_best or budget.patience:
        stack.recall()

    histories = []
    for run, (length, sound_length) in enumerate(zip(lengths.tolist(), sound_lengths.tolist(), strict=True)):
        history = History(
            sums={},
            epochs=length,
            steps=min(budget.steps, length * stack.epoch_steps),
            seconds=float(seconds[run]),
            diverged=sound_length < length or bool(blow_up.found[run]),
            weights_epoch=int(gains.best.epoch[run]) + 1 if budget.keep_best else length,
        )
        for record in records.values():
            _hand_over(record, run, sound_length, history)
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
