"""`Network`: one classifier on NumPy arrays, for use from Python."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zerodl import activations, initializers, optimizers
from zerodl.backends import Backend
from zerodl.backends.ops import Immediate
from zerodl.checks import memory
from zerodl.checks.values import require
from zerodl.data.rows import Rows, as_features
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import Model, draw_weights
from zerodl.networks.weights import Weights
from zerodl.specs.config import KEYS, checked
from zerodl.training.epochs import Budget, train
from zerodl.training.history import History
from zerodl.training.recipe import Recipe
from zerodl.training.stack import ANY_SEED, Run, Stack

FLOATS_AT_ONCE = 1 << 20  # Bounds the memory of evaluating any number of rows.


class Network:
    """A classifier of any depth. `sizes` runs from the input's width to the number of classes.

    Labels are class numbers from 0. `weights` maps names such as "affine1.w" to the live arrays.
    `sample` holds training rows for an initializer that looks at data, such as "lsuv".
    Threads may share a network: its layers reuse their buffers, so calls take turns.
    """

    def __init__(
        self,
        sizes: Sequence[int] | Architecture,
        *,
        activation: activations.Choice = "relu",
        init: str | initializers.Initializer = "he",
        bias: bool = True,
        batch_norm: bool = False,
        dropout: float = 0.0,
        seed: int = 0,
        dtype: type = np.float32,
        sample: ArrayLike | None = None,
    ) -> None:
        if not isinstance(sizes, Architecture):
            sizes = Architecture(sizes, activation, bias, batch_norm, dropout)
        self.architecture, self.dtype = sizes, dtype
        self.seed, self._fits = require("seed", seed, ANY_SEED), 0
        memory.require(2 * self.architecture.weight_count, f"sizes={list(self.architecture.sizes)}")
        self._build()
        rows = None if sample is None else as_features(sample)
        self.weights.update(draw_weights(self.architecture, initializers.chosen(init), self.seed, rows))

    def _build(self) -> None:
        self.model, self._turn = Model(self.architecture, Immediate(self.dtype)), threading.RLock()

    @property
    def weights(self) -> Weights:
        return Weights(self.model.weights)

    @weights.setter
    def weights(self, given: Mapping[str, ArrayLike]) -> None:
        self.weights.update(given)

    def __getstate__(self) -> dict[str, Any]:
        """For pickling and copying. The layers' buffers are not worth keeping, and a lock cannot be kept."""
        with self._turn:
            state = vars(self) | {"weights": self.weights.copy()}
        del state["model"], state["_turn"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        weights = state.pop("weights")
        vars(self).update(state)
        self._build()
        self.weights = weights

    def _scores(self, x: ArrayLike) -> Iterator[tuple[slice, np.ndarray]]:
        """A batch at a time. The caller holds the turn, and is done with each batch before it asks for the next."""
        x = as_features(x, self.dtype)
        batch = max(32, FLOATS_AT_ONCE // sum(self.architecture.sizes))
        for first in range(0, len(x), batch):
            part = slice(first, first + batch)
            yield part, self.model.forward(x[part], training=False)

    def _rows(self, x: Any, labels: Any) -> Rows:
        rows = Rows(x, labels)
        rows.check_fits(self.architecture.inputs, self.architecture.outputs)
        return rows

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Each row's probability for each class."""
        with self._turn:
            return np.concatenate([self.architecture.loss.predict(scores) for _, scores in self._scores(x)])

    def predict_class(self, x: ArrayLike) -> np.ndarray:
        with self._turn:
            return np.concatenate([scores.argmax(1) for _, scores in self._scores(x)])

    def loss(self, x: ArrayLike, labels: ArrayLike) -> float:
        """Mean cross-entropy, with dropout off and batch norm on its running statistics."""
        labels = self._rows(x, labels).labels
        with self._turn:
            sums = [self.model.head.forward(scores, labels[part]).sum(dtype=float) for part, scores in self._scores(x)]
        return float(sum(sums) / len(labels))

    def accuracy(self, x: ArrayLike, labels: ArrayLike) -> float:
        return float((self._rows(x, labels).labels == self.predict_class(x)).mean())

    def gradient(self, x: ArrayLike, labels: ArrayLike) -> dict[str, np.ndarray]:
        """The gradient of the mean loss for each parameter, with `x` as one training batch.

        As in any training pass, dropout is on and batch norm's running statistics move.
        """
        labels = self._rows(x, labels).labels
        with self._turn:
            self.model.head.forward(self.model.forward(x, training=True), labels)
            self.model.backward()
            return {name: parameter.gradient.copy() for name, parameter in self.model.parameters.items()}

    def fit(
        self,
        x: ArrayLike,
        labels: ArrayLike,
        *,
        epochs: int = KEYS["epochs"].default,
        batch_size: int = 1,
        sampling: str = KEYS["sampling"].default,
        optimizer: str | optimizers.Rule = "sgd",
        weight_decay: float = KEYS["weight_decay"].default,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
        device: str = KEYS["device"].default,
        compile: bool = KEYS["compile"].default,
        **settings: float,
    ) -> History:
        """Train on from the present weights, in float32. `settings` are the optimizer's, such as `lr`.

        Each call starts the optimizer's state afresh, and draws other rows than the call before.
        """
        epochs, weight_decay = checked("epochs", epochs), checked("weight_decay", weight_decay)
        rows = self._rows(x, labels)
        held_out = None if validation is None else self._rows(*validation)
        recipe = Recipe(self.architecture, optimizers.chosen(optimizer), batch_size, sampling, weight_decay > 0)
        with self._turn:
            seed = self.seed + (self._fits << 64)
            run = Run(seed, settings=settings, weight_decay=weight_decay, weights=self.weights)
            stack = Stack(recipe, [run], rows, Backend(device, compile))
            (history,) = train(stack, Budget(epochs * stack.epoch_steps), held_out)
            self.weights = {name: values[0] for name, values in stack.weights().items()}
            self._fits += 1
        return history
