"""A sweep's results in memory: plain records, which need neither the data nor the user's code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property

from zerodl.checks.dynamic import Setting
from zerodl.checks.values import show
from zerodl.lab.results.score import ModelScore
from zerodl.networks.diagnostics import Diagnosis
from zerodl.specs.metrics import CLASSIFICATION, VAL_LOSS, Split
from zerodl.training.history import History

FOLDER_KEY = "sweep"  # Tells configurations apart when several folders are compared.
MODEL_KEY, NETWORK, BASELINES = "model", "network", ("linear", "boosting")  # A key of sweeps with baselines=true.
SELF_EXPLAINING = (
    *("net", "init", "optimizer", "activation", "loss", "schedule", "mode", "device", "engine"),
    *(FOLDER_KEY, MODEL_KEY),
)


class Status(StrEnum):
    OK = auto()
    DIVERGED = auto()
    FAILED = auto()
    SKIPPED = auto()


@dataclass(frozen=True, eq=False)
class DataFacts:
    """One split of a data set, or one fold of it.

    `counts` has the rows in each block, by the name of each `Split` that has rows. `guess` has, by metric, the
    blocks' sums for a model that knows only how common each class is. `data_hash` covers this split's numbers,
    `identity` is the same for all folds, and `held_out` is the same wherever the same rows are held out.
    """

    summary: str
    data_hash: str
    identity: str
    held_out: str
    counts: dict[str, list[int]]
    guess: dict[str, list[float]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    folds: int = 1
    fold: int = 0
    shuffle: int = 0
    task: str = CLASSIFICATION

    def rows(self, split: Split) -> int:
        return sum(self.counts.get(split.name, ()))


@dataclass(frozen=True)
class RunResult:
    """`config` is a position in `Results.configs`. Failed and skipped runs have no `history`."""

    config: int
    seed: int
    searching: bool
    status: Status
    error: str
    stack_size: int
    reused: bool
    keep_best: bool
    epoch_steps: int
    data: DataFacts
    history: History | None


@dataclass(frozen=True)
class Tuning:
    """How the search for one contender ended. `config` is what it chose, among the configurations of `trials`.

    `edges` has "lowest" or "highest" for each key whose best value ends its range. `runners_up` has, for each
    other finalist, how far it was behind the choice, and the standard error of that. If the trials were screened,
    `short_trials` has the shortened configurations of all of them, and `trials` only those that went on.
    """

    config: int
    trials: list[int]
    edges: dict[str, str]
    runners_up: list[tuple[float, float]]
    short_trials: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class SavedRun:
    """The run that `model.npz` holds, or the first of the `runs` that it averages, and the metric that chose it."""

    label: str
    seed: int
    metric: str
    config: dict[str, Setting]
    epoch: int | None = None
    runs: int = 1


@dataclass(frozen=True)
class Provenance:
    date: str
    engine: str
    versions: dict[str, str | None]
    git_commit: str | None
    hardware: str


@dataclass
class Facts:
    """The question that was asked. `looks` is how often `seeds=auto` may look at the answer, and `runs` a hash
    of the set of runs."""

    name: str = "runs"
    question: str | None = None
    metric: str = VAL_LOSS.name
    margin: float | None = None
    compare: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    tuned: list[str] = field(default_factory=list)
    looks: int = 1
    timing: bool = False
    command: str = ""
    configuration: str = ""
    runs: str = ""
    model: SavedRun | None = None
    model_problem: str | None = None
    score: ModelScore | None = None
    provenance: Provenance | None = None


@dataclass
class Results:
    """Each of the `configs` maps keys to plain values, with None for a key that means nothing to it."""

    facts: Facts
    configs: list[dict[str, Setting]]
    runs: list[RunResult]
    tunings: list[Tuning] = field(default_factory=list)
    diagnoses: dict[int, Diagnosis] = field(default_factory=dict)
    folder: str | None = None  # Where they are kept, as the user named it.

    @property
    def axes(self) -> list[str]:
        """The keys that tell the contenders apart."""
        return [*self.facts.compare, *self.facts.conditions]

    def _by_config(self, searching: bool) -> dict[int, list[RunResult]]:
        found: dict[int, list[RunResult]] = {}
        for run in self.runs:
            if run.searching == searching:
                found.setdefault(run.config, []).append(run)
        return found

    @cached_property
    def judged(self) -> dict[int, list[RunResult]]:
        """Each contender's configuration, with its judging runs."""
        return self._by_config(searching=False)

    @cached_property
    def searched(self) -> dict[int, list[RunResult]]:
        """Each trial's configuration, with its runs."""
        return self._by_config(searching=True)

    @cached_property
    def data(self) -> list[DataFacts]:
        return list(dict.fromkeys(run.data for run in self.runs))

    @cached_property
    def data_sets(self) -> list[DataFacts]:
        """The first split of each data set that judges, which stands for its other folds."""
        firsts = {runs[0].data.identity: runs[0].data for runs in self.judged.values()}
        return list(firsts.values())

    @property
    def has_failures(self) -> bool:
        return any(run.status is Status.FAILED for run in self.runs)

    @cached_property
    def tasks(self) -> set[str]:
        return {data.task for data in self.data}

    def is_baseline(self, at: int) -> bool:
        return self.configs[at].get(MODEL_KEY) in BASELINES

    def has(self, split: Split) -> bool:
        """Whether every run has such rows."""
        return all(data.rows(split) for data in self.data)

    def value(self, at: int, key: str) -> Setting:
        """A configuration's value as tables show it: a single width is a number, and a list is text."""
        value = self.configs[at].get(key)
        if not isinstance(value, list | tuple):
            return value
        return value[0] if key == "hidden" and len(value) == 1 else show(value)

    def values(self, at: int, keys: Sequence[str]) -> dict[str, Setting]:
        return {key: self.value(at, key) for key in keys}

    def label(self, at: int, keys: Sequence[str] | None = None) -> str:
        """A configuration in a few words."""
        return label_of(self.values(at, self.axes if keys is None else keys)) or self.facts.name


def label_of(values: Mapping[str, Setting]) -> str:
    """Names such as "he" stand alone, and numbers and flags get their key."""
    given = {key: value for key, value in values.items() if value is not None}
    if not given:
        return ", ".join(f"no {key}" for key in values)
    return ", ".join(show(value) if key in SELF_EXPLAINING else f"{key}={show(value)}" for key, value in given.items())
