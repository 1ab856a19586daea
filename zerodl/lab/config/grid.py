"""Expanding a request into contenders, and giving each swept key its role: compared, tuned or a condition."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from zerodl.checks import values
from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.checks.values import Whole, show
from zerodl.lab.config import consistency
from zerodl.lab.config.naming import slug, varying
from zerodl.lab.config.options import MOST_RUNS, Options, column_order, is_setting, key_named
from zerodl.lab.config.ranges import Interval, Spaced
from zerodl.lab.config.request import Request, Values
from zerodl.specs.config import DATA_KEYS, GROUPS, KEYS, Config
from zerodl.specs.keys import Form
from zerodl.specs.metrics import Measure, watched_for
from zerodl.specs.pieces import Piece, is_built_in, range_of

Point = dict[str, Setting]  # One value for each of some keys.
COMPARABLE_DATA_KEYS = ("ignore", "categorical", "train_rows")  # They leave the task as it is.
MOST_NAMED_VALUES = 40


@dataclass(frozen=True)
class Grid:
    """Each of the `contenders` has a value for every key that is set and not tuned.

    The tuned keys are in `lists` and `intervals`, and `lr` if it is tuned over the built-in range.
    """

    request: Request
    contenders: list[Point]
    lists: Values
    intervals: dict[str, Interval]
    tunes_rate: bool
    compare: list[str]
    conditions: list[str]
    name: str

    @property
    def options(self) -> Options:
        return self.request.options

    @property
    def tuned(self) -> list[str]:
        rate = ["lr"] if self.tunes_rate else []
        return sorted([*self.lists, *self.intervals, *rate], key=column_order)

    def seeds(self, count: int) -> list[int]:
        """`count` seeds from each first seed on."""
        firsts = self.options.seed
        ends = [*firsts[1:], firsts[-1] + count]
        return [seed for first, end in zip(firsts, ends, strict=True) for seed in range(first, min(first + count, end))]

    def config(self, point: Point) -> Config:
        return configure(point, self.options)


def _setting(key: str, value: Setting, piece: Piece) -> Setting:
    """A setting is held to its range if the piece is ours, and otherwise to the type of its default."""
    name = key.partition(".")[2]
    default = dict(piece.settings)[name]
    # A formula's settings are numbers in the step, whether or not their defaults are written with a point.
    is_any_number = key.startswith(("optimizer.", "schedule.")) and not isinstance(range_of(name, piece.target), Whole)
    if value is None:
        return None
    if isinstance(default, int) and isinstance(value, Spaced) and not is_any_number:
        return round(value)
    is_ours = is_built_in(piece.target) and values.is_number(default)
    if is_ours or isinstance(default, float) or is_any_number:
        return values.require(key, value, range_of(name, piece.target))
    return value


def configure(point: Point, options: Options) -> Config:
    keys = {name: value for name, value in point.items() if not is_setting(name)}
    for group in GROUPS:
        piece = keys[group]
        if piece and piece.settings:
            given = {name: point.get(f"{group}.{name}", default) for name, default in piece.settings}
            checked = {name: _setting(f"{group}.{name}", value, piece) for name, value in given.items()}
            keys[group] = piece.with_settings(checked)
    for name, value in keys.items():
        if isinstance(value, Spaced) and KEYS[name].is_whole:
            keys[name] = round(value)
    if keys.get("lr") is None:
        keys["lr"] = keys["optimizer"].rate
    if keys.get("weight_decay") is None:
        keys["weight_decay"] = keys["optimizer"].decay
    metric = options.ranked_by
    if keys.get("keep", "auto") == "auto" and (options.timing or not metric.split.held_out):
        keys["keep"] = "last"
    if metric.measure is Measure.BALANCED_ACCURACY:
        keys["eval_balanced"] = True
    return Config(**keys, watch=watched_for(metric, keys.get("keep")))


def points(axes: Mapping[str, Sequence[Setting]]) -> Iterator[Point]:
    """Every combination of the keys' values."""
    return (dict(zip(axes, own, strict=True)) for own in itertools.product(*axes.values()))


