"""Where a network's outputs meet the labels: the loss and its gradient in training, and the scores in evaluation.

A head reads a `table` of float32 with a row for each row of data. In a filler row, every column is -1.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from zerodl.autodiff.structure import BATCH, replayed
from zerodl.backends.operands import Operand
from zerodl.backends.ops import COUNT, Buffer, Ops
from zerodl.checks.errors import InputError
from zerodl.data.rows import Rows
from zerodl.layers import Layer, SoftmaxWithLoss
from zerodl.layers.counting import SPAN, random_number
from zerodl.layers.traced import Passes, Runner
from zerodl.losses import Loss
from zerodl.specs.metrics import REGRESSION


class Labelling(NamedTuple):
    """Which treatments of the training labels the step has a place for."""

    smooths: bool = False
    redraws: bool = False
    weighs: bool = False


class _Objective(Runner):
    """A traced loss. It is only ever run on training batches, so it may take means over the batch as it likes."""

    def __init__(self, loss: Loss, outputs: int, weighs: bool, ops: Ops) -> None:
        assert loss.formula
        extents = ((BATCH, outputs),) * 2
        self.by_row = replayed(loss.formula, extents)[loss.formula.outputs[0]].extent[0] == BATCH
        if weighs and not self.by_row:
            raise InputError(f"class_weight needs a loss for each row, but {loss.name} gives one for the whole batch")
        super().__init__(Passes(f"the loss {loss.name}", extents, (BATCH if weighs else 1, 1), loss.formula), ops)

    def forward(self, outputs: Buffer, targets: Buffer) -> Buffer:
        self.start([outputs, targets])
        return self.output()

    def backward(self, weights: Buffer | None) -> Buffer:
        """The gradient of the batch's mean loss, in which rows have these `weights`."""
        dy = self.number(1 / self.batch if self.by_row else 1)
        if weights is not None:
            dy = self.ops.map(operator.mul, weights, dy, out=self.buffer("dy", weights.shape))
        return self.gradients(dy, {0: None})[0]


def _redrawn(label: Operand, row: Operand, key: Operand, threshold: Operand, classes: Operand) -> Operand:
    drawn = np.minimum(np.floor(random_number(row, key, np.ones_like(key)) * (classes / SPAN)), classes - 1)
    return np.where(_lot(row, key) < threshold, drawn, label)


def _lot(row: Operand, key: Operand) -> Operand:
    """The rows with the lowest lots get a new label."""
    return random_number(row, key, np.zeros_like(key))


def _smoothed(hot: Operand, smoothing: Operand, share: Operand) -> Operand:
    return hot + smoothing * (share - hot)


def _ranked(z: Operand, top: Operand, number: Operand) -> Operand:
    return np.where(z == top, -number, -SPAN)


