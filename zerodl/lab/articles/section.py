"""One part of the reproduction page, and how a claim is judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zerodl.lab.reporting.canvas import Drawing
from zerodl.lab.results.records import Results

Table = tuple[list[str], list[list[str]]]


class Evidence(NamedTuple):
    """`side` is 1 if it supports the claim, -1 if it contradicts it, and 0 if it cannot tell."""

    side: int
    text: str


class Claim(NamedTuple):
    text: str
    evidence: Sequence[Evidence]

    @property
    def verdict(self) -> str:
        sides = {piece.side for piece in self.evidence}
        if {1, -1} <= sides:
            return "dependent on the metric"
        return "confirmed" if sides == {1} else "refuted" if sides == {-1} else "inconclusive"


@dataclass
class Section:
    title: str
    paragraphs: list[str]
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, tuple[str, Table]] = field(default_factory=dict)  # Caption and content, by file name.
    drawings: list[Drawing | None] = field(default_factory=list)


def find(results: Results, **values: object) -> int:
    return next(at for at in results.judged if results.values(at, list(values)) == values)
