"""The saved model's own score, as plain records."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from zerodl.checks.dynamic import Json


class Measured(NamedTuple):
    """A score, its 95% interval, and the score of guessing on the same rows."""

    value: float
    low: float
    high: float
    guessing: float


class Confusion(NamedTuple):
    """So many `rows` of the class `true` were taken for `predicted`. Both are places among the classes."""

    true: int
    predicted: int
    rows: int


class ClassTally(NamedTuple):
    name: str
    rows: int
    predicted: int
    hits: int


class Reliance(NamedTuple):
    """Shuffling this column raises the model's loss by the share `rise`."""

    column: str
    rise: float


@dataclass(frozen=True)
class ClassScore:
    """`confusion` leaves out the pairs that no row has. There is an `auc` only for two classes."""

    names: list[str]
    confusion: list[Confusion]
    accuracy: Measured
    balanced_accuracy: Measured
    auc: Measured | None

    @property
    def tallies(self) -> list[ClassTally]:
        rows, predicted, hits = ([0] * len(self.names) for _ in range(3))
        for cell in self.confusion:
            rows[cell.true] += cell.rows
            predicted[cell.predicted] += cell.rows
            if cell.true == cell.predicted:
                hits[cell.true] = cell.rows
        return list(map(ClassTally, self.names, rows, predicted, hits))


@dataclass(frozen=True)
class TargetScore:
    """`true` and `predicted` are a sample of the rows. There is no `r2` if the rows all have one value."""

    name: str
    rmse: Measured
    mae: Measured
    r2: Measured | None
    true: list[float]
    predicted: list[float]


@dataclass(frozen=True)
class ModelScore:
    """`split` names the `Split` that was scored. With `folded`, each row was predicted by the runs that held it out.

    `rivals` is among how many others these same rows chose the model. `columns` are those that it is shown to rely
    on, the most first; None where columns were not looked at, as for pixels.
    """

    split: str
    rows: int
    folded: bool
    rivals: int
    classes: ClassScore | None
    targets: list[TargetScore]
    columns: list[Reliance] | None


def _with_measures(stored: dict[str, Json], *names: str) -> dict[str, Json]:
    return stored | {name: stored[name] and Measured(*stored[name]) for name in names}


def restored(stored: dict[str, Json]) -> ModelScore:
    """From what JSON made of one."""
    fields = dict(stored)
    if stored["classes"]:
        classes = _with_measures(stored["classes"], "accuracy", "balanced_accuracy", "auc")
        classes["confusion"] = [Confusion(*cell) for cell in classes["confusion"]]
        fields["classes"] = ClassScore(**classes)
    fields["targets"] = [TargetScore(**_with_measures(own, "rmse", "mae", "r2")) for own in stored["targets"]]
    fields["columns"] = stored["columns"] and [Reliance(*own) for own in stored["columns"]]
    return ModelScore(**fields)
