"""Resolving a spec: its data, its functions, what it shares with its stack-mates, and its key in the store."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cache, partial

from zerodl.backends import Backend
from zerodl.backends.layout import divide_up
from zerodl.checks.errors import InputError
from zerodl.lab.execution import functions, provenance
from zerodl.lab.execution.datasets import Cut, Datasets, Prepared
from zerodl.lab.execution.digest import Digests
from zerodl.lab.execution.job import Task
from zerodl.specs.config import CHOSEN_EPOCHS, Config, Spec
from zerodl.specs.metrics import CLASSIFICATION, VAL_LOSS, Split
from zerodl.specs.shapes import width_of
from zerodl.training import preparing
from zerodl.training.epochs import Budget
from zerodl.training.recipe import Recipe
from zerodl.training.run import Run
from zerodl.training.sampling import epoch_steps
from zerodl.training.starting import require_a_weight_each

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
    keep_best = validated and (config.keep in CHOSEN_EPOCHS or (config.keep == "auto" and not data.built_in))
    watch = config.watch if keep_best or config.patience else VAL_LOSS  # Where it decides nothing, it splits no key.
    for_classes = data.shape.task == CLASSIFICATION
    balanced = for_classes and (not data.built_in if config.eval_balanced is None else config.eval_balanced)
    return Budget(steps, config.patience, keep_best, watch, config.eval_train and for_classes, balanced)


def _missing_device(local_gpu: bool, skip_missing: bool, backend: Backend | None) -> str | None:
    if backend and backend.device == "gpu" and local_gpu:
        try:
            backend.engine()
        except InputError as error:
            if not skip_missing:
                raise
            return str(error)
    return None


class Planner:
    """`local_gpu` says whether GPU runs need a card in this machine, and `skip_missing` what to do without one."""

    def __init__(self, local_gpu: bool, skip_missing: bool) -> None:
        self.datasets, self.digests = Datasets(), Digests()
        self._learners: dict[tuple[Config, functions.Shape], _Learner] = {}
        self._recipes: dict[Recipe, Recipe] = {}
        self._planned: dict[tuple[Config, Cut, bool], Planned] = {}
        self._initializer, self._architecture = cache(functions.initializer), cache(functions.architecture)
        self._missing, self._checked = cache(partial(_missing_device, local_gpu, skip_missing)), cache(preparing.check)

    def require_device(self, config: Config) -> None:
        self._missing(_backend(config))

    def _learner(self, config: Config, shape: functions.Shape) -> _Learner:
        network = self._architecture(functions.form_of(config), shape)
        recipe, run = functions.recipe_and_run(config, network, self._initializer(config.init))
        require_a_weight_each(run, shape.outputs)
        recipe = self._recipes.setdefault(recipe, recipe)  # One object for equal ones, which is then hashed once.
        backend = _backend(config)
        skipped = config.obstacle or self._missing(backend)
        if not skipped:
            has_own_piece = any(piece.is_own for piece in config.pieces.values())
            self._checked(recipe, bool(config.compile) and has_own_piece)  # Our own pieces are known to compile.
        # Code that a file names may bring its process down. A function handed in has already run in the caller's.
        from_files = any(piece.is_own and isinstance(piece.target, str) for piece in config.pieces.values())
        isolated = from_files and (recipe.has_own_code or config.init.is_own)
        versions = provenance.engine_fingerprint(), config.device == "gpu" and provenance.version("cupy")
        numbers = vars(run) | {"init": self.digests.of(run.init)}
        digest = repr((self.digests.of(recipe), numbers, backend, versions))
        return _Learner(recipe, backend, run, isolated, digest, skipped)

    def _plan(self, config: Config, data: Prepared, tested: bool) -> Planned:
        shape = config, data.shape
        if shape not in self._learners:
            self._learners[shape] = self._learner(*shape)
        learner, facts = self._learners[shape], data.facts
        budget, rows = _budget(config, data, learner.recipe.batch_size), facts.rows(Split.TRAIN)
        pooled = facts.folds > 1 and rows * width_of(data.shape.row) <= MOST_POOLED_FLOATS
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
