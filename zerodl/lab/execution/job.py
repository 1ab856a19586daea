"""What a worker is given and what it returns, and the training in between."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from zerodl.backends import Backend
from zerodl.backends.cores import Cores
from zerodl.backends.layout import divide_up
from zerodl.lab.execution import cards
from zerodl.lab.execution.datasets import Splits
from zerodl.training.epochs import Budget, Trainable, train
from zerodl.training.halves import Halves
from zerodl.training.history import History
from zerodl.training.recipe import Recipe
from zerodl.training.run import Run
from zerodl.training.stack import Stack
from zerodl.training.textbook import Textbook

WARM_UP_STEPS = 100
Checkpoint = Callable[[], None]


@dataclass(frozen=True)
class Task:
    """What runs must share to train as one stack. `rows` is equal where their rows can be read together.

    No `backend` means the textbook's code. An `isolated` task runs in a process of its own. One that is not
    `tested` never sees the test rows.
    """

    recipe: Recipe
    backend: Backend | None
    budget: Budget
    rows: str
    isolated: bool
    tested: bool

    @property
    def on_gpu(self) -> bool:
        return self.backend is not None and self.backend.device == "gpu"

    @property
    def compiled(self) -> bool:
        return self.backend is not None and self.backend.compile


@dataclass(frozen=True)
class Member:
    """One run of a job. `number` names it to the driver, and `splits` names its rows."""

    number: int
    run: Run
    splits: int


@dataclass(frozen=True)
class Job:
    task: Task
    members: tuple[Member, ...]
    warm_up: bool = False

    def pieces(self, size: int) -> list[Job]:
        return [replace(self, members=self.members[at : at + size]) for at in range(0, len(self.members), size)]

    def failed(self, error: str) -> list[Outcome]:
        return [Outcome(member.number, error=error) for member in self.members]


@dataclass
class Outcome:
    number: int
    history: History | None = None
    stack_size: int = 0
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    error: str = ""


Finish = Callable[[list[Outcome]], None]


class Stopped(BaseException):
    """Ends a worker thread's job when the sweep is interrupted."""


def _train(job: Job, rows: Mapping[int, Splits], checkpoint: Checkpoint, cores: Cores) -> list[Outcome]:
    task, runs = job.task, [member.run for member in job.members]
    splits = [rows[member.splits] for member in job.members]

    def build() -> Trainable:
        training = [own.train for own in splits]
        if task.backend is None:
            return Textbook(task.recipe, runs, training, checkpoint)
        return Stack(task.recipe, runs, training, task.backend, checkpoint, cores)

    if job.warm_up:
        with np.errstate(all="ignore"):
            stack = build()
            stack.plan(task.budget.steps)
            stack.train(min(WARM_UP_STEPS, task.budget.steps, stack.epoch_steps))
    stack = build()
    validation = [own.validation for own in splits if own.validation]
    test = [own.test for own in splits if own.test and task.tested]
    is_scored_on_validation = task.budget.keep_best and task.tested and not test
    halves = Halves(len(runs), stack.weights) if is_scored_on_validation else None
    histories = train(stack, task.budget, validation, test, halves)
    weights = stack.weights() | (halves.chosen if halves else {})
    return [
        Outcome(member.number, histories[at], len(runs), {name: every[at] for name, every in weights.items()})
        for at, member in enumerate(job.members)
    ]


def work(
    job: Job, rows: Mapping[int, Splits], checkpoint: Checkpoint = lambda: None, cores: Cores | None = None
) -> list[Outcome]:
    """Train a job. A stack that raises is halved and tried again, for one run may be at fault, or memory short.

    It keeps to one core, unless it is given its part in several `cores`.
    """
    cores = cores or Cores(1)
    try:
        with cards.CARDS.one() if job.task.on_gpu else cores.in_use():
            return _train(job, rows, checkpoint, cores)
    except (Exception, SystemExit) as error:
        if len(job.members) == 1:
            return job.failed(f"{type(error).__name__}: {error}")
    halves = job.pieces(divide_up(len(job.members), 2))
    return [outcome for half in halves for outcome in work(half, rows, checkpoint, cores)]
