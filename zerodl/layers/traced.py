"""A layer that is given as a traced forward pass, and whose backward pass is derived from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from zerodl.autodiff.backward import with_gradients
from zerodl.autodiff.program import Program
from zerodl.autodiff.structure import BATCH, Extent, operands
from zerodl.backends.formulas import Formula
from zerodl.backends.operands import Operand
from zerodl.backends.ops import Buffer, Ops
from zerodl.checks.errors import InputError
from zerodl.layers.base import Layer

MEMORY = 10  # A running average gives a new batch the weight 1 / MEMORY, as batch norm does.


@dataclass(frozen=True)
class Passes:
    """`forward` takes inputs of these `extents`, and gives one output, whose gradient has `dy_extent`.

    A `written` backward pass takes those inputs and then dy, and gives the output and each input's gradient.
    """

    name: str
    extents: tuple[Extent, ...]
    dy_extent: Extent
    forward: Formula
    written: Formula | None = None


@lru_cache(maxsize=256)
def program_of(passes: Passes, training: bool) -> Program:
    formula = passes.forward
    if training:
        formula = passes.written or with_gradients(formula, passes.extents, passes.dy_extent)
    return Program(passes.name, formula, (*passes.extents, passes.dy_extent))


class Runner(Layer):
    """Calls the primitives for both passes. `known` has the buffer of each step that was computed."""

    def __init__(self, passes: Passes, ops: Ops | None = None) -> None:
        super().__init__(ops)
        self.passes, self.known = passes, dict[int, Buffer]()
        self._programs: dict[bool, Program] = {}

    def _give(self, position: int, buffer: Buffer) -> None:
        if position in self.program.inputs:
            self.known[self.program.inputs[position]] = buffer

    def start(self, inputs: Sequence[Buffer]) -> None:
        if self.training not in self._programs:
            self._programs[self.training] = program_of(self.passes, self.training)
        self.program, self.batch, self.known = self._programs[self.training], inputs[0].shape[0], {}
        for position, buffer in enumerate(inputs):
            self._give(position, buffer)

    def output(self) -> Buffer:
        self._compute(self.program.outputs[:1], into={})
        return self.known[self.program.outputs[0]]

    def gradients(self, dy: Buffer, wanted: Mapping[int, Buffer | None]) -> dict[int, Buffer]:
        """The gradients of the inputs at these positions, each in the buffer that is given for it, if one is."""
        self._give(len(self.passes.extents), dy)
        steps = {position: self.program.outputs[1 + position] for position in wanted}
        targets = {position: out for position, out in wanted.items() if out is not None}
        known = dict(self.known)
        self._compute(tuple(steps.values()), into={steps[position]: out for position, out in targets.items()})
        found, self.known = {position: self.known[at] for position, at in steps.items()}, known
        for position, out in targets.items():
            if found[position] is not out:
                found[position] = self.ops.map(np.positive, found[position], out=out)
        return found

    def _compute(self, wanted: tuple[int, ...], into: Mapping[int, Buffer]) -> None:
        for results, inputs, formula in self.program.stages(wanted, frozenset(self.known)):
            buffers = [self.known[at] for at in inputs]
            if formula:
                outputs = tuple(self._room(at, into) for at in results)
                self.ops.map(formula, *buffers, out=outputs)
                self.known |= zip(results, outputs, strict=True)
            else:
                self.known[results[0]] = self._structural(results[0], buffers, into)

    def _room(self, at: int, into: Mapping[int, Buffer]) -> Buffer:
        if at in into:
            return into[at]
        rows, cols = self.program.extents[at]
        return self.buffer(f"step {at} {self.training}", (self.batch if rows == BATCH else rows, cols))

    def _structural(self, at: int, inputs: list[Buffer], into: Mapping[int, Buffer]) -> Buffer:
        operation, _, arguments = self.program.steps[at]
        if operation == "number":
            return self.number(arguments[0])
        if operation == "batch_rows":
            return self.number(self.batch)
        if operation == "batch_share":
            return self.number(1 / self.batch)
        x = inputs[0]
        if operation == "transpose":
            return x.T
        if operation in ("statistic", "held"):
            return x
        out = self._room(at, into)
        if operation == "product":
            return self.ops.matmul(x, inputs[1], out)
        if operation == "column_sums":
            return self.column_sums(x, out)
        if operation in ("row_sums", "row_max"):
            return getattr(self.ops, operation)(x, out)
        if operation == "cut":
            return self.ops.columns([x], [(arguments[1], arguments[2])], out)
        if operation == "pad":
            _, before, after = arguments
            if before:
                inputs = [self.filled((x.shape[0], before), 0), *inputs]
            if after:
                inputs = [*inputs, self.filled((x.shape[0], after), 0)]
        return self.join(inputs, out)


def _follow(average: Operand, now: Operand, batches: Operand) -> Operand:
    return average + (now - average) / batches


class Traced(Runner):
    """`passes` takes x and then the parameters, which `declared` lists as (name, first value, kind).

    In evaluation, whatever the forward pass sums over the batch is replaced by its running average from training,
    so a row's result depends on that row alone. The first batches are averaged evenly; before any, it is 1.
    """

    def __init__(self, passes: Passes, declared: Sequence[tuple[str, float, str]], ops: Ops | None = None) -> None:
        super().__init__(passes, ops)
        for (name, fill, kind), extent in zip(declared, passes.extents[1:], strict=True):
            self.parameter(name, extent, fill, kind)
        evaluation = program_of(passes, training=False)
        self.averages = [self.ops.buffer(evaluation.extents[at], 1) for at in evaluation.statistics]
        self.statistics = {f"average{number}": buffer for number, buffer in enumerate(self.averages, 1)}
        if self.averages:
            self.statistics["batches"] = self.ops.buffer((1, 1), 0)

    def forward(self, x: Buffer) -> Buffer:
        x = self.rows(x, self.passes.extents[0][1])
        self.start([x, *(parameter.value for parameter in self.parameters.values())])
        # The forward pass's steps come first. A written backward pass may have sums of its own after them.
        statistics = dict(zip(self.program.statistics, self.averages, strict=False))
        if not self.training:
            self.known |= statistics
            return self.output()
        y = self.output()
        if statistics:
            self._update_averages(statistics)
        return y

    def _update_averages(self, statistics: Mapping[int, Buffer]) -> None:
        if self.batch < 2:
            raise InputError(f"{self.passes.name} sums over the batch, so it needs at least 2 rows in a training batch")
        batches = self.statistics["batches"]
        self.ops.map(lambda batches: np.minimum(batches + 1, MEMORY), batches, out=batches)
        for at, average in statistics.items():
            self.ops.map(_follow, average, self.known[at], batches, out=average)

    def backward(self, dy: Buffer, need_dx: bool = True) -> Buffer:
        wanted: dict[int, Buffer | None] = {0: None} if need_dx else {}
        wanted |= {position: own.gradient for position, own in enumerate(self.parameters.values(), 1)}
        return self.gradients(self.rows(dy, self.passes.dy_extent[1]), wanted).get(0)

    def multiplied_by(self, name: str, x: Buffer) -> Buffer:
        """Of the products whose right factor comes from this parameter, the left factor of the first."""
        self.start([x, *(parameter.value for parameter in self.parameters.values())])
        weights = self.parameters[name].value
        sources = {at for at, buffer in self.known.items() if buffer is weights}
        self.output()
        for at, (operation, _, arguments) in enumerate(self.program.steps):
            if operation == "product" and arguments[1] in sources and at in self.known:
                return self.known[arguments[0]]
            if self.program.extents[at] == weights.shape and sources.intersection(operands(self.program.steps[at])):
                sources.add(at)
        return None
