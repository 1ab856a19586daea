"""`execute`: specs in, results out. An `Executor` does the same in rounds, as a search needs."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import NamedTuple

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.lab.config.options import Options
from zerodl.lab.execution import baselines, provenance
from zerodl.lab.execution.baselines import Baseline
from zerodl.lab.execution.cluster import Cluster
from zerodl.lab.execution.job import Outcome
from zerodl.lab.execution.local import Local, worker_count
from zerodl.lab.execution.packing import Stored
from zerodl.lab.execution.plan import Planned, Planner
from zerodl.lab.execution.stacking import Backlog
from zerodl.lab.execution.store import Store
from zerodl.lab.results.records import Facts, Provenance, Results, RunResult, Status
from zerodl.specs.config import Config, Spec
from zerodl.training.epochs import metric_floats

Name = tuple[str, int]  # A run's key and seed.


class Round(NamedTuple):
    """What is about to be trained. `skipped` counts runs by the reason."""

    title: str
    runs: int
    stored: int
    missing: int
    skipped: dict[str, int]


class Listener:
    """Hears how the work goes. This one ignores it."""

    def data(self, summary: str) -> None:
        """What was understood of a data set."""

    def note(self, text: str) -> None:
        pass

    def training(self, now: Round) -> AbstractContextManager[Callable[[int], None]]:
        """Lasts while the round trains, and gives a function to call with each number of runs that finish."""
        return nullcontext(lambda count: None)


@contextmanager
def _sent_by_value(modules: set[ModuleType]) -> Iterator[None]:
    """Workers, perhaps on other machines, get the user's code itself."""
    already = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as registered:
        for module in modules:
            if module.__name__ not in already:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class Executor:
    """Trains each run at most once. Of `options`, it reads those that say where and whether to train."""

    def __init__(self, options: Options, store: Store, listener: Listener) -> None:
        self.options, self.store, self.listener = options, store, listener
        self.planner = Planner(local_gpu=not options.cluster, skip_missing=options.skip_missing)
        self._workers = Cluster(options.cluster, listener.note) if options.cluster else Local(options.workers)
        self._outcomes: dict[Name, Outcome] = {}
        self._reused: set[Name] = set()
        self._used_gpu, self._finishing = False, threading.Lock()

    def close(self) -> None:
        self._workers.close()

    def plan(self, specs: Sequence[Spec]) -> list[Planned]:
        for config in {spec.config for spec in specs}:
            self.planner.require_device(config)  # A missing GPU should not wait for the data to load.
        self.planner.datasets.prepare_folds(specs, worker_count(self.options.workers))
        return list(map(self.planner.resolve, specs))

    def require_room(self, plans: Iterable[Planned], seeds: int) -> None:
        """For the metrics of these runs, each with this many seeds, beside those of the runs so far."""
        lengths = Counter(planned.epochs for planned in plans if not planned.skipped)
        lengths = Counter({epochs: count * seeds for epochs, count in lengths.items()})
        lengths.update(outcome.history.epochs for outcome in self._outcomes.values() if outcome.history)
        floats = sum(metric_floats(epochs) * count for epochs, count in lengths.items())
        memory.require(floats, f"the metrics of {sum(epochs * count for epochs, count in lengths.items()):,} epochs")

    def _look_up(self, names: Sequence[Name]) -> None:
        if self.options.rerun or self.options.timing:
            return
        seeds: dict[str, set[int]] = {}
        for key, seed in names:
            seeds.setdefault(key, set()).add(seed)
        for key, wanted in seeds.items():
            for seed, stored in self.store.find(key, wanted).items():
                self._outcomes[key, seed] = Outcome(0, stored.history, stored.stack_size)
                self._reused.add((key, seed))

    def survey(self, specs: Sequence[Spec], title: str = "") -> tuple[Round, dict[Name, Planned]]:
        """Which of these runs are new to this executor and not in the store either."""
        plans = self.plan(specs)
        skipped = Counter(planned.skipped for planned in plans if planned.skipped)
        wanted = {(planned.key, spec.seed): planned for spec, planned in zip(specs, plans, strict=True)}
        new = {name: planned for name, planned in wanted.items() if name not in self._outcomes and not planned.skipped}
        self.require_room(new.values(), 1)
        self.store.open()
        self._look_up(list(new))
        missing = {name: planned for name, planned in new.items() if name not in self._outcomes}
        return Round(title, len(specs), len(new) - len(missing), len(missing), dict(skipped)), missing

    def _finish(self, names: Sequence[Name], advance: Callable[[int], None], done: list[Outcome]) -> None:
        """Store outcomes, whose numbers are places in `names`."""
        with self._finishing:
            trained = [(own.number, Stored(own.history, own.stack_size, own.weights)) for own in done if own.history]
            self.store.add((*names[number], run) for number, run in trained)
            self._outcomes.update((names[own.number], replace(own, weights={})) for own in done)
            advance(len(done))

    def _train(self, missing: dict[Name, Planned], advance: Callable[[int], None]) -> None:
        names = list(missing)
        waiting = {number: (missing[key, seed], seed) for number, (key, seed) in enumerate(names)}
        backlog = Backlog(waiting, self.planner.datasets, self.options.timing, remote=bool(self.options.cluster))
        self._used_gpu |= not backlog.remote and any(task.on_gpu for task in backlog.tasks)
        with threadpool_limits(1), _sent_by_value(self.planner.digests.own_modules):
            self._workers.run(backlog, partial(self._finish, names, advance))

    def run(self, specs: Sequence[Spec], title: str = "") -> None:
        """Train what is missing of these, and store it."""
        now, missing = self.survey(specs, title)
        with self.listener.training(now) as advance:
            if missing:
                self._train(missing, advance)

    def _result(self, spec: Spec, config: int) -> RunResult:
        planned = self.planner.resolve(spec)
        name = planned.key, spec.seed
        if planned.skipped:
            outcome, status = Outcome(0, error=planned.skipped), Status.SKIPPED
        elif (outcome := self._outcomes[name]).history:
            status = Status.DIVERGED if outcome.history.diverged else Status.OK
        else:
            status = Status.FAILED
        return RunResult(
            config=config,
            seed=spec.seed,
            searching=spec.searching,
            status=status,
            error=outcome.error,
            stack_size=outcome.stack_size,
            reused=name in self._reused,
            keep_best=planned.task.budget.keep_best,
            epoch_steps=planned.epoch_steps,
            data=planned.data.facts,
            history=outcome.history,
        )

    def results(self, specs: Sequence[Spec], facts: Facts) -> Results:
        """Of specs that have been run, in their order. Configurations are numbered as they first appear."""
        numbers: dict[Config, int] = {}
        runs = [self._result(spec, numbers.setdefault(spec.config, len(numbers))) for spec in specs]
        return Results(facts, [config.shown for config in numbers], runs)

    def _fit_baselines(self, missing: dict[Name, Baseline], advance: Callable[[int], None]) -> None:
        workers = worker_count(self.options.workers)
        finish = partial(self._finish, list(missing), advance)
        baselines.fit_all(list(missing.values()), self.planner.datasets, workers, finish)

    def run_baselines(self, wanted: Iterable[Baseline]) -> None:
        """Each is fitted once for each split, whichever seeds share that, and stored under seed 0."""
        new = {(own.key, 0): own for own in wanted if (own.key, 0) not in self._outcomes}
        self._look_up(list(new))
        missing = {name: own for name, own in new.items() if name not in self._outcomes}
        with self.listener.training(Round("baselines", len(new), len(new) - len(missing), len(missing), {})) as advance:
            if missing:
                self._fit_baselines(missing, advance)

    def baseline_result(self, baseline: Baseline, config: int, seed: int) -> RunResult:
        """Of one that has been run, as a run of this `config` and `seed`."""
        name = baseline.key, 0
        outcome = self._outcomes[name]
        return RunResult(
            config=config,
            seed=seed,
            searching=False,
            status=Status.OK if outcome.history else Status.FAILED,
            error=outcome.error,
            stack_size=outcome.stack_size,
            reused=name in self._reused,
            keep_best=False,
            epoch_steps=0,
            data=baseline.data.facts,
            history=outcome.history,
        )

    def provenance(self) -> Provenance:
        return provenance.describe(self._used_gpu)

    def weights(self, spec: Spec) -> dict[str, np.ndarray]:
        found = self.store.find(self.planner.resolve(spec).key, [spec.seed], with_weights=True)
        if not found:
            raise InputError(f"{self.store.path} changed while this sweep ran; repeat the command")
        return found[spec.seed].weights


def execute(specs: Sequence[Spec], options: Options = Options(), store: Store | None = None) -> Results:  # noqa: B008
    """Train these runs, or find them in `store`. Of `options`, those that say where and whether to train count."""
    with ExitStack() as opened:
        store = store or opened.enter_context(closing(Store()))
        executor = opened.enter_context(closing(Executor(options, store, Listener())))
        executor.run(specs)
        return executor.results(specs, Facts(metric=options.ranked_by.name, provenance=executor.provenance()))
