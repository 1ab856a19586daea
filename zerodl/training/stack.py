"""A stack: runs that share a recipe and train together, each with its own seed, weights and rates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zerodl import initializers, optimizers
from zerodl.backends import Backend
from zerodl.backends.engine import Replay
from zerodl.backends.ops import first_content
from zerodl.backends.tape import Step, View
from zerodl.checks.errors import InputError
from zerodl.checks.values import Whole, require
from zerodl.data.rows import BLOCKS, Rows
from zerodl.layers import Dropout
from zerodl.networks.model import DROPOUT, draw_weights, stream_keys
from zerodl.networks.weights import checked_weights
from zerodl.specs.config import checked
from zerodl.training.pool import EachRows, Pool, for_each_run
from zerodl.training.recipe import Recipe, Tally, record
from zerodl.training.sampling import Sampler, epoch_steps

Evaluator = Callable[[], np.ndarray]
ANY_SEED = Whole(0, math.inf)
TALLY_STEPS = 1 << 23  # A float32 tally counts hits exactly up to 2**24, so it is emptied well before.


@dataclass(frozen=True)
class Run:
    """`settings` are the optimizer's, such as `lr`. Given `weights` replace the initializer's, name by name."""

    seed: int = 0
    init: initializers.Initializer = initializers.he
    settings: Mapping[str, float] = field(default_factory=dict)
    weight_decay: float = 0.0
    weights: Mapping[str, ArrayLike] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", require("seed", self.seed, ANY_SEED))
        object.__setattr__(self, "init", initializers.chosen(self.init))
        object.__setattr__(self, "weight_decay", checked("weight_decay", self.weight_decay))


class Stack:
    """`rows` may also be a list with each run's own rows, if all are equally many.

    `checkpoint` is called between pieces of work that take a fraction of a second; it may raise.
    """

    def __init__(
        self,
        recipe: Recipe,
        runs: Sequence[Run],
        rows: EachRows,
        backend: Backend = Backend(),
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self.recipe, self.checkpoint, self.steps_done = recipe, checkpoint, 0
        self.rows = for_each_run(rows, len(runs))
        if len(self.rows) != len(runs) or len(set(map(len, self.rows))) != 1:
            raise InputError("a stack needs at least one run, and equally many training rows for each")
        recipe.require_memory()
        engine = backend.engine()
        self.recorded = record(recipe, engine.evaluation_batch(recipe.architecture.sizes))
        self.engine = engine(self.recorded.recording, len(runs))

        count, step = len(self.rows[0]), self.recorded.recording.train
        self.epoch_steps = epoch_steps(count, recipe.batch_size)
        self.sampler = Sampler(recipe.sampling, self.engine, [run.seed for run in runs], count, recipe.batch_size)
        self._train, pool = self._bind(step, self.rows)
        self._first_rows = None if pool.shared else self.engine.xp.asarray(pool.starts[pool.set_of, None, None])
        self._train_steps_at_once = self._steps_at_once(step)
        self._train_tally = self._window(self.recorded.train_tally)

        # The stretch of each run's arena that holds its weights, among a little else.
        self._weight_cells = self.engine.arena[..., : self.engine.layout.end_of(self.recorded.model.weights.values())]
        self._remembered: Any = None
        self._start(runs)
        self.sampler.picks(0, 1)  # Compiles the drawing, off the clock.
        self.engine.synchronize()

    def _bind(self, step: Step, rows: EachRows) -> tuple[Replay, Pool]:
        architecture, each = self.recipe.architecture, for_each_run(rows, self.engine.runs)
        for own in set(each):
            own.check_fits(architecture.inputs, architecture.outputs)
        pool = Pool(each, self.engine.runs)
        return self.engine.bind(step, pool.x, pool.labels), pool

    def _window(self, tally: Tally) -> Any:
        return self.engine.layout.windows(self.engine.arena, tally)[..., 0]

    def _first_weights(self, run: Run, rows: Rows) -> dict[str, np.ndarray]:
        views = self.recorded.model.weights
        given = checked_weights(run.weights or {}, {name: view.shape for name, view in views.items()})
        if given.keys() == views.keys():
            return given
        return draw_weights(self.recipe.architecture, run.init, run.seed, rows.x) | given

    def _start(self, runs: Sequence[Run]) -> None:
        model, optimizer = self.recorded.model, self.recorded.optimizer

        def write(view: View, values: Sequence[object]) -> None:
            self.engine.write(view, np.array(values, np.float32).reshape(len(runs), *view.shape))

        for view in self.recorded.recording.state:
            if view.fill:
                self.engine.write(view, first_content(view.shape, view.fill))
        weights = list(map(self._first_weights, runs, self.rows))
        for name in set().union(*weights):
            view = model.weights[name]
            write(view, [own[name] if name in own else np.full(view.shape, view.fill) for own in weights])
        settings = [optimizers.settings_of(self.recipe.rule, run.settings) for run in runs]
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

    def _drain(self, tally: Any) -> np.ndarray:
        """Take the sums of loss and hits out of a tally's window, as (2, runs, batch)."""
        sums = self.engine.to_host(tally).astype(float, order="C").reshape(-1, *tally.shape[-2:])[: self.engine.runs]
        tally[...] = 0
        with np.errstate(invalid="ignore"):
            sums[:, 0] -= sums[:, 1]
        return sums[:, ::2].swapaxes(0, 1)

    def train(self, steps: int) -> np.ndarray:
        """Take `steps` more steps. Returns mean loss and accuracy over them, as (2, runs)."""
        steps = checked("steps", steps)
        end, at_once = self.steps_done + steps, self._train_steps_at_once
        sums = np.zeros((2, self.engine.runs))
        while self.steps_done < end:
            self.checkpoint()
            room = min(end - self.steps_done, TALLY_STEPS - self.steps_done % TALLY_STEPS)
            count = min(room, at_once, self.epoch_steps - self.steps_done % self.epoch_steps)
            picks = self.sampler.picks(self.steps_done, count)
            self._train(picks if self._first_rows is None else picks + self._first_rows)
            self.steps_done += count
            if count == at_once:  # Or a GPU's queue would grow past what Ctrl-C can wait for.
                self.engine.synchronize()
            if count == room:
                sums += self._drain(self._train_tally).sum(2)
        return sums / (steps * self.recipe.batch_size)

    def evaluator(self, rows: EachRows) -> Evaluator:
        """`evaluate`, set up once for rows that are evaluated again and again."""
        step = self.recorded.recording.evaluate
        replay, pool = self._bind(step, rows)
        picks, at_once = pool.every_row(step[0].outputs[0].rows), self._steps_at_once(step)
        pieces = [np.ascontiguousarray(picks[:, at : at + at_once]) for at in range(0, picks.shape[1], at_once)]
        pieces = list(map(self.engine.xp.asarray, pieces))
        tally = self._window(self.recorded.evaluation_tally)

        def evaluate() -> np.ndarray:
            for piece in pieces:
                self.checkpoint()
                replay(piece)
            return self._drain(tally).reshape(2, self.engine.runs, -1, BLOCKS).sum(2)

        return evaluate

    def evaluate(self, rows: EachRows) -> np.ndarray:
        """Sums of loss and of hits over each block of `rows`, as (2, runs, BLOCKS)."""
        with np.errstate(invalid="ignore"):
            return self.evaluator(rows)()

    def finite(self, among: np.ndarray) -> np.ndarray:
        """Those of the runs marked in `among` whose weights are all finite."""
        engine, xp = self.engine, self.engine.xp
        clean = engine.to_host(xp.isfinite(self._weight_cells).all(-1)).reshape(-1)[: engine.runs]
        if clean[among].all():
            return among
        # The padding between weights may be what is not finite, so look at the weights alone.
        checks = [xp.isfinite(engine.read(view)).all((1, 2)) for view in self.recorded.model.weights.values()]
        return among & engine.to_host(xp.stack(checks).all(0))

    def remember(self, runs: np.ndarray) -> None:
        """Keep the present weights of the marked runs, for `recall`."""
        cells, xp = self._weight_cells, self.engine.xp
        if self._remembered is None:
            self._remembered = cells.copy(order="K")
        marked = np.zeros((*cells.shape[:-1], 1), bool)
        marked.flat[: len(runs)] = runs
        xp.copyto(self._remembered, cells, where=xp.asarray(marked))

    def recall(self) -> None:
        """Put back each run's weights as they were last remembered."""
        self._weight_cells[...] = self._remembered

    def weights(self) -> dict[str, np.ndarray]:
        """A copy of the parameters and running statistics, each (runs, rows, cols)."""
        views = self.recorded.model.weights
        return {name: np.array(self.engine.to_host(self.engine.read(view))) for name, view in views.items()}
