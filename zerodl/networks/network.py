"""`Network`: one network on NumPy arrays, for use from Python."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zerodl import activations, initializers, losses, nets, optimizers, schedules
from zerodl.backends import Backend
from zerodl.backends.ops import Immediate
from zerodl.checks import memory
from zerodl.checks.dynamic import Setting, Tabular
from zerodl.checks.errors import InputError
from zerodl.checks.values import as_tuple, is_number, joined, plain, require
from zerodl.data.rows import Rows, as_features
from zerodl.networks import compiled
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import Model, draw_weights
from zerodl.networks.weights import Weights
from zerodl.networks.written import check_written
from zerodl.specs.config import KEYS, ClassWeight, checked
from zerodl.specs.metrics import REGRESSION
from zerodl.specs.settings import defaults
from zerodl.specs.shapes import Shape, in_words, width_of
from zerodl.training.epochs import Budget, train
from zerodl.training.history import History
from zerodl.training.preparing import setup
from zerodl.training.run import ANY_SEED
from zerodl.training.stack import Stack

FLOATS_AT_ONCE = 1 << 20  # Bounds the memory of evaluating any number of rows.
LEAST_BATCH = 32


def flat_rows(x: Tabular, shape: Shape) -> Tabular:
    """Images or sequences of this `shape` as rows. A single channel needs no axis."""
    if len(shape) == 1 or not hasattr(x, "ndim") or x.ndim <= 2:
        return x
    if shape not in (x.shape[1:], (*x.shape[1:], 1)):
        raise InputError(f"x has shape {x.shape}, but the network takes {in_words(shape)}, channels last")
    return x.reshape(len(x), width_of(shape))


def rows_for(architecture: Architecture, x: Tabular, labels: Tabular) -> Rows:
    x = flat_rows(x, architecture.shape)
    rows = Rows.of_targets(x, labels) if architecture.task == REGRESSION else Rows(x, labels)
    rows.check_fits(architecture.inputs, architecture.outputs, architecture.task)
    return rows


def _is_layer(item: object) -> bool:
    return not is_number(item) and not isinstance(item, str | bool | None)


def _is_shape(item: object) -> bool:
    return isinstance(item, tuple | list) and bool(item) and all(map(is_number, item))


def _architecture(
    sizes: Sequence[int | Shape | nets.LayerTree] | Architecture,
    loss: losses.Choice,
    task: str | None,
    options: dict[str, Setting],
) -> Architecture:
    """`options` are those of `nets.mlp` that were given."""
    items = as_tuple(plain(sizes))
    if not any(map(_is_layer, items)):
        return Architecture(items, **options, loss=loss, task=task)
    if options:
        raise InputError(f"{joined(options)} can be set only with sizes; layers and an Architecture say it themselves")
    if isinstance(sizes, Architecture):
        return sizes if loss is None and task is None else Architecture.of(sizes.shape, sizes.layers, loss, task)
    if _is_layer(items[0]) and not _is_shape(items[0]):
        raise InputError("a network's list starts with the input's width, as in [4, 8, 3] or [4, nets.Affine(3)]")
    return Architecture.of(items[0], items[1:], loss, task)


class Network:
    """`sizes` runs from the input's width to the output's, and makes `nets.mlp`. In its place may stand the input's
    width followed by layers of `nets`, as in [4, nets.Affine(8), "relu", nets.Affine(3)], or an `Architecture`.
    For convolutions, the width gives way to (length, channels) or (height, width, channels), and rows may then be given
    in that shape too.

    `loss` is a name or a function. For a function, `task` says whether it is for "classification" or "regression".
    Labels are class numbers from 0, or for regression targets (rows, outputs), which are used as they are.
    `weights` maps names such as "affine1.w" to the live arrays.
    `sample` holds training rows for an initializer that looks at data, such as "lsuv".
    Threads may share a network: its layers reuse their buffers, so calls take turns.
    """

    def __init__(
        self,
        sizes: Sequence[int | Shape | nets.LayerTree] | Architecture,
        *,
        activation: activations.Choice = "relu",
        init: str | initializers.Initializer = "he",
        bias: bool = True,
        batch_norm: bool = False,
        layer_norm: bool = False,
        dropout: float = 0.0,
        loss: losses.Choice = None,
        task: str | None = None,
        seed: int = 0,
        dtype: type = np.float32,
        sample: ArrayLike | None = None,
    ) -> None:
        options = {"activation": activation, "bias": bias, "dropout": dropout}
        options |= {"batch_norm": batch_norm, "layer_norm": layer_norm}
        given = {name: value for name, value in options.items() if value != defaults(nets.mlp)[name]}
        self.architecture, self.dtype = _architecture(sizes, loss, task, given), dtype
        self.seed, self._fits = require("seed", seed, ANY_SEED), 0
        memory.require(2 * self.architecture.weight_count, f"sizes={list(self.architecture.sizes)}")
        self._build()
        rows = None if sample is None else as_features(flat_rows(sample, self.architecture.shape))
        self.weights.update(draw_weights(self.architecture, initializers.chosen(init), self.seed, rows))

    def _build(self) -> None:
        self.model, self._turn = Model(self.architecture, Immediate(self.dtype)), threading.RLock()

    @property
    def weights(self) -> Weights:
        return Weights(self.model.weights)

    @weights.setter
    def weights(self, given: Mapping[str, ArrayLike]) -> None:
        self.weights.update(given)

    def __getstate__(self) -> dict[str, object]:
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

    def _features(self, x: ArrayLike) -> np.ndarray:
        return as_features(flat_rows(x, self.architecture.shape), self.dtype)

    def _scores(self, x: ArrayLike, compile: bool = False) -> Iterator[tuple[slice, np.ndarray]]:
        """A batch at a time. The caller holds the turn, and is done with each batch before it asks for the next."""
        x = self._features(x)
        if x.shape[1] != self.architecture.inputs:
            raise InputError(f"x has {x.shape[1]} features, but the network takes {self.architecture.inputs}")
        if x.dtype == np.float32 and (compile or compiled.pays(self.architecture, len(x))):
            yield slice(None), compiled.scores(self.architecture, self.model.weights, x)
            return
        batch = max(LEAST_BATCH, FLOATS_AT_ONCE // self.architecture.row_floats)
        for first in range(0, len(x), batch):
            part = slice(first, first + batch)
            yield part, self.model.forward(x[part], training=False)

    def _table(self, x: Tabular, labels: Tabular) -> np.ndarray:
        return self.model.head.table(rows_for(self.architecture, x, labels), training=True)

    def predict(self, x: ArrayLike, compile: bool = False) -> np.ndarray:
        """Each row's probability for each class, or for regression its targets, as (rows, outputs).

        Many rows go through the compiled kernels. With `compile`, so do few.
        """
        with self._turn:
            return np.concatenate([self.architecture.loss.predict(scores) for _, scores in self._scores(x, compile)])

    def predict_class(self, x: ArrayLike) -> np.ndarray:
        if self.architecture.task == REGRESSION:
            raise InputError("a network for regression has no classes and no accuracy; use predict or loss")
        with self._turn:
            return np.concatenate([scores.argmax(1) for _, scores in self._scores(x)])

    def loss(self, x: ArrayLike, labels: ArrayLike) -> float:
        """The mean of the network's loss, with dropout off and batch norm on its running statistics.

        That is another function than the one which `gradient` derives; `check_gradients` compares like with like.
        """
        table, head = self._table(x, labels), self.model.head
        with self._turn:
            sums = [head.forward(z, table[part])[0].mean(dtype=float) * len(z) for part, z in self._scores(x)]
        return float(sum(sums) / len(table))

    def accuracy(self, x: ArrayLike, labels: ArrayLike) -> float:
        return float((self.predict_class(x) == rows_for(self.architecture, x, labels).labels).mean())

    def gradient(self, x: ArrayLike, labels: ArrayLike) -> dict[str, np.ndarray]:
        """The gradient of the mean loss for each parameter, with `x` as one training batch.

        As in any training pass, dropout is on and batch norm's running statistics move.
        """
        table = self._table(x, labels)
        check_written(self.architecture)
        with self._turn:
            self.model.losses(self._features(x), table, training=True)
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
        weight_decay: float | None = None,
        schedule: str | schedules.Schedule = "constant",
        schedule_settings: Mapping[str, float] | None = None,
        warmup: float = 0.0,
        rates: Mapping[str, float] | None = None,
        clip_norm: float | None = None,
        label_smoothing: float = 0.0,
        label_noise: float = 0.0,
        class_weight: ClassWeight = None,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
        balanced: bool = False,
        device: str = KEYS["device"].default,
        compile: bool = KEYS["compile"].default,
        **settings: float,
    ) -> History:
        """Train on from the present weights, in float32. `settings` are the optimizer's, such as `lr`, and the other
        options are `setup`'s. With `balanced`, balanced accuracy is measured on the `validation` rows too.

        Each call starts the optimizer's state and the schedule afresh, and draws other rows than the call before.
        """
        epochs, rows = checked("epochs", epochs), rows_for(self.architecture, x, labels)
        held_out = None if validation is None else rows_for(self.architecture, *validation)
        with self._turn:
            recipe, run = setup(
                self.architecture,
                optimizer=optimizer,
                settings=settings,
                batch_size=batch_size,
                sampling=sampling,
                seed=self.seed + (self._fits << 64),
                weights=self.weights,
                weight_decay=weight_decay,
                schedule=schedule,
                schedule_settings=schedule_settings,
                warmup=warmup,
                rates=rates,
                clip_norm=clip_norm,
                label_smoothing=label_smoothing,
                label_noise=label_noise,
                class_weight=class_weight,
            )
            stack = Stack(recipe, [run], rows, Backend(device, compile))
            (history,) = train(stack, Budget(epochs * stack.epoch_steps, balanced=balanced), held_out)
            self.weights = {name: values[0] for name, values in stack.weights().items()}
            self._fits += 1
        return history
