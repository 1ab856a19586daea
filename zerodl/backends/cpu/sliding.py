"""Planning the ops that slide a window. Each is a `Stage`, which takes the batch a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from zerodl.backends.cpu import columns, offsets, pooling, tabled
from zerodl.backends.cpu.compiler import WIDE
from zerodl.backends.cpu.memory import Chunk, Memory, Words, call, pieces
from zerodl.backends.cpu.offsets import nested, paired
from zerodl.backends.cpu.products import NONE
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.layout import Place, divide_up, round_up
from zerodl.backends.tape import Op, Step, View
from zerodl.backends.windows import Window

# A tile's rows by its vectors, to fill the registers.
WIDE_TILE_ROWS, NARROW_TILE_ROWS = {1: 8, 2: 8, 3: 8, 4: 6}, {1: 8, 2: 6, 3: 4}
TILE_ROWS = WIDE_TILE_ROWS if WIDE else NARROW_TILE_ROWS


def lanes_for(floats: int) -> int:
    return LANES if WIDE and floats > LANES // 2 else LANES // 2


def spilled_widths(step: Step) -> set[int]:
    """The widths of images whose last pixel's vector may reach past their end. Both steps of a run have the same."""
    widths = set()
    for op in step:
        if not op.window or op.kind not in ("convolve", "pool"):
            continue
        channels = op.outputs[0].cols // op.window.places
        if channels % LANES != 0:
            widths.add(op.outputs[0].cols)
            if op.kind == "pool":
                widths.add(op.window.width)
    return widths


def clear(at: int, floats: int) -> Words:
    return call(tabled.clear, (), at, divide_up(floats, LANES))


def clear_rows(place: Place) -> Words:
    return clear(place.at, place.rows * place.down)


class Stage:
    """`before` runs once in a step. The next three run for each slice of the batch, perhaps side by side with other
    slices. `after` runs for each slice too, but in their order."""

    def before(self) -> Words:
        return []

    def before_slice(self) -> Words:
        return []

    def chunk(self, chunk: Chunk) -> Words:
        raise NotImplementedError

    def after_slice(self) -> Words:
        return []

    def after(self) -> Words:
        return []


class TabledProduct:
    """The calls of `tabled.product` for rows that are `floats` long. See that kernel for the tables.

    One that stores its sums may spill into the next pixel. So rows go in order, and the last vector of all goes first.
    One that adds them has a `spare` row of out, for the rows that fill up its last tile.
    """

    def __init__(
        self,
        memory: Memory,
        a_rows: np.ndarray,
        out_rows: np.ndarray,
        terms: np.ndarray,
        floats: int,
        spare: int | None = None,
    ) -> None:
        lanes, self.parts = lanes_for(floats), []
        for first, vectors in reversed(list(pieces(divide_up(floats, lanes), max(TILE_ROWS)))):
            height = 1 if len(a_rows) == 1 else TILE_ROWS[vectors]
            missing = round_up(len(a_rows), height) - len(a_rows)
            a_table = np.append(a_rows, [a_rows[-1]] * missing)
            out_table = np.append(out_rows, [out_rows[-1] if spare is None else spare] * missing)
            tables = len(a_table), memory.table(a_table), memory.table(out_table), len(terms), memory.table(terms)
            self.parts.append((first * lanes, (height, vectors, lanes, spare is not None), tables))

    def __call__(self, a: int, b: int, out: int, start: int = NONE) -> Words:
        words: Words = []
        for first, constants, tables in self.parts:
            own_start = NONE if start == NONE else start + first
            words += call(tabled.product, constants, *tables, a, b + first, out + first, own_start)
        return words


class Canvas:
    """Scratch space for up to `count` images with their padding, `step` floats apart."""

    def __init__(self, memory: Memory, window: Window, count: int, step: int) -> None:
        self.window, self.step, self.floats = window, step, count * step
        border = window.padding[0] * offsets.line_floats(window) + window.padding[1] * window.channels
        self.inside = memory.scratch(self.floats + 3 * LANES) + round_up(border, LANES)  # Aligned, for copying.
        self.at = self.inside - border

    def _copy(self, images: Place, inward: bool) -> Words:
        window, line = self.window, offsets.line_floats(self.window)
        inside, floats = self.inside, window.size[1] * window.channels
        if window.size[0] == 1:  # Sequences, which all go in one call.
            blocks = [(images.rows, (images.at, images.down), (inside, self.step))]
        else:
            starts = [(images.at + row * images.down, inside + row * self.step) for row in range(images.rows)]
            blocks = [(window.size[0], (outer, floats), (inner, line)) for outer, inner in starts]
        words: Words = []
        for rows, outer, inner in blocks:
            ends = (*outer, *inner) if inward else (*inner, *outer)
            words += call(columns.copy, (floats < LANES,), rows, floats, *ends)
        return words

    def copy_from(self, images: Place) -> Words:
        return self._copy(images, inward=True)

    def copy_to(self, images: Place) -> Words:
        return self._copy(images, inward=False)


