"""`engine=textbook`: the baseline that article B measures against, float64 NumPy with new arrays at each step.

It shares only starting weights and row order with the engine, so it also checks the engine's results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from zerodl.backends.arrays import ArrayEngine
from zerodl.backends.tape import Recording
from zerodl.checks.errors import InputError
from zerodl.data.rows import BLOCKS, Rows
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import draw_weights
from zerodl.optimizers import settings_of, sgd
from zerodl.training.pool import EachRows, for_each_run
from zerodl.training.recipe import Recipe
from zerodl.training.run import Run
from zerodl.training.sampling import Sampler, epoch_steps
from zerodl.training.stack import Evaluator
from zerodl.training.starting import balanced_weights


class Textbook:
    """One run of a ReLU network with biases under plain SGD, with the methods of a `Stack`."""

    def __init__(
        self, recipe: Recipe, runs: Sequence[Run], rows: EachRows, checkpoint: Callable[[], None] = lambda: None
    ) -> None:
        architecture = recipe.architecture
        if recipe != Recipe(Architecture(architecture.sizes), sgd, recipe.batch_size, recipe.sampling):
            raise InputError("engine=textbook has only ReLU classifiers with biases under plain SGD")
        self.recipe, self.rows = recipe, for_each_run(rows, 1)
        (run,), (rows,) = runs, self.rows
        self.w = [w.astype(float) for w in draw_weights(architecture, run.init, run.seed, rows.x).values()]
        self.b = [np.zeros((1, w.shape[1])) for w in self.w]
        self.lr, self.checkpoint, self.steps_done = settings_of(recipe.rule, run.settings)["lr"], checkpoint, 0
        self.epoch_steps = epoch_steps(len(rows), recipe.batch_size)
        engine = ArrayEngine(Recording((), (), ()), 1)
        self.sampler = Sampler(recipe.sampling, engine, [run.seed], len(rows), recipe.batch_size)

    def _forward(self, x: np.ndarray, labels: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Each layer's input, the log-probabilities, and each row's loss and hit."""
        self.checkpoint()
        inputs = [x.astype(float)]
        for w, b in zip(self.w[:-1], self.b[:-1], strict=True):
            inputs.append(np.maximum(inputs[-1] @ w + b, 0))
        z = inputs[-1] @ self.w[-1] + self.b[-1]
        z = z - z.max(1, keepdims=True)
        log_p = z - np.log(np.exp(z).sum(1, keepdims=True))
        return inputs, log_p, np.array([-log_p[np.arange(len(z)), labels], z.argmax(1) == labels])

    def plan(self, steps: int) -> None:
        """It has no schedule."""

    def train(self, steps: int) -> np.ndarray:
        means, (rows,) = np.zeros((2, 1)), self.rows
        for picks in self.sampler.picks(self.steps_done, steps)[0]:
            labels = rows.labels[picks]
            inputs, log_p, scores = self._forward(rows.x[picks], labels)
            means += scores.mean(1, keepdims=True) / steps
            dy = (np.exp(log_p) - (labels[:, None] == np.arange(log_p.shape[1]))) / len(picks)
            for at in reversed(range(len(self.w))):
                dw, db = inputs[at].T @ dy, dy.sum(0)
                if at:
                    dy = (dy @ self.w[at].T) * (inputs[at] > 0)
                self.w[at], self.b[at] = self.w[at] - self.lr * dw, self.b[at] - self.lr * db
        self.steps_done += steps
        return means

    def evaluate(self, rows: Rows, balanced: bool = False) -> np.ndarray:
        parts = [slice(first, first + 1024) for first in range(0, len(rows), 1024)]
        scores = np.hstack([self._forward(rows.x[part], rows.labels[part])[2] for part in parts])
        if balanced:
            weights = balanced_weights(rows.labels, self.recipe.architecture.outputs)
            scores = np.vstack([scores, scores[1] * weights[rows.labels]])
        return np.array([[np.bincount(rows.block_of_each, score, BLOCKS)] for score in scores])

    def evaluator(self, rows: EachRows, balanced: bool = False) -> Evaluator:
        return lambda: self.evaluate(for_each_run(rows, 1)[0], balanced)

    def finite(self, among: np.ndarray) -> np.ndarray:
        return among & all(np.isfinite(array).all() for array in self.w + self.b)

    def remember(self, runs: np.ndarray) -> None:
        self._remembered = list(self.w), list(self.b)  # A step makes new arrays, so these stay as they are.

    def recall(self) -> None:
        self.w, self.b = self._remembered

    def weights(self) -> dict[str, np.ndarray]:
        pairs = enumerate(zip(self.w, self.b, strict=True), 1)
        return {
            f"affine{n}.{name}": array[None].astype(np.float32)
            for n, pair in pairs
            for name, array in zip("wb", pair, strict=True)
        }
