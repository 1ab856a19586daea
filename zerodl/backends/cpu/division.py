"""Cutting an op into tasks for several threads."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from zerodl.backends.cpu import sharing
from zerodl.backends.cpu.memory import Words, call
from zerodl.backends.tape import View

TASK_COST = 1 << 14  # Elements read or written, which take some microseconds. Less is not worth another thread.


class Division:
    """`by_columns` has the views that the threads have shared by columns so far, and not by rows."""

    def __init__(self, threads: int) -> None:
        self.threads, self.by_columns = threads, set[View]()

    def tasks(self, total: int, cost: float, unit: int = 1) -> list[tuple[int, int]]:
        """(first, count) of what each task takes of `total` rows or vectors. `cost` is that of all, in elements."""
        tasks = int(min(self.threads, total // unit, cost // TASK_COST))
        if tasks < 2:
            return [(0, total)]
        firsts = [unit * round(total * task / tasks / unit) for task in range(tasks)]
        return [(first, end - first) for first, end in pairwise([*firsts, total])]

    def side_by_side(self, tasks: Sequence[Words]) -> Words:
        """One instruction for these stretches of program. Each thread gets some neighbouring ones."""
        if self.threads == 1 or len(tasks) == 1:
            return [word for task in tasks for word in task]
        dealt: list[Words] = [[] for _ in range(self.threads)]
        for number, task in enumerate(tasks):
            dealt[number * self.threads // len(tasks)] += task
        starts = accumulate(map(len, dealt), initial=0)
        return call(sharing.share, (), self.threads, *starts) + [word for task in dealt for word in task]
