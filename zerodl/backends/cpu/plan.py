"""Planning: a step becomes a program, a flat list of kernel calls with their arguments.

Kernels know tile sizes but no matrix shapes, so a sweep over sizes compiles little that is new.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from zerodl.backends.cpu import chunks, columns, feed, maps, masks, products, sliding, softmax, transposed
from zerodl.backends.cpu.compiler import WIDE
from zerodl.backends.cpu.convolving import ConvolveBack
from zerodl.backends.cpu.memory import Chunk, Memory, Words, call, pieces
from zerodl.backends.cpu.products import NONE, WORD, Product
from zerodl.backends.cpu.sharing import shared
from zerodl.backends.cpu.sliding_back import Backward
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.formulas import Formula
from zerodl.backends.layout import Layout, Place, divide_up, round_up
from zerodl.backends.tape import Op, Step, View

# Tile sizes in vectors, to fill the registers. DENSE_ROWS gives a tile's height by its width.
ROW_VECTORS = 8 if WIDE else 6
DENSE_ROWS = {1: 8, 2: 8, 3: 8, 4: 6} if WIDE else {1: 6}
PANEL_VECTORS = 512  # 32 KB of the right factor stays in the first-level cache while the rows pass it.
SPARSE_SHARE = 0.55  # With more non-zeros than this, the dense kernel wins.
TASK_COST = 1 << 14  # Elements read or written, which take some microseconds. Less is not worth another thread.
PRODUCT_COST = 1 / 4  # Of a multiply-add, in such elements.
TASK_VECTORS = 4  # With fewer for each task, columns are shared out too unevenly.
TASK_ROWS = 24  # A product's rows are shared out in whole tiles.
SMALL_MATRIX = 2048  # Up to this many weights, looking for zeros costs more than it saves.


def lone_pitch(cols: int) -> int:
    """Whole vectors; an odd number for wide rows, or they would all fall into the same cache sets."""
    vectors = divide_up(cols, LANES)
    return LANES * (vectors + (vectors >= 8 and vectors % 2 == 0))


def _pitch_with_room(spilled: set[int], cols: int) -> int:
    return lone_pitch(cols + LANES - 1 if cols in spilled else cols)


def _tiles(total: int, size: int) -> Iterator[tuple[int, int, int]]:
    """(first, count, size): whole tiles, then one smaller tile for the rest."""
    whole = total - total % size
    if whole:
        yield 0, whole, size
    if whole < total:
        yield whole, total - whole, total - whole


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

    def __init__(self, state: tuple[View, ...], step: Step, lanes: bool, threads: int = 1) -> None:
        self.lanes, self.cell, self.threads = lanes, LANES if lanes else 1, threads
        spilled = sliding.spilled_widths(step)
        self.layout = Layout(state, step, int if lanes else partial(_pitch_with_room, spilled))
        self.memory = Memory(self.layout, self.cell)
        self.by_columns: set[View] = set()  # What threads share by columns, not by rows.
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

    def _tasks(self, total: int, cost: float, unit: int = 1) -> list[tuple[int, int]]:
        """(first, count) of what each task takes of `total` rows or vectors. `cost` is that of all, in elements."""
        units = total // unit
        tasks = int(min(self.threads, units, cost // TASK_COST))
        if tasks < 2:
            return [(0, total)]
        firsts = [unit * round(total * task / tasks / unit) for task in range(tasks)]
        return [(first, end - first) for first, end in pairwise([*firsts, total])]

    def _by_rows(self, op: Op, words: Callable[[Op, Chunk], Words]) -> Words:
        parts = self._tasks(op.outputs[0].rows, _elements(op))
        return shared([words(op, Chunk(first, count)) for first, count in parts], self.threads)

    def _vectors(self, cols: int) -> int:
        return divide_up(cols * self.cell, LANES)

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
        return opening + shared(tasks, self.threads) + [word for ending in endings for word in ending]

    def _fold(self, op: Op) -> Words:
        return sliding.fold_or_unfold(self.memory, op)

    _unfold = _fold

    def _gather(self, op: Op) -> Words:
        return self._by_rows(op, self._gather_rows)

    def _gather_rows(self, op: Op, chunk: Chunk) -> Words:
        x, labels = (self.memory.place(view, chunk) for view in op.outputs)
        ahead = max(1, min(8, 2048 // (x.cols * self.cell)))
        kernel = feed.gather_lanes if self.lanes else feed.gather
        return call(kernel, (labels.cols, labels.down), x.rows, x.cols, x.at, x.down, labels.at, ahead, chunk.first)

    def _columns(self, op: Op) -> Words:
        out, words = self.memory.place(op.outputs[0]), []
        for view, first, width, target in op.copies:
            source, floats = self.memory.place(view), width * self.cell
            ends = source.at + first * self.cell, source.down, out.at + target * self.cell, out.down
            words += call(columns.copy, (floats < LANES,), out.rows, floats, *ends)
        return words

    def _along_rows(self, kernel: Callable[..., Any], op: Op) -> Words:
        x, out = map(self.memory.place, op.inputs + op.outputs)
        return call(kernel, (self.lanes,), x.rows, x.cols, x.at, x.down, out.at)

    def _row_sums(self, op: Op) -> Words:
        return self._along_rows(columns.row_sums, op)

    def _row_max(self, op: Op) -> Words:
        return self._along_rows(columns.row_max, op)

    def _softmax_loss(self, op: Op) -> Words:
        z, labels, dz, losses, hits = map(self.memory.place, op.inputs + op.outputs)
        return call(
            softmax.softmax_loss, (self.lanes,), z.rows, z.cols, z.at, dz.at, z.down, labels.at, losses.at, hits.at
        )

    def _map(self, op: Op) -> Words:
        """It is cut as the products around it are, so that each thread meets the numbers that it has in its cache."""
        rows, cols = op.outputs[0].shape
        if not any(view in self.by_columns and view.shape == (rows, cols) for view in op.inputs):
            return self._by_rows(op, self._map_part)
        self.by_columns |= op.writes
        parts = self._tasks(self._vectors(cols), _elements(op))
        return shared([self._map_part(op, Chunk(0, rows), *part) for part in parts], self.threads)

    def _map_part(self, op: Op, chunk: Chunk, first_vector: int = 0, vectors: int = 0) -> Words:
        """On a chunk of the rows, and on all of their vectors unless some are given."""
        assert isinstance(op.formula, Formula)
        places = [self.memory.place(view, chunk) for view in op.inputs + op.outputs]
        _, rows, cols, down, _ = places[-1]
        roles = "".join(_role(view, cols) for view in op.inputs) + "o" * len(op.outputs)
        vectors = vectors or self._vectors(cols)
        flat = vectors == self._vectors(cols) and all(view.shape in ((1, 1), op.outputs[0].shape) for view in op.inputs)
        counts = (1, (rows - 1) * down // LANES + vectors) if flat else (rows, vectors)
        fields: Words = []
        for place, role in zip(places, roles, strict=True):
            fields += [place.at + (first_vector * LANES if role in "mo" else 0), place.down if place.rows > 1 else 0]
        return call(maps.map_kernel, (maps.as_text(op.formula), roles, self.lanes, flat), *counts, *fields)

    def _dots(self, out: Place, a: Place, b: Place) -> Words:
        tasks = []
        for first, count in self._tasks(b.cols, b.rows * b.cols, LANES):
            scratch = self.memory.scratch(LANES**2)
            arguments = count, b.rows, a.at, b.at + first * b.right, b.right, out.at + first, scratch
            tasks.append(call(transposed.dots, (), *arguments))
        return shared(tasks, self.threads)

    def _turned(self, b: Place) -> tuple[Words, Place]:
        """A right factor that is stored transposed, copied upright."""
        pitch, tasks = lone_pitch(b.cols), []
        turned = Place(self.memory.scratch(round_up(b.rows, LANES) * pitch), b.rows, b.cols, pitch, 1)
        for first, count in self._tasks(b.cols, 4 * b.rows * b.cols, LANES):
            ends = b.at + first * b.right, b.right, turned.at + first, pitch
            tasks.append(call(transposed.transpose, (), count, b.rows, *ends))
        return shared(tasks, self.threads), turned

    def _matmul(self, op: Op) -> Words:
        out, a, b = map(self.memory.place, op.outputs + op.inputs[:2])
        words: Words = []
        if op.inputs[1].flipped and not self.lanes:
            self.memory.scratch(LANES * b.right)  # The last block may read this far past the matrix.
            if a.rows == 1 and b.rows * b.cols > SMALL_MATRIX and op.kind == "matmul":  # Never trained in lanes.
                return self._dots(out, a, b)
            words, b = self._turned(b)
        scale = self.memory.place(op.inputs[2]).at if op.kind == "matmul_add" else NONE
        sizes = out.rows, self._vectors(out.cols), a.cols
        right_factor = b.at, b.down, b.right if self.lanes else LANES
        p = Product(*sizes, out.at, out.down, a.at, a.down, a.right, *right_factor, scale)
        weights = max(out.rows * out.cols * (scale != NONE or op.inputs[0].flipped), b.rows * b.cols)
        if self.lanes or (p.n < 2 and min(p.m, p.k) > 1) or weights <= SMALL_MATRIX or op.inputs[0].fill is not None:
            route = self._dense
        elif p.k == 1 and p.a_down == 1 and scale != NONE:
            route = self._sparse_outer
        else:
            route = self._sparse_or_dense
        tasks = []
        for share in self._shares(op, p):
            tasks.append(route(share))
            self.memory.keep_scratch()
        return words + shared(tasks, self.threads)

    def _shares(self, op: Op, p: Product) -> list[Product]:
        """Each task's rows of a product, or its columns. Columns are better, since each weight then stays in the
        cache of one core."""
        cost = p.n * LANES * max(p.m * p.k * PRODUCT_COST, p.m + p.k)
        by_rows, by_columns = self._tasks(p.m, cost, TASK_ROWS), self._tasks(p.n, cost)
        is_wide = p.n >= TASK_VECTORS * len(by_rows)
        if len(by_columns) == 1 or not (is_wide or len(by_columns) > len(by_rows)):
            return [_rows(p, first, count) for first, count in by_rows]
        self.by_columns |= op.writes
        return [_columns(p, first, count) for first, count in by_columns]

    def _sparse_outer(self, p: Product) -> Words:
        words: Words = []
        for first, count in pieces(p.n, ROW_VECTORS):
            words += call(products.sparse_outer, (count,), *_columns(p, first, count))
        return words

    def _dense(self, p: Product) -> Words:
        words: Words = []
        widest = ROW_VECTORS if p.m == 1 or p.k == 1 else max(DENSE_ROWS)
        if p.n * p.k <= PANEL_VECTORS:
            panels = list(_tiles(p.n, widest))
        else:
            panels = [(first, count, count) for first, count in pieces(p.n, widest)]
        for first, count, vectors in panels:
            height = 1 if p.m == 1 or p.k == 1 else DENSE_ROWS[vectors]
            depth = PANEL_VECTORS // vectors if p.m > height else p.k
            for part in self._parts(_columns(p, first, count), depth):
                for top, rows, tall in _tiles(p.m, height):
                    constants = tall, vectors, self.lanes, part.scale != NONE, p.k == 1
                    words += call(products.dense, constants, *_rows(part, top, rows))
        return words

    def _sparse_or_dense(self, p: Product) -> Words:
        """Both routes. Marking the non-zeros decides between them, anew at every step."""
        masks_down = round_up(p.m, LANES)
        p = p._replace(masks=self.memory.scratch(2 * masks_down * divide_up(p.k, WORD)), masks_down=masks_down)
        dense, sparse = self._dense(p), []
        for first, vectors in pieces(p.n, ROW_VECTORS):
            # With few rows or a short sum, cutting k costs more than the cache gives back.
            depth = p.k if p.m < 8 or p.k <= 2 * WORD else PANEL_VECTORS // vectors // WORD * WORD
            for part in self._parts(_columns(p, first, vectors), depth):
                sparse += call(products.sparse, (vectors, part.scale != NONE), *part)
        sparse += call(masks.skip, (), len(dense))
        flipped = p.a_right != 1
        limit = int(p.m * p.k * (SPARSE_SHARE if p.m > 2 else 1))
        fields = p.m, p.k, p.a, p.a_right if flipped else p.a_down, p.masks, masks_down, limit, len(sparse)
        return call(masks.mark, (flipped,), *fields) + sparse + dense

    def _parts(self, p: Product, depth: int) -> Iterator[Product]:
        """Cut k into stretches of about `depth`. Each goes on from the sums that the one before left."""
        if p.k <= depth * 5 // 4:
            yield p
            return
        mark = self.memory.free
        sums = (p.out, p.out_down) if p.scale == NONE else (self.memory.scratch(p.m * p.n * LANES), p.n * LANES)
        self.memory.free = mark
        firsts = range(0, p.k - depth // 4, depth)
        for first in firsts:
            masks_at = p.masks + 2 * (first // WORD) * p.masks_down
            part = p._replace(k=p.k - first, a=p.a + first * p.a_right, b=p.b + first * p.b_down, masks=masks_at)
            if first:
                part = part._replace(start=sums[0], start_down=sums[1])
            yield part if first == firsts[-1] else part._replace(k=depth, out=sums[0], out_down=sums[1], scale=NONE)


def _columns(p: Product, first: int, count: int) -> Product:
    return p._replace(n=count, out=p.out + first * LANES, b=p.b + first * p.b_right)


def _rows(p: Product, first: int, count: int) -> Product:
    start = NONE if p.start == NONE else p.start + first * p.start_down
    return p._replace(m=count, out=p.out + first * p.out_down, a=p.a + first * p.a_down, start=start)
