"""A study as its YAML file gives it. docs/reproduction.md describes the fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import yaml

from zerodl.checks import values
from zerodl.checks.dynamic import Json
from zerodl.checks.errors import InputError
from zerodl.lab.config import STUDIES

Column = str | int | float  # An epoch, a step, or a value of a swept key.
PUBLISHED = "published"  # The source that claims are judged against.


@dataclass(frozen=True)
class Row:
    """One `quantity`, of the configurations whose keys are as `where` says.

    `sources` has other people's numbers for it, by column. `alias` is what they call the row, if not by its `name`.
    """

    name: str
    quantity: str
    where: Mapping[str, Json] = field(default_factory=dict)
    sources: Mapping[str, Mapping[Column, float]] = field(default_factory=dict)
    alias: str = ""
    panel: str = ""

    @property
    def published(self) -> Mapping[Column, float]:
        return self.sources.get(PUBLISHED, {})


@dataclass(frozen=True)
class Plot:
    """A figure of a table. `log` names its logarithmic axes, and `by_time` puts seconds in the place of epochs."""

    name: str
    caption: str
    y: str
    log: str = ""
    by_time: bool = False


@dataclass(frozen=True)
class Table:
    """Its columns go `along` epochs, steps or a swept key, which the reader knows as `axis`."""

    name: str
    caption: str
    heading: str
    along: str
    axis: str
    columns: Sequence[Column]
    rows: Mapping[str, Row]
    plots: Sequence[Plot]
    decimals: int | None


@dataclass(frozen=True)
class Claim:
    """Each of the `tests` names a function of `judging.TESTS` and a table, and has that function's arguments."""

    text: str
    tests: Sequence[Mapping[str, Json]]


@dataclass(frozen=True)
class Part:
    """One experiment, with its `overrides`, and the further ones of `--quick`."""

    experiment: str
    title: str
    source: str
    text: Sequence[str]
    tables: Mapping[str, Table]
    claims: Sequence[Claim]
    overrides: Sequence[str] = ()
    quick: Sequence[str] = ()
    with_answer: bool = False  # Whether the page repeats the sweep's own answer.


@dataclass(frozen=True)
class Study:
    title: str
    folder: str
    text: Sequence[str]
    parts: Sequence[Part]


def _by_column(numbers: Sequence[float] | Mapping[Column, float], columns: Sequence[Column]) -> dict[Column, float]:
    return dict(numbers) if isinstance(numbers, Mapping) else dict(zip(columns, numbers, strict=True))


def _table(name: str, given: dict[str, Json]) -> Table:
    """A row's quantity is the table's, unless it has its own."""
    columns, rows = given["columns"], {}
    for row_name, row in given["rows"].items():
        sources = {source: _by_column(numbers, columns) for source, numbers in row.get("sources", {}).items()}
        rows[row_name] = Row(row_name, **{"quantity": given.get("quantity"), **row, "sources": sources})
    plots = [Plot(plot_name, **plot) for plot_name, plot in given.get("plots", {}).items()]
    along: str = given["along"]
    axis = given.get("axis", along)
    return Table(name, given["caption"], given["heading"], along, axis, columns, rows, plots, given.get("decimals"))


def _part(given: dict[str, Json]) -> Part:
    tables = {name: _table(name, table) for name, table in given["tables"].items()}
    claims = [Claim(**claim) for claim in given.get("claims", ())]
    return Part(**{**given, "tables": tables, "claims": claims})


def names() -> list[str]:
    return sorted(path.stem for path in STUDIES.glob("*.yaml"))


def load(name: str) -> Study:
    if name not in names():
        raise InputError(f"{name} is not a study; {values.suggest(name, names())}use {values.joined(names(), 'or')}")
    given = yaml.safe_load((STUDIES / f"{name}.yaml").read_text("utf-8"))
    return Study(**{**given, "parts": list(map(_part, given["parts"]))})
