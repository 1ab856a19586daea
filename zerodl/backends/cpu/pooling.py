"""Kernels of pooling, a vector of channels at a time.

Both take: the channels; the number of cells, and the table of each one's offset among the pooled numbers and its
window's in the images; the table of the window's taps; the images, the pooled numbers, and the choices.
"""

from __future__ import annotations

import numpy as np

from zerodl.backends.cpu.maps import add, lift
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.vectors import LANES, advance, everywhere, ints_at, lane_numbers, load, store
from zerodl.backends.operands import Operand


@lift
def _contest(top: Operand, choice: Operand, other: Operand, tap: Operand) -> Operand:
    return np.maximum(top, other), np.where(other > top, tap, choice)


@lift
def _divide(a: Operand, b: Operand) -> Operand:
    return a / b


@lift
def _if_equal(a: Operand, b: Operand, value: Operand) -> Operand:
    return np.where(a == b, value, 0)


@lift
def _if_less(a: Operand, b: Operand, value: Operand) -> Operand:
    return np.where(a < b, value, 0)


def pool(area: int, largest: bool) -> Kernel:
    """A cell's last vector may spill into the next cell, which is written after it."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        channels, n, cells, taps = args[0], args[1], ints_at(args[2]), ints_at(args[3])
        images, out, choices = advance(arena, args[4]), advance(arena, args[5]), advance(arena, args[6])
        for p in range(n):
            for j in range(0, channels, LANES):
                at, corner = cells[2 * p] + j, advance(images, cells[2 * p + 1] + j)
                result, choice = load(corner, True), everywhere(np.float32(0))
                for tap in range(1, area):
                    other = load(advance(corner, taps[tap]), True)
                    if largest:
                        result, choice = _contest(result, choice, other, np.float32(tap))
                    else:
                        result = add(result, other)
                if largest:
                    store(advance(choices, at), choice)
                store(advance(out, at), result if largest else _divide(result, np.float32(area)))
        return 0

    return kernel


def unpool(area: int, largest: bool) -> Kernel:
    """It adds to the images. Past the last channel, it adds 0."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        channels, n, cells, taps = args[0], args[1], ints_at(args[2]), ints_at(args[3])
        images, dy, choices = advance(arena, args[4]), advance(arena, args[5]), advance(arena, args[6])
        for p in range(n):
            for j in range(0, channels, LANES):
                at, corner = cells[2 * p] + j, advance(images, cells[2 * p + 1] + j)
                value = _if_less(lane_numbers(), np.float32(channels - j), load(advance(dy, at), True))
                if not largest:
                    value = _divide(value, np.float32(area))
                for tap in range(area):
                    share = _if_equal(load(advance(choices, at), True), np.float32(tap), value) if largest else value
                    pixel = advance(corner, taps[tap])
                    store(pixel, add(load(pixel, True), share))
        return 0

    return kernel
