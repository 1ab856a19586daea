"""Planning: a step becomes a program, a flat list of kernel calls with their arguments.

Kernels know tile sizes but no matrix shapes, so a sweep over sizes compiles little that is new.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from zerodl.backends.cpu import chunks, columns, feed, maps, packing, pixels, sliding, softmax
from zerodl.backends.cpu.convolving import ConvolveBack
from zerodl.backends.cpu.division import Division
from zerodl.backends.cpu.forms import Form
from zerodl.backends.cpu.memory import Chunk, Memory, Words, call, lone_pitch
from zerodl.backends.cpu.multiplying import ProductPlanner
from zerodl.backends.cpu.pointers import KernelFactory
from zerodl.backends.cpu.products import WORD
from zerodl.backends.cpu.sliding_back import Backward
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.formulas import Formula
from zerodl.backends.layout import Layout
from zerodl.backends.tape import Op, Step, View

FLOATS_AHEAD, MOST_ROWS_AHEAD = 2048, 8  # What the gather prefetches.


def _pitch_with_room(spilled: set[int], cols: int) -> int:
    return lone_pitch(cols + LANES - 1 if cols in spilled else cols)


def _elements(op: Op) -> int:
    """About how many a map or a gather reads and writes."""
    return op.work * len(op.inputs + op.outputs)


def _role(view: View, cols: int) -> str:
    """How a map that is `cols` wide reads this input; see `maps.map_kernel`."""
    if view.shape == (1, 1):
        return "s"
    return "m" if view.cols == cols else "c"


class Plan:
    """`program` runs the step on an arena of `size` floats: the layout's, then scratch space.

    With several `threads`, large ops are cut into tasks. Each number is still summed in the same order.
    """

    def __init__(self, state: tuple[View, ...], step: Step, lanes: bool, threads: int, form: Form) -> None:
        self.lanes, self.cell, self.threads, self.form = lanes, LANES if lanes else 1, threads, form
        spilled = sliding.spilled_widths(step)
        self.layout = Layout(state, step, int if lanes else partial(_pitch_with_room, spilled))
        self.memory = Memory(self.layout, self.cell)
        self.division = Division(threads)
        self.products = ProductPlanner(self.memory, self.division, step[0].outputs[0])
        self.packed_product = packing.reader_of_rows(step) if form is Form.PACKED else None
        words: Words = []
        for group in chunks.groups(step):
            self.memory.release_scratch()
            if group[0].kind in chunks.SLIDING:
                words += self._in_chunks(group, chunks.slices(group, step, threads))
            else:
                words += getattr(self, "_" + group[0].kind.removesuffix("_add"))(group[0])
        self.size = self.memory.size + WORD  # Marking non-zeros reads whole words.
        self.program = np.array(words, np.int64)
        self.extent = self.program.ctypes.data, len(self.program)

    def _by_rows(self, op: Op, words: Callable[[Op, Chunk], Words]) -> Words:
        parts = self.division.tasks(op.outputs[0].rows, _elements(op))
        return self.division.side_by_side([words(op, Chunk(first, count)) for first, count in parts])

    def _stage(self, op: Op, most_rows: int) -> sliding.Stage:
        if isinstance(op, ConvolveBack):
            return Backward(self.memory, op, most_rows)
        if op.kind == "map":
            return sliding.EachChunk(partial(self._map_part, op))
        return (sliding.Forward if op.kind == "convolve" else sliding.Pool)(self.memory, op, most_rows)

    def _in_chunks(self, group: list[Op], slices: list[list[Chunk]]) -> Words:
        """On one thread, the slices take turns with the same scratch space."""
        tasks, endings, stages = [], [], list[sliding.Stage]()
        most_rows = max(chunk.rows for own in slices for chunk in own)
        for own in slices:
            if self.threads > 1 or not stages:
                stages = [self._stage(op, most_rows) for op in group]
            words = [word for stage in stages for word in stage.before_slice()]
            words += [word for chunk in own for stage in stages for word in stage.chunk(chunk)]
            tasks.append(words + [word for stage in stages for word in stage.after_slice()])
            endings.append([word for stage in stages for word in stage.after()])
        opening = [word for stage in stages for word in stage.before()]
        if self.threads == 1:
            return opening + [word for task, ending in zip(tasks, endings, strict=True) for word in task + ending]
        return opening + self.division.side_by_side(tasks) + [word for ending in endings for word in ending]

    def _fold(self, op: Op) -> Words:
        return sliding.fold_or_unfold(self.memory, op)

    _unfold = _fold

    def _gather(self, op: Op) -> Words:
        if not self.packed_product:
            return self._by_rows(op, self._gather_rows)
        x, labels = map(self.memory.place, op.outputs)
        return call(packing.gather, (labels.cols, labels.down), x.rows, x.at, labels.at)

    def _gather_rows(self, op: Op, chunk: Chunk) -> Words:
        x, labels = (self.memory.place(view, chunk) for view in op.outputs)
        ahead = max(1, min(MOST_ROWS_AHEAD, FLOATS_AHEAD // (x.cols * self.cell)))
        kernel = feed.gather_lanes if self.lanes else feed.gather
        if self.form is Form.BYTES:
            kernel = pixels.gather
        return call(kernel, (labels.cols, labels.down), x.rows, x.cols, x.at, x.down, labels.at, ahead, chunk.first)

    def _matmul(self, op: Op) -> Words:
        return self.products.plan_packed(op) if op is self.packed_product else self.products.plan(op)

    def _columns(self, op: Op) -> Words:
        out, words = self.memory.place(op.outputs[0]), []
        for view, first, width, target in op.copies:
            source, floats = self.memory.place(view), width * self.cell
            ends = source.at + first * self.cell, source.down, out.at + target * self.cell, out.down
            words += call(columns.copy, (floats < LANES,), out.rows, floats, *ends)
        return words

    def _along_rows(self, kernel: KernelFactory, op: Op) -> Words:
        x, out = map(self.memory.place, op.inputs + op.outputs)
        return call(kernel, (self.lanes,), x.rows, x.cols, x.at, x.down, out.at)

    def _row_sums(self, op: Op) -> Words:
        return self._along_rows(columns.row_sums, op)

    def _row_max(self, op: Op) -> Words:
        return self._along_rows(columns.row_max, op)

    def _softmax_loss(self, op: Op) -> Words:
        return softmax.plan(self.memory, op)

    def _map(self, op: Op) -> Words:
        """It is cut as the products around it are, so that each thread meets the numbers that it has in its cache."""
        rows, cols = op.outputs[0].shape
        if not any(view in self.division.by_columns and view.shape == (rows, cols) for view in op.inputs):
            return self._by_rows(op, self._map_part)
        self.division.by_columns |= op.writes
        parts = self.division.tasks(self.memory.vectors(cols), _elements(op))
        return self.division.side_by_side([self._map_part(op, Chunk(0, rows), *part) for part in parts])

    def _map_part(self, op: Op, chunk: Chunk, first_vector: int = 0, vectors: int = 0) -> Words:
        """On a chunk of the rows, and on all of their vectors unless some are given."""
        assert isinstance(op.formula, Formula)
        places = [self.memory.place(view, chunk) for view in op.inputs + op.outputs]
        _, rows, cols, down, _ = places[-1]
        roles = "".join(_role(view, cols) for view in op.inputs) + "o" * len(op.outputs)
        vectors = vectors or self.memory.vectors(cols)
        no_row_or_column = all(view.shape in ((1, 1), op.outputs[0].shape) for view in op.inputs)
        flat = no_row_or_column and vectors == self.memory.vectors(cols)
        counts = (1, (rows - 1) * down // LANES + vectors) if flat else (rows, vectors)
        fields: Words = []
        for place, role in zip(places, roles, strict=True):
            start = place.at + first_vector * LANES if role in "mo" else place.at
            row_step = place.down if place.rows > 1 else 0
            fields += [start, row_step]
        return call(maps.map_kernel, (maps.as_text(op.formula), roles, self.lanes, flat), *counts, *fields)
