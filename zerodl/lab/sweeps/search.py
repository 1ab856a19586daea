"""Finding each contender's best values of the tuned keys, on seeds that take no part in judging it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from zerodl.backends.layout import divide_up
from zerodl.checks.errors import InputError
from zerodl.checks.text import counted
from zerodl.checks.values import is_number
from zerodl.lab.answers.statistics import level_for, regret
from zerodl.lab.config.grid import Grid, Point, points
from zerodl.lab.config.options import MOST_RUNS
from zerodl.lab.config.ranges import Interval, Spaced
from zerodl.lab.execution.executor import Executor
from zerodl.lab.execution.plan import Planned
from zerodl.lab.results.records import Facts, RunResult
from zerodl.lab.sweeps.choosing import best_first, cost_of, gaps_behind, promise, steadied
from zerodl.specs.config import Config, Spec
from zerodl.specs.metrics import Metric, Split


class Rung(NamedTuple):
    """Its trials run on this many `seeds` in all. It takes a `share` of the entrants, but from `least` to `most`."""

    seeds: int
    share: float
    least: int
    most: int


RUNGS = (Rung(1, 1, 1, MOST_RUNS), Rung(2, 1 / 2, 4, 16), Rung(5, 1 / 4, 3, 6))
# Many judging seeds would show up a choice that is a little off, so then fewer trials drop out on one or two.
CAREFUL_RUNGS = (RUNGS[0], RUNGS[1]._replace(least=8), RUNGS[2]._replace(least=6))
PLAY_OFFS = (10, 20, 40)  # Further rungs, while finalists are too close to call. Each may take half the judging seeds.
SCREENING = 4  # Screening runs all trials for a quarter of the steps, and lets a quarter of them enter.
# Steadied scores are less noisy, so where the best epoch is kept, shorter screening and fewer seeds choose as well.
BRISK_SCREENING, BRISK_RUNGS = 8, (*RUNGS[:2], RUNGS[2]._replace(seeds=3))
FEWEST_ENTRANTS, FEWEST_STEPS_TO_SCREEN = 8, 1000
FEWEST_ROWS_TO_SCREEN = 150  # Validation rows. On fewer, the order of short runs is mostly luck.
FEWEST_EPOCHS_TO_BE_BRISK = 20  # A stretch of fewer steadies little.
READMITTED = 2  # Trials at a time.
TRIALS_FOR_ONE, TRIALS_FOR_MORE = 16, 32  # Intervals.
RATE_DECADES = 4  # The built-in range of `lr`, with the customary rate in its middle.
RATES_PER_DECADE, MOST_WIDENINGS = 4, 3
NEAR_EDGE = 0.1  # Of an interval. With several intervals, few trials come closer to its end than this.


@dataclass(frozen=True)
class Trial:
    """`positions` has its place in each interval, from 0 at the low end to 1 at the high one."""

    config: Config
    listed: Point
    positions: dict[str, float]

    def distance_to(self, other: Trial) -> float:
        return math.hypot(*(position - other.positions[key] for key, position in self.positions.items()))


def _mirrored(number: int, base: int) -> float:
    """Its digits in this base, mirrored at the point: in base 2, 6 is 110 and gives 0.011."""
    if number == 0:
        return 0.0
    rest, digit = divmod(number, base)
    return (digit + _mirrored(rest, base)) / base


def quasi_random(keys: list[str], count: int) -> list[dict[str, float]]:
    """Halton's points: the first of a longer series are the same, and in one dimension they are even.

    SciPy has them too, but importing its statistics takes as long as a small search.
    """
    if not keys:
        return [{}]
    primes = (n for n in itertools.count(2) if all(n % factor for factor in range(2, n)))
    bases = dict(zip(keys, primes, strict=False))
    return [{key: _mirrored(number, base) for key, base in bases.items()} for number in range(count)]


def _first_seed(grid: Grid, contender: Config) -> int:
    """Beyond any seed that could judge, however many are asked for later, and at the start of a shuffle."""
    whole_shuffles = math.lcm(contender.folds if isinstance(contender.folds, int) else 1, 2, 3, 4, 5)
    return math.ceil((grid.options.seed[-1] + MOST_RUNS) / whole_shuffles) * whole_shuffles


def _size(value: object) -> float | None:
    """A number, or a lone width, as a number."""
    value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
    return float(value) if is_number(value) else None


def _shortened(config: Config, divisor: int) -> Config:
    if config.steps:
        return replace(config, steps=divide_up(config.steps, divisor))
    assert config.epochs
    return replace(config, epochs=divide_up(config.epochs, divisor))


@dataclass
class Search:
    """One contender's search: all entrants run on one seed, and ever fewer of the best on more.

    Every trial enters, unless `screen_if_long` makes them qualify in short runs.
    """

    grid: Grid
    point: Point
    trials: dict[Config, Trial] = field(default_factory=dict)
    short: dict[Config, Config] = field(default_factory=dict)  # Each screened trial's shortened configuration.
    screening: bool = False  # Whether that is the present round.
    entrants: list[Trial] = field(default_factory=list)
    alive: list[Trial] = field(default_factory=list)  # Best first, once they have been scored.
    rung: int = 0
    done: bool = False
    widenings: int = 0
    runners_up: dict[Config, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        grid = self.grid
        keys = [key for key in grid.tuned if key not in grid.lists]
        count = grid.options.trials or (TRIALS_FOR_ONE if len(keys) == 1 else TRIALS_FOR_MORE)
        for listed in points(grid.lists):
            for positions in quasi_random(keys, count):
                self._add(listed, positions)
        self.alive = self.entrants = list(self.trials.values())
        self.first_seed = _first_seed(grid, self.best)
        self.done = len(self.trials) == 1  # Nothing is tuned, or nothing that means something to this contender.
        play_offs = [seeds for seeds in PLAY_OFFS if 2 * seeds <= grid.options.rounds[-1]]
        rungs = CAREFUL_RUNGS if play_offs else RUNGS
        self.rungs = [*rungs, *(rungs[-1]._replace(seeds=seeds) for seeds in play_offs)]

    def _rate_range(self, listed: Point) -> Interval:
        middle, reach = self.grid.config(self.point | listed).lr, 10 ** (RATE_DECADES / 2)
        if middle is None:
            raise InputError("tune=lr needs a rate to search around, and this optimizer has none; set lr=")
        return Interval(middle / reach, middle * reach, log=True)

    def _add(self, listed: Point, positions: dict[str, float]) -> None:
        intervals = self.grid.intervals | ({"lr": self._rate_range(listed)} if self.grid.tunes_rate else {})
        values = {key: Spaced(intervals[key].at(position)) for key, position in positions.items()}
        config = self.grid.config(self.point | listed | values)
        self.trials.setdefault(config, Trial(config, listed, positions))

    @property
    def best(self) -> Config:
        return self.alive[0].config

    def _groups(self) -> list[list[Trial]]:
        """The trials that share their listed values."""
        groups: dict[str, list[Trial]] = {}
        for trial in self.alive:
            groups.setdefault(repr(trial.listed), []).append(trial)
        return list(groups.values())

    def _places(self, group: list[Trial]) -> int:
        """How many of a group's trials pass the screening."""
        return max(FEWEST_ENTRANTS, divide_up(len(group), SCREENING))

    def screen_if_long(self, plan_of: Callable[[Spec], Planned]) -> None:
        """Most rates are hopeless, and a short run shows it. It would be unfair to a size or an activation that
        starts slowly, so each listed value keeps entrants of its own."""
        has_rates = "lr" in self.alive[0].positions
        saves_steps = all(len(group) >= 2 * self._places(group) for group in self._groups())
        if not (has_rates and saves_steps):
            return
        planned = plan_of(self.specs()[0])
        budget, rows = planned.task.budget, planned.data.facts.rows(Split.VALIDATION)
        if budget.steps < FEWEST_STEPS_TO_SCREEN or rows < FEWEST_ROWS_TO_SCREEN:
            return
        divisor = SCREENING
        if budget.keep_best and planned.epochs >= FEWEST_EPOCHS_TO_BE_BRISK and self.rungs == list(RUNGS):
            divisor, self.rungs = BRISK_SCREENING, list(BRISK_RUNGS)
        self.short = {config: _shortened(config, divisor) for config in self.trials}
        self.screening = True

    def specs(self) -> list[Spec]:
        """The runs of the present round."""
        if self.screening:
            return [Spec(config, self.first_seed, searching=True) for config in self.short.values()]
        seeds = range(self.first_seed, self.first_seed + self.rungs[self.rung].seeds)
        return [Spec(trial.config, seed, searching=True) for trial in self.alive for seed in seeds]

    def _takes(self, rung: int) -> int:
        _, share, least, most = self.rungs[rung]
        entrants = sum(map(self._places, self._groups())) if self.screening else len(self.entrants)
        return min(entrants, max(least, math.ceil(share * entrants)), most)

    def runs_needed(self) -> tuple[int, int]:
        """Of full length, without play-offs and with all of them, unless further trials enter."""
        if self.done:
            return 0, 0
        seeds = [0, *(rung.seeds for rung in self.rungs)]
        by_rung = [self._takes(at) * (seeds[at + 1] - seeds[at]) for at in range(len(self.rungs))]
        return sum(by_rung[: len(RUNGS)]), sum(by_rung)

    def _screen(self, runs: Mapping[Config, list[RunResult]], metric: Metric) -> None:
        """Short runs favour high rates and little regularizing, so every other place goes by promise."""
        entrants = []
        for group in self._groups():
            short = {trial.config: runs[self.short[trial.config]] for trial in group}
            by_score = best_first({config: steadied(own, metric, config.keep) for config, own in short.items()})
            by_promise = sorted(short, key=lambda config: promise(short[config][0], metric))
            in_turn = dict.fromkeys(config for pair in zip(by_score, by_promise, strict=True) for config in pair)
            entrants += [self.trials[config] for config in in_turn][: self._places(group)]
        self.alive = self.entrants = entrants
        self.screening = False

    def advance(self, runs: Mapping[Config, list[RunResult]], metric: Metric) -> None:
        """Order the trials by the present round's runs, and go on to the next."""
        if self.screening:
            self._screen(runs, metric)
            return
        found = {trial.config: steadied(runs[trial.config], metric, trial.config.keep) for trial in self.alive}
        order = best_first(found)
        self.alive = [self.trials[config] for config in order]
        if added := self._readmit() or self._widen():
            self.alive = self.entrants = self.entrants + added
            self.rung = 0
            return
        self.rung += 1
        if self.rung < len(RUNGS):
            staying = [config for config in order[1 : self._takes(self.rung)] if cost_of(found[config]) < np.inf]
        else:
            gaps = gaps_behind({config: found[config] for config in order})
            winner = found[order[0]]
            margin = winner.margin if winner and gaps else 0.0
            staying = [config for config, gap in gaps.items() if regret([gap], level_for([2])) > margin / 2]
            self.runners_up.pop(order[0], None)
            self.runners_up |= gaps  # One that drops out here keeps its last gap.
            self.done = self.rung == len(self.rungs) or not staying
        self.alive = [self.trials[config] for config in (order[0], *staying)]

    def _readmit(self) -> list[Trial]:
        """A longer run may want another rate. If the best entrant has the lowest or the highest, the trials just
        beyond it enter after all. So do its nearest neighbours."""
        if not self.short:
            return []
        best = self.alive[0]
        others = [own for own in self.trials.values() if own.listed == best.listed and own is not best]
        rate = best.positions["lr"]
        for side in (-1, 1):
            beyond = [own for own in others if side * (own.positions["lr"] - rate) > 0]
            if beyond and not any(own in self.entrants for own in beyond):
                return sorted(beyond, key=lambda own: abs(own.positions["lr"] - rate))[:READMITTED]
        nearest = sorted(others, key=lambda own: own.distance_to(best))
        return [own for own in nearest[:READMITTED] if own not in self.entrants]

    def _widen(self) -> list[Trial]:
        """Add a decade of rates where the best is at an end of the built-in range. Returns the new trials."""
        edge = self._interval_edge("lr") if self.grid.tunes_rate else None
        if edge is None or self.widenings == MOST_WIDENINGS:
            return []
        self.widenings += 1
        earlier = len(self.trials)
        best, tried = self.alive[0], [trial.positions["lr"] for trial in self.trials.values()]
        step = 1 / (RATE_DECADES * RATES_PER_DECADE)
        end, step = (min(tried), -step) if edge == "lowest" else (max(tried), step)
        for count in range(1, RATES_PER_DECADE + 1):
            self._add(best.listed, best.positions | {"lr": step * (round(end / step) + count)})
        return list(self.trials.values())[earlier:]

    def _interval_edge(self, key: str) -> str | None:
        best, tried = self.alive[0].positions, [trial.positions[key] for trial in self.trials.values()]
        near = NEAR_EDGE if len(best) > 1 else 0.0
        return _edge(best[key], tried, near)

    def edges(self) -> dict[str, str]:
        """The tuned keys whose best value is the "lowest" or "highest" tried. Below 0 there is nothing to try."""
        found = {}
        for key in self.grid.tuned:
            sizes = [_size(config.shown.get(key)) for config in self.trials]
            best, tried = _size(self.best.shown.get(key)), {size for size in sizes if size is not None}
            if best and len(tried) > 1:
                edge = _edge(best, tried) if key in self.grid.lists else self._interval_edge(key)
                if edge:
                    found[key] = edge
        return found


def _edge(best: float, tried: set[float] | list[float], near: float = 0.0) -> str | None:
    if best <= min(tried) + near:
        return "lowest"
    return "highest" if best >= max(tried) - near else None


def _rounds(searches: list[Search]) -> Iterator[list[Search]]:
    while pending := [search for search in searches if not search.done]:
        yield pending


def tune(searches: list[Search], executor: Executor, metric: Metric) -> list[Spec]:
    """Take all searches to their ends, side by side so that their runs share stacks. Returns every run made."""
    made: dict[Spec, None] = {}
    for number, pending in enumerate(_rounds(searches), 1):
        by_search = [search.specs() for search in pending]
        specs = list(dict.fromkeys(spec for own in by_search for spec in own))
        noun = "short trial" if all(search.screening for search in pending) else "trial"
        trials = counted(sum(len(search.alive) for search in pending), noun)
        executor.run(specs, f"search round {number}, {trials}")
        made |= dict.fromkeys(specs)
        for search, own in zip(pending, by_search, strict=True):
            runs: dict[Config, list[RunResult]] = {}
            for spec, run in zip(own, executor.results(own, Facts()).runs, strict=True):
                runs.setdefault(spec.config, []).append(run)
            search.advance(runs, metric)
    return list(made)
