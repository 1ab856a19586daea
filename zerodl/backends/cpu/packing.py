"""Rows that are mostly zeros and are evaluated again and again, kept as their non-zeros alone.

These lie in the order in which a product needs them, so a step neither copies its rows nor looks for their zeros. A
batch is cut into bands of rows, and a row into segments of 64 columns. Within a band, all segments of the same columns
come together, so that their weights stay in the first-level cache. Empty segments are left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types

from zerodl.backends.cpu import feed
from zerodl.backends.cpu.compiler import FLOATS, INTS, entry
from zerodl.backends.cpu.forms import made_once
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.products import WORD
from zerodl.backends.cpu.tiles import add_outer, load_tile, store_tile, zero_tile
from zerodl.backends.cpu.vectors import LANES, advance, as_ints, floats_at, int32s_at, ints_at, lowest_bit, prefetch
from zerodl.backends.layout import divide_up, round_up
from zerodl.backends.tape import Op, Step

FEWEST_COLUMNS = 2 * WORD
MOST_NONZEROS = 1 / 3  # As a share.
BAND_ROWS = 96
VALUES_AHEAD, SEGMENTS_AHEAD = 256, 32  # What is prefetched.
MASK, ROW, COLUMN, SEGMENT_WORDS = range(4)
SEGMENTS, COUNT, VALUES, BAND_WORDS = range(4)  # The addresses of a band's first segment and first non-zero.
COPY = types.void(FLOATS, types.int64, INTS, INTS, FLOATS)


class Packed(NamedTuple):
    """`first_bands` has for the filler, and then for each row, the address of the first band of its batch."""

    first_bands: np.ndarray
    bands: np.ndarray
    segments: np.ndarray
    values: np.ndarray


def reader_of_rows(step: Step) -> Op | None:
    """The product whose left factor the gathered rows are, if nothing else reads them."""
    x = step[0].outputs[0]
    users = [op for op in step[1:] if x in op.reads | op.writes]
    if x.cols < FEWEST_COLUMNS or len(users) != 1 or users[0].kind != "matmul":
        return None
    a, b = users[0].inputs
    return users[0] if a == x and b.base != x and not b.flipped else None


def band_rows(batch: int) -> int:
    return math.gcd(batch, BAND_ROWS)


def _copy() -> Callable[..., None]:
    def kernel(x: Floats, count: int, segments: Ints, starts: Ints, values: Floats) -> None:
        for at in range(count):
            bits, line = segments[at * SEGMENT_WORDS + MASK], advance(x, starts[at])
            while bits:
                values[0] = line[lowest_bit(bits)]
                values, bits = advance(values, 1), bits & (bits - 1)

    return kernel


def _masks(x: np.ndarray) -> np.ndarray:
    """(rows + 1, words). The last row is empty, for the filler."""
    masks = np.zeros((len(x) + 1, round_up(x.shape[1], WORD) // 8), np.uint8)
    masks[:-1, : divide_up(x.shape[1], 8)] = np.packbits(x != 0, axis=1, bitorder="little")
    return masks.view("<i8")


def _addresses(array: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Where each of its parts starts, if they are this long."""
    return array.ctypes.data + array.strides[0] * (np.cumsum(counts) - counts)


def _packed(x: np.ndarray, batches: np.ndarray) -> Packed:
    batch = batches.shape[1]
    batches = np.vstack([np.full(batch, -1), batches])  # The first is for any batch of fillers alone.
    rows = batches.reshape(-1, band_rows(batch))
    masks = _masks(x)[rows].swapaxes(1, 2)
    counts = np.bitwise_count(masks.view(np.uint64))
    by_count = np.argsort(counts, kind="stable")  # So that the core can foresee where each segment ends.
    band, word, place = np.nonzero(np.take_along_axis(counts, by_count, 2))
    row = by_count[band, word, place]
    segments = np.column_stack([masks[band, word, row], row, WORD * word])
    segment_counts, value_counts = np.count_nonzero(counts, (1, 2)), counts.sum((1, 2), dtype=np.int64)

    values, starts = np.empty(value_counts.sum(), np.float32), rows[band, row] * x.shape[1] + WORD * word
    entry(_copy, COPY)(x.ctypes.data, len(segments), segments.ctypes.data, starts.ctypes.data, values.ctypes.data)
    bands = np.column_stack([_addresses(segments, segment_counts), segment_counts, _addresses(values, value_counts)])
    first_bands = np.zeros(len(x) + 1, np.int64)
    first_bands[batches + 1] = _addresses(bands, np.full(len(batches), batch // band_rows(batch)))[:, None]
    first_bands[0] = bands.ctypes.data
    return Packed(first_bands, bands, segments, values)


def packed(x: np.ndarray, batches: np.ndarray) -> Packed:
    return made_once(x, (batches.shape, batches.tobytes()), lambda: _packed(x, batches))


def gather(width: int, labels_down: int) -> Kernel:
    """As `feed.gather`, but in the place of the rows it leaves the address of their first band.

    Arguments: rows, that place, and labels.
    """

    def kernel(arena: Floats, args: Ints, feed_words: Ints) -> int:
        m, place, labels = args[0], as_ints(advance(arena, args[1])), args[2]
        first_bands, truth = ints_at(feed_words[feed.ROWS]), floats_at(feed_words[feed.LABELS])
        picks, any_row = int32s_at(feed_words[feed.PICKS]), -1
        for i in range(m):
            any_row = max(any_row, picks[i])
            feed.copy_labels(truth, picks[i], width, advance(arena, labels + i * labels_down))
        place[0] = first_bands[any_row + 1]
        return 0

    return kernel


def product(vectors: int) -> Kernel:
    """Arguments: the place that `gather` wrote to, the first band, how many, the rows of each, the output and its row
    step, and the right factor and its row step."""

    def kernel(arena: Floats, args: Ints, feed_words: Ints) -> int:
        bands, first, count, rows = ints_at(as_ints(advance(arena, args[0]))[0]), args[1], args[2], args[3]
        out_down, b, b_down = args[5], advance(arena, args[6]), args[7]
        zeros = zero_tile(1, vectors, LANES)
        for number in range(first, first + count):
            band, out = advance(bands, number * BAND_WORDS), advance(arena, args[4] + number * rows * out_down)
            for i in range(rows):
                store_tile(zeros, vectors, advance(out, i * out_down), 0)
            segment, value = ints_at(band[SEGMENTS]), floats_at(band[VALUES])
            for _ in range(band[COUNT]):
                prefetch(advance(value, VALUES_AHEAD))
                prefetch(advance(segment, SEGMENTS_AHEAD * SEGMENT_WORDS))
                line, panel = advance(out, segment[ROW] * out_down), advance(b, segment[COLUMN] * b_down)
                bits, sums = segment[MASK], load_tile(zeros, vectors, line, 0)
                while bits:
                    sums = add_outer(sums, vectors, False, value, 0, advance(panel, lowest_bit(bits) * b_down), 0)
                    value, bits = advance(value, 1), bits & (bits - 1)
                store_tile(sums, vectors, line, 0)
                segment = advance(segment, SEGMENT_WORDS)
        return 0

    return kernel
