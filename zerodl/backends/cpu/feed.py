"""Getting data into a step: drawing row numbers, gathering those rows, and the loop over steps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from zerodl.backends import counter
from zerodl.backends.cpu.compiler import FLOATS, INT32S, INTS
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel, Pointer
from zerodl.backends.cpu.vectors import (
    INT64,
    LANES,
    advance,
    everywhere,
    floats_at,
    int32s_at,
    load,
    prefetch,
    read,
    returns,
    store,
    swap_float_mode,
    turn,
)
from zerodl.backends.layout import FLOAT_BYTES

# The feed: addresses of the rows, their labels and this step's picks; how many picks are left;
# the distance between two runs' picks; the address of the threads' board; how many lanes hold a run of their own;
# 16 words of scratch space.
ROWS, LABELS, PICKS, LEFT, RUN_STEP, BOARD, LIVE = range(7)
WORDS = LIVE + 1 + LANES
PICK_BYTES = 4
FLUSH_TO_ZERO = 0x9FC0  # x86's usual mode, with subnormal floats read as 0: they cost up to 100 cycles each.

_draw = register_jitable(counter.draw)
DRAW = types.void(types.CPointer(types.uint64), types.int64, types.int64, types.int64, types.uint64, INT32S)
REPLAY = types.void(INTS, types.int64, FLOATS, types.int64, INTS, *[types.int64] * 6)


def draw() -> Callable[..., None]:
    def kernel(keys: Pointer[np.uint64], runs: int, first: int, count: int, bound: np.uint64, out: Ints) -> None:
        for run in range(runs):
            key, line = keys[run], advance(out, run * count)
            for at in range(count):
                line[at] = _draw(key, np.uint64(first + at), bound)

    return kernel


@register_jitable
def label(truth: Floats, pick: int, width: int, column: int) -> float | np.float32:
    return truth[pick * width + column] if pick >= 0 else np.float32(-1)


@register_jitable
def copy_labels(truth: Floats, pick: int, width: int, target: Floats) -> None:
    for column in range(width):
        target[column] = label(truth, pick, width, column)


def gather(width: int, labels_down: int) -> Kernel:
    """Arguments: rows, features, x, its row step, labels, how many rows ahead to prefetch, and the first row's place
    in the batch.

    Each row has `width` columns of labels.
    """

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, x, down, labels, ahead = args[0], args[1], advance(arena, args[2]), args[3], args[4], args[5]
        rows, truth = floats_at(feed[ROWS]), floats_at(feed[LABELS])
        picks, left = advance(int32s_at(feed[PICKS]), args[6]), feed[LEFT] - args[6]
        for i in range(m):
            source, target = advance(rows, max(picks[i], 0) * n), advance(x, i * down)
            later = picks[min(i + ahead, left - 1)]
            coming = advance(rows, later * n)
            prefetch(advance(truth, later * width))
            prefetch(advance(coming, n - 1))
            for j in range(0, n - LANES + 1, LANES):
                prefetch(advance(coming, j))
                store(advance(target, j), load(advance(source, j), True))
            if n >= LANES:
                store(advance(target, n - LANES), load(advance(source, n - LANES), True))
            else:
                for j in range(n):
                    target[j] = source[j]
            copy_labels(truth, picks[i], width, advance(arena, labels + i * labels_down))
        return 0

    return kernel


@returns(types.void)
def _turn_rows(b: ir.IRBuilder, rows: ir.Value, offsets: ir.Value, target: ir.Value) -> None:
    sources = [b.gep(rows, [b.load(b.gep(offsets, [INT64(lane)]))]) for lane in range(LANES)]
    turn(b, [read(b, source) for source in sources], target, INT64(LANES))


def gather_lanes(width: int, labels_down: int) -> Kernel:
    """As `gather`, for 16 runs."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, x, down, labels, ahead = args[0], args[1], advance(arena, args[2]), args[3], args[4], args[5]
        rows, truth, picks, left = floats_at(feed[ROWS]), floats_at(feed[LABELS]), int32s_at(feed[PICKS]), feed[LEFT]
        offsets, run_step, live = advance(feed, LIVE + 1), feed[RUN_STEP], feed[LIVE]
        for i in range(m):
            target = advance(x, i * down)
            if run_step == 0:  # All runs read the same row, as in most evaluation.
                source = advance(rows, max(picks[i], 0) * n)
                for j in range(n):
                    store(advance(target, j * LANES), everywhere(source[j]))
                for j in range(width):
                    own_label = label(truth, picks[i], width, j)
                    store(advance(arena, labels + i * labels_down + j * LANES), everywhere(own_label))
                continue
            later = min(i + ahead, left - 1)
            for lane in range(LANES):
                own = advance(picks, min(lane, live - 1) * run_step)
                offsets[lane] = max(own[i], 0) * n
                for j in range(width):
                    arena[labels + i * labels_down + j * LANES + lane] = label(truth, own[i], width, j)
                for j in range(0, n + LANES - 1, LANES):
                    prefetch(advance(rows, own[later] * n + j))
            if n >= LANES:
                for j in range(0, n, LANES):
                    first = min(j, n - LANES)
                    _turn_rows(advance(rows, first), offsets, advance(target, first * LANES))
            else:
                for j in range(n):
                    for lane in range(LANES):
                        target[j * LANES + lane] = rows[offsets[lane] + j]
        return 0

    return kernel


@returns(types.int64)
def _call(b: ir.IRBuilder, address: ir.Value, arena: ir.Value, args: ir.Value, feed: ir.Value) -> ir.Value:
    signature = ir.FunctionType(INT64, [arena.type, args.type, feed.type])
    return b.call(b.inttoptr(address, signature.as_pointer()), [arena, args, feed])


@register_jitable
def run(program: Ints, at: int, end: int, arena: Floats, feed: Ints) -> None:
    while at < end:
        at += program[at + 1] + _call(program[at], arena, advance(program, at + 2), feed)


def replay() -> Callable[..., None]:
    """Run a program `steps` times on each arena, which holds `width` of the `runs`.

    An instruction is a kernel's address, its own length and the arguments.
    """

    def kernel(
        program: Ints,
        length: int,
        arenas: Floats,
        arena_bytes: int,
        feed: Ints,
        runs: int,
        width: int,
        picks: int,
        run_step: int,
        steps: int,
        batch: int,
    ) -> None:
        mode = swap_float_mode(np.int32(FLUSH_TO_ZERO))
        for first in range(0, runs, width):
            arena = advance(arenas, first // width * arena_bytes // FLOAT_BYTES)
            feed[PICKS], feed[RUN_STEP], feed[LIVE] = picks + PICK_BYTES * first * run_step, run_step, runs - first
            for step in range(steps):
                feed[LEFT] = (steps - step) * batch
                run(program, np.int64(0), length, arena, feed)
                feed[PICKS] += PICK_BYTES * batch
        swap_float_mode(mode)

    return kernel
