"""Kernels that mark the non-zeros of a product's left factor, and choose the sparse or the dense route."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils

from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.products import WORD
from zerodl.backends.cpu.vectors import (
    INT64,
    LANES,
    advance,
    as_ints,
    count_bits,
    low_bits,
    nonzero,
    nonzero_bits,
    returns,
    spread,
    write,
)


def _column_words(b: ir.IRBuilder, row_at: Callable[[ir.Value], ir.Value], count: ir.Value, words: ir.Value) -> None:
    """For each of 16 neighbouring columns, a word whose bit p is set if row p is not zero there."""
    none = ir.Constant(ir.VectorType(INT64, LANES), None)
    bits = cgutils.alloca_once_value(b, none)
    with cgutils.for_range(b, count) as loop:
        live = nonzero(b, row_at(b.sub(b.sub(count, loop.index), INT64(1))))
        doubled = b.add(b.load(bits), b.load(bits))
        b.store(b.select(live, b.or_(doubled, spread(b, INT64(1))), doubled), bits)
    write(b, words, b.load(bits))


@returns(types.void)
def _mark_columns(b: ir.IRBuilder, corner: ir.Value, down: ir.Value, count: ir.Value, words: ir.Value) -> None:
    _column_words(b, lambda row: b.gep(corner, [b.mul(row, down)]), count, words)


@returns(types.void)
def mark_listed_columns(b: ir.IRBuilder, matrix: ir.Value, pairs: ir.Value, count: ir.Value, words: ir.Value) -> None:
    """For rows whose offsets are the first numbers of a table's pairs."""
    _column_words(b, lambda row: b.gep(matrix, [b.load(b.gep(pairs, [b.add(row, row)]))]), count, words)


def mark(flipped: bool) -> Kernel:
    """Arguments: m, k, the matrix, its stored row step, the masks, their step, a limit and a count.

    Skips `count` words of the program, the sparse route, if there are more non-zeros than `limit`.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, k, a, down, masks_down, limit = args[0], args[1], advance(arena, args[2]), args[3], args[5], args[6]
        masks, found = as_ints(advance(arena, args[4])), 0
        if flipped:
            for first in range(0, k, WORD):
                words = advance(masks, first // WORD * masks_down)
                for i in range(0, m, LANES):
                    _mark_columns(advance(a, first * down + i), down, min(WORD, k - first), advance(words, i))
                    for at in range(i, min(i + LANES, m)):
                        found += count_bits(words[at])
                    if found > limit:
                        return args[7]
            return 0
        for i in range(m):
            for first in range(0, k, WORD):
                line = advance(a, i * down + first)  # Reading on past the row is safe; those bits are cut off.
                bits = nonzero_bits(line) | nonzero_bits(advance(line, 16)) << 16
                bits |= nonzero_bits(advance(line, 32)) << 32 | nonzero_bits(advance(line, 48)) << 48
                bits &= low_bits(min(WORD, k - first))
                masks[first // WORD * masks_down + i] = bits
                found += count_bits(bits)
            if found > limit:
                return args[7]
        return 0

    return kernel


def skip() -> Kernel:
    """Ends the sparse route by skipping the dense one, whose length is the argument."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        return args[0]

    return kernel