class ClassHead(Layer):
    """The table has the label, and for label noise also the row's number.

    Evaluation gives each row's plain cross-entropy and whether it is a hit, whatever training minimizes.
    """

    score_width = 1

    def __init__(self, loss: Loss, classes: int, labelling: Labelling, ops: Ops) -> None:
        super().__init__(ops)
        self.classes, self.labelling, self.softmax = classes, labelling, SoftmaxWithLoss(ops)
        self.objective = _Objective(loss, classes, labelling.weighs, ops) if loss.formula else None
        # Numbers that each run sets for itself.
        if labelling.smooths:
            self.smoothing = ops.buffer((1, 1), 0)
        if labelling.redraws:
            self.key, self.threshold = ops.buffer((1, 1), 0), ops.buffer((1, 1), 0)
        if labelling.weighs:
            self.class_weights = ops.buffer((1, classes), 1)

    def table_width(self, training: bool) -> int:
        return 2 if training and self.labelling.redraws else 1

    def table(self, rows: Rows, training: bool) -> np.ndarray:
        columns = [rows.labels]
        if self.table_width(training) == 2:
            columns.append(np.arange(len(rows)) % SPAN)
        return np.stack(columns, 1, dtype=np.float32)

    def noise(self, rows: Rows, key: int, share: float) -> tuple[float, np.ndarray]:
        """The `threshold` under which this `share` of the rows is redrawn, and the labels that training then sees."""
        numbers, keys = np.arange(len(rows)) % SPAN, np.array([key], np.float32)
        threshold = np.append(np.sort(_lot(numbers, keys)), SPAN)[round(share * len(rows))]
        return float(threshold), _redrawn(rows.labels, numbers, keys, threshold, np.float32(self.classes)).astype(int)

    def _labels(self, table: Buffer) -> Buffer:
        if not self.labelling.redraws:
            return table
        column = table.shape[0], 1
        label, row = (self.ops.columns([table], [(at, at + 1)], self.buffer(f"column {at}", column)) for at in (0, 1))
        inputs = label, row, self.key, self.threshold, self.number(self.classes)
        return self.ops.map(_redrawn, *inputs, out=self.buffer("labels", column))

    def _hot(self, labels: Buffer) -> Buffer:
        """1 at each row's label, and 0 elsewhere."""
        out = self.buffer("hot", (labels.shape[0], self.classes))
        return self.ops.map(operator.eq, labels, self.filled((1, self.classes), COUNT), out=out)

    def _smooth(self, hot: Buffer) -> Buffer:
        inputs = hot, self.smoothing, self.number(1 / self.classes)
        return self.ops.map(_smoothed, *inputs, out=self.buffer("targets", hot.shape))

    def _hits(self, z: Buffer, labels: Buffer) -> Buffer:
        """As `softmax_loss` counts them, at a fraction of its cost: of equal scores, the first wins."""
        top = self.ops.row_max(z, self.buffer("top", labels.shape))
        ranks = self.ops.map(_ranked, z, top, self.filled((1, self.classes), COUNT), out=self.buffer("ranks", z.shape))
        first = self.ops.row_max(ranks, self.buffer("first", labels.shape))
        return self.ops.map(lambda first, label: first + label == 0, first, labels, out=self.buffer("hits", top.shape))

    def forward(self, z: Buffer, table: Buffer) -> tuple[Buffer, Buffer]:
        """Each row's training loss, and whether it is a hit."""
        labels = self._labels(table)
        smooths, weighs = self.labelling.smooths, self.labelling.weighs
        if self.objective:
            hits, hot = self._hits(z, labels), self._hot(labels)
            losses = self.objective.forward(z, self._smooth(hot) if smooths else hot)
        else:
            losses, hits = self.score(z, labels)
            self.dz = self.softmax.backward()
            hot = self._hot(labels) if smooths or weighs else None
            if smooths:
                losses = self._against(self._smooth(hot), hot, z, losses)
        self.weights = None
        if weighs:
            own = self.ops.map(operator.mul, hot, self.class_weights, out=self.buffer("own weight", z.shape))
            self.weights = self.ops.row_sums(own, self.buffer("weights", labels.shape))
            losses = self.ops.map(operator.mul, losses, self.weights, out=self.buffer("weighted", labels.shape))
        return losses, hits

    def _against(self, targets: Buffer, hot: Buffer, z: Buffer, losses: Buffer) -> Buffer:
        """Cross-entropy is linear in the targets. So that against the label alone, and its gradient, need only
        a correction for the difference."""

        def correct(targets: Operand, hot: Operand, z: Operand, dz: Operand, share: Operand) -> Operand:
            return (hot - targets) * z, dz + (hot - targets) * share

        terms, dz = self.buffer("terms", z.shape), self.buffer("corrected dz", z.shape)
        _, self.dz = self.ops.map(correct, targets, hot, z, self.dz, self.number(1 / z.shape[0]), out=(terms, dz))
        correction = self.ops.row_sums(terms, self.buffer("correction", losses.shape))
        return self.ops.map(operator.add, losses, correction, out=self.buffer("corrected", losses.shape))

    def backward(self) -> Buffer:
        """The gradient of the batch's mean loss."""
        if self.objective:
            return self.objective.backward(self.weights)
        if self.weights is None:
            return self.dz
        return self.ops.map(operator.mul, self.dz, self.weights, out=self.buffer("weighted dz", self.dz.shape))

    def score(self, z: Buffer, table: Buffer) -> tuple[Buffer, Buffer]:
        return self.softmax.forward(z, table), self.softmax.hits


def _errors(y: Operand, targets: Operand, mark: Operand) -> Operand:
    error = np.where(mark < 0, 0, y - targets)
    return error * error, abs(error)


class TargetHead(Layer):
    """The table has the targets. In evaluation a column of zeros follows, which tells real rows from fillers.

    Evaluation gives each row's squared and absolute error for each target, whatever training minimizes.
    """

    def __init__(self, loss: Loss, targets: int, ops: Ops) -> None:
        super().__init__(ops)
        self.score_width, self.objective = targets, _Objective(loss, targets, False, ops)

    def table_width(self, training: bool) -> int:
        return self.score_width if training else self.score_width + 1

    def table(self, rows: Rows, training: bool) -> np.ndarray:
        return rows.labels if training else np.pad(rows.labels, ((0, 0), (0, 1)))

    def forward(self, y: Buffer, table: Buffer) -> tuple[Buffer, Buffer]:
        """Each row's training loss, and no hits."""
        return self.objective.forward(y, self.rows(table, self.score_width)), self.number(0)

    def backward(self) -> Buffer:
        return self.objective.backward(None)

    def score(self, y: Buffer, table: Buffer) -> tuple[Buffer, Buffer]:
        count = self.score_width
        targets = self.ops.columns([table], [(0, count)], self.buffer("targets", y.shape))
        mark = self.ops.columns([table], [(count, count + 1)], self.buffer("mark", (y.shape[0], 1)))
        out = self.buffer("squared", y.shape), self.buffer("absolute", y.shape)
        return self.ops.map(_errors, y, targets, mark, out=out)


Head = ClassHead | TargetHead


def head_for(loss: Loss, outputs: int, labelling: Labelling, ops: Ops) -> Head:
    return TargetHead(loss, outputs, ops) if loss.task == REGRESSION else ClassHead(loss, outputs, labelling, ops)
