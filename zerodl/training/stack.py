"""A stack: runs that share a recipe and train together, each with its own seed, weights and rates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from zerodl import initializers, optimizers
from zerodl.backends import Backend
from zerodl.backends.engine import Replay
from zerodl.backends.ops import first_content
from zerodl.backends.tape import Step, View
from zerodl.checks.errors import InputError
from zerodl.data.rows import Rows
from zerodl.layers import Dropout
from zerodl.networks.model import DROPOUT, draw_weights, stream_keys
from zerodl.training.recipe import Recipe, Tally, record
from zerodl.training.sampling import Sampler, epoch_steps

GROUPS = 32  # Evaluation sums row i into group i % GROUPS, which shows how much a score owes to the rows.


@dataclass(frozen=True)
class Run:
    """`settings` are the optimizer's, such as `lr`. Given `weights` replace the initializer's."""

    seed: int = 0
    init: initializers.Initializer = initializers.he
    settings: Mapping[str, float] = field(default_factory=dict)
    weight_decay: float = 0.0
    weights: Mapping[str, np.ndarray] | None = None


class Stack:
    """`checkpoint` is called between pieces of work that take a fraction of a second; it may raise."""

    def __init__(
        self,
        recipe: Recipe,
        runs: Sequence[Run],
        rows: Rows,
        backend: Backend = Backend(),
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        engine = backend.engine()
        self.recipe, self.checkpoint, self.steps_done = recipe, checkpoint, 0
        self.recorded = record(recipe, engine.evaluation_batch(recipe.architecture.sizes))
        self.engine = engine(self.recorded.recording, len(runs))
        self.epoch_steps = epoch_steps(len(rows), recipe.batch_size)
        self.sampler = Sampler(recipe.sampling, self.engine, [run.seed for run in runs], len(rows), recipe.batch_size)
        self._train = self._bind(self.recorded.recording.train, rows)
        self._evaluators: dict[Rows, Replay] = {}
        self._start(runs, rows)
        self.sampler.picks(0, 1)  # Compiles the drawing, off the clock.
        self.engine.synchronize()

    def _bind(self, step: Step, rows: Rows) -> Replay:
        rows.check_fits(self.recipe.architecture.sizes[0], self.recipe.architecture.sizes[-1])
        return self.engine.bind(step, rows.x, rows.labels)

    def _start(self, runs: Sequence[Run], rows: Rows) -> None:
        model, optimizer = self.recorded.model, self.recorded.optimizer

        def write(view: View, values: Sequence[object]) -> None:
            self.engine.write(view, np.array(values, np.float32).reshape(len(runs), *view.shape))

        for view in self.recorded.recording.state:
            if view.fill:
                self.engine.write(view, first_content(view.shape, view.fill))
        weights = [run.weights or draw_weights(self.recipe.architecture, run.init, run.seed, rows.x) for run in runs]
        for name in {name for own in weights for name in own}:
            if name not in model.weights or any(
                np.shape(own.get(name, ())) != model.weights[name].shape for own in weights
            ):
                raise InputError(f"weights[{name!r}] must be given for every run, in the shape that the network has")
            write(model.weights[name], [own[name] for own in weights])
        settings = [optimizers.settings_of(self.recipe.rule, dict(run.settings)) for run in runs]
        for name in settings[0]:
            write(optimizer.settings[name], [own[name] for own in settings])
        if optimizer.weight_decay is not None:
            write(optimizer.weight_decay, [run.weight_decay for run in runs])
        elif any(run.weight_decay for run in runs):
            raise InputError("a run with weight_decay needs a recipe with decays=True")
        dropouts = [layer for layer in model.layers.values() if isinstance(layer, Dropout)]
        for at, layer in enumerate(dropouts):
            write(layer.key, [stream_keys(run.seed, DROPOUT, at + 1)[at] >> 40 for run in runs])

    def _steps_at_once(self, step: Step) -> int:
        work = self.engine.runs * sum(op.work for op in step) + self.engine.step_overhead * len(step)
        picks = self.engine.runs * step[0].outputs[0].rows
        return max(1, min(self.engine.work_at_once // work, self.engine.picks_at_once // picks))

    def _drain(self, tally: Tally) -> np.ndarray:
        """Take the sums of loss and hits out of a tally, as (2, runs, batch)."""
        loss, error, hits = (self.engine.to_host(self.engine.read(view))[..., 0].astype(float) for view in tally)
        for view in tally:
            self.engine.write(view, 0)
        with np.errstate(invalid="ignore"):
            return np.ascontiguousarray([loss - error, hits])

    def train(self, steps: int) -> np.ndarray:
        """Take `steps` more steps. Returns mean loss and accuracy over them, as (2, runs)."""
        end, at_once = self.steps_done + steps, self._steps_at_once(self.recorded.recording.train)
        sums = np.zeros((2, self.engine.runs))
        while self.steps_done < end:
            self.checkpoint()
            # A float32 tally counts hits exactly up to 2**24, so it is emptied well before.
            room = min(end - self.steps_done, -self.steps_done % (1 << 23) or 1 << 23)
            count = min(room, at_once, self.epoch_steps - self.steps_done % self.epoch_steps)
            self._train(self.sampler.picks(self.steps_done, count))
            self.steps_done += count
            if count == at_once:  # Or a GPU's queue would grow past what Ctrl-C can wait for.
                self.engine.synchronize()
            if count == room:
                sums += self._drain(self.recorded.train_tally).sum(2)
        return sums / (steps * self.recipe.batch_size)

    def evaluate(self, rows: Rows) -> np.ndarray:
        """Sums of loss and of hits over each group of `rows`, as (2, runs, GROUPS)."""
        step, xp = self.recorded.recording.evaluate, self.engine.xp
        if rows not in self._evaluators:
            self._evaluators[rows] = self._bind(step, rows)
        batch = step[0].outputs[0].rows
        padded, stride = epoch_steps(len(rows), batch) * batch, self._steps_at_once(step) * batch
        for first in range(0, padded, stride):
            self.checkpoint()
            picks = xp.arange(first, min(first + stride, padded), dtype=np.int32)
            picks[len(rows) - first :] = -1
            self._evaluators[rows](picks.reshape(1, -1, batch))
        with np.errstate(invalid="ignore"):
            return self._drain(self.recorded.evaluation_tally).reshape(2, self.engine.runs, -1, GROUPS).sum(2)

    def finite(self) -> np.ndarray:
        """For each run, whether all its weights are finite."""
        engine = self.engine
        checks = [engine.xp.isfinite(engine.read(view)).all((1, 2)) for view in self.recorded.model.weights.values()]
        return engine.to_host(engine.xp.stack(checks).all(0))

    def weights(self) -> dict[str, np.ndarray]:
        """A copy of the parameters and running statistics, each (runs, rows, cols)."""
        views = self.recorded.model.weights
        return {name: np.array(self.engine.to_host(self.engine.read(view))) for name, view in views.items()}
