"""Running jobs on a Dask cluster. Workers need zerodl, but no shared disk."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from typing import Any

from zerodl import Backend
from zerodl.checks.errors import InputError
from zerodl.lab.execution import provenance
from zerodl.lab.execution.job import Job, Outcome, Splits, work
from zerodl.lab.execution.local import Finish
from zerodl.lab.execution.plan import Plan

CONNECT_SECONDS = 5


def _survey(need_gpu: bool) -> tuple[str, str | None]:
    """On a worker: its engine, and why it cannot use a GPU."""
    try:
        Backend("gpu" if need_gpu else "cpu").engine()
    except InputError as error:
        return provenance.engine_fingerprint(), str(error)
    return provenance.engine_fingerprint(), None


def _work(job: Job, splits: Splits, engine: str) -> list[Outcome]:
    if engine != provenance.engine_fingerprint():  # This worker joined after the survey.
        return job.failed(f"a worker has {provenance.engine_fingerprint()}, but the driver has {engine}")
    return work(job, splits)


def _usable_workers(client: Any, need_gpu: bool) -> list[str]:
    """Check every worker, and return those with a GPU if one is needed."""
    if not client.nthreads():
        print("Waiting for a Dask worker to join.")
        client.wait_for_workers(1)
    engine, usable, problem = provenance.engine_fingerprint(), list[str](), None
    for address, answer in client.run(_survey, need_gpu, on_error="return").items():
        if isinstance(answer, BaseException) or answer[0] != engine:
            has = f"no usable zerodl ({answer})" if isinstance(answer, BaseException) else answer[0]
            raise InputError(f"the worker {address} has {has}, but this machine has {engine}; install the same on both")
        usable, problem = usable + [address] * (answer[1] is None), answer[1] or problem
    if not usable:
        raise InputError(f"no worker of the cluster has a GPU: {problem}")
    return usable


def run(plan: Plan, numbers: Sequence[int], finish: Finish) -> None:
    address = plan.grid.options["cluster"]
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("cluster= needs Dask; in zerodl's folder, run: pip install '.[cluster]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cluster={address} cannot be reached ({error}); is `dask scheduler` running there?") from None
    with client:
        tasks = {plan.identify(number)[0].task for number in numbers}
        with_gpu = _usable_workers(client, any(task.on_gpu for task in tasks))
        # Each set of rows goes to each worker once. A worker that joins later copies it from the others.
        rows = {
            key: client.scatter([plan.splits[key]], broadcast=True, hash=False)[0]
            for key in {task.data for task in tasks}
        }
        threads = sum(client.nthreads().values())
        waiting = itertools.chain(plan.jobs(numbers, len(with_gpu), gpu=True), plan.jobs(numbers, threads, gpu=False))
        running: dict[Any, Job] = {}
        finished = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for job in itertools.islice(waiting, count):
                arguments = job, rows[job.task.data], provenance.engine_fingerprint()
                future = client.submit(_work, *arguments, pure=False, workers=with_gpu if job.task.on_gpu else None)
                running[future] = job
                finished.add(future)

        submit(max(256, 4 * threads))
        for future in finished:
            job = running.pop(future)
            try:
                outcomes = future.result()
            except Exception as error:
                outcomes = job.failed(f"the cluster lost this stack: {type(error).__name__}")
            finish(outcomes)
            if client.status != "running":
                raise InputError(f"cluster={address} was lost. Finished runs are stored; repeat the command to resume")
            submit(1)
