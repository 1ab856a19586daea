"""Kernels for a product whose right factor is stored transposed, as the weights are on the way back."""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba import types

from zerodl.backends.cpu.maps import add, lift
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.tiles import add_outer, zero_tile
from zerodl.backends.cpu.vectors import LANES, advance, lane_numbers, load, read, returns, store, stride, turn
from zerodl.backends.operands import Operand


@returns(types.void)
def _turn_block(
    b: ir.IRBuilder, source: ir.Value, source_down: ir.Value, target: ir.Value, target_down: ir.Value
) -> None:
    turn(b, [read(b, stride(b, source, source_down, at)) for at in range(LANES)], target, target_down)


def transpose() -> Kernel:
    """Arguments: rows, columns, source, its row step, target, its row step. Both are padded to whole blocks."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        rows, cols, source, source_down, target, target_down = args[0], args[1], args[2], args[3], args[4], args[5]
        for i in range(0, rows, LANES):
            for j in range(0, cols, LANES):
                block = advance(arena, source + i * source_down + j)
                _turn_block(block, source_down, advance(arena, target + j * target_down + i), target_down)
        return 0

    return kernel


@lift
def _add_first(total: Operand, a: Operand, b: Operand, lane: Operand, count: Operand) -> Operand:
    """Only the first `count` lanes, since padding may hold anything."""
    return np.where(lane < count, total + a * b, total)


def dots() -> Kernel:
    """One row times the rows of a matrix, which is cheaper than transposing it. Sums are not in index order.

    Arguments: the matrix's rows and columns, the row, the matrix, its row step, the output, and 16 vectors of scratch.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        n, k, down = args[0], args[1], args[4]
        a, out, scratch = advance(arena, args[2]), advance(arena, args[5]), advance(arena, args[6])
        last = (k - 1) // LANES * LANES
        for first in range(0, n, LANES):
            for j in range(0, LANES, 4):
                rows, sums = advance(arena, args[3] + (first + j) * down), zero_tile(1, 4, LANES)
                for p in range(0, last, LANES):
                    sums = add_outer(sums, 4, True, advance(a, p), 0, advance(rows, p), down)
                for r in range(4):
                    ends = load(advance(a, last), True), load(advance(rows, r * down + last), True)
                    store(
                        advance(scratch, (j + r) * LANES),
                        _add_first(sums[r], ends[0], ends[1], lane_numbers(), np.float32(k - last)),
                    )
            _turn_block(scratch, LANES, scratch, LANES)
            total = load(scratch, True)
            for j in range(1, LANES):
                total = add(total, load(advance(scratch, j * LANES), True))
            store(advance(out, first), total)
        return 0

    return kernel
