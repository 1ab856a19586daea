"""What a worker is given and what it returns, and the training in between."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from zerodl import Backend, History, Recipe, Rows, Run, Stack
from zerodl.training.epochs import train
from zerodl.training.textbook import Textbook

Splits = tuple[Rows, Rows | None, Rows | None]  # Training, validation and test rows.
WARM_UP_STEPS = 100


@dataclass(frozen=True)
class Task:
    """What runs must share to train as one stack. `data` is a fingerprint; no `backend` means the textbook."""

    recipe: Recipe
    backend: Backend | None
    data: str
    steps: int
    eval_train: bool
    own_code: bool

    @property
    def on_gpu(self) -> bool:
        return self.backend is not None and self.backend.device == "gpu"


@dataclass(frozen=True)
class Job:
    """`numbers` are the runs' positions in the sweep."""

    task: Task
    numbers: tuple[int, ...]
    runs: tuple[Run, ...]
    warm_up: bool = False

    def pieces(self, size: int) -> list[Job]:
        starts = range(0, len(self.runs), size)
        return [replace(self, numbers=self.numbers[at : at + size], runs=self.runs[at : at + size]) for at in starts]

    def failed(self, error: str) -> list[Outcome]:
        return [Outcome(number, error=error) for number in self.numbers]


@dataclass
class Outcome:
    number: int
    history: History | None = None
    stack_size: int = 0
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))  # `Model.weights`, end to end.
    error: str = ""


class Stopped(BaseException):
    """Ends a worker thread's job when the sweep is interrupted."""


@cache
def prepare_process() -> None:
    """One BLAS thread for each worker, and one line if kernels must be compiled."""
    threadpool_limits(1)
    said: set[str] = set()

    class Once(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.msg not in said:
                said.add(record.msg)
                print(record.msg, file=sys.stderr)

    logger = logging.getLogger("zerodl")
    logger.addHandler(Once())
    logger.setLevel(logging.INFO)
    logger.propagate = False


_cards = threading.Condition()
_busy: set[int] = set()


@contextmanager
def _free_gpu() -> Iterator[None]:
    """Hold a card that no other thread of this process is using."""
    import cupy

    every = set(range(cupy.cuda.runtime.getDeviceCount()))
    with _cards:
        _cards.wait_for(lambda: every - _busy)
        _busy.add(card := min(every - _busy))
    try:
        with cupy.cuda.Device(card):
            yield
    finally:
        with _cards:
            _busy.remove(card)
            _cards.notify()


def _train(job: Job, splits: Splits, checkpoint: Callable[[], None]) -> list[Outcome]:
    task = job.task

    def build() -> Any:
        if task.backend is None:
            return Textbook(task.recipe, job.runs, splits[0], checkpoint)
        return Stack(task.recipe, job.runs, splits[0], task.backend, checkpoint)

    if job.warm_up:
        with np.errstate(all="ignore"):
            stack = build()
            stack.train(min(WARM_UP_STEPS, task.steps, stack.epoch_steps))
    stack = build()
    histories = train(stack, task.steps, task.recipe.architecture.sizes[-1], *splits, task.eval_train)
    weights = np.hstack([array.reshape(len(job.runs), -1) for array in stack.weights().values()])
    return [
        Outcome(number, history, len(job.runs), own)
        for number, history, own in zip(job.numbers, histories, weights, strict=True)
    ]


def work(job: Job, splits: Splits, checkpoint: Callable[[], None] = lambda: None) -> list[Outcome]:
    """Train a job. A stack that raises is halved and tried again, for one run may be at fault, or memory short."""
    prepare_process()
    try:
        with _free_gpu() if job.task.on_gpu else nullcontext():
            return _train(job, splits, checkpoint)
    except (Exception, SystemExit) as error:
        if len(job.runs) == 1:
            return job.failed(f"{type(error).__name__}: {error}")
    return [outcome for half in job.pieces(-(-len(job.runs) // 2)) for outcome in work(half, splits, checkpoint)]
