"""Planning a product: its route, its tiles, and how it is cut to fit the cache and to be shared among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from zerodl.backends.cpu import masks, packing, products, transposed
from zerodl.backends.cpu.compiler import WIDE
from zerodl.backends.cpu.division import Division
from zerodl.backends.cpu.memory import Memory, Words, call, lone_pitch, pieces
from zerodl.backends.cpu.products import NONE, WORD, WORD_FLOATS, Product
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.layout import Place, divide_up, round_up
from zerodl.backends.tape import Op, View

# Tile sizes in vectors, to fill the registers. DENSE_ROWS gives a tile's height by its width.
ROW_VECTORS = 8 if WIDE else 7
DENSE_ROWS = {1: 8, 2: 8, 3: 8, 4: 6} if WIDE else {1: 6}
SUMS_IN_FLIGHT = 8 if WIDE else 4  # Vectors that a core can be adding to at once.
PANEL_VECTORS = 512  # 32 KB of the right factor stays in the first-level cache while the rows pass it.
SPARSE_SHARE = 0.55  # With more non-zeros than this, the dense kernel wins.
PRODUCT_COST = 1 / 4  # Of a multiply-add, in elements read or written.
TURNING_COST = 4  # Of transposing a number, likewise.
TASK_VECTORS = 4  # With fewer for each task, columns are shared out too unevenly.
WIDE_LAYER = 4  # Times the batch.
TASK_ROWS = 24  # A product's rows are shared out in whole tiles.
FEW_ROWS = 8  # With fewer, a panel of the right factor is hardly used twice.
# For one number, where multiplying it into a whole vector takes one cycle: a multiply-add in a lane, and transposing.
LANE_CYCLES, TURNING_CYCLES = (1 / 28, 0.25) if WIDE else (1 / 15, 0.5)
SMALL_MATRIX = 2048  # Up to this many weights, looking for zeros costs more than it saves.


def _tiles(total: int, size: int) -> Iterator[tuple[int, int, int]]:
    """(first, count, size): whole tiles, then one smaller tile for the rest."""
    whole = total - total % size
    if whole:
        yield 0, whole, size
    if whole < total:
        yield whole, total - whole, total - whole


def _is_narrow(p: Product, cols: int) -> bool:
    """Whether it is faster to compute the transpose, by the cycles for each number of the left factor."""
    if p.n > 1 or min(p.m, p.k) < LANES:
        return False
    cycles = cols * LANE_CYCLES + TURNING_CYCLES * LANES / p.k
    if p.a_down != 1:
        cycles += TURNING_CYCLES
    return cycles * round_up(p.m, LANES) < p.m


class ProductPlanner:
    def __init__(self, memory: Memory, division: Division, batch: View) -> None:
        """`batch` holds the rows that the step gathers."""
        self.memory, self.division, self.batch, self.lanes = memory, division, batch, memory.cell > 1

    def _dots(self, out: Place, a: Place, b: Place) -> Words:
        tasks = []
        for first, count in self.division.tasks(b.cols, b.rows * b.cols, LANES):
            scratch = self.memory.scratch(LANES**2)
            arguments = count, b.rows, a.at, b.at + first * b.right, b.right, out.at + first, scratch
            tasks.append(call(transposed.dots, (), *arguments))
        return self.division.side_by_side(tasks)

    def _turned(self, b: Place) -> tuple[list[Words], Place]:
        """The tasks that copy a right factor upright which is stored transposed, and where they leave it."""
        pitch, tasks = lone_pitch(b.cols), []
        turned = Place(self.memory.scratch(round_up(b.rows, LANES) * pitch), b.rows, b.cols, pitch, 1)
        for first, count in self.division.tasks(b.cols, TURNING_COST * b.rows * b.cols, LANES):
            ends = b.at + first * b.right, b.right, turned.at + first, pitch
            tasks.append(call(transposed.transpose, (), count, b.rows, *ends))
        return tasks, turned

    def plan(self, op: Op) -> Words:
        out, a, b = map(self.memory.place, op.outputs + op.inputs[:2])
        words: Words = []
        if op.inputs[1].flipped and not self.lanes:
            self.memory.scratch(LANES * b.right)  # The last block may read this far past the matrix.
            if a.rows == 1 and b.rows * b.cols > SMALL_MATRIX and op.kind == "matmul":  # Never trained in lanes.
                return self._dots(out, a, b)
            turning, b = self._turned(b)
            words = self.division.side_by_side(turning)
        scale = self.memory.place(op.inputs[2]).at if op.kind == "matmul_add" else NONE
        sizes = out.rows, self.memory.vectors(out.cols), a.cols
        right_factor = b.at, b.down, b.right if self.lanes else LANES
        p = Product(*sizes, out.at, out.down, a.at, a.down, a.right, *right_factor, scale)
        weights = b.rows * b.cols
        if scale != NONE or op.inputs[0].flipped:  # The output is the weights, or their gradient.
            weights = max(weights, out.rows * out.cols)
        route: Callable[[Product], Words]
        if not self.lanes and _is_narrow(p, out.cols):
            route = partial(self._as_transpose, out.cols)
        elif self.lanes or (p.n < 2 and min(p.m, p.k) > 1) or weights <= SMALL_MATRIX or op.inputs[0].fill is not None:
            route = self._dense
        elif p.k == 1 and p.a_down == 1 and scale != NONE:
            route = self._sparse_outer
        else:
            route = partial(self._sparse_or_dense, op.inputs[0].flipped and op.inputs[0].base == self.batch)
        tasks = []
        for share in self._shares(op, p):
            tasks.append(route(share))
            self.memory.keep_scratch()
        return words + self.division.side_by_side(tasks)

    def _shares(self, op: Op, p: Product) -> list[Product]:
        """Each task's rows of a product, or its columns. By columns, each weight stays in the cache of one
        core, and by rows each signal does. The first matters more where a layer is far wider than the batch."""
        cost = p.n * LANES * max(p.m * p.k * PRODUCT_COST, p.m + p.k)
        by_rows, by_columns = self.division.tasks(p.m, cost, TASK_ROWS), self.division.tasks(p.n, cost)
        is_wide = p.n >= TASK_VECTORS * len(by_rows) and p.n * LANES > WIDE_LAYER * self.batch.rows
        if len(by_columns) == 1 or not (is_wide or len(by_columns) > len(by_rows)):
            return [_rows(p, first, count) for first, count in by_rows]
        self.division.by_columns |= op.writes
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

    def _as_transpose(self, cols: int, p: Product) -> Words:
        """A few columns leave most of each vector empty. The transpose, b.T @ a.T, fills its vectors with rows."""
        memory, pitch = self.memory, lone_pitch(p.m)
        words: Words = []
        upright = Place(p.a, p.k, p.m, p.a_right, p.a_down)  # a.T
        if upright.right != 1:
            memory.scratch(LANES * upright.right)  # The last block may read this far past the matrix.
            turning, upright = self._turned(upright)
            words = [word for task in turning for word in task]  # This is within one thread's task already.
        turned_sums, sums = memory.scratch(LANES * pitch), memory.scratch(round_up(p.m, LANES) * LANES)
        left, right = (p.b, 1, p.b_down), (upright.at, upright.down, LANES)
        words += self._dense(Product(cols, memory.vectors(p.m), p.k, turned_sums, pitch, *left, *right))
        words += call(transposed.transpose, (), cols, p.m, turned_sums, pitch, sums, LANES)
        return words + self._dense(p._replace(k=0, start=sums, start_down=LANES))  # Stores or subtracts them.

    def _sparse(self, p: Product, has_neighbours: bool) -> Words:
        """Narrow tiles take several rows, or each sum would wait for its last addition. So do the rows of neighbouring
        features, which like pixels tend to be zero together."""
        words: Words = []
        for first, vectors in pieces(p.n, ROW_VECTORS):
            height = max(SUMS_IN_FLIGHT // vectors, 2 if has_neighbours and WIDE else 1)
            tall_rows = p.m - p.m % height
            # With few rows or a short sum, cutting k costs more than the cache gives back.
            depth = p.k if p.m < FEW_ROWS or p.k <= 2 * WORD else PANEL_VECTORS // vectors // WORD * WORD
            for part in self._parts(_columns(p, first, vectors), depth):
                for top, rows, tall in ((0, tall_rows, height), (tall_rows, p.m - tall_rows, 1)):
                    if rows:
                        tiles = _rows(part, top, rows)._replace(masks=part.masks + WORD_FLOATS * top)
                        words += call(products.sparse, (tall, vectors, part.scale != NONE), *tiles)
        return words

    def plan_packed(self, op: Op) -> Words:
        """For rows that `packing.gather` has pointed to, from the place of the left factor."""
        out, a, b = map(self.memory.place, op.outputs + op.inputs)
        rows, n = packing.band_rows(a.rows), self.memory.vectors(b.cols)
        cost, bands = a.rows * n * LANES * a.cols * PRODUCT_COST, a.rows // rows

        def task(own_bands: tuple[int, int], left: int, count: int) -> Words:
            words: Words = []
            for first, vectors in pieces(count, ROW_VECTORS):
                offset = (left + first) * LANES
                places = out.at + offset, out.down, b.at + offset, b.down
                words += call(packing.product, (vectors,), a.at, *own_bands, rows, *places)
            return words

        by_columns = self.division.tasks(n, cost, TASK_VECTORS)
        by_bands = self.division.tasks(bands, cost)
        if len(by_columns) > len(by_bands):
            return self.division.side_by_side([task((0, bands), *columns) for columns in by_columns])
        return self.division.side_by_side([task(own, 0, n) for own in by_bands])

    def _sparse_or_dense(self, has_neighbours: bool, p: Product) -> Words:
        """Both routes. Marking the non-zeros decides between them, anew at every step."""
        masks_down = round_up(p.m, LANES)
        p = p._replace(
            masks=self.memory.scratch(WORD_FLOATS * masks_down * divide_up(p.k, WORD)), masks_down=masks_down
        )
        dense, sparse = self._dense(p), self._sparse(p, has_neighbours)
        sparse += call(masks.skip, (), len(dense))
        flipped = p.a_right != 1
        limit = int(p.m * p.k * (SPARSE_SHARE if p.m > 2 else 1))
        fields = p.m, p.k, p.a, p.a_right if flipped else p.a_down, p.masks, masks_down, limit, len(sparse)
        return call(masks.mark, (flipped,), *fields) + sparse + dense

    def _parts(self, p: Product, depth: int) -> Iterator[Product]:
        """Cut k into stretches of about `depth`. Each goes on from the sums that the one before left."""
        leeway = depth // 4  # A rest that is no longer than this joins the last stretch.
        if p.k <= depth + leeway:
            yield p
            return
        mark = self.memory.free
        if p.scale == NONE:
            sums, sums_down = p.out, p.out_down
        else:
            sums, sums_down = self.memory.scratch(p.m * p.n * LANES), p.n * LANES
        self.memory.free = mark
        firsts = range(0, p.k - leeway, depth)
        for first in firsts:
            masks_at = p.masks + WORD_FLOATS * (first // WORD) * p.masks_down
            part = p._replace(k=p.k - first, a=p.a + first * p.a_right, b=p.b + first * p.b_down, masks=masks_at)
            if first:
                part = part._replace(start=sums, start_down=sums_down)
            yield part if first == firsts[-1] else part._replace(k=depth, out=sums, out_down=sums_down, scale=NONE)


def _columns(p: Product, first: int, count: int) -> Product:
    return p._replace(n=count, out=p.out + first * LANES, b=p.b + first * p.b_right)


def _rows(p: Product, first: int, count: int) -> Product:
    start = NONE if p.start == NONE else p.start + first * p.start_down
    return p._replace(m=count, out=p.out + first * p.out_down, a=p.a + first * p.a_down, start=start)
