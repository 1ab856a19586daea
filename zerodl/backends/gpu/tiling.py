"""How threads and blocks share the work, from the shapes and the card's limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from zerodl.backends.layout import round_up
from zerodl.backends.tape import Op

WARP = 32


class Card(NamedTuple):
    processors: int
    shared_bytes: int  # The most that one block may have.


class Launch(NamedTuple):
    """`crowd` is how many blocks share a processor. With many, the total work counts more than its latency."""

    threads: int
    blocks: int  # For each run.
    crowd: float
    resident: bool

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
    return Launch(max(WARP, threads // _power_of_two(crowd / 4, 1, 4)), 1, crowd, True)


def segment_launch(ops: Sequence[Op], runs: int, card: Card) -> Launch:
    rows = max(op.outputs[0].rows for op in ops)
    share = -(-rows * runs // (2 * card.processors))
    share = share if share <= 2 else round_up(-(-rows * runs // (8 * card.processors)), 4)
    blocks = -(-rows // share)
    return Launch(256, blocks, blocks * runs / card.processors, False)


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
        latency = 2 * instructions + wait * (1 + turns / 4) + 25 * shuffles
        return rounds * max(latency, warps * max(launch.crowd, 1) * max(instructions / 4, traffic) + latency / 4)

    # Tiles must not straddle two blocks' rows.
    heights = [h for h in (1, 2, 4) if h <= share and (launch.blocks == 1 or share % h == 0)]
    depths = [d for d in (1, 4) if d <= a.cols]
    options = (Tile(*choice) for choice in product(heights, (1, 4), depths, (1, 2, 4, 8, 16, 32)))
    return min((t for t in options if t.split <= launch.threads and t.split * t.depth < 2 * a.cols), key=cycles)


def map_width(op: Op, launch: Launch) -> int:
    cols = op.outputs[0].cols
    whole = op.kind == "map" or cols % 4 == 0  # The data's rows have no padding to read.
    return 4 if whole and cols > 1 and launch.share(op) * cols > launch.threads else 1


def softmax_split(op: Op, launch: Launch) -> int:
    classes, idle = op.inputs[0].cols, max(1, launch.threads // launch.share(op))
    return 1 if classes <= 4 else min(_power_of_two(classes, 1, WARP), _power_of_two(idle / 2 + 0.5, 1, WARP))
