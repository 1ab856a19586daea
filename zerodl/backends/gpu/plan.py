"""A step as GPU work: one resident kernel if a run fits in shared memory, else a sequence of segments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from zerodl.backends.formulas import trace
from zerodl.backends.fusion import optimize
from zerodl.backends.gpu import source, tiling
from zerodl.backends.gpu.tiling import Card, Launch
from zerodl.backends.layout import Layout, round_up
from zerodl.backends.tape import Op, Recording, Step, View
from zerodl.errors import InputError

SCALE = trace(lambda x, scale: x * scale, 2)
MOST_RESIDENT_WORK = 1 << 20  # Multiply-adds in a step. With more, one processor for a run is too slow.


class Segment(NamedTuple):
    """A kernel of ours, or with no `kernel` one product for cuBLAS."""

    ops: Sequence[Op]
    kernel: str = ""
    launch: Launch | None = None


@dataclass(frozen=True)
class Program:
    """Steps take turns among `variants`, which gather into different buffers so that gathering can run ahead."""

    layout: Layout
    source: str
    variants: Sequence[Sequence[Segment]]

    @property
    def resident(self) -> bool:
        return len(self.variants) == 1


def pitch(cols: int) -> int:
    """Whole 16-byte words; for narrow rows an odd number, which spreads a column over shared memory's banks."""
    return round_up(cols, 4) + 4 * (round_up(cols, 4) % 8 == 0 and cols < 256)


def for_cublas(op: Op, runs: int) -> bool:
    """Whether a product is worth a launch of its own."""
    return op.kind.startswith("matmul") and op.work > 1_000_000 and min(op.outputs[0].cols, op.inputs[0].cols) > 16


def _scale_first(step: Step, runs: int) -> list[Op]:
    """cuBLAS takes one scale for a whole stack, so each run's own is multiplied into the right factor."""
    ops = list(step)
    for op in [op for op in step if op.kind == "matmul_add" and for_cublas(op, runs)]:
        a, b, scale, w = op.inputs
        scaled, at = View(-3 - w.number, b.rows, b.cols), ops.index(op)
        ops[at] = replace(op, inputs=(a, scaled, w))
        ready = max(n for n in range(at) if ops[n].writes & {b, scale})
        ops.insert(ready + 1, Op("map", (scaled,), (b, scale), SCALE))
    return list(optimize(tuple(ops)))


def _crossing(op: Op) -> set[View]:
    """What the op reads beyond its own block's rows."""
    rows = op.outputs[0].rows
    right_factor = {op.inputs[1].base} if op.kind.startswith("matmul") else set()
    return right_factor | {view.base for view in op.inputs if view.flipped or view.rows != rows}


def _cut(ops: Sequence[Op], runs: int) -> list[list[Op]]:
    """Cut after the gather, around cuBLAS's products, and wherever a block would need another block's rows."""
    cuts: list[list[Op]] = []
    for op in ops:
        last = cuts[-1] if cuts else [op]
        alone = for_cublas(op, runs) or for_cublas(last[0], runs) or last[0].kind == "gather"
        if alone or any(_crossing(op) & earlier.writes or _crossing(earlier) & op.writes for earlier in last):
            cuts.append([])
        cuts[-1].append(op)
    return cuts


def _variants(step: Step, state: Sequence[View], runs: int, card: Card) -> list[list[Op]]:
    fits = 4 * Layout(state, step, pitch).size <= card.shared_bytes
    if fits and sum(op.work for op in step) <= MOST_RESIDENT_WORK:
        return [list(step)]
    ops = _scale_first(step, runs)
    twins = {view: replace(view, number=-1 - at) for at, view in enumerate(step[0].outputs)}
    return [ops, [op.renamed(twins) for op in ops]]


def _program(variants: list[list[Op]], layout: Layout, runs: int, card: Card, arena: int) -> Program:
    if len(variants) == 1:
        launch = tiling.resident_launch(variants[0], runs, card)
        text = source.resident_kernel("resident", variants[0], layout, launch, arena)
        return Program(layout, source.HEADER + text, [[Segment(variants[0], "resident", launch)]])
    segments: dict[tuple[Op, ...], Segment] = {}
    texts, cuts = [source.HEADER], [list(map(tuple, _cut(ops, runs))) for ops in variants]
    for own in cuts:
        for at, ops in enumerate(own):
            if for_cublas(ops[0], runs):
                segments[ops] = Segment(ops)
            elif ops not in segments:
                name, launch = f"segment{len(segments)}", tiling.segment_launch(ops, runs, card)
                needed = set[View]().union(*(op.reads for later in own[at + 1 :] for op in later))
                texts.append(source.segment_kernel(name, ops, layout, launch, needed, arena))
                segments[ops] = Segment(ops, name, launch)
    return Program(layout, "".join(texts), [[segments[ops] for ops in own] for own in cuts])


def plan(recording: Recording, runs: int, card: Card) -> tuple[int, Program, Program]:
    """Floats in a run's arena, and the programs for training and for evaluation."""
    steps = [_variants(optimize(step), recording.state, runs, card) for step in (recording.train, recording.evaluate)]
    layouts = [Layout(recording.state, [op for ops in variants for op in ops], pitch) for variants in steps]
    arena = round_up(max(layout.size for layout in layouts), 32)
    if arena >= 1 << 31:
        raise InputError("this network is too large for the GPU backend, which takes up to 8 GiB for one run")
    train, evaluate = (_program(*pair, runs, card, arena) for pair in zip(steps, layouts, strict=True))
    return arena, train, evaluate
