"""Running jobs on this machine with joblib: CPU workers, and beside them a thread for each GPU."""

from __future__ import annotations

import os
import signal
import threading
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import joblib
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor

from zerodl.backends.cores import Cores
from zerodl.lab.execution.job import Finish, Job, Outcome, Stopped, work
from zerodl.lab.execution.stacking import Backlog

FEEDER_SECONDS = 0.5  # They need a moment, unless one is stuck on the pipe of a killed worker.
Call = tuple[object, ...]  # What `joblib.delayed` gives: a function with its arguments.


def worker_count(asked: int | None) -> int:
    return asked or joblib.cpu_count()


def drain(calls: Iterable[Call], finish: Finish, **options: int | str) -> None:
    outcomes = joblib.Parallel(return_as="generator_unordered", batch_size=1, **options)(calls)
    with closing(outcomes):
        for done in outcomes:
            finish(done)


def _in_threads(backlog: Backlog, jobs: Iterable[Job], workers: int, finish: Finish, stop: threading.Event) -> None:
    """Compiled code releases the GIL, so threads start at once and share the data. With fewer jobs left than
    workers, each takes more of their cores."""
    cores = Cores(workers)

    def checkpoint() -> None:
        if stop.is_set():
            raise Stopped

    calls = (joblib.delayed(work)(job, backlog.rows(job), checkpoint, cores) for job in jobs)
    drain(calls, finish, n_jobs=workers, backend="threading")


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


def _in_processes(backlog: Backlog, jobs: Iterator[Job], workers: int, finish: Finish, alone: bool = False) -> None:
    """For plain NumPy, which holds the GIL, and for users' code, which may bring its process down.

    When a process dies, the jobs then in flight are tried again `alone`, and then run by run.
    """
    started: dict[int, Job] = {}
    cores = Cores(max(1, workers // len(backlog.waiting)))

    def calls() -> Iterator[Call]:
        for job in jobs:
            started[job.members[0].number] = job
            yield joblib.delayed(work)(job, backlog.rows(job), cores=cores)

    def done(outcomes: list[Outcome]) -> None:
        del started[outcomes[0].number]
        finish(outcomes)

    while True:
        try:
            # joblib would run a single job in the driver itself; pre_dispatch is what limits the workers.
            with joblib.parallel_config(
                "loky", inner_max_num_threads=1, initializer=_follow_driver, initargs=(os.getpid(),)
            ):
                return drain(calls(), done, n_jobs=max(workers, 2), pre_dispatch=workers)
        except BrokenProcessPool:
            for job in [started.pop(number) for number in list(started)]:
                if alone and len(job.members) == 1:
                    finish(job.failed("the worker process died, perhaps from a crash or lack of memory"))
                else:
                    for piece in job.pieces(1) if alone else [job]:
                        _in_processes(backlog, iter([piece]), 1, finish, alone=True)


class Local:
    """This machine's cores and cards. Worker processes, if any were needed, last until `close`."""

    def __init__(self, workers: int | None) -> None:
        self.workers, self._has_processes = worker_count(workers), False
        self._earlier_threads = set(threading.enumerate())

    def run(self, backlog: Backlog, finish: Finish) -> None:
        """Call `finish` with each job's outcomes as it ends, perhaps from another thread."""
        stop = threading.Event()
        with warnings.catch_warnings(), ThreadPoolExecutor(1) as side:
            warnings.filterwarnings("ignore", module="joblib")  # Its remarks on cancelled tasks, after Ctrl-C.
            try:
                if backlog.timing:
                    for gpu in (False, True):
                        _in_threads(backlog, backlog.jobs(1, gpu), 1, finish, stop)
                else:
                    on_cards = side.submit(self._on_cards, backlog, finish, stop)
                    self._on_cores(backlog, finish, stop)
                    on_cards.result()
            finally:
                stop.set()

    def _on_cards(self, backlog: Backlog, finish: Finish, stop: threading.Event) -> None:
        if any(task.on_gpu for task in backlog.tasks):
            import cupy

            cards = cupy.cuda.runtime.getDeviceCount()
            _in_threads(backlog, backlog.jobs(cards, gpu=True), cards, finish, stop)

    def _on_cores(self, backlog: Backlog, finish: Finish, stop: threading.Event) -> None:
        tasks, jobs = [task for task in backlog.tasks if not task.on_gpu], backlog.jobs(self.workers, gpu=False)
        holds_gil = not all(task.compiled for task in tasks)
        if (holds_gil and self.workers > 1) or any(task.isolated for task in tasks):
            self._has_processes = True
            _in_processes(backlog, jobs, self.workers, finish)
        else:
            _in_threads(backlog, jobs, self.workers, finish, stop)

    def close(self) -> None:
        if self._has_processes:
            get_reusable_executor(reuse=True).shutdown(kill_workers=True)
            self._await_feeders()

    def _await_feeders(self) -> None:
        """loky's feeder threads free its locks as they end. If Python exits halfway through, loky warns of a leak."""
        for thread in set(threading.enumerate()) - self._earlier_threads:
            if thread.name == "QueueFeederThread":
                thread.join(FEEDER_SECONDS)
