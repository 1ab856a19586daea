"""`Network`: one classifier on NumPy arrays, for use from Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from zerodl import activations, initializers, optimizers
from zerodl.backends import Backend
from zerodl.backends.ops import Immediate
from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.rows import Rows, as_features
from zerodl.networks.model import Architecture, Model, draw_weights
from zerodl.training.epochs import History, train
from zerodl.training.recipe import Recipe
from zerodl.training.stack import Run, Stack

T = TypeVar("T")
FLOATS_AT_ONCE = 1 << 20  # Bounds the memory of evaluating any number of rows.


def _look_up(key: str, choice: str | T, built_in: Mapping[str, T]) -> T:
    if not isinstance(choice, str):
        return choice
    if choice not in built_in:
        raise InputError(f"{key}={choice} is unknown; use {', '.join(built_in)}, or a function")
    return built_in[choice]


class Network:
    """A classifier of any depth. `sizes` runs from the input's width to the number of classes.

    Labels are class numbers from 0. `weights` maps names such as "affine1.w" to the live arrays.
    `sample` holds training rows for an initializer that looks at data, such as "lsuv".
    """

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        activation: str | activations.Activation = "relu",
        init: str | initializers.Initializer = "he",
        bias: bool = True,
        batch_norm: bool = False,
        dropout: float = 0.0,
        seed: int = 0,
        dtype: type = np.float32,
        sample: ArrayLike | None = None,
    ) -> None:
        activation = _look_up("activation", activation, activations.BUILT_IN)
        self.architecture = Architecture(tuple(sizes), activation, bias, batch_norm, dropout)
        memory.require(2 * sum(a * b for a, b in pairwise(map(int, sizes))), f"sizes={list(sizes)}")
        self.model = Model(self.architecture, Immediate(dtype))
        self.weights, self.seed, self.dtype, self._fits = self.model.weights, seed, dtype, 0
        init = _look_up("init", init, initializers.BUILT_IN)
        rows = None if sample is None else as_features(sample)
        for name, values in draw_weights(self.architecture, init, seed, rows).items():
            self.weights[name][...] = values

    def _scores(self, x: ArrayLike) -> Iterator[tuple[slice, np.ndarray]]:
        x = as_features(x, self.dtype)
        batch = max(32, FLOATS_AT_ONCE // sum(self.architecture.sizes))
        for first in range(0, len(x), batch):
            yield (part := slice(first, first + batch)), self.model.forward(x[part], training=False)

    def _labels(self, x: ArrayLike, labels: ArrayLike) -> np.ndarray:
        rows = Rows(x, labels)  # type: ignore[arg-type]
        rows.check_fits(self.architecture.sizes[0], self.architecture.sizes[-1])
        return rows.labels

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Each row's probability for each class."""
        odds = np.concatenate([np.exp(z - z.max(1, keepdims=True)) for _, z in self._scores(x)])
        return odds / odds.sum(1, keepdims=True)

    def predict_class(self, x: ArrayLike) -> np.ndarray:
        return np.concatenate([z.argmax(1) for _, z in self._scores(x)])

    def loss(self, x: ArrayLike, labels: ArrayLike) -> float:
        """Mean cross-entropy, with dropout off and batch norm on its running statistics."""
        labels = self._labels(x, labels)
        sums = (self.model.head.forward(z, labels[part]).sum(dtype=float) for part, z in self._scores(x))
        return float(sum(sums) / len(labels))

    def accuracy(self, x: ArrayLike, labels: ArrayLike) -> float:
        return float((self._labels(x, labels) == self.predict_class(x)).mean())

    def gradient(self, x: ArrayLike, labels: ArrayLike) -> dict[str, np.ndarray]:
        """The gradient of the mean loss for each parameter, with `x` as one training batch.

        As in any training pass, dropout is on and batch norm's running statistics move.
        """
        labels = self._labels(x, labels)
        self.model.head.forward(self.model.forward(x, training=True), labels)
        self.model.backward()
        return {name: parameter.gradient.copy() for name, parameter in self.model.parameters.items()}

    def fit(
        self,
        x: ArrayLike,
        labels: ArrayLike,
        *,
        epochs: int = 10,
        batch_size: int = 1,
        sampling: str = "replacement",
        optimizer: str | optimizers.Rule = "sgd",
        weight_decay: float = 0.0,
        validation: tuple[Any, Any] | None = None,
        device: str = "cpu",
        compile: bool = True,
        **settings: float,
    ) -> History:
        """Train on from the present weights, in float32. `settings` are the optimizer's, such as `lr`.

        Each call starts the optimizer's state afresh, and draws other rows than the call before.
        """
        if not isinstance(epochs, int | np.integer) or epochs < 1:
            raise InputError(f"epochs={epochs} must be a whole number, at least 1")
        for name, value in (("lr", settings.get("lr", 0)), ("weight_decay", weight_decay)):
            if not 0 <= value < np.inf:
                raise InputError(f"{name}={value} must be finite and not negative")
        rows, held_out = Rows(x, labels), Rows(*validation) if validation else None  # type: ignore[arg-type]
        if held_out:
            held_out.check_fits(self.architecture.sizes[0], self.architecture.sizes[-1])
        rule = _look_up("optimizer", optimizer, optimizers.BUILT_IN)
        recipe = Recipe(self.architecture, rule, batch_size, sampling, decays=bool(weight_decay))
        run = Run(self.seed + (self._fits << 64), settings=settings, weight_decay=weight_decay, weights=self.weights)
        stack = Stack(recipe, [run], rows, Backend(device, compile))
        (history,) = train(stack, epochs * stack.epoch_steps, self.architecture.sizes[-1], rows, held_out)
        for name, values in stack.weights().items():
            self.weights[name][...] = values[0]
        self._fits += 1
        return history
