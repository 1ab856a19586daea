"""A step as GPU work: one resident kernel if a run fits in shared memory, else a sequence of segments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from zerodl.backends.formulas import trace
from zerodl.backends.fusion import optimize
from zerodl.backends.gpu import source, tiling
from zerodl.backends.gpu.tiling import Card, Launch
from zerodl.backends.layout import FLOAT_BYTES, Layout, divide_up, round_up
from zerodl.backends.tape import Op, Step, View

SCALE = trace(lambda x, scale: x * scale, 2)
# Limits in multiply-adds for a step or a product.
MOST_RESIDENT_WORK = 1 << 20  # With more, one processor for a run is too slow.
LEAST_LAUNCHED_WORK = 1 << 20  # Of one run. With less, a product stays with its neighbours however many runs there are.
MOST_SHARED_WORK = 1 << 21  # Over all runs. With more, a product is worth a launch of its own.
MOST_ROW_WORK = 1 << 24  # Over all runs, zeros left out. `row_product` reads the right factor once for each row.
LEAST_PANEL_WORK = 1 << 27  # Over all runs. With less, `panel_product` leaves much of the card idle.

LONGEST_SHARED_SUM = 1 << 14  # Terms. A convolution's gradient has more, and too few outputs to fill the card.
THIN_PRODUCT = 16  # Columns or terms. With no more, a product stays with its neighbours.
SPARSE_GAIN = 4  # About how many times less work a product is when the zeros of sparse rows are left out.
NARROW_ROW = 256  # Floats.
CACHE_LINE_FLOATS = 32


class Segment(NamedTuple):
    """A kernel of ours, or with no `kernel` one product for cuBLAS."""

    ops: Sequence[Op]
    kernel: str = ""
    launch: Launch | None = None


@dataclass(frozen=True)
class Program:
    """Steps take turns among `variants`, which gather into different buffers so that gathering can run ahead."""

    source: str
    variants: Sequence[Sequence[Segment]]


def pitch(cols: int) -> int:
    """Whole 16-byte words; for narrow rows an odd number, which spreads a column over shared memory's banks."""
    words = divide_up(cols, tiling.WORD_FLOATS)
    if words % 2 == 0 and cols < NARROW_ROW:
        words += 1
    return words * tiling.WORD_FLOATS


def _crossing(op: Op) -> set[View]:
    """What the op reads beyond its own block's rows."""
    rows = op.outputs[0].rows
    right_factor = {op.inputs[1].base} if op.is_product else set()
    return right_factor | {view.base for view in op.inputs if view.flipped or view.rows != rows}


class Plan:
    """One step for a stack of `runs`. `sparse` says that under a third of the data's values are not zero."""

    def __init__(self, state: Sequence[View], step: Step, runs: int, card: Card, sparse: bool) -> None:
        self.runs, self.card, step = runs, card, optimize(step)
        twins = {view: replace(view, number=-1 - at) for at, view in enumerate(step[0].outputs)}
        self._sparse = {*twins, *twins.values()} if sparse else set()
        scratch = sum(tiling.row_scratch_bytes(op, 2 * tiling.ROW_THREADS) for op in step)
        arena_bytes = FLOAT_BYTES * Layout(state, step, pitch).size
        fits = arena_bytes + scratch <= card.shared_bytes and scratch <= tiling.MOST_SCRATCH
        self.resident = fits and sum(op.work for op in step) <= MOST_RESIDENT_WORK
        ops = list(step) if self.resident else self._scale_first(step)
        self._variants = [ops] if self.resident else [ops, [op.renamed(twins) for op in ops]]
        self.layout = Layout(state, [op for ops in self._variants for op in ops], pitch)

    def _route(self, op: Op) -> str:
        """Who does an op: a kernel "shared" with its neighbours, "panel" or "cublas"."""
        if not op.is_product or op.work < LEAST_LAUNCHED_WORK or op.work * self.runs <= MOST_SHARED_WORK:
            return "shared"
        (rows, cols), a = op.outputs[0].shape, op.inputs[0]
        if a.cols > LONGEST_SHARED_SUM:
            return "cublas"
        sparse, few = a.base in self._sparse, rows * self.runs <= 2 * self.card.processors
        most_row_work = MOST_ROW_WORK * SPARSE_GAIN if sparse else MOST_ROW_WORK
        goes_by_rows = few and tiling.suits_rows(op) and op.work * self.runs <= most_row_work
        if min(cols, a.cols) <= THIN_PRODUCT or goes_by_rows:
            return "shared"
        return "panel" if sparse and op.work * self.runs >= LEAST_PANEL_WORK else "cublas"

    def _scale_first(self, step: Step) -> list[Op]:
        """cuBLAS takes one scale for a whole stack, so each run's own is multiplied into the right factor."""
        ops = list(step)
        for op in [op for op in step if op.kind == "matmul_add" and self._route(op) == "cublas"]:
            a, b, scale, w = op.inputs
            scaled = View(-3 - w.number, b.rows, b.cols)  # The numbers -1 and -2 are those of the gather's twins.
            at = ops.index(op)
            ops[at] = replace(op, inputs=(a, scaled, w))
            ready = max(n for n in range(at) if ops[n].writes & {b, scale})
            ops.insert(ready + 1, Op("map", (scaled,), (b, scale), SCALE))
        return list(optimize(tuple(ops)))

    def _joins(self, segment: list[Op], op: Op) -> bool:
        """A segment ends after the gather, around large products, and where a block would need another's rows."""
        if self._route(segment[0]) == "panel":
            return len(segment) == 1 and source.follows(segment[0], op)
        if segment[0].kind == "gather" or self._route(segment[0]) == "cublas" or self._route(op) != "shared":
            return False
        if sum(map(tiling.row_scratch_bytes, [*segment, op])) > tiling.MOST_SCRATCH:
            return False
        return not any(_crossing(op) & earlier.writes or _crossing(earlier) & op.writes for earlier in segment)

    def _cut(self, ops: Sequence[Op]) -> list[tuple[Op, ...]]:
        cuts = [[ops[0]]]
        for op in ops[1:]:
            if not self._joins(cuts[-1], op):
                cuts.append([])
            cuts[-1].append(op)
        return list(map(tuple, cuts))

    def program(self, arena: int) -> Program:
        """The kernels, for runs that lie `arena` floats apart."""
        if self.resident:
            (step,) = self._variants
            launch = tiling.resident_launch(step, self.runs, self.card)
            text = source.resident_kernel("resident", step, self.layout, launch, arena)
            return Program(source.HEADER + text, [[Segment(step, "resident", launch)]])
        segments: dict[tuple[Op, ...], Segment] = {}
        texts, variants = [source.HEADER], list(map(self._cut, self._variants))
        for cuts in variants:
            for at, ops in enumerate(cuts):
                route = self._route(ops[0])
                if route == "cublas":
                    segments[ops] = Segment(ops)
                elif ops not in segments:
                    launch_for = tiling.panel_launch if route == "panel" else tiling.segment_launch
                    launch = launch_for(ops, self.runs, self.card)
                    segments[ops] = Segment(ops, f"segment{len(segments)}", launch)
                    needed = set[View]().union(*(op.reads for later in cuts[at + 1 :] for op in later))
                    texts.append(source.segment_kernel(segments[ops].kernel, ops, self.layout, launch, needed, arena))
        return Program("".join(texts), [[segments[ops] for ops in cuts] for cuts in variants])


def arena_floats(plans: Sequence[Plan]) -> int:
    """Room for any of these plans, in whole cache lines."""
    return round_up(max(plan.layout.size for plan in plans), CACHE_LINE_FLOATS)
