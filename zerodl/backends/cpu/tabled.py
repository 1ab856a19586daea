"""Kernels of convolutions. They find their operands through tables of offsets, so they know nothing of windows.

A tile here has vectors of `lanes` floats, the CPU's own size, since channels are often few. Its last vector may reach
past the numbers that are meant; the planner sees to it that this does no harm.
"""

from __future__ import annotations

import numpy as np

from zerodl.backends.cpu.maps import add
from zerodl.backends.cpu.masks import mark_listed_columns
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.products import NONE, WORD
from zerodl.backends.cpu.tiles import (
    add_listed_outer,
    add_multiple,
    load_tile,
    store_listed,
    store_tile,
    subtract_tile,
    zero_tile,
)
from zerodl.backends.cpu.vectors import (
    LANES,
    advance,
    as_int32s,
    as_ints,
    count_bits,
    everywhere,
    ints_at,
    load,
    lowest_bit,
    nonzero_bits,
    store,
)


def product(rows: int, vectors: int, lanes: int, adds: bool) -> Kernel:
    """out[out_row + j] = start[j] + the sum over the terms of a[a_row + a_term] * b[b_term + j], for a run of j.

    Arguments: the number of rows, which `rows` must divide, and the tables of a_row and out_row; the number of terms
    and the table of their pairs; a, b, out, and start or NONE. If it `adds`, it adds to out.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, a_rows, out_rows, k, terms = args[0], ints_at(args[1]), ints_at(args[2]), args[3], ints_at(args[4])
        a, b, out, start = advance(arena, args[5]), advance(arena, args[6]), advance(arena, args[7]), args[8]
        for i in range(0, m, rows):
            sums = zero_tile(rows, vectors, lanes)
            if not adds and start != NONE:
                sums = load_tile(sums, vectors, advance(arena, start), 0)
            for p in range(k):
                sums = add_listed_outer(
                    sums, vectors, a, advance(a_rows, i), terms[2 * p], advance(b, terms[2 * p + 1])
                )
            store_listed(sums, vectors, adds, out, advance(out_rows, i))
        return 0

    return kernel


def list_nonzeros(pooled: bool) -> Kernel:
    """For each channel, list the non-zeros of a gradient: a count, and then pairs of a patch's offset and the value.

    Arguments: the channels, the lists and the step between them; the number of cells, and the table of each one's
    offset in dy and its patch's; dy; if it is `pooled`, the choices and the table of what each adds to the offset; and
    scratch space for 16 words.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        channels, lists, step, n = args[0], advance(arena, args[1]), args[2], args[3]
        shifts, words = ints_at(args[7]), as_ints(advance(arena, args[8]))
        for first in range(0, n, WORD):
            cells = advance(ints_at(args[4]), 2 * first)
            for channel in range(channels):
                dy, choice = advance(arena, args[5] + channel), advance(arena, args[6] + channel)
                if channel % LANES == 0:
                    mark_listed_columns(dy, cells, min(WORD, n - first), words)
                values = advance(lists, channel * step)
                offsets, bits = as_int32s(values), words[channel % LANES]
                count = offsets[0] if first else 0
                while bits:
                    p, count = lowest_bit(bits), count + 1
                    at, patch = cells[2 * p], cells[2 * p + 1]
                    values[2 * count + 1] = dy[at]
                    offsets[2 * count] = patch + shifts[np.int32(choice[at])] if pooled else patch
                    bits &= bits - 1
                offsets[0] = count
        return 0

    return kernel


def along_lists(lines: int, vectors: int, lanes: int, scatters: bool) -> Kernel:
    """For each channel and each of its non-zeros: tile += value * patch, or if it `scatters`, patch += value * tile.

    Arguments: the channels, the lists and the step between them; the tiles, the steps between two of them and between
    their lines; the images and the step between their lines.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        channels, step, tile_down, images, down = args[0], args[2], args[5], advance(arena, args[6]), args[7]
        for channel in range(channels):
            values, home = advance(arena, args[1] + channel * step), advance(arena, args[3] + channel * args[4])
            offsets = as_int32s(values)
            tile = load_tile(zero_tile(lines, vectors, lanes), vectors, home, tile_down)
            for p in range(1, offsets[0] + 1):
                patch, value = advance(images, offsets[2 * p]), values[2 * p + 1]
                if scatters:
                    subtract_tile(tile, vectors, patch, down, -value)
                else:
                    tile = add_multiple(tile, vectors, patch, down, value)
            if not scatters:
                store_tile(tile, vectors, home, tile_down)
        return 0

    return kernel


def skip_if_dense() -> Kernel:
    """Arguments: a row and its whole vectors, a limit on their non-zeros, and the words to skip if there are more."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        found = 0
        for j in range(args[1]):
            found += count_bits(nonzero_bits(advance(arena, args[0] + j * LANES)))
        return args[3] if found > args[2] else 0

    return kernel


def clear() -> Kernel:
    """Arguments: the first float, and how many vectors."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        out = advance(arena, args[0])
        for j in range(args[1]):
            store(advance(out, j * LANES), everywhere(np.float32(0)))
        return 0

    return kernel


def add_vectors() -> Kernel:
    """out += source. Arguments: source, out, and how many vectors."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        for j in range(args[2]):
            source, out = advance(arena, args[0] + j * LANES), advance(arena, args[1] + j * LANES)
            store(out, add(load(out, True), load(source, True)))
        return 0

    return kernel


def add_picked() -> Kernel:
    """out[to] += source[from], one float at a time.

    Arguments: the number of pairs (from, to) and their table; source and out; how often to do it, and how far each of
    the two moves on.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        n, pairs = args[0], ints_at(args[1])
        for turn in range(args[4]):
            source, out = advance(arena, args[2] + turn * args[5]), advance(arena, args[3] + turn * args[6])
            for p in range(n):
                out[pairs[2 * p + 1]] += source[pairs[2 * p]]
        return 0

    return kernel
