"""Ordering a traced layer's steps into stages: one for each product or sum, and as few maps as will do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zerodl.autodiff import structure
from zerodl.autodiff.structure import BATCH, Extent
from zerodl.backends.formulas import ARITHMETIC, Formula, Value, formula_of, step_values
from zerodl.backends.operands import Operand

# These are computed again wherever they are needed, which is faster than a trip through memory.
CHEAP = (ARITHMETIC - {"divide"}) | {"constant", "convert", "where", "absolute", "floor", "spread"}
TYPICAL_BATCH = 32


@dataclass(frozen=True)
class Elementwise:
    """A map's formula, for arrays and stand-ins alike."""

    formula: Formula
    layer: str

    @property
    def __name__(self) -> str:
        return f"of {self.layer}"

    def __call__(self, *inputs: Operand) -> tuple[Operand, ...]:
        values = step_values(self.formula, inputs)
        return tuple(values[at] for at in self.formula.outputs)


class Stage(NamedTuple):
    """Computes the steps `results` from the steps `inputs`: as a map, or without a `formula` as one structural step."""

    results: tuple[int, ...]
    inputs: tuple[int, ...]
    formula: Elementwise | None = None


class Program:
    """Steps are named by their position in `formula`. Those in `stored` get a buffer, and others stay inside maps.

    `inputs` has the step of each input that is used, by the input's position.
    """

    def __init__(self, name: str, formula: Formula, extents: Sequence[Extent]) -> None:
        self.name, self.steps, self.outputs = name, formula.steps, formula.outputs
        self.extents = [value.extent for value in structure.replayed(formula, extents)]
        self.inputs = {step.arguments[0]: at for at, step in enumerate(self.steps) if step.operation == "input"}
        self.statistics = [at for at, step in enumerate(self.steps) if step.operation == "statistic"]
        self.stored = set(self.outputs)
        for at, (operation, kind, _) in enumerate(self.steps):
            operands = structure.operands(self.steps[at])
            if not self._is_elementwise(at):
                self.stored |= {at, *operands}
                continue
            if kind == "f" and operation not in CHEAP:
                self.stored.add(at)
            # A row or a column is worth computing once, before it is repeated.
            for own in operands:
                is_smaller = self.extents[own] != self.extents[at]
                if is_smaller and self.steps[own].kind == "f" and self.steps[own].operation != "constant":
                    self.stored.add(own)
        self._stages: dict[tuple[tuple[int, ...], frozenset[int]], list[Stage]] = {}

    def _is_elementwise(self, at: int) -> bool:
        operation = self.steps[at].operation
        return operation == "spread" or (operation != "input" and operation not in structure.MAKERS)

    def _reads(self, at: int) -> list[int]:
        """The stored steps from which this one is computed."""
        met, waiting = set(), list(structure.operands(self.steps[at]))
        while waiting:
            own = waiting.pop()
            if own not in met and own not in self.stored:
                waiting += structure.operands(self.steps[own])
            met.add(own)
        return sorted(met & self.stored)

    def _map(self, results: list[int], reads: dict[int, list[int]]) -> Stage:
        inputs = sorted({own for at in results for own in reads[at]} - set(results))
        values = {at: Value("input", "f", position) for position, at in enumerate(inputs)}

        def value(at: int) -> Value:
            if at not in values:
                operation, kind, arguments = self.steps[at]
                if operation == "spread":
                    values[at] = value(arguments[0])
                elif operation == "constant":
                    values[at] = Value(operation, kind, *arguments)
                else:
                    values[at] = Value(operation, kind, *map(value, arguments))
            return values[at]

        return Stage(tuple(results), tuple(inputs), Elementwise(formula_of(list(map(value, results))), self.name))

    def _size(self, at: int) -> int:
        rows, cols = self.extents[at]
        return (TYPICAL_BATCH if rows == BATCH else rows) * cols

    def _next(self, reads: dict[int, list[int]], done: set[int]) -> Stage:
        """Large maps wait as long as they can, so that each does as much as possible in its one pass."""
        ready = [at for at in sorted(reads) if at not in done and done.issuperset(reads[at])]
        for at in ready:
            if not self._is_elementwise(at):
                return Stage((at,), structure.operands(self.steps[at]))
        extent, results = self.extents[min(ready, key=self._size)], list[int]()
        for at in sorted(reads.keys() - done):
            if self._is_elementwise(at) and self.extents[at] == extent and done.union(results).issuperset(reads[at]):
                results.append(at)
        return self._map(results, reads)

    def stages(self, wanted: tuple[int, ...], known: frozenset[int]) -> list[Stage]:
        """What it takes to compute the steps that are `wanted`, given those that are `known`."""
        if (wanted, known) not in self._stages:
            reads: dict[int, list[int]] = {}
            waiting = list(wanted)
            while waiting:
                at = waiting.pop()
                if at not in known and at not in reads:
                    reads[at] = self._reads(at)
                    waiting += reads[at]
            stages, done = [], set(known)
            while not done.issuperset(reads):
                stages.append(self._next(reads, done))
                done.update(stages[-1].results)
            self._stages[wanted, known] = stages
        return self._stages[wanted, known]
