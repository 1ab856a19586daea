"""How threads and blocks share the work, from the shapes and the card's limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product, starmap
from typing import NamedTuple

from zerodl.backends.layout import FLOAT_BYTES, divide_up, round_up
from zerodl.backends.tape import Op

WARP = 32
WORD_FLOATS = 4  # What a thread loads in one instruction: 16 bytes.
FEWEST_THREADS, USUAL_THREADS, MOST_THREADS = 128, 256, 512  # In a block.
ROW_THREADS = 512  # For a kernel with a `row_product`.
FEWEST_ROW_TERMS = 256  # In each sum of a `row_product`.
FEWEST_ROW_COLUMNS, MOST_ROW_COLUMNS = 17, 512  # Of its output.
MOST_SCRATCH = 48 << 10  # Bytes of shared memory that a kernel may declare.

WORK_PER_THREAD = 100  # Multiply-adds of a resident step.
FEW_BLOCKS, MANY_BLOCKS = 2, 16  # On each processor: while rows are scarce, and once they are plenty.
FULL_CROWD, MOST_THINNING = 4, 4  # With more blocks on a processor, each gets up to this many times fewer threads.
TALLEST_TILE = 4
FEWEST_PANEL_WARPS, MOST_PANEL_WARPS = 8, 16
MANY_PANEL_ROWS = 64  # For each processor. From this many on, each warp takes 4 rows and not 2.
# Rough cycles: a load from shared memory and from global memory, a shuffle, and a tile's start and end.
SHARED_WAIT, GLOBAL_WAIT, SHUFFLE_WAIT, TILE_OVERHEAD = 30, 300, 25, 15
SCHEDULERS = 4  # Of a processor. Each issues one warp's instruction in a cycle.
LOADS_IN_FLIGHT = 4
ISSUE_CYCLES = 2  # Between two instructions of one warp.
SHUFFLE_INSTRUCTIONS, STORE_INSTRUCTIONS = 2, 3  # For each cell of a tile: in a round of adding up, and at the end.
FLOATS_PER_CYCLE = 2  # That each thread of a warp can load.
UNHIDDEN_LATENCY = 1 / 4  # The share of a tile's latency that other warps' work does not cover.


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
        return divide_up(op.outputs[0].rows, self.blocks)


class Tile(NamedTuple):
    """A thread sums `height` x `width` outputs, `depth` terms at a time; `split` threads share each sum."""

    height: int
    width: int
    depth: int
    split: int

    def threads(self, rows: int, cols: int) -> int:
        return divide_up(rows, self.height) * divide_up(cols, self.width) * self.split


def _power_of_two(value: float, low: int, high: int) -> int:
    return max(low, min(high, 1 << math.ceil(math.log2(max(value, 1)))))


def resident_launch(step: Sequence[Op], runs: int, card: Card) -> Launch:
    crowd = divide_up(runs, card.processors)
    work = sum(op.work for op in step)
    threads = _power_of_two(work / WORK_PER_THREAD, FEWEST_THREADS, MOST_THREADS)
    if any(map(suits_rows, step)):
        return Launch(2 * ROW_THREADS if crowd == 1 else ROW_THREADS, 1, crowd, resident=True)
    thinning = _power_of_two(crowd / FULL_CROWD, 1, MOST_THINNING)
    return Launch(max(WARP, threads // thinning), 1, crowd, resident=True)


def segment_launch(ops: Sequence[Op], runs: int, card: Card) -> Launch:
    rows = max(op.outputs[0].rows for op in ops)
    share, threads = divide_up(rows * runs, FEW_BLOCKS * card.processors), USUAL_THREADS
    if share == 1 and any(map(suits_rows, ops)):
        threads = ROW_THREADS
    elif share > 2:
        share, threads = round_up(divide_up(rows * runs, MANY_BLOCKS * card.processors), TALLEST_TILE), FEWEST_THREADS
    blocks = divide_up(rows, share)
    return Launch(threads, blocks, blocks * runs / card.processors, resident=False)


def _cycles(op: Op, launch: Launch, t: Tile) -> float:
    """A rough model: a round of tiles takes one tile's latency, or all warps' instructions or traffic if longer."""
    a, b = op.inputs[:2]
    wanted = t.threads(launch.share(op), b.cols)
    rounds, warps = divide_up(wanted, launch.threads), divide_up(min(wanted, launch.threads), WARP)
    turns, cells, shuffles = divide_up(a.cols, t.depth * t.split), t.height * t.width, math.log2(t.split)
    loads = (t.depth if a.flipped else t.height) + (t.width if b.flipped else t.depth)
    ending = (SHUFFLE_INSTRUCTIONS * shuffles + STORE_INSTRUCTIONS) * cells
    instructions = turns * (cells * t.depth + loads) + ending + TILE_OVERHEAD
    traffic = turns * (t.height + t.width) * t.depth / FLOATS_PER_CYCLE + shuffles * cells + cells
    if t.split > 1 and t.depth > 1 and not (b.flipped or launch.resident):  # Neighbours read far apart.
        traffic += turns * t.width * t.depth
    wait = SHARED_WAIT if launch.resident else GLOBAL_WAIT
    latency = ISSUE_CYCLES * instructions + wait * (1 + turns / LOADS_IN_FLIGHT) + SHUFFLE_WAIT * shuffles
    crowded = warps * max(launch.crowd, 1) * max(instructions / SCHEDULERS, traffic) + latency * UNHIDDEN_LATENCY
    return rounds * max(latency, crowded)


def tile(op: Op, launch: Launch) -> Tile:
    """The tile that takes the fewest cycles."""
    (a, b), share = op.inputs[:2], launch.share(op)
    heights = (1, 2) if launch.resident else (1, 2, TALLEST_TILE)
    widths = (1, WORD_FLOATS) if b.cols > 1 else (1,)
    depths, splits = (1, WORD_FLOATS), (1, 2, 4, 8, 16, WARP)
    options = []
    for option in starmap(Tile, product(heights, widths, depths, splits)):
        straddles_blocks = launch.blocks > 1 and share % option.height != 0
        fits = option.height <= share and option.depth <= a.cols and option.split <= launch.threads
        if fits and not straddles_blocks and option.split * option.depth < 2 * a.cols:
            options.append(option)
    return min(options, key=lambda option: _cycles(op, launch, option))


def map_width(op: Op, launch: Launch) -> int:
    cols = op.outputs[0].cols
    whole = op.kind == "map" or cols % WORD_FLOATS == 0  # The data's rows have no padding to read.
    return WORD_FLOATS if whole and cols > 1 and launch.share(op) * cols > launch.threads else 1


def row_split(op: Op, launch: Launch) -> int:
    """How many threads share a row, in an op that goes along the rows."""
    cols, idle = op.inputs[0].cols, max(1, launch.threads // launch.share(op))
    return 1 if cols <= 4 else min(_power_of_two(cols, 1, WARP), _power_of_two(idle / 2 + 0.5, 1, WARP))


def suits_rows(op: Op) -> bool:
    """Whether `row_product` can do this product: a long sum, and no more columns than its scratch space holds."""
    if op.kind != "matmul" or any(view.flipped for view in op.inputs):
        return False
    return op.inputs[0].cols >= FEWEST_ROW_TERMS and FEWEST_ROW_COLUMNS <= op.outputs[0].cols <= MOST_ROW_COLUMNS


def row_scratch_bytes(op: Op, threads: int = ROW_THREADS) -> int:
    """A row of sums for each warp of a `row_product`."""
    if not suits_rows(op):
        return 0
    return FLOAT_BYTES * (threads // WARP) * round_up(op.outputs[0].cols, WORD_FLOATS)


def lane_width(op: Op) -> int:
    """Floats for each lane, where a warp spans the output's columns."""
    return 2 if op.outputs[0].cols <= 2 * WARP else 4


def panel_launch(ops: Sequence[Op], runs: int, card: Card) -> Launch:
    """Each block stages its whole panel, so blocks are large, but small enough for two on a processor."""
    (rows, cols), width = ops[0].outputs[0].shape, lane_width(ops[0])
    panels = divide_up(cols, WARP * width)
    height = 4 if rows * panels * runs >= MANY_PANEL_ROWS * card.processors else 2
    cuts = divide_up(rows, MOST_PANEL_WARPS * height)
    warps = max(FEWEST_PANEL_WARPS, divide_up(rows, cuts * height))
    blocks = panels * divide_up(rows, warps * height)
    return Launch(warps * WARP, blocks, blocks * runs / card.processors, resident=False, panel=height)
