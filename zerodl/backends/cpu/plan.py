"""Planning: a step becomes a program, a flat list of kernel calls with their arguments.

Kernels know tile sizes but no matrix shapes, so a sweep over sizes compiles little that is new.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from zerodl.backends.cpu import columns, feed, maps, masks, products, softmax, transposed
from zerodl.backends.cpu.compiler import WIDE, compiled
from zerodl.backends.cpu.products import NONE, WORD, Product
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.formulas import Formula
from zerodl.backends.layout import Layout, Place, round_up
from zerodl.backends.tape import Op, Step, View

# Tile sizes in vectors, to fill the registers. DENSE_ROWS gives a tile's height by its width.
ROW_VECTORS = 8 if WIDE else 6
DENSE_ROWS = {1: 8, 2: 8, 3: 8, 4: 6} if WIDE else {1: 6}
PANEL_VECTORS = 512  # 32 KB of the right factor stays in the first-level cache while the rows pass it.
SPARSE_SHARE = 0.55  # With more non-zeros than this, the dense kernel wins.
SMALL_MATRIX = 2048  # Up to this many weights, looking for zeros costs more than it saves.


def lone_pitch(cols: int) -> int:
    """Whole vectors; an odd number for wide rows, or they would all fall into the same cache sets."""
    vectors = -(-cols // LANES)
    return LANES * (vectors + (vectors >= 8 and vectors % 2 == 0))


def _pieces(total: int, most: int) -> Iterator[tuple[int, int]]:
    """(first, count) of the fewest nearly equal pieces of at most `most`."""
    count = -(-total // most)
    for at in range(count):
        yield total * at // count, total * (at + 1) // count - total * at // count


def _tiles(total: int, size: int) -> Iterator[tuple[int, int, int]]:
    """(first, count, size): whole tiles, then one smaller tile for the rest."""
    whole = total - total % size
    if whole:
        yield 0, whole, size
    if whole < total:
        yield whole, total - whole, total - whole


def _role(view: View, cols: int) -> str:
    """How a map that is `cols` wide reads this input; see `maps.map_kernel`."""
    if view.shape == (1, 1):
        return "s"
    return "m" if view.cols == cols else "c"


def _call(factory: Callable[..., Any], constants: tuple[Any, ...], *arguments: int) -> list[int]:
    return [compiled(factory, *constants).address, 2 + len(arguments), *arguments]


class Plan:
    """`program` runs the step on an arena of `size` floats: the layout's, then scratch space."""

    def __init__(self, state: tuple[View, ...], step: Step, lanes: bool) -> None:
        self.lanes, self.cell = lanes, LANES if lanes else 1
        self.layout = Layout(state, step, int if lanes else lone_pitch)
        self.size = self.free = self.layout.size * self.cell
        words: list[int] = []
        for op in step:
            self.free = self.layout.size * self.cell
            words += getattr(self, "_" + op.kind.removesuffix("_add"))(op)
        self.size += WORD  # Marking non-zeros reads whole words.
        self.program = np.array(words, np.int64)

    def _place(self, view: View) -> Place:
        at, rows, cols, down, right = self.layout[view]
        return Place(at * self.cell, rows, cols, down * self.cell, right * self.cell)

    def _vectors(self, cols: int) -> int:
        return -(-cols * self.cell // LANES)

    def _scratch(self, floats: int) -> int:
        at, self.free = self.free, self.free + round_up(floats, LANES)
        self.size = max(self.size, self.free)
        return at

    def _gather(self, op: Op) -> list[int]:
        x, labels = map(self._place, op.outputs)
        ahead = max(1, min(8, 2048 // (x.cols * self.cell)))
        kernel = feed.gather_lanes if self.lanes else feed.gather
        return _call(kernel, (labels.cols, labels.down), x.rows, x.cols, x.at, x.down, labels.at, ahead)

    def _columns(self, op: Op) -> list[int]:
        out, words = self._place(op.outputs[0]), []
        for view, first, width, target in op.copies:
            source, floats = self._place(view), width * self.cell
            ends = source.at + first * self.cell, source.down, out.at + target * self.cell, out.down
            words += _call(columns.copy, (floats < LANES,), out.rows, floats, *ends)
        return words

    def _along_rows(self, kernel: Callable[..., Any], op: Op) -> list[int]:
        x, out = map(self._place, op.inputs + op.outputs)
        return _call(kernel, (self.lanes,), x.rows, x.cols, x.at, x.down, out.at)

    def _row_sums(self, op: Op) -> list[int]:
        return self._along_rows(columns.row_sums, op)

    def _row_max(self, op: Op) -> list[int]:
        return self._along_rows(columns.row_max, op)

    def _softmax_loss(self, op: Op) -> list[int]:
        z, labels, dz, losses, hits = map(self._place, op.inputs + op.outputs)
        return _call(
            softmax.softmax_loss, (self.lanes,), z.rows, z.cols, z.at, dz.at, z.down, labels.at, losses.at, hits.at
        )

    def _map(self, op: Op) -> list[int]:
        assert isinstance(op.formula, Formula)
        places = [self._place(view) for view in op.inputs + op.outputs]
        _, rows, cols, down, _ = places[-1]
        roles = "".join(_role(view, cols) for view in op.inputs) + "o" * len(op.outputs)
        flat = all(view.shape in ((1, 1), (rows, cols)) for view in op.inputs)
        counts = (1, (rows - 1) * down // LANES + self._vectors(cols)) if flat else (rows, self._vectors(cols))
        fields = [n for place in places for n in (place.at, place.down if place.rows > 1 else 0)]
        return _call(maps.map_kernel, (maps.as_text(op.formula), roles, self.lanes, flat), *counts, *fields)

    def _matmul(self, op: Op) -> list[int]:
        out, a, b = map(self._place, op.outputs + op.inputs[:2])
        words: list[int] = []
        if op.inputs[1].flipped and not self.lanes:
            self._scratch(LANES * b.right)  # The last block may read this far past the matrix.
            if a.rows == 1 and b.rows * b.cols > SMALL_MATRIX and op.kind == "matmul":  # Never trained in lanes.
                return _call(transposed.dots, (), b.cols, b.rows, a.at, b.at, b.right, out.at, self._scratch(LANES**2))
            pitch = lone_pitch(b.cols)
            turned = Place(self._scratch(round_up(b.rows, LANES) * pitch), b.rows, b.cols, pitch, 1)
            words += _call(transposed.transpose, (), b.cols, b.rows, b.at, b.right, turned.at, pitch)
            b = turned
        scale = self._place(op.inputs[2]).at if op.kind == "matmul_add" else NONE
        b_right = b.right if self.lanes else LANES
        p = Product(
            out.rows,
            self._vectors(out.cols),
            a.cols,
            out.at,
            out.down,
            a.at,
            a.down,
            a.right,
            b.at,
            b.down,
            b_right,
            scale,
        )
        weights = max(out.rows * out.cols * (scale != NONE or op.inputs[0].flipped), b.rows * b.cols)
        if self.lanes or (p.n < 2 and min(p.m, p.k) > 1) or weights <= SMALL_MATRIX or op.inputs[0].fill is not None:
            return words + self._dense(p)
        if p.k == 1 and p.a_down == 1 and scale != NONE:
            for first, count in _pieces(p.n, ROW_VECTORS):
                words += _call(products.sparse_outer, (count,), *_columns(p, first, count))
            return words
        return words + self._sparse_or_dense(p)

    def _dense(self, p: Product) -> list[int]:
        words: list[int] = []
        widest = ROW_VECTORS if p.m == 1 or p.k == 1 else max(DENSE_ROWS)
        if p.n * p.k <= PANEL_VECTORS:
            panels = list(_tiles(p.n, widest))
        else:
            panels = [(first, count, count) for first, count in _pieces(p.n, widest)]
        for first, count, vectors in panels:
            height = 1 if p.m == 1 or p.k == 1 else DENSE_ROWS[vectors]
            depth = PANEL_VECTORS // vectors if p.m > height else p.k
            for part in self._parts(_columns(p, first, count), depth):
                for top, rows, tall in _tiles(p.m, height):
                    constants = tall, vectors, self.lanes, part.scale != NONE, p.k == 1
                    words += _call(products.dense, constants, *_rows(part, top, rows))
        return words

    def _sparse_or_dense(self, p: Product) -> list[int]:
        """Both routes. Marking the non-zeros decides between them, anew at every step."""
        masks_down = round_up(p.m, LANES)
        p = p._replace(masks=self._scratch(2 * masks_down * -(-p.k // WORD)), masks_down=masks_down)
        dense, sparse = self._dense(p), []
        for first, vectors in _pieces(p.n, ROW_VECTORS):
            # With few rows or a short sum, cutting k costs more than the cache gives back.
            depth = p.k if p.m < 8 or p.k <= 2 * WORD else PANEL_VECTORS // vectors // WORD * WORD
            for part in self._parts(_columns(p, first, vectors), depth):
                sparse += _call(products.sparse, (vectors, part.scale != NONE), *part)
        sparse += _call(masks.skip, (), len(dense))
        flipped = p.a_right != 1
        limit = int(p.m * p.k * (SPARSE_SHARE if p.m > 2 else 1))
        fields = p.m, p.k, p.a, p.a_right if flipped else p.a_down, p.masks, masks_down, limit, len(sparse)
        return _call(masks.mark, (flipped,), *fields) + sparse + dense

    def _parts(self, p: Product, depth: int) -> Iterator[Product]:
        """Cut k into stretches of about `depth`. Each goes on from the sums that the one before left."""
        if p.k <= depth * 5 // 4:
            yield p
            return
        mark = self.free
        sums = (p.out, p.out_down) if p.scale == NONE else (self._scratch(p.m * p.n * LANES), p.n * LANES)
        self.free = mark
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
