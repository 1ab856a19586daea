"""The softmax-loss kernel. A cell is one vector of 16 runs, or a lone run's float in all 16 lanes.

On plain floats LLVM would turn the choices into branches, which the CPU cannot predict.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from zerodl.backends.cpu.maps import add, lift
from zerodl.backends.cpu.vectors import LANES, advance, everywhere, lane_numbers, load, store


@lift
def _scan(top: Any, best: Any, own: Any, z: Any, j: Any, label: Any) -> Any:
    return np.where(z > top, z, top), np.where(z > top, j, best), np.where(label == j, z, own)


@lift
def _odds(z: Any, top: Any) -> Any:
    return np.exp(z - top)


@lift
def _gradient(odds: Any, total: Any, j: Any, label: Any, share: Any) -> Any:
    return (odds / total - (j == label)) * share


@lift
def _score(total: Any, top: Any, best: Any, own: Any, label: Any) -> Any:
    return np.where(label < 0, 0, np.log(total) + (top - own)), best == label


def softmax_loss(lanes: bool) -> Callable[..., int]:
    """Arguments: rows, classes, z, dz, their row step, then labels, losses and hits, which are a vector apart."""
    cell = LANES if lanes else 1

    def kernel(arena: Any, args: Any, feed: Any) -> int:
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
