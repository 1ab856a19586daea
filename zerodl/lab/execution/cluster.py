"""Running jobs on a Dask cluster. Workers need zerodl, but no shared disk."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from zerodl.backends import Backend
from zerodl.checks.errors import InputError
from zerodl.lab.execution import provenance
from zerodl.lab.execution.datasets import Cut, Splits
from zerodl.lab.execution.job import Finish, Job, Outcome, work
from zerodl.lab.execution.stacking import Backlog

LEAST_IN_FLIGHT, IN_FLIGHT_PER_THREAD = 256, 4
CONNECT_SECONDS = 5


def _survey(need_gpu: bool) -> tuple[str, str | None]:
    """On a worker: its engine, and why it cannot use a GPU."""
    try:
        Backend("gpu" if need_gpu else "cpu").engine()
    except InputError as error:
        return provenance.engine_fingerprint(), str(error)
    return provenance.engine_fingerprint(), None


@cache
def _one_blas_thread() -> None:
    threadpool_limits(1)


def _work(pickled_job: bytes, rows: Mapping[int, Splits], engine: str) -> list[Outcome]:
    """The job comes pickled, since Dask itself would send only the names of the user's functions."""
    job = cloudpickle.loads(pickled_job)
    if engine != provenance.engine_fingerprint():  # This worker joined after the survey.
        return job.failed(f"a worker has {provenance.engine_fingerprint()}, but the driver has {engine}")
    _one_blas_thread()
    return work(job, rows)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("cluster= needs Dask; in zerodl's folder, run: pip install '.[cluster]'") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cluster={address} cannot be reached ({error}); is `dask scheduler` running there?") from None


class Cluster:
    """Connects when the first run is to be trained, and stays connected until `close`."""

    def __init__(self, address: str, note: Callable[[str], None]) -> None:
        self.address, self.note = address, note
        self._client: Any = None
        self._sent: dict[Cut, Any] = {}

    def _usable_workers(self, need_gpu: bool) -> list[str]:
        """Check every worker, and return those with a GPU if one is needed."""
        if not self._client.nthreads():
            self.note("Waiting for a Dask worker to join.")
            self._client.wait_for_workers(1)
        engine, problems = provenance.engine_fingerprint(), dict[str, str | None]()
        for address, answer in self._client.run(_survey, need_gpu, on_error="return").items():
            failed = isinstance(answer, BaseException)
            has, problems[address] = (f"no usable zerodl ({answer})", None) if failed else answer
            if has != engine:
                raise InputError(
                    f"the worker {address} has {has}, but this machine has {engine}; install the same on both"
                )
        if all(problems.values()):
            raise InputError(f"no worker of the cluster has a GPU: {next(iter(problems.values()))}")
        return [address for address, problem in problems.items() if not problem]

    def _rows(self, backlog: Backlog, job: Job) -> dict[int, Any]:
        """Each set of rows goes to each worker once. A worker that joins later copies it from the others."""
        rows = {}
        for at in {member.splits for member in job.members}:
            cut = backlog.cuts[at]
            if cut not in self._sent:
                self._sent[cut] = self._client.scatter([backlog.datasets.splits(cut)], broadcast=True, hash=False)[0]
            rows[at] = self._sent[cut]
        return rows

    def run(self, backlog: Backlog, finish: Finish) -> None:
        client = self._client = self._client or _connect(self.address)
        from distributed import as_completed

        with_gpu = self._usable_workers(any(task.on_gpu for task in backlog.tasks))
        threads = sum(client.nthreads().values())
        waiting = itertools.chain(backlog.jobs(len(with_gpu), gpu=True), backlog.jobs(threads, gpu=False))
        running: dict[Any, Job] = {}
        finished = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for job in itertools.islice(waiting, count):
                arguments = cloudpickle.dumps(job), self._rows(backlog, job), provenance.engine_fingerprint()
                future = client.submit(_work, *arguments, pure=False, workers=with_gpu if job.task.on_gpu else None)
                running[future] = job
                finished.add(future)

        submit(max(LEAST_IN_FLIGHT, IN_FLIGHT_PER_THREAD * threads))
        for future in finished:
            job = running.pop(future)
            try:
                outcomes = future.result()
            except Exception as error:
                outcomes = job.failed(f"the cluster lost this stack: {type(error).__name__}")
            finish(outcomes)
            if client.status != "running":
                raise InputError(
                    f"cluster={self.address} was lost. Finished runs are stored; repeat the command to resume"
                )
            submit(1)

    def close(self) -> None:
        if self._client:
            self._client.close()
