"""From configurations to what the engine needs: data, tasks, store keys, and stacks of runs."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

from zerodl import Architecture, Backend, Recipe, Run, data
from zerodl.backends.fusion import optimize
from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.lab.config.grid import Config, Grid, identity, impossible, layers
from zerodl.lab.config.pieces import Pieces
from zerodl.lab.execution import provenance
from zerodl.lab.execution.job import Job, Splits, Task
from zerodl.training.recipe import record
from zerodl.training.sampling import epoch_steps
from zerodl.training.stack import GROUPS

READ_KEYS = ("data", "test_data", "label", "ignore", "group", "time", "categorical", "encoding")
DATA_KEYS = (*READ_KEYS, "validation", "train_rows", "test_share")
SHORT_JOB = 1e9  # Multiply-adds. Shorter runs are bundled, to share the cost of setting up a job.
MOST_BUNDLED = 256


@dataclass(frozen=True)
class Planned:
    """One configuration. `key` covers all that decides its numbers but the seed; `run` lacks only the seed."""

    dataset: data.Dataset
    task: Task
    run: Run
    key: str
    skipped: str | None


def _weights(task: Task) -> int:
    return sum(a * b for a, b in pairwise(task.recipe.architecture.sizes))


def _floats(task: Task) -> int:
    """About what one run takes: weights, gradients, optimizer state and copies, then activations."""
    return 6 * _weights(task) + 4 * max(task.recipe.batch_size, 32) * sum(task.recipe.architecture.sizes)


def _cost(task: Task, splits: Splits) -> float:
    """About one run's multiply-adds. Plain NumPy pays much more for each step."""
    epochs = task.steps / epoch_steps(len(splits[0]), task.recipe.batch_size)
    evaluated = max(epochs, 1) * sum(len(rows) for rows in splits[not task.eval_train :] if rows)
    overhead = 1e4 if task.backend and task.backend.compile else 1e6
    return (3 * task.steps * task.recipe.batch_size + evaluated) * _weights(task) + task.steps * overhead


