"""Cutting the runs that are still to train into jobs, each one stack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

from zerodl.backends.layout import divide_up
from zerodl.checks import memory
from zerodl.lab.execution.datasets import Cut, Datasets, Splits
from zerodl.lab.execution.job import Job, Member, Task
from zerodl.lab.execution.plan import Planned
from zerodl.specs.metrics import Split
from zerodl.training.epochs import metric_floats
from zerodl.training.recipe import record

SHORT_JOB = 1e9  # Multiply-adds. Shorter runs are bundled, to share the cost of setting up a job.
SHORT_EPOCH = 2e8  # Likewise for runs with shorter epochs, to share the Python between two of them.
MOST_BUNDLED, MOST_BUNDLED_FLOATS = 256, 1 << 24
COMPILED_STEP, PLAIN_STEP = 1e4, 1e6  # What a step costs however small it is, in multiply-adds.
PASSES = 3  # A training step makes one product for the signal and two for its gradients.
MEMORY_SHARE = 1 / 4
UNSEEN_CARD_RUNS, UNSEEN_CARD_FLOATS = 2048, 1 << 30  # For a card in a cluster. A stack too large is halved there.
MANY_JOBS = 4  # For each worker. With more than this, full stacks matter more than even ones.


def _cost(planned: Planned) -> float:
    """About one run's multiply-adds."""
    task, facts = planned.task, planned.data.facts
    evaluated = facts.rows(Split.VALIDATION)
    if task.tested:
        evaluated += facts.rows(Split.TEST)
    if task.budget.eval_train:
        evaluated += facts.rows(Split.TRAIN)
    steps = task.budget.steps
    rows = PASSES * steps * task.recipe.batch_size + planned.epochs * evaluated
    return rows * task.recipe.architecture.work + steps * (COMPILED_STEP if task.compiled else PLAIN_STEP)


class Backlog:
    """`waiting` has each run's plan and seed, by its number. With `timing`, each run is a job of its own."""

    def __init__(
        self, waiting: Mapping[int, tuple[Planned, int]], datasets: Datasets, timing: bool, remote: bool
    ) -> None:
        self.waiting, self.datasets, self.timing, self.remote = waiting, datasets, timing, remote
        plans: dict[Planned, list[int]] = {}
        for number, (planned, _) in waiting.items():
            plans.setdefault(planned, []).append(number)
        self.tasks: dict[Task, list[int]] = {}
        for planned, numbers in plans.items():
            self.tasks.setdefault(planned.task, []).extend(numbers)
        self.cuts = list(dict.fromkeys(planned.data.cut for planned in plans))
        self._cut_numbers: dict[Cut, int] = {cut: at for at, cut in enumerate(self.cuts)}

    def rows(self, job: Job) -> dict[int, Splits]:
        return {at: self.datasets.splits(self.cuts[at]) for at in {member.splits for member in job.members}}

    def _stack_size(self, planned: Planned) -> int:
        task, recipe = planned.task, planned.task.recipe
        if self.timing or task.backend is None:
            return 1
        if task.on_gpu and self.remote:
            return max(1, min(UNSEEN_CARD_RUNS, UNSEEN_CARD_FLOATS // recipe.floats))
        engine = task.backend.engine()
        size = engine.stack_size(record(recipe, engine.evaluation_batch(recipe.architecture.sizes)).recording)
        short = max(SHORT_JOB, SHORT_EPOCH * planned.epochs) // _cost(planned)
        bundled = min(short, MOST_BUNDLED, MOST_BUNDLED_FLOATS // recipe.floats)
        floats = recipe.floats + metric_floats(planned.epochs)
        fitting = int(MEMORY_SHARE * memory.total_bytes()) // (4 * floats)
        return max(1, min(size * max(1, int(bundled) // size), fitting))

    def _member(self, number: int) -> Member:
        planned, seed = self.waiting[number]
        return Member(number, planned.run.with_seed(seed), self._cut_numbers[planned.data.cut])

    def jobs(self, workers: int, gpu: bool) -> Iterator[Job]:
        """Stacks for the CPU or the GPU, longest first, so that all workers finish at about the same time."""
        tasks = {task: numbers for task, numbers in self.tasks.items() if task.on_gpu == gpu}
        stacks: list[tuple[float, Task, list[int]]] = []
        for task, numbers in tasks.items():
            planned, count = self.waiting[numbers[0]][0], len(numbers)
            size = self._stack_size(planned)
            if count > MANY_JOBS * size * workers:
                starts = list(range(0, count, size))
            else:
                parts = max(divide_up(count, size), min(count, divide_up(workers, len(tasks))))
                starts = [count * at // parts for at in range(parts)]
            for first, end in pairwise([*starts, count]):
                # When timing, go seed by seed, so that a slow spell hits all configurations alike.
                turn = self.waiting[numbers[first]][1] if self.timing else -_cost(planned) * (end - first)
                stacks.append((turn, task, numbers[first:end]))
        for _, task, numbers in sorted(stacks, key=lambda stack: stack[0]):
            yield Job(task, tuple(map(self._member, numbers)), warm_up=self.timing)
