"""The softmax-loss kernel. A cell is one vector of 16 runs, or a lone run's float in all 16 lanes.

On plain floats LLVM would turn the choices into branches, which the CPU cannot predict.
"""

from __future__ import annotations

import numpy as np

from zerodl.backends.cpu.maps import add, lift
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.vectors import LANES, advance, everywhere, lane_numbers, load, store
from zerodl.backends.operands import Operand


@lift
def _scan(top: Operand, best: Operand, own: Operand, z: Operand, j: Operand, label: Operand) -> Operand:
    return np.where(z > top, z, top), np.where(z > top, j, best), np.where(label == j, z, own)


@lift
def _odds(z: Operand, top: Operand) -> Operand:
    return np.exp(z - top)


@lift
def _gradient(odds: Operand, total: Operand, j: Operand, label: Operand, share: Operand) -> Operand:
    return (odds / total - (j == label)) * share


@lift
def _score(total: Operand, top: Operand, best: Operand, own: Operand, label: Operand) -> Operand:
    return np.where(label < 0, 0, np.log(total) + (top - own)), best == label


def softmax_loss(lanes: bool) -> Kernel:
    """Arguments: rows, classes, z, dz, their row step, then labels, losses and hits, which are a vector apart."""
    cell = LANES if lanes else 1

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, down, labels, losses, hits = args[0], args[1], args[4], args[5], args[6], args[7]
        z, dz, share = advance(arena, args[2]), advance(arena, args[3]), np.float32(1) / np.float32(m)
        zero = everywhere(np.float32(0))
        for i in range(m):
            label = everywhere(load(advance(arena, labels + i * LANES), lanes))
            top = own = everywhere(load(z, lanes))
            best = zero
            for j in range(1, n):
                top, best, own = _scan(top, best, own, load(advance(z, j * cell), lanes), np.float32(j), label)
            for at in range(0, n * cell, LANES):
                store(advance(dz, at), _odds(load(advance(z, at), True), top))
            total = everywhere(load(dz, lanes))
            for j in range(1, n):
                total = add(total, load(advance(dz, j * cell), lanes))
            for at in range(0, n * cell, LANES):
                classes = add(np.float32(at // cell), zero if lanes else lane_numbers())
                store(advance(dz, at), _gradient(load(advance(dz, at), True), total, classes, label, share))
            loss, hit = _score(total, top, best, own, label)
            store(advance(arena, losses + i * LANES), loss)
            store(advance(arena, hits + i * LANES), hit)
            z, dz = advance(z, down), advance(dz, down)
        return 0

    return kernel
