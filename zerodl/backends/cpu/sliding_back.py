"""Planning a convolution's backward pass, by a dense route or one that visits only the non-zeros of dy.

Each non-zero adds its multiple of a patch to its channel's column of dw, and its multiple of that column of w to the
patch of dx. So that vectors can run along a patch's lines, the sparse route works on turned copies of w and dw.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from zerodl.backends.cpu import masks, offsets, tabled
from zerodl.backends.cpu.compiler import WIDE
from zerodl.backends.cpu.convolving import ConvolveBack
from zerodl.backends.cpu.memory import Chunk, Memory, Words, call, pieces
from zerodl.backends.cpu.offsets import nested, paired
from zerodl.backends.cpu.sliding import Canvas, Padded, Stage, TabledProduct, clear, clear_rows, lanes_for
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.layout import divide_up, round_up

HELD_VECTORS = 28 if WIDE else 14  # Of a patch, in registers.
STRETCH_FLOATS = 8000  # Of the images that one set of lists points into, so that they stay in the first-level cache.
MOST_CELLS = 256  # In one set of lists.
# Rough cycles: to list a number of dy; for a non-zero at the least; for a vector on each route.
LISTING, LEAST_VISIT, DENSE_VECTOR, GATHERED_VECTOR, SCATTERED_VECTOR = 2.0, 3.0, 0.55, 0.8, 1.15
UNALIGNED = 1.6  # What the sparse route costs more if pixels are not whole vectors.
HANDS = 6  # See `_kept_apart`.
RARELY_SPARSER = 0.15  # A route that pays only below this share of non-zeros is not worth looking for.


class Piece(NamedTuple):
    """The part of a patch that is in registers at once."""

    first_line: int
    lines: int
    first_vector: int
    vectors: int


def _cut(lines: int, vectors: int) -> list[Piece]:
    """The fewest pieces, and of those the tallest."""
    cuts = []
    for height in range(min(lines, HELD_VECTORS), 0, -1):
        across = list(pieces(vectors, HELD_VECTORS // height))
        cuts.append([Piece(*down, *part) for down in pieces(lines, height) for part in across])
    return min(cuts, key=len)


class Backward(Stage):
    """For chunks of up to `count` images."""

    def __init__(self, memory: Memory, op: ConvolveBack, count: int) -> None:
        assert op.window
        self.memory, self.op, self.window = memory, op, op.window
        x, w, self.dy = op.inputs[:3]
        self.w, self.channels = memory.place(w), w.cols
        self.dw = self.w._replace(at=memory.scratch(w.rows * self.w.down))  # A slice's own sums.
        self.db_at = memory.scratch(self.channels)
        self.x = Padded.of(memory, x, op.window, count)
        self.dx = Canvas(memory, op.window, count, self.x.step)

        # A turned copy has, for each channel, the lines of its patch, each filled up with zeros to whole vectors.
        self.lines, self.line = op.window.kernel[0], op.window.kernel[1] * op.window.channels
        self.lanes = lanes_for(self.line)
        self.turned_line = round_up(self.line, self.lanes)
        self.turned_patch = self.lines * self.turned_line
        self.turned_w, self.turned_dw = (memory.scratch(self.channels * self.turned_patch) for _ in range(2))
        self.list_floats = round_up(2 * MOST_CELLS + 4, LANES)
        self.lists = memory.scratch(self.channels * self.list_floats)
        self.spare = memory.scratch(self.lines * offsets.line_floats(op.window) + self.dw.down + 2 * LANES)
        self.sparse_dw_below, self.sparse_dx_below = self._shares_that_pay()
        self.dense_dw, self.dense_dx, self.db = cache(self._dense_dw), cache(self._dense_dx), cache(self._db)
        self.stretches = cache(self._stretches)

    def _shares_that_pay(self) -> tuple[float, float]:
        """Up to which share of non-zeros the sparse route is faster, for dw and for dx."""
        vectors = self.turned_patch // self.lanes
        dense_dw = DENSE_VECTOR * self.w.rows * divide_up(self.channels, lanes_for(self.channels)) / self.channels
        visited = vectors if self.is_aligned else UNALIGNED * vectors
        for_dw = (dense_dw - LISTING) / max(LEAST_VISIT, GATHERED_VECTOR * visited)
        return for_dw, DENSE_VECTOR * vectors / max(LEAST_VISIT, SCATTERED_VECTOR * visited)

    @property
    def is_aligned(self) -> bool:
        return self.window.channels % self.lanes == 0

    def _kept_apart(self, cells: np.ndarray) -> np.ndarray:
        """Adding to a vector that overlaps one just stored makes the CPU wait, so neighbours should not follow each
        other."""
        return cells if self.is_aligned or not self.op.passes_back else offsets.dealt(cells, HANDS)

    @property
    def may_be_sparse(self) -> bool:
        return bool(self.op.pooling) or self.sparse_dw_below > RARELY_SPARSER

    def _turn(self, source: int, out: int, back: bool) -> Words:
        """Add w to its turned copy, or a turned copy `back`."""
        in_w, in_turned = nested((self.w.rows, self.w.down)), nested((self.lines, self.turned_line), (self.line, 1))
        pairs, steps = paired(in_w, in_turned), (1, self.turned_patch)
        if back:
            pairs, steps = pairs[:, ::-1], steps[::-1]
        return call(tabled.add_picked, (), len(pairs), self.memory.table(pairs), source, out, self.channels, *steps)

    def before(self) -> Words:
        words = clear_rows(self.memory.place(self.op.outputs[0]))
        if self.op.biased:
            words += clear_rows(self.memory.place(self.op.outputs[1]))
        return words

    def before_slice(self) -> Words:
        words = self.x.prepare() + clear_rows(self.dw) + clear(self.db_at, self.channels)
        turned_floats = self.channels * self.turned_patch
        if self.op.passes_back:
            words += clear(self.turned_w, turned_floats) + self._turn(self.w.at, self.turned_w, back=False)
        if self.may_be_sparse:
            words += clear(self.turned_dw, turned_floats)
        return words

    def after(self) -> Words:
        dw = self.memory.place(self.op.outputs[0])
        words = call(tabled.add_vectors, (), self.dw.at, dw.at, dw.rows * dw.down // LANES)
        if self.op.biased:
            db = self.memory.place(self.op.outputs[1])
            words += call(tabled.add_vectors, (), self.db_at, db.at, divide_up(self.channels, LANES))
        return words

    def after_slice(self) -> Words:
        return self._turn(self.turned_dw, self.dw.at, back=True) if self.may_be_sparse else []

    def _cells(self, count: int) -> np.ndarray:
        """Where each pixel of dy starts."""
        return nested((count, self.memory.place(self.dy).down), (self.dy.cols // self.channels, self.channels))

    def _corners(self, count: int) -> np.ndarray:
        return offsets.corners(self.window, count, self.x.step)

    def _db(self, count: int) -> TabledProduct:
        cells, first = self._cells(count), np.zeros(1, int)
        return TabledProduct(self.memory, first, first, paired(np.zeros_like(cells), cells), self.channels, spare=0)

    def _dense_dw(self, count: int) -> TabledProduct:
        rows, terms = nested((self.dw.rows, self.dw.down)), paired(self._corners(count), self._cells(count))
        spare = self.spare - self.dw.at
        return TabledProduct(self.memory, offsets.patch(self.window), rows, terms, self.channels, spare)

    def _dense_dx(self, count: int) -> TabledProduct:
        """For one line of every patch."""
        terms = paired(nested((self.channels, 1)), nested((self.channels, self.turned_patch)))
        spare = self.spare - self.dx.at
        cells, corners = self._kept_apart(paired(self._cells(count), self._corners(count))).T
        return TabledProduct(self.memory, cells, corners, terms, self.line, spare)

    def _stretches(self, count: int) -> list[tuple[int, int, int]]:
        """For each set of lists: its number of cells, their table, and the table of the choices' shifts."""
        corners, shifts = self._corners(count), np.zeros(1, int)
        if self.op.pooling:  # Its offsets in y, over the channels, count the convolution's places.
            shifts = corners[offsets.taps(self.op.pooling) // self.channels]
            places = offsets.corners(self.op.pooling, count, self.op.pooling.width) // self.channels
            corners = corners[places]
        cells = paired(self._cells(count), corners)
        fitting = max(1, STRETCH_FLOATS * len(cells) // (count * self.x.step))
        parts = [cells[first : first + length] for first, length in pieces(len(cells), min(fitting, MOST_CELLS))]
        return [(len(part), self.memory.table(self._kept_apart(part)), self.memory.table(shifts)) for part in parts]

    def _along_lists(self, turned: int, images: int, scatters: bool) -> Words:
        words: Words = []
        down = offsets.line_floats(self.window)
        for first_line, lines, first_vector, vectors in _cut(self.lines, self.turned_line // self.lanes):
            lists, left = (self.channels, self.lists, self.list_floats), first_vector * self.lanes
            tiles = turned + first_line * self.turned_line + left, self.turned_patch, self.turned_line
            constants = lines, vectors, self.lanes, scatters
            words += call(tabled.along_lists, constants, *lists, *tiles, images + first_line * down + left, down)
        return words

    def _sparse(self, chunk: Chunk, images: int, with_dx: bool) -> Words:
        dy, words = self.memory.place(self.dy, chunk).at, []
        choice = self.memory.place(self.op.inputs[-1], chunk).at if self.op.pooling else dy
        for cells, table, shifts in self.stretches(chunk.rows):
            arguments = self.channels, self.lists, self.list_floats, cells, table, dy, choice, shifts, self.spare
            words += call(tabled.list_nonzeros, (bool(self.op.pooling),), *arguments)
            words += self._along_lists(self.turned_dw, images, scatters=False)
            if with_dx:
                words += self._along_lists(self.turned_w, self.dx.at, scatters=True)
        return words

    def _dx_by_lines(self, chunk: Chunk) -> Words:
        if not self.op.passes_back:
            return []
        dy, down, words = self.memory.place(self.dy, chunk).at, offsets.line_floats(self.window), []
        for line in range(self.lines):
            words += self.dense_dx(chunk.rows)(dy, self.turned_w + line * self.turned_line, self.dx.at + line * down)
        return words

    def _either(self, chunk: Chunk, share: float, sparse: Words, dense: Words) -> Words:
        """The chunk's first image decides, anew at every step."""
        dy = self.memory.place(self.dy, chunk)
        sparse = sparse + call(masks.skip, (), len(dense))
        vectors = dy.cols // LANES
        most_nonzeros = int(share * vectors * LANES)
        return call(tabled.skip_if_dense, (), dy.at, vectors, most_nonzeros, len(sparse)) + sparse + dense

    def _gradients(self, chunk: Chunk, images: int) -> Words:
        if self.op.pooling:
            return self._sparse(chunk, images, self.op.passes_back)
        dense_dx = self._dx_by_lines(chunk)
        dense = self.dense_dw(chunk.rows)(images, self.memory.place(self.dy, chunk).at, self.dw.at) + dense_dx
        if not self.may_be_sparse:
            return dense
        sparse = self._sparse(chunk, images, with_dx=False) + dense_dx
        if self.op.passes_back:
            sparse = self._either(chunk, self.sparse_dx_below, self._sparse(chunk, images, with_dx=True), sparse)
        return self._either(chunk, self.sparse_dw_below, sparse, dense)

    def chunk(self, chunk: Chunk) -> Words:
        op, memory = self.op, self.memory
        words, images = self.x.fetch(memory, chunk)
        if op.biased:
            ones, dy = memory.place(op.inputs[3]), memory.place(self.dy, chunk)
            words += self.db(chunk.rows)(ones.at, dy.at, self.db_at)
        if not op.passes_back:
            return words + self._gradients(chunk, images)
        words += clear(self.dx.at, chunk.rows * self.dx.step) + self._gradients(chunk, images)
        return words + self.dx.copy_to(memory.place(op.outputs[-1], chunk))