class Plan:
    """Run number n is configuration n // len(seeds) with seed `seeds[n % len(seeds)]`."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.pieces = grid, Pieces(grid.request)
        self._read = cache(lambda *keys: data.read(**dict(zip(READ_KEYS, keys, strict=True))))
        self._prepare = cache(
            lambda *keys: data.prepare(self._read(*keys[:8]), 0.1 if keys[8] is None else keys[8], *keys[9:])
        )
        self._unusable = cache(self._check_backend)
        self._check_task = cache(self._check)
        for config in grid.configs:  # A missing GPU should not wait for the data to load.
            self._unusable(self._backend(config))
        self.configs = [self._plan(config) for config in grid.configs]
        self._read.cache_clear()
        self.splits: dict[str, Splits] = {
            planned.task.data: (planned.dataset.train, planned.dataset.validation, planned.dataset.test)
            for planned in self.configs
        }
        epochs = sum(
            -(-p.task.steps // epoch_steps(len(p.dataset.train), p.task.recipe.batch_size)) for p in self.configs
        )
        memory.require(
            epochs * len(grid.seeds) * (4 * GROUPS + 30), f"the metrics of {epochs * len(grid.seeds):,} epochs"
        )
        if all(planned.skipped for planned in self.configs):
            raise InputError(self.configs[0].skipped)

    @staticmethod
    def _backend(config: Config) -> Backend | None:
        return (
            None
            if config["engine"] == "textbook"
            else Backend(config["device"], config["compile"], bool(config["tf32"]))
        )

    def _check_backend(self, backend: Backend | None) -> str | None:
        if backend and backend.device == "gpu" and not self.grid.options["cluster"]:
            try:
                backend.engine()
            except InputError as error:
                if not self.grid.options["skip_missing"]:
                    raise
                return str(error)
        return None

    def _check(self, task: Task) -> None:
        sizes = task.recipe.architecture.sizes
        memory.require(_floats(task), f"hidden={list(sizes[1:-1][:8])} with batches of {task.recipe.batch_size:,}")
        if task.own_code and task.backend and task.backend.compile:
            try:
                optimize(record(task.recipe, GROUPS).recording.train)
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"your activation or optimizer raised {type(error).__name__}: {error}") from None

    def _plan(self, config: Config) -> Planned:
        dataset = self._prepare(*(config[key] for key in DATA_KEYS))
        sizes = (dataset.train.x.shape[1], *layers(config), len(dataset.classes))
        activation, (rule, settings) = self.pieces.activation(config), self.pieces.rule(config)
        architecture = Architecture(
            sizes, activation, config["bias"], bool(config["batch_norm"]), config["dropout"] or 0.0
        )
        recipe = Recipe(architecture, rule, config["batch_size"] or 1, config["sampling"], bool(config["weight_decay"]))
        steps = config["steps"] or config["epochs"] * epoch_steps(len(dataset.train), recipe.batch_size)
        own_code, backend = self.pieces.own_code(config), self._backend(config)
        task = Task(recipe, backend, dataset.fingerprint, steps, config["eval_train"], bool(own_code))
        if not (skipped := impossible(config) or self._unusable(backend)):
            self._check_task(task)
        facts: list[Any] = [{key: value for key, value in identity(config).items() if key not in DATA_KEYS}, own_code]
        facts += [
            dataset.fingerprint,
            provenance.engine_fingerprint(),
            provenance.version("cupy") if task.on_gpu else None,
        ]
        key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
        return Planned(dataset, task, Run(0, self.pieces.init(config), settings, config["weight_decay"]), key, skipped)

    def identify(self, number: int) -> tuple[Planned, int]:
        """A run's configuration and seed."""
        at, place = divmod(number, len(self.grid.seeds))
        return self.configs[at], self.grid.seeds[place]

    def numbers(self, at: int) -> dict[int, int]:
        """A configuration's run numbers, by seed."""
        return {seed: at * len(self.grid.seeds) + place for place, seed in enumerate(self.grid.seeds)}

    def _stack_size(self, task: Task) -> int:
        if self.grid.options["timing"] or task.backend is None:
            return 1
        if (
            task.on_gpu and self.grid.options["cluster"]
        ):  # The card is out of sight; a stack too large gets halved there.
            return max(1, min(2048, (1 << 30) // _floats(task)))
        engine = task.backend.engine()
        size = engine.stack_size(record(task.recipe, engine.evaluation_batch(task.recipe.architecture.sizes)).recording)
        bundle = min(
            SHORT_JOB // (size * _cost(task, self.splits[task.data])),
            MOST_BUNDLED // size,
            (1 << 24) // (size * _floats(task)),
        )
        return min(size * max(1, int(bundle)), max(1, memory.total_bytes() // (16 * _floats(task))))

    def jobs(self, numbers: Iterable[int], workers: int, gpu: bool) -> Iterator[Job]:
        """Stacks for the CPU or the GPU, longest first, so that all workers finish at about the same time."""
        by_task: dict[Task, list[int]] = {}
        for number in numbers:
            if (task := self.identify(number)[0].task).on_gpu == gpu:
                by_task.setdefault(task, []).append(number)
        stacks: list[tuple[float, Task, list[int]]] = []
        for task, members in by_task.items():
            size, count = self._stack_size(task), len(members)
            parts = max(-(-count // size), min(count, -(-workers // len(by_task))))
            cuts = range(0, count, size) if count > 4 * size * workers else [count * at // parts for at in range(parts)]
            cost = _cost(task, self.splits[task.data])
            stacks += [(cost * (end - first), task, members[first:end]) for first, end in pairwise([*cuts, count])]
        if self.grid.options["timing"]:  # Seed by seed, so that a slow spell hits all configurations alike.
            stacks.sort(key=lambda stack: self.identify(stack[2][0])[1])
        else:
            stacks.sort(key=lambda stack: -stack[0])
        for _, task, members in stacks:
            runs = tuple(replace(planned.run, seed=seed) for planned, seed in map(self.identify, members))
            yield Job(task, tuple(members), runs, self.grid.options["timing"])
