"""The workers of a Dask cluster, as they come and go. Each is checked when it is first seen."""

from __future__ import annotations

import itertools
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from zerodl.backends import Backend
from zerodl.checks.errors import InputError
from zerodl.lab.execution import cards, provenance

if TYPE_CHECKING:
    from distributed import Client


def software() -> str:
    """What a worker must share with the driver. Pickled functions run only on the Python that made them."""
    return f"{provenance.engine_fingerprint()}, Python {sys.version_info.major}.{sys.version_info.minor}"


def _survey(need_gpu: bool, first_card: int) -> tuple[str, str | None]:
    """On a worker: its software, and why it cannot use a GPU."""
    cards.start_from(first_card)
    try:
        Backend("gpu" if need_gpu else "cpu").engine()
    except InputError as error:
        return software(), str(error)
    return software(), None


@dataclass(frozen=True)
class Worker:
    """`rank` tells apart the workers of one machine."""

    host: str | None
    rank: int
    threads: int
    gpu_problem: str | None


class Roster:
    def __init__(self, client: Client, need_gpu: bool) -> None:
        self.client, self.need_gpu = client, need_gpu
        self.workers: dict[str, Worker] = {}

    def _admit(self, address: str, threads: int) -> None:
        host = urlsplit(address).hostname
        taken = {worker.rank for worker in self.workers.values() if worker.host == host}
        rank = next(rank for rank in itertools.count() if rank not in taken)
        answers = self.client.run(_survey, self.need_gpu, rank, workers=[address], on_error="return")
        answer = answers.get(address, OSError())
        if isinstance(answer, OSError):  # It has gone again.
            return
        if isinstance(answer, BaseException):
            answer = f"no usable zerodl ({answer})", None
        has, problem = answer
        if has != software():
            raise InputError(
                f"the worker {address} has {has}, but this machine has {software()}; install the same on both"
            )
        self.workers[address] = Worker(host, rank, threads, problem)

    def refresh(self) -> None:
        present = self.client.nthreads()
        self.workers = {address: worker for address, worker in self.workers.items() if address in present}
        for address in sorted(present.keys() - self.workers.keys()):
            self._admit(address, present[address])

    def able(self, gpu: bool) -> dict[str, int]:
        """The threads of each worker that can take such a job."""
        return {address: own.threads for address, own in self.workers.items() if not (gpu and own.gpu_problem)}
