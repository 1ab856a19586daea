"""Losses: what training minimizes.

A loss is a function of a batch's outputs and targets, both (batch, outputs), in the style of a layer's forward pass.
For classes, a row's target is 1 at its label and 0 elsewhere, or that smoothed. It gives a number for each row or for
each output, which are averaged, or one for the whole batch. Keyword-only parameters are its settings.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from zerodl.autodiff.matrix import Matrix, no_gradient, stand_ins, tracing
from zerodl.autodiff.structure import BATCH, shown
from zerodl.backends.formulas import Formula, as_float, formula_of
from zerodl.backends.operands import FormulaFunction, Operand
from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.checks.values import function_for, one_of, require
from zerodl.specs.metrics import CLASSIFICATION, REGRESSION, TASKS
from zerodl.specs.pieces import is_built_in, name_of
from zerodl.specs.settings import settings_for


def log_softmax(scores: Operand) -> Operand:
    """The logarithm of each class's probability."""
    shifted = scores - no_gradient(scores.max(axis=1, keepdims=True))  # The shift cancels, and keeps exp finite.
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def cross_entropy(scores: Operand, targets: Operand) -> Operand:
    """The scores are the logarithms of the classes' odds. Training runs the primitive `softmax_loss` in its place."""
    return -(targets * log_softmax(scores)).sum(axis=1)


def mse(outputs: Operand, targets: Operand) -> Operand:
    """The squared error."""
    return (outputs - targets) ** 2


def huber(outputs: Operand, targets: Operand, *, delta: float = 1.0) -> Operand:
    """Half the squared error up to `delta`, and a straight line beyond it, so that outliers weigh less."""
    error = outputs - targets
    return np.where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


BUILT_IN: dict[str, FormulaFunction] = {loss.__name__: loss for loss in (cross_entropy, mse, huber)}


@dataclass(frozen=True)
class Loss:
    """A loss as plain data. `formula` gives each row's loss, or the batch's, for a network with this many `outputs`.

    Cross-entropy needs neither.
    """

    name: str
    task: str
    formula: Formula | None = None
    outputs: int | None = None

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        """Each row's probability for each class, or its targets."""
        if self.task == REGRESSION:
            return outputs.copy()
        odds = np.exp(outputs - outputs.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)


CROSS_ENTROPY = Loss("cross_entropy", CLASSIFICATION)
Choice = str | Loss | FormulaFunction | None


def _traced(function: FormulaFunction, outputs: int, settings: Mapping[str, Setting]) -> Formula:
    with tracing(f"the loss {name_of(function)}"):
        loss = function(*stand_ins([(BATCH, outputs)] * 2), **settings)
        if not isinstance(loss, Matrix):
            raise InputError(f"it must return an array that is computed from its arguments, not {type(loss).__name__}")
        if loss.upright.extent[0] not in (1, BATCH):
            raise InputError(f"it must give a number for each row, but gives the shape {shown(loss.dims)}")
        return formula_of([as_float(Matrix(loss.upright).mean(axis=1, keepdims=True).value)])


def _task_of(function: FormulaFunction, task: str | None) -> str:
    if task is None and not is_built_in(function):
        raise InputError(f"say what the loss {name_of(function)} is for, with task='regression' or 'classification'")
    if task is None:
        return CLASSIFICATION if function is cross_entropy else REGRESSION
    if function is cross_entropy and task == REGRESSION:
        raise InputError("loss=cross_entropy is for classes; for regression use mse or huber")
    return task


def chosen(
    choice: Choice, outputs: int, task: str | None = None, settings: Mapping[str, Setting] | None = None
) -> Loss:
    """From a name or a function, for a network with this many `outputs`. None is the `task`'s usual loss."""
    if isinstance(choice, Loss):
        if choice.outputs not in (None, outputs) or task not in (None, choice.task):
            raise InputError(f"the loss {choice.name} was made for another task or number of outputs")
        return choice
    if task is not None:
        task = require("task", task, one_of(*TASKS))
    if choice is None:
        choice = mse if task == REGRESSION else cross_entropy
    function = function_for("loss", choice, BUILT_IN)
    if isinstance(function, partial) and function.func in BUILT_IN.values():
        settings = {**function.keywords, **(settings or {})}
        function = function.func
    task, settings = _task_of(function, task), settings or {}
    if function in BUILT_IN.values():
        settings = settings_for("loss", function, settings)
    if function is cross_entropy:
        return CROSS_ENTROPY
    return Loss(name_of(function), task, _traced(function, outputs, settings), outputs)
