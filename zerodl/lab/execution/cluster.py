"""Running jobs on a Dask cluster, whose workers may come and go. They need zerodl, but no shared disk."""

from __future__ import annotations

import pickle
import queue
import time
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import cloudpickle
from threadpoolctl import threadpool_limits

from zerodl.checks.errors import InputError
from zerodl.lab.execution.datasets import Cut, Splits
from zerodl.lab.execution.job import Finish, Job, Outcome, work
from zerodl.lab.execution.roster import Roster, software
from zerodl.lab.execution.stacking import Backlog

if TYPE_CHECKING:
    from distributed import Client, Future

IN_FLIGHT_PER_THREAD = 3
CONNECT_SECONDS = 5
ROLL_CALL_SECONDS = 0.5  # How often the workers are counted.


@cache
def _one_blas_thread() -> None:
    threadpool_limits(1)


def _work(pickled_job: bytes, rows: Mapping[int, Splits], drivers_software: str) -> list[Outcome]:
    """The job comes pickled, since Dask itself would send only the names of the user's functions."""
    if software() != drivers_software:  # This worker has only just joined, and the roll call will name it.
        raise RuntimeError(f"a worker has {software()}")
    _one_blas_thread()
    return work(cloudpickle.loads(pickled_job), rows)


def _connect(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("cluster= needs Dask; in zerodl's folder, run: pip install '.[cluster]'") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cluster={address} cannot be reached ({error}); is `dask scheduler` running there?") from None


class Ticket(NamedTuple):
    """A job on its way. A GPU's job is `tied_to` the workers that had a card when it was sent."""

    job: Job
    is_second_try: bool = False
    tied_to: frozenset[str] | None = None


class Cluster:
    """Connects when the first run is to be trained, and stays connected until `close`."""

    def __init__(self, address: str, note: Callable[[str], None]) -> None:
        self.address, self.note = address, note
        self.client: Client = None  # Until the first run.
        self._sent: dict[Cut, Future] = {}

    def rows(self, backlog: Backlog, job: Job) -> dict[int, Future]:
        """Each set of rows is sent once, as a task. So the scheduler keeps it, and can give it to any later worker."""
        rows = {}
        for at in {member.splits for member in job.members}:
            cut = backlog.cuts[at]
            if cut not in self._sent:
                pickled = pickle.dumps(backlog.datasets.splits(cut), pickle.HIGHEST_PROTOCOL)
                self._sent[cut] = self.client.submit(pickle.loads, pickled, pure=False)
            rows[at] = self._sent[cut]
        return rows

    def run(self, backlog: Backlog, finish: Finish) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")  # On large tasks, and versions that we check.
            self.client = self.client or _connect(self.address)
            _Dispatch(self, backlog, finish).run()

    def close(self) -> None:
        if self.client:
            with suppress(OSError):
                self.client.close(timeout=CONNECT_SECONDS)


class _Dispatch:
    """One round of jobs. `waiting` has those for a CPU under False, and those for a GPU under True."""

    def __init__(self, cluster: Cluster, backlog: Backlog, finish: Finish) -> None:
        self.cluster, self.client, self.backlog, self.finish = cluster, cluster.client, backlog, finish
        self.roster = Roster(self.client, need_gpu=any(task.on_gpu for task in backlog.tasks))
        self.waiting: dict[bool, deque[Ticket]] = {}
        self.running: dict[Future, Ticket] = {}
        self.ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self.last_roll_call, self.wanted = 0.0, ""

    def _say_wanted(self, worker: str) -> None:
        if worker and worker != self.wanted:
            self.cluster.note(f"Waiting for {worker} to join.")
        self.wanted = worker

    def _roll_call(self) -> None:
        """Dask itself moves a lost worker's jobs to others, but only among those that a job is tied to."""
        try:
            if self.client.status != "running":
                raise ConnectionError
            self.roster.refresh()
        except OSError:
            raise InputError(
                f"cluster={self.cluster.address} was lost. Finished runs are stored; repeat the command to resume"
            ) from None
        self.last_roll_call = time.monotonic()
        for future, ticket in list(self.running.items()):
            if ticket.tied_to is not None and not ticket.tied_to & self.roster.workers.keys() and not future.done():
                future.cancel()
                self.waiting[True].appendleft(self.running.pop(future))
        if not self.roster.workers:
            self._say_wanted("a Dask worker")
        elif self.waiting.get(True) and not self.roster.able(gpu=True):
            self._say_wanted("a Dask worker with a GPU")
        else:
            self._say_wanted("")

    def _submit(self, gpu: bool) -> None:
        able, waiting = self.roster.able(gpu), self.waiting[gpu]
        room = IN_FLIGHT_PER_THREAD * sum(able.values())
        room -= sum(ticket.job.task.on_gpu == gpu for ticket in self.running.values())
        for _ in range(min(room, len(waiting))):
            ticket = waiting.popleft()._replace(tied_to=frozenset(able) if gpu else None)
            arguments = cloudpickle.dumps(ticket.job), self.cluster.rows(self.backlog, ticket.job), software()
            future = self.client.submit(_work, *arguments, pure=False, workers=list(able) if gpu else None)
            self.running[future] = ticket
            future.add_done_callback(self.ended.put)

    def _collect(self, future: Future) -> None:
        """A job whose workers keep dying may be to blame, or only the job beside it. So it gets one more try."""
        ticket = self.running.pop(future)
        try:
            outcomes = future.result()
        except Exception as error:
            self._roll_call()
            if not ticket.is_second_try:
                self.waiting[ticket.job.task.on_gpu].append(ticket._replace(is_second_try=True))
                return
            outcomes = ticket.job.failed(f"the cluster lost this stack: {type(error).__name__}")
        self.finish(outcomes)

    def _start(self) -> None:
        self._roll_call()
        while not self.roster.workers:
            time.sleep(ROLL_CALL_SECONDS)
            self._roll_call()
        if not self.roster.able(gpu=True):
            problem = next(iter(self.roster.workers.values())).gpu_problem
            raise InputError(f"no worker of the cluster has a GPU: {problem}")
        shares = {False: sum(self.roster.able(gpu=False).values()), True: len(self.roster.able(gpu=True))}
        self.waiting = {gpu: deque(map(Ticket, self.backlog.jobs(count, gpu))) for gpu, count in shares.items()}

    def run(self) -> None:
        self._start()
        while self.running or any(self.waiting.values()):
            self._submit(gpu=True)
            self._submit(gpu=False)
            with suppress(queue.Empty):
                if (future := self.ended.get(timeout=ROLL_CALL_SECONDS)) in self.running:
                    self._collect(future)
            if time.monotonic() > self.last_roll_call + ROLL_CALL_SECONDS:
                self._roll_call()
