"""Kernels for out = a @ b. Each sums in index order, so which one ran never shows in the result.

All take the fields of `Product` as arguments. The planner cuts a product into calls that fit the cache.
"""

from __future__ import annotations

from typing import NamedTuple

from numba.extending import register_jitable

from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.tiles import add_outer, load_tile, store_tile, subtract_tile, zero_tile
from zerodl.backends.cpu.vectors import (
    LANES,
    advance,
    as_ints,
    load,
    low_bits,
    lowest_bit,
    nonzero_bits,
)

WORD = 64  # Bits in one word of a mask.
WORD_FLOATS = 2  # The room that such a word takes in the arena.
NONE = -1


class Product(NamedTuple):
    """Offsets and steps in floats. `a` is (m, k), and `out` is m rows of n vectors."""

    m: int
    n: int
    k: int
    out: int
    out_down: int
    a: int
    a_down: int
    a_right: int
    b: int
    b_down: int
    b_right: int  # From one vector to the next.
    scale: int = NONE  # If given: out -= scale * sums
    start: int = NONE  # If given: the sums go on from these, which an earlier part of k left.
    start_down: int = 0
    masks: int = 0  # Word w of row i is at masks[w * masks_down + i].
    masks_down: int = 0


M, N, K, OUT, OUT_DOWN, A, A_DOWN, A_RIGHT, B, B_DOWN, B_RIGHT, SCALE, START, START_DOWN, MASKS, MASKS_DOWN = range(16)


def dense(rows: int, vectors: int, lanes: bool, scaled: bool, outer: bool) -> Kernel:
    """Tiles of `rows` by `vectors`, which must divide m and n. `outer` promises k = 1."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, k, start, start_down = args[M], args[N], 1 if outer else args[K], args[START], args[START_DOWN]
        out, a, b = advance(arena, args[OUT]), advance(arena, args[A]), advance(arena, args[B])
        out_down, a_down, a_right = args[OUT_DOWN], args[A_DOWN], args[A_RIGHT]
        b_down, b_right = args[B_DOWN], args[B_RIGHT]
        scale = load(advance(arena, args[SCALE] if scaled else 0), lanes)
        i = 0
        while i < m:
            j = 0
            while j < n:
                sums = zero_tile(rows, vectors, LANES)
                if not outer and start != NONE:
                    sums = load_tile(sums, vectors, advance(arena, start + i * start_down + j * LANES), start_down)
                column, row = advance(a, i * a_down), advance(b, j * b_right)
                for _ in range(k):
                    sums = add_outer(sums, vectors, lanes, column, a_down, row, b_right)
                    column, row = advance(column, a_right), advance(row, b_down)
                if scaled:
                    subtract_tile(sums, vectors, advance(out, i * out_down + j * LANES), out_down, scale)
                else:
                    store_tile(sums, vectors, advance(out, i * out_down + j * LANES), out_down)
                j += vectors
            i += rows
        return 0

    return kernel


@register_jitable
def _either(words: Ints, rows: int) -> int:
    bits = 0
    for row in range(rows):
        bits |= words[row]
    return bits


def sparse(rows: int, vectors: int, scaled: bool) -> Kernel:
    """Tiles of `rows` by `vectors`, over the columns of `a` in which one of those rows is not zero: most pixels and
    half of ReLU's outputs are 0."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, words, start, start_down = args[M], (args[K] + WORD - 1) // WORD, args[START], args[START_DOWN]
        out, a, b = advance(arena, args[OUT]), advance(arena, args[A]), advance(arena, args[B])
        out_down, a_down, a_right, b_down = args[OUT_DOWN], args[A_DOWN], args[A_RIGHT], args[B_DOWN]
        masks, masks_down = as_ints(advance(arena, args[MASKS])), args[MASKS_DOWN]
        scale = arena[args[SCALE] if scaled else 0]
        empty_rows_stay = start == (NONE if scaled else args[OUT])
        for i in range(0, m, rows):
            own = advance(masks, i)
            last = advance(own, (words - 1) * masks_down)
            if empty_rows_stay and words <= 2 and (_either(own, rows) | _either(last, rows)) == 0:
                continue
            sums = zero_tile(rows, vectors, LANES)
            if start != NONE:
                sums = load_tile(sums, vectors, advance(arena, start + i * start_down), start_down)
            for word in range(words):
                bits = _either(own, rows)
                line, panel = advance(a, i * a_down + word * WORD * a_right), advance(b, word * WORD * b_down)
                while bits:
                    p = lowest_bit(bits)
                    column, row = advance(line, p * a_right), advance(panel, p * b_down)
                    sums = add_outer(sums, vectors, False, column, a_down, row, 0)
                    bits &= bits - 1
                own = advance(own, masks_down)
            if scaled:
                subtract_tile(sums, vectors, advance(out, i * out_down), out_down, scale)
            else:
                store_tile(sums, vectors, advance(out, i * out_down), out_down)
        return 0

    return kernel


def sparse_outer(vectors: int) -> Kernel:
    """out -= scale * a @ b for k = 1 and a contiguous `a`, visiting only the rows where `a` is not zero."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, out_down, scale = args[M], args[OUT_DOWN], arena[args[SCALE]]
        out, a, b = advance(arena, args[OUT]), advance(arena, args[A]), advance(arena, args[B])
        for first in range(0, m, WORD):
            bits = 0
            for at in range(0, min(WORD, m - first), LANES):
                bits |= nonzero_bits(advance(a, first + at)) << at
            bits &= low_bits(min(WORD, m - first))
            while bits:
                i = first + lowest_bit(bits)
                sums = add_outer(zero_tile(1, vectors, LANES), vectors, False, advance(a, i), 0, b, 0)
                subtract_tile(sums, vectors, advance(out, i * out_down), 0, scale)
                bits &= bits - 1
        return 0

    return kernel
