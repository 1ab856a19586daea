"""Resolving a spec: its data, its functions, what it shares with its stack-mates, and its key in the store."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cache

from zerodl.backends import Backend
from zerodl.backends.fusion import optimize
from zerodl.backends.layout import divide_up
from zerodl.checks.errors import InputError
from zerodl.data.rows import BLOCKS
from zerodl.lab.execution import functions, provenance
from zerodl.lab.execution.datasets import Cut, Datasets, Prepared
from zerodl.lab.execution.digest import Digests
from zerodl.lab.execution.job import Task
from zerodl.networks.architecture import Architecture
from zerodl.specs.config import Config, Spec
from zerodl.specs.metrics import VAL_LOSS, Split
from zerodl.training.epochs import Budget
from zerodl.training.recipe import Recipe, record
from zerodl.training.sampling import epoch_steps
from zerodl.training.stack import Run

MOST_POOLED_FLOATS = 1 << 19  # Runs on different folds share a stack while a fold is no larger than this.


@dataclass(frozen=True, eq=False)
class Planned:
    """A spec, resolved but for its seed. `key` is a hash of all of it that decides a run's numbers."""

    data: Prepared
    task: Task
    run: Run
    key: str
    skipped: str | None

    @property
    def epoch_steps(self) -> int:
        return epoch_steps(self.data.facts.rows(Split.TRAIN), self.task.recipe.batch_size)

    @property
    def epochs(self) -> int:
        return divide_up(self.task.budget.steps, self.epoch_steps)


@dataclass(frozen=True, eq=False)
class _Learner:
    """What a configuration comes to for rows of some width, whichever rows they are."""

    recipe: Recipe
    backend: Backend | None
    run: Run
    isolated: bool
    digest: str
    skipped: str | None


def _backend(config: Config) -> Backend | None:
    if config.device is None:
        return None
    return Backend(config.device, bool(config.compile), bool(config.tf32))


def _budget(config: Config, data: Prepared, batch_size: int) -> Budget:
    steps = config.steps or (config.epochs or 0) * epoch_steps(data.facts.rows(Split.TRAIN), batch_size)
    validated = data.facts.rows(Split.VALIDATION) > 0
    keep_best = validated and (config.keep == "best" or (config.keep == "auto" and not data.built_in))
    watch = config.watch if keep_best or config.patience else VAL_LOSS  # Where it decides nothing, it splits no key.
    return Budget(steps, config.patience, keep_best, watch, config.eval_train)


def _check_formulas(recipe: Recipe) -> None:
    try:
        optimize(record(recipe, BLOCKS).recording.train)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"your activation or optimizer raised {type(error).__name__}: {error}") from None


class Planner:
    """`local_gpu` says whether GPU runs need a card in this machine, and `skip_missing` what to do without one."""

    def __init__(self, local_gpu: bool, skip_missing: bool) -> None:
        self.datasets, self.digests = Datasets(), Digests()
        self._local_gpu, self._skip_missing = local_gpu, skip_missing
        self._learners: dict[tuple[Config, int, int], _Learner] = {}
        self._recipes: dict[Recipe, Recipe] = {}
        self._planned: dict[tuple[Config, Cut, bool], Planned] = {}
        self._initializer, self._activation = cache(functions.initializer), cache(functions.activation)
        self._missing, self._checked = cache(self._missing_device), cache(self._check)

    def _missing_device(self, backend: Backend | None) -> str | None:
        if backend and backend.device == "gpu" and self._local_gpu:
            try:
                backend.engine()
            except InputError as error:
                if not self._skip_missing:
                    raise
                return str(error)
        return None

    def require_device(self, config: Config) -> None:
        self._missing(_backend(config))

    @staticmethod
    def _check(recipe: Recipe, compiled: bool) -> None:
        recipe.require_memory()
        if recipe.has_own_code and compiled:
            _check_formulas(recipe)

    def _learner(self, config: Config, features: int, classes: int) -> _Learner:
        architecture = Architecture(
            (features, *config.widths, classes),
            self._activation(config.activation),
            config.bias,
            bool(config.batch_norm),
            config.dropout or 0.0,
            functions.loss(config.loss),
        )
        rule, settings = functions.rule(config)
        recipe = Recipe(architecture, rule, config.batch_size or 1, config.sampling, config.weight_decay > 0)
        run, backend = Run(0, self._initializer(config.init), settings, config.weight_decay), _backend(config)
        skipped = config.obstacle or self._missing(backend)
        recipe = self._recipes.setdefault(recipe, recipe)  # One object for equal ones, which is then hashed once.
        if not skipped:
            self._checked(recipe, bool(config.compile))
        # Code that a file names may bring its process down. A function handed in has already run in the caller's.
        isolated = any(piece.is_own and isinstance(piece.target, str) for piece in config.pieces.values())
        versions = provenance.engine_fingerprint(), config.device == "gpu" and provenance.version("cupy")
        code = self.digests.of(recipe), self.digests.of(run.init)
        digest = repr((code, sorted(run.settings.items()), run.weight_decay, backend, versions))
        return _Learner(recipe, backend, run, isolated, digest, skipped)

    def _plan(self, config: Config, data: Prepared, tested: bool) -> Planned:
        shape = config, data.features, data.classes
        if shape not in self._learners:
            self._learners[shape] = self._learner(*shape)
        learner, facts = self._learners[shape], data.facts
        budget, rows = _budget(config, data, learner.recipe.batch_size), facts.rows(Split.TRAIN)
        pooled = facts.folds > 1 and rows * data.features <= MOST_POOLED_FLOATS
        shared = f"{facts.identity} {rows}" if pooled else f"{facts.data_hash} {facts.held_out}"
        task = Task(learner.recipe, learner.backend, budget, shared, learner.isolated, tested)
        resolved = f"{learner.digest} {budget} {tested} {facts.data_hash} {facts.held_out}"
        key = hashlib.sha256(resolved.encode()).hexdigest()
        return Planned(data, task, learner.run, key[:32], learner.skipped)

    def resolve(self, spec: Spec) -> Planned:
        data = self.datasets.of(spec)
        known = spec.config, data.cut, spec.searching
        if known not in self._planned:
            self._planned[known] = self._plan(spec.config, data, tested=not spec.searching)
        return self._planned[known]
