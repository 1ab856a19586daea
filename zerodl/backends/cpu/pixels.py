"""Rows whose numbers are all some 255ths, kept as bytes. A step then waits for a quarter of the memory."""

from __future__ import annotations

import numpy as np
from llvmlite import ir

from zerodl.backends.cpu import feed
from zerodl.backends.cpu.forms import Form, cannot_change, made_once
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.vectors import LANES, VECTOR, advance, floats_at, int32s_at, prefetch, returns, store, vector

TOP, CACHE_LINE, ROWS_AHEAD = 255, 64, 4
ROWS_AT_ONCE = 64
LEAST_BYTES = 1 << 21  # Fewer stay in the cache as floats too.
# A byte times the first is exact, and adding the second rounds as a division would, in a fraction of its time.
MOST, REST = 257 / 2**16, 1 / TOP - 257 / 2**16


@np.errstate(all="ignore")
def _as_bytes(x: np.ndarray) -> np.ndarray | None:
    levels = np.empty(x.shape, np.uint8)
    for first in range(0, len(x), ROWS_AT_ONCE):
        part, own = x[first : first + ROWS_AT_ONCE], levels[first : first + ROWS_AT_ONCE]
        own[...] = part * TOP + 0.5
        if not np.array_equal(own / np.float32(TOP), part):
            return None
    return levels


def as_bytes(x: np.ndarray) -> np.ndarray | None:
    """None unless they give every number back exactly. Making them takes about an epoch, so it pays only if many
    stacks share them."""
    if not cannot_change(x) or x.shape[1] < LANES or x.nbytes < LEAST_BYTES:
        return None
    return made_once(x, Form.BYTES, lambda: _as_bytes(x))


@returns(vector)
def _shares_at(b: ir.IRBuilder, address: ir.Value) -> ir.Value:
    levels = b.uitofp(b.load(b.inttoptr(address, ir.VectorType(ir.IntType(8), LANES).as_pointer()), align=1), VECTOR)
    most, rest = (b.fmul(levels, ir.Constant(VECTOR, [part] * LANES)) for part in (MOST, REST))
    return b.fadd(most, rest)


def gather(width: int, labels_down: int) -> Kernel:
    """As `feed.gather`, for rows of at least 16 bytes."""

    def kernel(arena: Floats, args: Ints, feed_words: Ints) -> int:
        m, n, x, down, labels = args[0], args[1], advance(arena, args[2]), args[3], args[4]
        rows, truth = feed_words[feed.ROWS], floats_at(feed_words[feed.LABELS])
        picks, left = advance(int32s_at(feed_words[feed.PICKS]), args[6]), feed_words[feed.LEFT] - args[6]
        for i in range(m):
            source, target = rows + max(picks[i], 0) * n, advance(x, i * down)
            later = picks[min(i + ROWS_AHEAD, left - 1)]
            prefetch(advance(truth, later * width))
            for j in range(0, n + CACHE_LINE - 1, CACHE_LINE):
                prefetch(floats_at(rows + later * n + j))
            for j in range(0, n - LANES + 1, LANES):
                store(advance(target, j), _shares_at(source + j))
            store(advance(target, n - LANES), _shares_at(source + n - LANES))
            feed.copy_labels(truth, picks[i], width, advance(arena, labels + i * labels_down))
        return 0

    return kernel
