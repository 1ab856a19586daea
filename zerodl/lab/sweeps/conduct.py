"""One sweep, from its grid to its answer."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from zerodl.backends.layout import divide_up
from zerodl.checks.errors import InputError
from zerodl.checks.text import counted
from zerodl.checks.values import joined
from zerodl.initializers import Initializer
from zerodl.lab.answers.answer import Answer, judge
from zerodl.lab.config.grid import Grid
from zerodl.lab.execution.datasets import Cut
from zerodl.lab.execution.executor import Executor, Round
from zerodl.lab.execution.plan import Planned
from zerodl.lab.results.records import MODEL_KEY, Facts, Results, Tuning
from zerodl.lab.sweeps.baselines import add_baselines
from zerodl.lab.sweeps.search import Search, tune
from zerodl.layers.specs import DropoutSpec
from zerodl.networks import diagnostics
from zerodl.networks.architecture import Architecture
from zerodl.specs.config import Config, Spec
from zerodl.specs.metrics import (
    CLASSIFICATION,
    METRICS,
    REGRESSION,
    VAL_ACCURACY,
    VAL_LOSS,
    VAL_R2,
    VAL_RMSE,
    Metric,
    Split,
    searched_for,
)

MOST_DIAGNOSED, DIAGNOSED_SEEDS = 40, 3


class Span(NamedTuple):
    least: int
    most: int

    def __str__(self) -> str:
        return f"{self.least:,}" if self.least == self.most else f"{self.least:,} to {self.most:,}"


def _total(spans: Sequence[tuple[int, int]]) -> Span:
    return Span(sum(least for least, _ in spans), sum(most for _, most in spans))


@dataclass(frozen=True, repr=False)
class Cost:
    """What a sweep would take. `first` is its first round. The rest counts stored runs too."""

    first: Round
    search_runs: Span
    judging_runs: Span
    steps: Span

    def __repr__(self) -> str:
        first, runs = self.first, _total([self.search_runs, self.judging_runs])
        steps = f"about {self.steps} training steps"
        stored = f"{first.stored:,} already stored, {first.missing:,} to train"
        if self.search_runs.most:
            return (
                f"About {runs} runs ({self.search_runs} to search, {self.judging_runs} to judge) and {steps}; "
                f"more if further rates have to be tried. Of the first round's {first.runs:,} runs: {stored}."
            )
        if runs.least < runs.most:
            return f"{runs} runs and {steps}, as seeds=auto needs. Of the first {runs.least:,}: {stored}."
        return f"{counted(runs.least, 'run')} ({first.title}): {stored}. In all they take {steps}."


@dataclass(frozen=True)
class Finished:
    """`specs` are those of the results' runs, in the same order. Any baselines' runs follow them."""

    specs: list[Spec]
    answer: Answer


def _fair_metric(plans: list[Planned]) -> Metric:
    """What `metric=auto` ranks by."""
    shapes = {planned.data.shape for planned in plans}
    tasks = {shape.task for shape in shapes}
    if tasks == {REGRESSION}:
        # An average of errors in several units would be ruled by the target with the largest numbers.
        return VAL_RMSE if all(shape.outputs == 1 for shape in shapes) else VAL_R2
    losses = {planned.task.recipe.architecture.loss.name for planned in plans}
    if tasks == {CLASSIFICATION} and len(losses) > 1:
        return VAL_ACCURACY  # The validation loss is cross-entropy, which would favour the contender that trains on it.
    return VAL_LOSS


class Sweep:
    def __init__(self, grid: Grid, executor: Executor) -> None:
        self.grid, self.executor, self.options = grid, executor, grid.options
        self.searches = [Search(grid, point) for point in grid.contenders]
        for search in self.searches:
            search.screen_if_long(self._plan_of)
        self.facts = Facts(
            name=grid.name,
            question=self.options.question,
            metric=self.options.ranked_by.name,
            margin=self.options.margin,
            compare=[MODEL_KEY, *grid.compare] if self.options.baselines else grid.compare,
            conditions=grid.conditions,
            tuned=grid.tuned,
            looks=len(self.options.rounds),
            timing=self.options.timing,
            command=grid.request.command,
            configuration=grid.request.as_yaml(),
        )

    def _plan_of(self, spec: Spec) -> Planned:
        return self.executor.plan([spec])[0]

    def summaries(self) -> list[str]:
        """What was understood of each data set. This also checks that every trial can be trained."""
        first = self.options.seed[0]
        plans = self.executor.plan([Spec(config, first) for search in self.searches for config in search.trials])
        if all(planned.skipped for planned in plans):
            raise InputError(plans[0].skipped)
        self.executor.require_room(plans, 1 if self.grid.tuned else len(self.grid.seeds(self.options.rounds[0])))
        self._settle_metric(plans)
        return list(dict.fromkeys(planned.data.facts.summary for planned in plans))

    def _settle_metric(self, plans: list[Planned]) -> None:
        if self.options.metric == "auto":
            self.facts.metric = _fair_metric(plans).name
        for task in {planned.data.shape.task for planned in plans}:
            if not METRICS[self.facts.metric].applies_to(task):
                others = [
                    name for name, own in METRICS.items() if own.applies_to(task) and own.split is Split.VALIDATION
                ]
                raise InputError(f"metric={self.facts.metric} does not apply to {task}; use {joined(others, 'or')}")

    def _judging(self, seeds: dict[Config, int]) -> list[Spec]:
        return [Spec(config, seed) for config, count in seeds.items() for seed in self.grid.seeds(count)]

    def _title(self, contenders: int, seeds: int) -> str:
        return f"{counted(contenders, 'configuration')} x {counted(len(self.grid.seeds(seeds)), 'seed')}"

    def cost(self) -> Cost:
        rounds, contenders = self.options.rounds, len(self.searches)
        searching = [spec for search in self.searches if not search.done for spec in search.specs()]
        specs = searching or self._judging({search.best: rounds[0] for search in self.searches})
        first, _ = self.executor.survey(specs, self._title(contenders, rounds[0]))
        short = [spec for search in self.searches if search.screening for spec in search.specs()]
        bests = self.executor.plan([Spec(search.best, self.options.seed[0]) for search in self.searches])
        steps_per_run = fmean(planned.task.budget.steps for planned in bests if not planned.skipped)
        judging = Span(*(contenders * len(self.grid.seeds(count)) for count in (rounds[0], rounds[-1])))
        searches = _total([search.runs_needed() for search in self.searches])
        short_steps = sum(planned.task.budget.steps for planned in self.executor.plan(short))
        steps = Span(*(short_steps + round(runs * steps_per_run) for runs in _total([searches, judging])))
        return Cost(first, _total([searches, (len(short), len(short))]), judging, steps)

    def _results(self, specs: list[Spec]) -> Results:
        results = self.executor.results(specs, self.facts)
        numbers = {spec.config: run.config for spec, run in zip(specs, results.runs, strict=True)}
        for search in self.searches:
            if len(search.trials) > 1:
                entrants = [numbers[trial.config] for trial in search.entrants]
                short = [numbers[config] for config in search.short.values()]
                runners_up = list(search.runners_up.values())
                results.tunings.append(Tuning(numbers[search.best], entrants, search.edges(), runners_up, short))
        if self.options.baselines:
            add_baselines(results, specs, self.executor)
        return results

    def _next_round(self, answer: Answer, count: int) -> dict[int, int]:
        """The contenders that get more seeds, after a round of `count`, and how many each then has."""
        rounds = self.options.rounds
        if catching_up := answer.leading_on_fewer_seeds():
            return catching_up
        later = [own for own in rounds if own > count]
        return dict.fromkeys(answer.still_open(rounds[-1]), later[0]) if later else {}

    def run(self) -> Finished:
        searched = tune(self.searches, self.executor, searched_for(METRICS[self.facts.metric]))
        contenders = list(dict.fromkeys(search.best for search in self.searches))
        seeds: dict[Config, int] = {}
        growing = dict.fromkeys(contenders, self.options.rounds[0])
        while growing:
            seeds |= growing
            self.executor.run(self._judging(growing), self._title(len(growing), max(growing.values())))
            specs = [*self._judging(seeds), *searched]
            answer = judge(self._results(specs))
            wanted = self._next_round(answer, max(seeds.values()))
            growing = {contenders[at]: count for at, count in wanted.items() if not answer.results.is_baseline(at)}
        results = answer.results
        names = sorted((self.executor.planner.resolve(spec).key, spec.seed) for spec in specs)
        runs = hashlib.sha256(repr((names, self.options.timing, self.options.baselines)).encode()).hexdigest()
        results.facts = replace(self.facts, runs=runs, provenance=self.executor.provenance())
        results.diagnoses = self._diagnoses(results, contenders)
        return Finished(specs, answer)

    def _diagnoses(self, results: Results, contenders: list[Config]) -> dict[int, diagnostics.Diagnosis]:
        """The layers at initialization, once for each network, if the sweep varies what shapes them."""
        groups = {key.partition(".")[0] for key in results.axes}
        if len({len(config.widths) for config in contenders}) == 1 and not groups & {"net", "init", "activation"}:
            return {}
        starts: dict[tuple[Architecture, Initializer, Cut], tuple[int, list[int]]] = {}
        for at, config in enumerate(contenders):
            # Only seeds that trained: with any other, the user's initializer might raise or crash again.
            seeds = [run.seed for run in results.judged[at] if run.history][:DIAGNOSED_SEEDS]
            if seeds:
                planned = self.executor.planner.resolve(Spec(config, seeds[0]))
                architecture = planned.task.recipe.architecture.without(DropoutSpec)
                if len(architecture.sizes) > 2:
                    starts.setdefault((architecture, planned.run.init, planned.data.cut), (at, seeds))
        found, stride = {}, max(1, divide_up(len(starts), MOST_DIAGNOSED))
        for (architecture, init, cut), (at, seeds) in list(starts.items())[::stride]:
            rows = self.executor.planner.datasets.splits(cut).train
            found[at] = diagnostics.at_start(architecture, init, rows, seeds)
        return found
