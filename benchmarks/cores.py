"""One run on two cores against one, on an idle machine and on a busy one: python -m benchmarks.cores"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks import convolutions
from benchmarks.workloads import Workload
from zerodl import Recipe, Rows, Run, Stack
from zerodl.backends.cores import Cores
from zerodl.backends.cpu import engine

DENSE = [
    Workload("mnist", (256,), 100),
    Workload("mnist", (512,), 100),
    Workload("mnist", (200, 200), 256),
    Workload("mnist", (300, 100), 128, optimizer="adam", batch_norm=True, dropout=0.1),
    Workload("mnist", (1024, 1024), 8),
    Workload("dense", (512, 512), 256),
]
CONVOLUTIONAL = [*convolutions.CASES[:4], *convolutions.CASES[6:7], *convolutions.CASES[8:9], *convolutions.CASES[11:]]


@contextmanager
def _hog() -> Iterator[None]:
    """Another program, which wants a whole core."""
    process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def _seconds(problem: tuple[Recipe, Run, Rows], cores: int, steps: int) -> float:
    """From the same weights each time, since the zeros that can be skipped change as a network learns."""
    recipe, run, rows = problem
    engine._race.cache_clear()  # Finding out whether two cores pay is on the clock.
    stack = Stack(recipe, [run], rows, cores=Cores(cores))
    began = time.perf_counter()
    stack.train(steps)
    return (time.perf_counter() - began) / steps


def _one_and_two(problem: tuple[Recipe, Run, Rows], seconds: float, repeats: int) -> list[float]:
    steps = math.ceil(seconds / _seconds(problem, 1, 5))
    times = [[_seconds(problem, cores, steps) for cores in (1, 2)] for _ in range(repeats)]
    return [min(own) for own in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--idle", action="store_true", help="leave out the busy machine")
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    problems = {own.name: lambda own=own: (own.recipe, own.members[0], own.rows) for own in DENSE}
    problems |= {case.name: partial(convolutions.problem, case) for case in CONVOLUTIONAL}
    print("| Workload | One core, µs | Two cores, µs | Gain | Gain beside another program |\n|---|--:|--:|--:|--:|")
    for name, problem in problems.items():
        if args.only in name:
            one, two = _one_and_two(problem(), seconds=1, repeats=3)
            busy = ""
            if not args.idle:
                with _hog():
                    busy_one, busy_two = _one_and_two(problem(), seconds=1, repeats=3)
                busy = f"{busy_one / busy_two:.2f}"
            print(f"| {name} | {1e6 * one:,.0f} | {1e6 * two:,.0f} | **{one / two:.2f}** | {busy} |", flush=True)


if __name__ == "__main__":
    main()
