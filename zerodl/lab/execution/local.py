"""Running jobs on this machine with joblib: CPU workers, and beside them a thread for each GPU."""

from __future__ import annotations

import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import joblib
from joblib.externals.loky import BrokenProcessPool

from zerodl.lab.execution.job import Job, Outcome, Stopped, work
from zerodl.lab.execution.plan import Plan

Finish = Callable[[list[Outcome]], None]


def _drain(calls: Iterable[Any], finish: Finish, **options: Any) -> None:
    outcomes = joblib.Parallel(return_as="generator_unordered", batch_size=1, **options)(calls)
    with closing(outcomes):
        for done in outcomes:
            finish(done)


def _in_threads(plan: Plan, jobs: Iterable[Job], workers: int, finish: Finish, stop: threading.Event) -> None:
    """Compiled code releases the GIL, so threads start at once and share the data."""

    def checkpoint() -> None:
        if stop.is_set():
            raise Stopped

    calls = (joblib.delayed(work)(job, plan.splits[job.task.data], checkpoint) for job in jobs)
    _drain(calls, finish, n_jobs=workers, backend="threading")


def _follow_driver(driver: int) -> None:
    """In a worker process: leave Ctrl-C to the driver, and never outlive it."""
    import psutil

    def watch() -> None:
        try:
            process = psutil.Process(driver)
            while process.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(0.2)
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _in_processes(plan: Plan, jobs: Iterator[Job], workers: int, finish: Finish, alone: bool = False) -> None:
    """For plain NumPy, which holds the GIL, and for users' code, which may bring its process down.

    When a process dies, the jobs then in flight are tried again `alone`, and then run by run.
    """
    started: dict[int, Job] = {}

    def calls() -> Iterator[Any]:
        for job in jobs:
            started[job.numbers[0]] = job
            yield joblib.delayed(work)(job, plan.splits[job.task.data])

    def done(outcomes: list[Outcome]) -> None:
        del started[outcomes[0].number]
        finish(outcomes)

    while True:
        try:
            # joblib would run a single job in the driver itself; pre_dispatch is what limits the workers.
            with joblib.parallel_config(
                "loky", inner_max_num_threads=1, initializer=_follow_driver, initargs=(os.getpid(),)
            ):
                return _drain(calls(), done, n_jobs=max(workers, 2), pre_dispatch=workers)
        except BrokenProcessPool:
            for job in [started.pop(number) for number in list(started)]:
                if alone and len(job.runs) == 1:
                    finish(job.failed("the worker process died, perhaps from a crash or lack of memory"))
                else:
                    for piece in job.pieces(1) if alone else [job]:
                        _in_processes(plan, iter([piece]), 1, finish, alone=True)


def run(plan: Plan, numbers: Sequence[int], finish: Finish) -> None:
    """Call `finish` with each job's outcomes as it ends, perhaps from another thread."""
    warnings.filterwarnings("ignore", module="joblib")  # Its remarks on cancelled tasks, after Ctrl-C.
    tasks = {plan.identify(number)[0].task for number in numbers}
    workers, stop = plan.grid.options["workers"] or joblib.cpu_count(), threading.Event()
    if plan.grid.options["timing"]:
        for gpu in (False, True):
            _in_threads(plan, plan.jobs(numbers, 1, gpu), 1, finish, stop)
        return
    cpu_tasks = [task for task in tasks if not task.on_gpu]
    plain = any(not (task.backend and task.backend.compile) for task in cpu_tasks)
    with ThreadPoolExecutor(1) as side:
        try:
            gpu_side = None
            if len(cpu_tasks) < len(tasks):
                import cupy

                cards = cupy.cuda.runtime.getDeviceCount()
                gpu_side = side.submit(_in_threads, plan, plan.jobs(numbers, cards, gpu=True), cards, finish, stop)
            jobs = plan.jobs(numbers, workers, gpu=False)
            if (plain and workers > 1) or any(task.own_code for task in cpu_tasks):
                _in_processes(plan, jobs, workers, finish)
            else:
                _in_threads(plan, jobs, workers, finish, stop)
            if gpu_side:
                gpu_side.result()
        finally:
            stop.set()
