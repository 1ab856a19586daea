"""How threads and blocks share the work, from the shapes and the card's limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from zerodl.backends.layout import round_up
from zerodl.backends.tape import Op

WARP = 32
ROW_THREADS = 512  # For a kernel with a `row_product`.
MOST_SCRATCH = 48 << 10  # Bytes of shared memory that a kernel may declare.


class Card(NamedTuple):
    processors: int
    shared_bytes: int  # The most that one block may have.


class Launch(NamedTuple):
    """`crowd` is how many blocks share a processor. With many, the total work counts more than its latency."""

    threads: int
    blocks: int  # For each run.
    crowd: float
    resident: bool
    panel: int = 0  # Rows for each warp, if the kernel is a `panel_product`.

    def share(self, op: Op) -> int:
        """Rows of the op's output for each block."""
        return -(-op.outputs[0].rows // self.blocks)


class Tile(NamedTuple):
    """A thread sums `height` x `width` outputs, `depth` terms at a time; `split` threads share each sum."""

    height: int
    width: int
    depth: int
    split: int

    def threads(self, rows: int, cols: int) -> int:
        return -(-rows // self.height) * -(-cols // self.width) * self.split


def _power_of_two(value: float, low: int, high: int) -> int:
    return max(low, min(high, 1 << math.ceil(math.log2(max(value, 1)))))


def resident_launch(step: Sequence[Op], runs: int, card: Card) -> Launch:
    crowd = -(-runs // card.processors)
    work = sum(op.work for op in step)
    threads = _power_of_two(work / 100, 128, 512)
    if any(map(suits_rows, step)):
        return Launch(2 * ROW_THREADS if crowd == 1 else ROW_THREADS, 1, crowd, True)
    return Launch(max(WARP, threads // _power_of_two(crowd / 4, 1, 4)), 1, crowd, True)


def segment_launch(ops: Sequence[Op], runs: int, card: Card) -> Launch:
    rows = max(op.outputs[0].rows for op in ops)
    share = -(-rows * runs // (2 * card.processors))
    share = share if share <= 2 else round_up(-(-rows * runs // (16 * card.processors)), 4)
    blocks = -(-rows // share)
    threads = ROW_THREADS if share == 1 and any(map(suits_rows, ops)) else 256 if share <= 2 else 128
    return Launch(threads, blocks, blocks * runs / card.processors, False)


def tile(op: Op, launch: Launch) -> Tile:
    """The tile that takes the fewest cycles, by a rough model."""
    (a, b), share = op.inputs[:2], launch.share(op)
    wait = 30 if launch.resident else 300  # For a load from shared or from global memory.

    def cycles(t: Tile) -> float:
        wanted = t.threads(share, b.cols)
        rounds, warps = -(-wanted // launch.threads), -(-min(wanted, launch.threads) // WARP)
        turns = -(-a.cols // (t.depth * t.split))
        loads = (t.depth if a.flipped else t.height) + (t.width if b.flipped else t.depth)
        shuffles = math.log2(t.split)
        cells = t.height * t.width
        instructions = turns * (cells * t.depth + loads) + 2 * shuffles * cells + 3 * cells + 15
        traffic = turns * (t.height + t.width) * t.depth / 2 + shuffles * cells + cells
        if t.split > 1 and t.depth > 1 and not (b.flipped or launch.resident):  # Neighbours read far apart.
            traffic += turns * t.width * t.depth
        latency = 2 * instructions + wait * (1 + turns / 4) + 25 * shuffles
        return rounds * max(latency, warps * max(launch.crowd, 1) * max(instructions / 4, traffic) + latency / 4)

    # Tiles must not straddle two blocks' rows.
    heights = [h for h in (1, 2, 4)[: 3 - launch.resident] if h <= share and (launch.blocks == 1 or share % h == 0)]
    depths = [d for d in (1, 4) if d <= a.cols]
    options = (Tile(*choice) for choice in product(heights, (1, 4)[: 1 + (b.cols > 1)], depths, (1, 2, 4, 8, 16, 32)))
    return min((t for t in options if t.split <= launch.threads and t.split * t.depth < 2 * a.cols), key=cycles)


def map_width(op: Op, launch: Launch) -> int:
    cols = op.outputs[0].cols
    whole = op.kind == "map" or cols % 4 == 0  # The data's rows have no padding to read.
    return 4 if whole and cols > 1 and launch.share(op) * cols > launch.threads else 1


def row_split(op: Op, launch: Launch) -> int:
    """How many threads share a row, in an op that goes along the rows."""
    cols, idle = op.inputs[0].cols, max(1, launch.threads // launch.share(op))
    return 1 if cols <= 4 else min(_power_of_two(cols, 1, WARP), _power_of_two(idle / 2 + 0.5, 1, WARP))


def suits_rows(op: Op) -> bool:
    """Whether `row_product` can do this product: a long sum, and no more columns than its scratch space holds."""
    if op.kind != "matmul" or any(view.flipped for view in op.inputs):
        return False
    return op.inputs[0].cols >= 256 and 16 < op.outputs[0].cols <= 512


def row_scratch_bytes(op: Op, threads: int = ROW_THREADS) -> int:
    return 4 * (threads // WARP) * round_up(op.outputs[0].cols, 4) * suits_rows(op)


def lane_width(op: Op) -> int:
    """Floats for each lane, where a warp spans the output's columns."""
    return 2 if op.outputs[0].cols <= 2 * WARP else 4


def panel_launch(ops: Sequence[Op], runs: int, card: Card) -> Launch:
    """Each block stages its whole panel, so blocks are large, but small enough for two on a processor."""
    (rows, cols), width = ops[0].outputs[0].shape, lane_width(ops[0])
    panels = -(-cols // (WARP * width))
    height = 4 if rows * panels * runs >= 64 * card.processors else 2
    cuts = -(-rows // (16 * height))
    warps = max(8, -(-rows // (cuts * height)))
    blocks = panels * -(-rows // (warps * height))
    return Launch(warps * WARP, blocks, blocks * runs / card.processors, False, height)
