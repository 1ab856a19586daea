"""A stack: runs that share a recipe and train together, each with its own seed, weights and rates."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from zerodl.backends import Backend
from zerodl.backends.cores import Cores
from zerodl.backends.engine import Replay
from zerodl.backends.operands import DeviceArray
from zerodl.backends.ops import first_content
from zerodl.backends.tape import Step
from zerodl.checks.errors import InputError
from zerodl.data.rows import BLOCKS
from zerodl.networks.written import check_written
from zerodl.specs.config import checked
from zerodl.specs.metrics import REGRESSION
from zerodl.training.pool import EachRows, Pool, for_each_run
from zerodl.training.recipe import Recipe, Tally, record
from zerodl.training.run import Run
from zerodl.training.sampling import Sampler, epoch_steps
from zerodl.training.scoring import TargetScorer
from zerodl.training.starting import balanced_weights, first_state

Evaluator = Callable[[], np.ndarray]
TALLY_STEPS = 1 << 23  # A float32 tally counts hits exactly up to 2**24, so it is emptied well before.


class Stack:
    """`rows` may also be a list with each run's own rows, if all are equally many.

    `checkpoint` is called between pieces of work that take a fraction of a second; it may raise.
    Large steps are shared among `cores`, by default all.
    """

    def __init__(
        self,
        recipe: Recipe,
        runs: Sequence[Run],
        rows: EachRows,
        backend: Backend = Backend(),
        checkpoint: Callable[[], None] = lambda: None,
        cores: Cores | None = None,
    ) -> None:
        self.recipe, self.checkpoint, self.steps_done = recipe, checkpoint, 0
        self._planned = recipe.schedule is None
        self.rows = for_each_run(rows, len(runs))
        if len(self.rows) != len(runs) or len(set(map(len, self.rows))) != 1:
            raise InputError("a stack needs at least one run, and equally many training rows for each")
        recipe.require_memory()
        engine = backend.engine()
        self.recorded = record(recipe, engine.evaluation_batch(recipe.architecture.sizes))
        self.engine = engine(self.recorded.recording, len(runs), cores)
        check_written(recipe.architecture)

        count, step = len(self.rows[0]), self.recorded.recording.train
        self.epoch_steps = epoch_steps(count, recipe.batch_size)
        self.sampler = Sampler(recipe.sampling, self.engine, [run.seed for run in runs], count, recipe.batch_size)
        pool, labels = self._pooled(self.rows, training=True)
        self._train = self.engine.bind(step, pool.x, labels)
        self._first_rows = None if pool.shared else self.engine.xp.asarray(pool.starts[pool.set_of, None, None])
        self._train_steps_at_once = self._steps_at_once(step)
        self._train_tally = self._window(self.recorded.train_tally)

        # The stretch of each run's arena that holds its weights, among a little else.
        self._weight_cells = self.engine.arena[..., : self.engine.layout.end_of(self.recorded.model.weights.values())]
        self._remembered: DeviceArray | None = None
        self._start(runs)
        self.sampler.picks(0, 1)  # Compiles the drawing, off the clock.
        self.engine.synchronize()

    def _pooled(self, rows: EachRows, training: bool) -> tuple[Pool, np.ndarray]:
        """The rows, and their labels as the step takes them."""
        architecture, each = self.recipe.architecture, for_each_run(rows, self.engine.runs)
        for own in set(each):
            own.check_fits(architecture.inputs, architecture.outputs, architecture.task)
        pool = Pool(each, self.engine.runs)
        return pool, np.concatenate([self.recorded.model.head.table(own, training) for own in pool.sets])

    def _window(self, tally: Tally) -> DeviceArray:
        return self.engine.layout.windows(self.engine.arena, tally)

    def _start(self, runs: Sequence[Run]) -> None:
        states = [first_state(self.recipe, self.recorded, run, rows) for run, rows in zip(runs, self.rows, strict=True)]
        given = set().union(*states)
        for view in self.recorded.recording.state:
            if view in given:
                values = np.empty((len(runs), *view.shape), np.float32)
                for at, state in enumerate(states):
                    values[at] = state.get(view, view.fill)
                self.engine.write(view, values)
            elif view.fill:
                self.engine.write(view, first_content(view.shape, view.fill))

    def _steps_at_once(self, step: Step) -> int:
        work = self.engine.runs * sum(op.work for op in step) + self.engine.step_overhead * len(step)
        picks = self.engine.runs * step[0].outputs[0].rows
        return max(1, min(self.engine.work_at_once // work, self.engine.picks_at_once // picks))

    def _drain(self, tally: DeviceArray) -> np.ndarray:
        """Take the sums of loss and hits out of a tally's window, as (2, runs, batch * columns)."""
        parts, batch, columns = tally.shape[-3:]
        sums = self.engine.to_host(tally).astype(float, order="C").reshape(-1, parts, batch * columns)
        sums = sums[: self.engine.runs]
        tally[...] = 0
        with np.errstate(invalid="ignore"):
            sums[:, 0] -= sums[:, 1]
        return sums[:, ::2].swapaxes(0, 1)

    def _set_step(self) -> None:
        """Adam counts in a lone float32, to which adding 1 does nothing from 2**24 on. This moves it on."""
        if step := self.recorded.optimizer.settings.get("step"):
            self.engine.write(step, float(self.steps_done))

    def plan(self, steps: int) -> None:
        """Say how many steps training takes in all, for the schedule. Any further ones keep its last rate."""
        if self.recipe.schedule:
            self.engine.write(self.recorded.pace.steps, float(checked("steps", steps)))
        self._planned = True

    def train(self, steps: int) -> np.ndarray:
        """Take `steps` more steps. Returns the mean training loss and accuracy over them, as (2, runs).

        For regression there is the loss alone, as (1, runs).
        """
        steps = checked("steps", steps)
        if not self._planned:
            raise InputError("a schedule needs to know how long training is; first call plan(steps)")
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
            if self.steps_done % TALLY_STEPS == 0:
                self._set_step()
        means = sums / (steps * self.recipe.batch_size)
        return means[:1] if self.recipe.architecture.task == REGRESSION else means

    def _summer(self, replay: Replay, picks: np.ndarray) -> Evaluator:
        """Gives the tally's sums over each block of the rows picked, as (2, runs, BLOCKS, columns)."""
        at_once = self._steps_at_once(self.recorded.recording.evaluate)
        pieces = [np.ascontiguousarray(picks[:, at : at + at_once]) for at in range(0, picks.shape[1], at_once)]
        pieces = list(map(self.engine.xp.asarray, pieces))
        tally, runs = self._window(self.recorded.evaluation_tally), self.engine.runs

        def sums() -> np.ndarray:
            for piece in pieces:
                self.checkpoint()
                replay(piece)
            return self._drain(tally).reshape(2, runs, -1, BLOCKS * tally.shape[-1]).sum(2).reshape(2, runs, BLOCKS, -1)

        return sums

    def _balancer(self, sums: Evaluator, pool: Pool) -> Evaluator:
        """Losses, hits, and hits weighted by class, each as (runs, BLOCKS)."""
        assert self.recorded.class_hits
        runs, classes = self.engine.runs, self.recipe.architecture.outputs
        weights = np.array([balanced_weights(own.labels, classes) for own in pool.sets])[pool.set_of]
        class_hits = self.engine.layout.windows(self.engine.arena, [self.recorded.class_hits])

        def with_balanced() -> np.ndarray:
            class_hits[...] = 0
            losses, hits = sums()[..., 0]
            by_row = self.engine.to_host(class_hits).reshape(-1, class_hits.shape[-2] // BLOCKS, BLOCKS, classes)
            by_block = by_row[:runs].sum(1, dtype=float)
            return np.array([losses, hits, (by_block * weights[:, None]).sum(2)])

        return with_balanced

    def evaluator(self, rows: EachRows, balanced: bool = False) -> Evaluator:
        """`evaluate`, set up once for rows that are evaluated again and again."""
        pool, labels = self._pooled(rows, training=False)
        picks = pool.every_row(self.recorded.recording.evaluate[0].outputs[0].rows)
        replay = self.engine.bind_evaluation(pool.x, labels, picks.reshape(-1, picks.shape[-1]))
        sums = self._summer(replay, picks if pool.shared else picks[pool.set_of])
        if self.recipe.architecture.task == REGRESSION:
            scorer = TargetScorer(for_each_run(rows, self.engine.runs))
            return lambda: scorer(*sums())
        if balanced:
            return self._balancer(sums, pool)
        return lambda: sums()[..., 0]

    def evaluate(self, rows: EachRows, balanced: bool = False) -> np.ndarray:
        """Each measure's sums over each block of `rows`, as (measures, runs, BLOCKS). Their total over the number of
        rows is the measure.

        For classes the measures are cross-entropy, accuracy and if asked for `balanced` accuracy. For regression they
        are the mean squared error of the targets as given, and then RMSE, MAE and R² in the targets' own units.
        """
        with np.errstate(invalid="ignore"):
            return self.evaluator(rows, balanced)()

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
