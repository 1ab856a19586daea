"""Rows that are mostly zeros and are evaluated again and again, kept as their non-zeros alone.

A product then reads them where they lie, so a step neither copies its rows nor looks for their zeros.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numba import types

from zerodl.backends.cpu import feed
from zerodl.backends.cpu.compiler import FLOATS, INTS, entry
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.products import WORD
from zerodl.backends.cpu.vectors import (
    LANES,
    advance,
    as_ints,
    count_bits,
    floats_at,
    int32s_at,
    ints_at,
    lowest_bit,
    prefetch,
)
from zerodl.backends.layout import FLOAT_BYTES, Place, divide_up, round_up
from zerodl.backends.tape import Op, Step

FEWEST_COLUMNS = 2 * WORD
MOST_NONZEROS = 1 / 3  # As a share.
ROWS_AHEAD = 8  # Whose records are prefetched.
PACK = types.void(FLOATS, types.int64, types.int64, INTS, FLOATS)


def reader_of_rows(step: Step) -> Op | None:
    """The product whose left factor the gathered rows are, if nothing else reads them."""
    x = step[0].outputs[0]
    users = [op for op in step[1:] if x in op.reads | op.writes]
    if x.cols < FEWEST_COLUMNS or len(users) != 1 or users[0].kind != "matmul":
        return None
    a, b = users[0].inputs
    return users[0] if a == x and b.base != x and not b.flipped else None


def addresses_after(x: Place) -> int:
    """How many words the masks of these rows take."""
    return x.rows * divide_up(x.cols, WORD)


def _pack() -> Callable[..., None]:
    def kernel(x: Floats, rows: int, cols: int, records: Ints, values: Floats) -> None:
        words, count = (cols + WORD - 1) // WORD, 0
        for i in range(rows):
            for word in range(words):
                bits, line = records[i * (words + 1) + 1 + word], advance(x, i * cols + word * WORD)
                while bits:
                    values[count] = line[lowest_bit(bits)]
                    count, bits = count + 1, bits & (bits - 1)

    return kernel


def packed(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A record for each row, with the address of its non-zeros and then the words of its mask; and those non-zeros."""
    masks = np.zeros((len(x), round_up(x.shape[1], WORD) // 8), np.uint8)
    masks[:, : divide_up(x.shape[1], 8)] = np.packbits(x != 0, axis=1, bitorder="little")
    counts = np.bitwise_count(masks.view(np.uint64)).sum(1, dtype=np.int64)
    values = np.empty(counts.sum(), np.float32)
    addresses = values.ctypes.data + values.itemsize * (np.cumsum(counts) - counts)
    records = np.column_stack([addresses, masks.view("<i8")])
    entry(_pack, PACK)(x.ctypes.data, *x.shape, records.ctypes.data, values.ctypes.data)
    return records, values


def gather(width: int, labels_down: int) -> Kernel:
    """As `feed.gather`, but it gives each word of a row's mask, and the address of that word's first non-zero.

    Arguments: rows, words in each, the masks and their step, how far the addresses lie after them, labels, and the
    first row's place in the batch.
    """

    def kernel(arena: Floats, args: Ints, feed_words: Ints) -> int:
        m, words, masks, down, labels = args[0], args[1], as_ints(advance(arena, args[2])), args[3], args[5]
        addresses = advance(masks, args[4])
        records, truth = ints_at(feed_words[feed.ROWS]), floats_at(feed_words[feed.LABELS])
        picks = advance(int32s_at(feed_words[feed.PICKS]), args[6])
        for i in range(m):
            prefetch(advance(records, picks[min(i + ROWS_AHEAD, m - 1)] * (words + 1)))
            record = advance(records, max(picks[i], 0) * (words + 1))
            address = record[0]
            for word in range(words):
                masks[word * down + i], addresses[word * down + i] = record[1 + word], address
                address += FLOAT_BYTES * count_bits(record[1 + word])
            for line in range(record[0], address, FLOAT_BYTES * LANES):
                prefetch(floats_at(line))
            for j in range(width):
                arena[labels + i * labels_down + j] = feed.label(truth, picks[i], width, j)
        return 0

    return kernel
