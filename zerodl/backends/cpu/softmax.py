"""The softmax-loss kernel. A cell is one vector of 16 runs or rows, or a lone row's float in all 16 lanes.

On plain floats LLVM would turn the choices into branches, which the CPU cannot predict.
"""

from __future__ import annotations

import numpy as np

from zerodl.backends.cpu import columns, transposed
from zerodl.backends.cpu.maps import add, lift
from zerodl.backends.cpu.memory import Chunk, Memory, Words, call, lone_pitch
from zerodl.backends.cpu.pointers import Floats, Ints, Kernel
from zerodl.backends.cpu.vectors import LANES, advance, everywhere, lane_numbers, load, store
from zerodl.backends.layout import round_up
from zerodl.backends.operands import Operand
from zerodl.backends.tape import Op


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
    """Arguments: rows, classes, z, dz, their row step and class step, the batch's size, and then labels, losses and
    hits, which are a vector apart."""

    def kernel(arena: Floats, args: Ints, feed: Ints) -> int:
        m, n, down, right, labels, losses, hits = args[0], args[1], args[4], args[5], args[7], args[8], args[9]
        z, dz, share = advance(arena, args[2]), advance(arena, args[3]), np.float32(1) / np.float32(args[6])
        zero, classes_at_once = everywhere(np.float32(0)), 1 if lanes else LANES
        for i in range(m):
            label = everywhere(load(advance(arena, labels + i * LANES), lanes))
            top = own = everywhere(load(z, lanes))
            best = zero
            for j in range(1, n):
                top, best, own = _scan(top, best, own, load(advance(z, j * right), lanes), np.float32(j), label)
            for j in range(0, n, classes_at_once):
                store(advance(dz, j * right), _odds(load(advance(z, j * right), True), top))
            total = everywhere(load(dz, lanes))
            for j in range(1, n):
                total = add(total, load(advance(dz, j * right), lanes))
            for j in range(0, n, classes_at_once):
                classes, odds = add(np.float32(j), zero if lanes else lane_numbers()), advance(dz, j * right)
                store(odds, _gradient(load(odds, True), total, classes, label, share))
            loss, hit = _score(total, top, best, own, label)
            store(advance(arena, losses + i * LANES), loss)
            store(advance(arena, hits + i * LANES), hit)
            z, dz = advance(z, down), advance(dz, down)
        return 0

    return kernel


def _as_it_lies(memory: Memory, op: Op, chunk: Chunk) -> Words:
    z, labels, dz, losses, hits = (memory.place(view, chunk) for view in op.inputs + op.outputs)
    scores = z.rows, z.cols, z.at, dz.at, z.down, z.right
    return call(softmax_loss, (memory.cell > 1,), *scores, op.inputs[0].rows, labels.at, losses.at, hits.at)


def _with_rows_in_lanes(memory: Memory, op: Op, chunk: Chunk) -> Words:
    """A lone run's rows, 16 at a time as if they were runs."""
    z, labels, dz, losses, hits = (memory.place(view, chunk) for view in op.inputs + op.outputs)
    rows, pitch = chunk.rows, lone_pitch(chunk.rows)
    turned_z, turned_dz = (memory.scratch(round_up(z.cols, LANES) * pitch) for _ in range(2))
    row_of_labels, row_of_losses, row_of_hits = (memory.scratch(rows) for _ in range(3))
    scores = rows // LANES, z.cols, turned_z, turned_dz, LANES, pitch
    return [
        *call(transposed.transpose, (), rows, z.cols, z.at, z.down, turned_z, pitch),
        *call(columns.copy, (True,), rows, 1, labels.at, labels.down, row_of_labels, 1),
        *call(softmax_loss, (True,), *scores, op.inputs[0].rows, row_of_labels, row_of_losses, row_of_hits),
        *call(transposed.transpose, (), z.cols, rows, turned_dz, pitch, dz.at, dz.down),
        *call(columns.copy, (True,), rows, 1, row_of_losses, 1, losses.at, losses.down),
        *call(columns.copy, (True,), rows, 1, row_of_hits, 1, hits.at, hits.down),
    ]


def plan(memory: Memory, op: Op) -> Words:
    batch = op.inputs[0].rows
    turned = batch // LANES * LANES if memory.cell == 1 else 0
    words: Words = []
    if turned:
        words += _with_rows_in_lanes(memory, op, Chunk(0, turned))
    if turned < batch:
        words += _as_it_lies(memory, op, Chunk(turned, batch - turned))
    return words
