"""The tests that a study's claims are made of. Each says what it found, with the published figure beside ours."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from zerodl.checks.dynamic import Json
from zerodl.checks.values import joined
from zerodl.lab.answers import statistics
from zerodl.lab.answers.answer import scores
from zerodl.lab.answers.comparison import Pair
from zerodl.lab.results.records import Results
from zerodl.lab.studies.cells import TIMELINES, Cell, cells_of, lower_is_better, metric_behind
from zerodl.lab.studies.study import Claim, Column, Part, Table

Address = tuple[str, Column]  # A row's name, and a column.
FEWEST_SEEDS = 3  # Whose range says anything of a median.


class Side(Enum):
    FOR = "For"
    AGAINST = "Against"
    UNDECIDED = "Undecided"
    NOT_RUN = "Not run"


SIDES = {1: Side.FOR, 0: Side.UNDECIDED, -1: Side.AGAINST}
VERDICTS = {Side.FOR: "confirmed", Side.AGAINST: "refuted", Side.UNDECIDED: "inconclusive", Side.NOT_RUN: "not run"}


class Evidence(NamedTuple):
    side: Side
    text: str
    quantity: str


class Judged(NamedTuple):
    text: str
    source: str
    evidence: Sequence[Evidence]

    @property
    def verdict(self) -> str:
        sides = {piece.side for piece in self.evidence}
        if {Side.FOR, Side.AGAINST} <= sides:
            is_of_one_metric = len({piece.quantity for piece in self.evidence}) == 1
            return "partly confirmed" if is_of_one_metric else "dependent on the metric"
        if len(sides) > 1:
            return "inconclusive"
        return VERDICTS[sides.pop()]


class NotRun(Exception):
    def __init__(self, cell: Cell) -> None:
        self.cell = cell


@dataclass(frozen=True)
class Sheet:
    """A table with our results. `tests` is how many the claim has, which share its chance of error."""

    results: Results
    table: Table
    tests: int

    def cell(self, address: Address) -> tuple[Cell, np.ndarray]:
        cell = Cell(self.results, self.table, self.table.rows[address[0]], address[1])
        if cell.numbers is None:
            raise NotRun(cell)
        return cell, cell.numbers

    def row(self, name: str, columns: Sequence[Column] | None = None) -> list[Cell]:
        return [self.cell((name, column))[0] for column in columns or self.table.columns]


def _published(*cells: Cell) -> str:
    numbers = [cell.published for cell in cells]
    return "" if None in numbers else f" Published: {' against '.join(f'{number:g}' for number in numbers)}."


def _side_of_median(numbers: np.ndarray, low: float, high: float) -> Side:
    """Whether the true median is shown to lie between the bounds, or outside them."""
    _, least, most = statistics.median_interval(numbers)
    if len(numbers) < FEWEST_SEEDS:
        return Side.UNDECIDED
    if low <= least and most <= high:
        return Side.FOR
    return Side.AGAINST if most < low or least > high else Side.UNDECIDED


def _ours(cell: Cell, numbers: np.ndarray) -> str:
    median, least, most = map(cell.shown, statistics.median_interval(numbers))
    if len(numbers) == 1:
        return f"{cell.name}: our one seed gives {median}"
    return f"{cell.name}: our median is {median} ({least} to {most})"


def between(sheet: Sheet, cell: Address, low: float, high: float) -> Evidence:
    """Our median is shown to lie between two bounds."""
    own, numbers = sheet.cell(cell)
    text = f"{_ours(own, numbers)}, and the claim needs {low:g} to {high:g}.{_published(own)}"
    return Evidence(_side_of_median(numbers, low, high), text, own.row.quantity)


def near(sheet: Sheet, row: str, within: float, columns: Sequence[Column] | None = None) -> Evidence:
    """Our medians are all this close to the published numbers. A wider gap counts against it if it cannot be luck."""
    published = sheet.table.rows[row].published
    cells = sheet.row(row, columns or list(published))
    farthest = max(cells, key=lambda cell: abs(cell.median - published[cell.column]))
    numbers, theirs = sheet.cell((row, farthest.column))[1], published[farthest.column]
    side = Side.FOR
    if abs(farthest.median - theirs) > within:
        side = _side_of_median(numbers, theirs - within, theirs + within)
    text = f"{_ours(farthest, numbers)}.{_published(farthest)}"
    if len(cells) > 1:
        text += f" That is the widest of {len(cells)} gaps."
    return Evidence(side, text, farthest.row.quantity)


def _side_of_lead(sheet: Sheet, first: Cell, second: Cell, leads: np.ndarray) -> int:
    """A metric's lead allows for the luck of the rows too, as in any sweep's answer."""
    metric = metric_behind(first.row.quantity)
    if metric is None:
        return statistics.side_of(leads, sheet.tests)
    assert first.config is not None and second.config is not None
    scored = scores(sheet.results, metric, first.epoch)
    ours, theirs = scored[first.config], scored[second.config]
    assert ours and theirs
    low, high = Pair(ours, theirs).interval(statistics.level_for([2] * sheet.tests))
    if low > 0:
        return 1
    return -1 if high < 0 else 0


def better(sheet: Sheet, cell: Address, than: Address) -> Evidence:
    """One cell is shown to beat another of its row or column, on matched seeds."""
    (first, ours), (second, theirs) = sheet.cell(cell), sheet.cell(than)
    quantity = first.row.quantity
    leads = theirs - ours if lower_is_better(quantity) else ours - theirs
    if first.row is second.row:
        contest = f"{first.place} against {second.place} ({first.row.name})"
    else:
        contest = f"{first.row.name} against {second.row.name} ({first.place})"
    text = (
        f"{sheet.table.caption}: {contest}. Our medians are {first.shown(first.median)} and "
        f"{second.shown(second.median)}, and the first is better in {(leads > 0).sum()} of {len(leads)} seeds."
    )
    return Evidence(SIDES[_side_of_lead(sheet, first, second, leads)], text + _published(first, second), quantity)


def no_peak(sheet: Sheet, row: str, rise: float) -> Evidence:
    """Along the row, our median never climbs more than this above its lowest so far."""
    cells = sheet.row(row)
    medians = np.array([cell.median for cell in cells])
    rises = medians - np.minimum.accumulate(medians)
    top = cells[int(rises.argmax())]
    text = f"Our median rises by at most {top.shown(rises.max())} (up to {top.place}), and the claim allows {rise:g}."
    return Evidence(Side.FOR if rises.max() <= rise else Side.AGAINST, text, top.row.quantity)


def _speed_ups(sheet: Sheet, row: str, than: str) -> tuple[np.ndarray, str]:
    """The logarithm of how much faster a row is, as (columns, seeds), and that in words."""
    pairs = list(zip(sheet.row(row), sheet.row(than), strict=True))
    ratios = np.array([np.divide(slow.numbers, fast.numbers) for fast, slow in pairs])  # type: ignore[arg-type]
    ours = joined(f"{ratio:.1f}" for ratio in np.median(ratios, axis=1))
    text = f"{row} is {ours} times as fast as {than}, at {sheet.table.axis} {joined(map(str, sheet.table.columns))}."
    theirs = [f"{slow.published / fast.published:.1f}" for fast, slow in pairs if fast.published and slow.published]
    if theirs:
        text += f" Published: {joined(theirs)}."
    return np.log(ratios), text


def faster(sheet: Sheet, row: str, than: str) -> Evidence:
    """In every column."""
    logs, text = _speed_ups(sheet, row, than)
    return Evidence(SIDES[min(map(statistics.side_of, logs))], text, sheet.table.rows[row].quantity)


def pulls_ahead(sheet: Sheet, row: str, than: str) -> Evidence:
    """It is faster in the last column, and gains from each column to the next."""
    logs, text = _speed_ups(sheet, row, than)
    side = min(statistics.side_of(leads) for leads in (logs[-1], *np.diff(logs, axis=0)))
    return Evidence(SIDES[side], text, sheet.table.rows[row].quantity)


TESTS: dict[str, Callable[..., Evidence]] = {
    test.__name__: test for test in (between, near, better, no_peak, faster, pulls_ahead)
}


def _not_run(results: Results, cell: Cell) -> Evidence:
    reached = [own for own in cells_of(results, cell.table, cell.row) if own.numbers is not None]
    if cell.row.where.get("device") == "gpu":
        text = f"{cell.row.name} needs a GPU, and there was none."
    else:
        text = f"{cell.name} is not in this shortened run."
    if reached and cell.table.along in TIMELINES:
        text += f" At {reached[-1].place}, our median is {cell.shown(reached[-1].median)}."
    if cell.published is not None:
        text += f" Published, at {cell.place}: {cell.published:g}."
    return Evidence(Side.NOT_RUN, text, cell.row.quantity)


def _evidence(results: Results, part: Part, test: Mapping[str, Json], tests: int) -> Evidence:
    arguments = dict(test)
    function, table = TESTS[arguments.pop("test")], part.tables[arguments.pop("table")]
    try:
        return function(Sheet(results, table, tests), **arguments)
    except NotRun as missing:
        return _not_run(results, missing.cell)


def judge(results: Results, part: Part, claim: Claim) -> Judged:
    return Judged(claim.text, part.source, [_evidence(results, part, test, len(claim.tests)) for test in claim.tests])