class Padded(NamedTuple):
    """A convolution's input, with `step` floats from one image to the next. It needs no canvas if it has no padding."""

    x: View
    step: int
    canvas: Canvas | None

    @classmethod
    def of(cls, memory: Memory, x: View, window: Window, count: int) -> Padded:
        if window.padding == (0, 0):
            return cls(x, memory.place(x).down, None)
        step = round_up(window.padded[0] * offsets.line_floats(window), LANES)
        return cls(x, step, Canvas(memory, window, count, step))

    def prepare(self) -> Words:
        return clear(self.canvas.at, self.canvas.floats) if self.canvas else []

    def fetch(self, memory: Memory, chunk: Chunk) -> tuple[Words, int]:
        """The calls that get a chunk's images ready, and where they then are."""
        images = memory.place(self.x, chunk)
        return (self.canvas.copy_from(images), self.canvas.at) if self.canvas else ([], images.at)


class Forward(Stage):
    """A convolution, for chunks of up to `count` images."""

    def __init__(self, memory: Memory, op: Op, count: int) -> None:
        assert op.window
        x, w, *biases = op.inputs
        self.memory, self.window, self.y, self.w = memory, op.window, op.outputs[0], memory.place(w)
        self.bias = memory.place(biases[0]).at if biases else NONE
        self.x = Padded.of(memory, x, op.window, count)
        self.product = cache(self._product)

    def _product(self, count: int) -> TabledProduct:
        window, w = self.window, self.w
        pixels = nested((count, self.memory.place(self.y).down), (window.places, w.cols))
        terms = paired(offsets.patch(window), nested((w.rows, w.down)))
        return TabledProduct(self.memory, offsets.corners(window, count, self.x.step), pixels, terms, w.cols)

    def before_slice(self) -> Words:
        return self.x.prepare()

    def chunk(self, chunk: Chunk) -> Words:
        words, images = self.x.fetch(self.memory, chunk)
        return words + self.product(chunk.rows)(images, self.w.at, self.memory.place(self.y, chunk).at, self.bias)


class Pool(Stage):
    """`pool` or `unpool`."""

    def __init__(self, memory: Memory, op: Op, count: int) -> None:
        assert op.window
        self.memory, self.window, self.undoes = memory, op.window, op.kind == "unpool"
        if self.undoes:
            self.images, self.pooled = op.outputs[0], op.inputs
        else:
            self.images, self.pooled = op.inputs[0], op.outputs
        self.cells = cache(self._cells)

    def _cells(self, count: int) -> tuple[int, int, int]:
        window, memory = self.window, self.memory
        pooled = nested((count, memory.place(self.pooled[0]).down), (window.places, window.channels))
        cells = paired(pooled, offsets.corners(window, count, memory.place(self.images).down))
        return len(cells), memory.table(cells), memory.table(offsets.taps(window))

    def chunk(self, chunk: Chunk) -> Words:
        images, *pooled = (self.memory.place(view, chunk) for view in (self.images, *self.pooled))
        constants = self.window.area, len(pooled) == 2
        arguments = self.window.channels, *self.cells(chunk.rows), images.at, pooled[0].at, pooled[-1].at
        if self.undoes:
            return clear_rows(images) + call(pooling.unpool, constants, *arguments)
        return call(pooling.pool, constants, *arguments)


class EachChunk(Stage):
    def __init__(self, words: Callable[[Chunk], Words]) -> None:
        self.words = words

    def chunk(self, chunk: Chunk) -> Words:
        return self.words(chunk)


def fold_or_unfold(memory: Memory, op: Op) -> Words:
    """Float by float, which does for the single rows of batch norm. Those of convolutions never come here."""
    assert op.window
    source, out = memory.place(op.inputs[0]), memory.place(op.outputs[0])
    images, patches = (source, out) if op.kind == "unfold" else (out, source)
    pairs, steps = offsets.unfolded(op.window, patches.down), (images.down, op.window.places * patches.down)
    if op.kind == "fold":
        pairs, steps = pairs[:, ::-1], steps[::-1]
    table = len(pairs), memory.table(pairs)
    return clear_rows(out) + call(tabled.add_picked, (), *table, source.at, out.at, images.rows, *steps)
