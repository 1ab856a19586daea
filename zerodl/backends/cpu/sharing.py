"""Kernels that share a step among threads.

A shared instruction holds a fixed number of tasks, each a stretch of program. The thread that runs the step posts it
on a board, and helpers that spin on the board claim tasks. It claims whatever is left itself, so it never waits for a
helper that has not started.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from zerodl.backends.cpu import feed
from zerodl.backends.cpu.compiler import INTS
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.vectors import INT64, advance, floats_at, ints_at, returns, swap_float_mode

MOST_THREADS = 8
LINE = 16  # Words between two that different threads write, which keeps them out of each other's cache lines.
# The board: the number of the instruction that is posted, or OVER; its address and its arena's; how many tasks have
# ever been finished; and for each task, the last instruction in which it was claimed.
POSTED, INSTRUCTION, ARENA, FINISHED, CLAIMS = 0, 1, 2, LINE, 2 * LINE
BOARD_WORDS = CLAIMS + MOST_THREADS * LINE
OVER = -1
ASSIST = types.void(INTS, INTS, types.int64, types.int64)


@returns(types.int64)
def _watch(b: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return b.load_atomic(word, "acquire", 8)


@returns(types.int64)
def _add_one(b: ir.IRBuilder, word: ir.Value) -> ir.Value:
    return b.atomic_rmw("add", word, INT64(1), "acq_rel")


@returns(types.int64)
def _raise_to(b: ir.IRBuilder, word: ir.Value, value: ir.Value) -> ir.Value:
    """Gives the word as it was."""
    return b.atomic_rmw("max", word, value, "acq_rel")


@returns(types.int64)
def _address(b: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return b.ptrtoint(pointer, INT64)


@returns(types.void)
def _pause(b: ir.IRBuilder) -> None:
    """Tells an x86 core that this is a wait, so that a thread which shares it gets on."""
    if binding.get_process_triple().startswith("x86_64"):
        b.call(cgutils.get_or_insert_function(b.module, ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"), [])


@register_jitable
def _take_tasks(board: Ints, feed_words: Ints, number: int, first: int, tasks: int) -> None:
    """Only a claim makes it safe to read the instruction, since the step cannot then go on without this thread."""
    for turn in range(tasks):
        task = (first + turn) % tasks
        claim = advance(board, CLAIMS + task * LINE)
        if _watch(claim) < number and _raise_to(claim, number) < number:
            args = ints_at(board[INSTRUCTION])
            program = advance(args, tasks + 2)
            feed.run(program, args[task + 1], args[task + 2], floats_at(board[ARENA]), feed_words)
            _add_one(advance(board, FINISHED))


def share() -> Kernel:
    """Arguments: the number of tasks, then where each starts and the last ends, among the words that follow."""

    def kernel(arena: Floats, args: Ints, feed_words: Ints) -> int:
        board, tasks = ints_at(feed_words[feed.BOARD]), args[0]
        board[INSTRUCTION], board[ARENA] = _address(args), _address(arena)
        number = _add_one(advance(board, POSTED)) + 1
        _take_tasks(board, feed_words, number, 0, tasks)
        while _watch(advance(board, FINISHED)) < number * tasks:
            _pause()
        return args[tasks + 1]

    return kernel


def assist() -> Callable[..., None]:
    """A helper's life. It looks at its `own` task first, so that the same numbers tend to stay in its cache."""

    def kernel(board: Ints, feed_words: Ints, own: int, tasks: int) -> None:
        mode, seen = swap_float_mode(np.int32(feed.FLUSH_TO_ZERO)), 0
        while seen != OVER:
            number = _watch(advance(board, POSTED))
            if number > seen:
                _take_tasks(board, feed_words, number, own, tasks)
            else:
                _pause()
            seen = number
        swap_float_mode(mode)

    return kernel
