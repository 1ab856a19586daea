"""Kernels that work across a row's columns: copying some of them, adding them up, and finding the largest."""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba.extending import register_jitable

from zerodl.backends.cpu.maps import add, lift
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.vectors import (
    INT32,
    LANES,
    Vector,
    advance,
    everywhere,
    lane_numbers,
    load,
    returns,
    store,
    vector,
)
from zerodl.backends.operands import Operand


def copy(narrow: bool) -> Kernel:
    """Arguments: rows, floats in each, source, its row step, target, its row step. `narrow` is under a vector."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, source_down, target_down = args[0], args[1], args[3], args[5]
        source, target = advance(arena, args[2]), advance(arena, args[4])
        if narrow:
            for j in range(n):
                for i in range(m):
                    target[i * target_down + j] = source[i * source_down + j]
            return 0
        for i in range(m):
            for j in range(0, n, LANES):
                at = min(j, n - LANES)  # The last vector overlaps the one before it.
                store(advance(target, i * target_down + at), load(advance(source, i * source_down + at), True))
        return 0

    return kernel


@lift
def _add_first(total: Operand, x: Operand, lane: Operand, count: Operand) -> Operand:
    """Only the first `count` lanes, since padding may hold anything."""
    return total + np.where(lane < count, x, 0)


@returns(vector)
def _add_lanes(b: ir.IRBuilder, parts: ir.Value) -> ir.Value:
    for distance in (8, 4, 2, 1):
        order = ir.Constant(ir.VectorType(INT32, LANES), [lane ^ distance for lane in range(LANES)])
        parts = b.fadd(parts, b.shuffle_vector(parts, parts, order))
    return parts


@register_jitable
def _part(row: Floats, first: int, n: int) -> Vector:
    """In lanes, the sum of every 16th column from `first` on."""
    total = everywhere(np.float32(0))
    while first < n:
        total = add(total, load(advance(row, first * LANES), True))
        first += LANES
    return total


@register_jitable
def _four_parts(row: Floats, first: int, n: int) -> Vector:
    near = add(_part(row, first, n), _part(row, first + 8, n))
    return add(near, add(_part(row, first + 4, n), _part(row, first + 12, n)))


def row_sums(lanes: bool) -> Kernel:
    """Arguments: as for `row_max`.

    A lone run sums every 16th column in each lane, and then adds the lanes 8, 4, 2 and 1 apart. Runs in lanes keep to
    that order, and so get the same bits.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, x, down, out = args[0], args[1], advance(arena, args[2]), args[3], advance(arena, args[4])
        last = (n - 1) // LANES * LANES
        for i in range(m):
            row = advance(x, i * down)
            if lanes:
                even = add(_four_parts(row, 0, n), _four_parts(row, 2, n))
                total = add(even, add(_four_parts(row, 1, n), _four_parts(row, 3, n)))
            else:
                parts = everywhere(np.float32(0))
                for j in range(0, last, LANES):
                    parts = add(parts, load(advance(row, j), True))
                parts = _add_first(parts, load(advance(row, last), True), lane_numbers(), np.float32(n - last))
                total = _add_lanes(parts)
            store(advance(out, i * LANES), total)
        return 0

    return kernel


@lift
def _larger(a: Operand, b: Operand) -> Operand:
    return np.maximum(a, b)


def row_max(lanes: bool) -> Kernel:
    """Arguments: rows, columns, the matrix, its row step, and the output, whose rows are a vector apart."""
    cell = LANES if lanes else 1

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, x, down, out = args[0], args[1], advance(arena, args[2]), args[3], advance(arena, args[4])
        for i in range(m):
            top = everywhere(load(advance(x, i * down), lanes))
            for j in range(1, n):
                top = _larger(top, load(advance(x, i * down + j * cell), lanes))
            store(advance(out, i * LANES), top)
        return 0

    return kernel