def _name(request: Request) -> str:
    named = {key: own for key, own in request.axes.items() if key in request.typed}
    for key in request.typed & {"seed", "seeds", "tune"}:
        named[key] = list(values.as_tuple(getattr(request.options, key)))
    parts = []
    for key in sorted(named):
        words = list(map(show, named[key][:MOST_NAMED_VALUES]))
        if key_named(key).form is Form.PATH:
            words = [os.path.basename(os.path.normpath(word)) for word in words]
        parts.append("-".join([key, *words]))
    return slug("_".join(parts).replace(",", "x")) or "default"


def _changes_the_task(name: str) -> bool:
    return key_named(name).name in DATA_KEYS and name not in COMPARABLE_DATA_KEYS


def _tuned(request: Request) -> tuple[Values, dict[str, Interval], bool]:
    """The keys tuned over lists, those tuned over intervals, and whether `lr` has the built-in range."""
    axes = request.axes
    intervals = {name: own[0] for name, own in axes.items() if isinstance(own[0], Interval)}
    lists, tunes_rate = {}, False
    for name in request.options.tune or ():
        if _changes_the_task(name):
            raise InputError(f"tune={name}: other rows are another question, so {name} cannot be tuned")
        if len(axes.get(name, ())) > 1:
            lists[name] = axes[name]
        elif name == "lr" and name not in intervals:
            tunes_rate = True
        elif name not in intervals:
            raise InputError(f"tune={name} needs values to try, as in {name}=A,B,C or {name}=interval(A,B)")
    return lists, intervals, tunes_rate


def _compared(request: Request, swept: list[str], tuned: Sequence[str]) -> list[str]:
    asked = request.options.compare
    if asked is not None and "compare" in request.typed:
        for name in asked:
            if _changes_the_task(name):
                raise InputError(f"compare={name}: scores on different rows cannot be ranked against each other")
            if name not in swept:
                why = "is tuned" if name in tuned else f"is not swept; give it values, as in {name}=A,B"
                raise InputError(f"compare={name}, but {name} {why}")
    still_swept = [name for name in swept if name in (asked or ())]  # The caller may have fixed an experiment's key.
    return still_swept or [name for name in swept if name not in DATA_KEYS]


def expand(request: Request) -> Grid:
    options = request.options
    lists, intervals, tunes_rate = _tuned(request)
    untuned = {name: own for name, own in request.axes.items() if name not in lists and name not in intervals}
    trials = math.prod(map(len, lists.values())) * (options.trials or 1)
    runs = math.prod(map(len, untuned.values())) * max(options.rounds[0] * len(options.seed), trials)
    if runs > MOST_RUNS:
        raise InputError(f"this grid has {runs:,} runs, and the limit is {MOST_RUNS:,}; sweep fewer values or seeds")

    # Contenders are the same if all that they could be tuned to is. The ends of an interval stand for it here.
    ends = {name: [Spaced(own.low), Spaced(own.high)] for name, own in intervals.items()}
    corners = list(points(lists | ends))
    unique: dict[tuple[Config, ...], Point] = {}
    for point in points(untuned):
        unique.setdefault(tuple(configure(point | corner, options) for corner in corners), point)
    contenders, configs = list(unique.values()), [config for own in unique for config in own]
    consistency.check(request, configs, is_tuned=bool(lists), has_intervals=bool(intervals) or tunes_rate)

    swept = [name for name in varying([config.shown for config in configs]) if len(untuned.get(name, ())) > 1]
    compare = _compared(request, swept, [*lists, *intervals])
    conditions = [name for name in swept if name not in compare]
    name = options.name or options.experiment or _name(request)
    return Grid(request, contenders, lists, intervals, tunes_rate, compare, conditions, name)
