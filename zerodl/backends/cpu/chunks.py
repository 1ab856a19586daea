"""Which ops take a few images at a time together, so that what passes between them stays in the cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from zerodl.backends.cpu.convolving import Convolve, ConvolveBack
from zerodl.backends.cpu.memory import Chunk, pieces
from zerodl.backends.tape import Op, Step, View

CHUNK_FLOATS = 3072  # Of a chunk's widest signal.
SLICED_WORK = 1 << 21  # The multiply-adds from which a convolution's backward pass is cut into slices.
SLICE_USES = 1500  # Of each weight in a slice, against which adding up the slices costs about 1%.
MOST_SLICES = 8
SLIDING = ("convolve", "convolve_back", "pool", "unpool")


def signals_of(op: Op) -> tuple[View, ...]:
    """Its outputs that have a row for each image."""
    if isinstance(op, ConvolveBack):
        return op.outputs[-1:] if op.passes_back else ()
    return op.outputs


def _joins(group: Sequence[Op], op: Op) -> bool:
    """A group has at most one convolution, whose weights then stay in the cache too."""
    signals = {view for earlier in group for view in signals_of(earlier)}
    if group[0].kind not in SLIDING or not op.reads & signals:
        return False
    if isinstance(op, Convolve | ConvolveBack):
        return not any(isinstance(earlier, Convolve | ConvolveBack) for earlier in group)
    return op.kind in ("map", "pool")


def groups(step: Step) -> Iterator[list[Op]]:
    """The step's ops in order. Those that do not slide a window, or follow one that does, stand alone."""
    group = [step[0]]
    for op in step[1:]:
        if not _joins(group, op):
            yield group
            group = []
        group.append(op)
    yield group


def _slice_count(group: Sequence[Op], threads: int) -> int:
    """A gradient of weights is summed slice by slice. So that its bits do not depend on the threads, nor do those."""
    batch = group[0].inputs[0].rows
    for op in group:
        if isinstance(op, ConvolveBack) and op.window:
            uses, weights = batch * op.window.places, op.outputs[0].rows * op.outputs[0].cols
            if uses * weights < SLICED_WORK:
                return 1
            count = MOST_SLICES
            while count > 2 and uses < count * SLICE_USES:
                count //= 2
            return min(batch, count)
    return min(batch, threads)


def slices(group: Sequence[Op], step: Step, threads: int) -> list[list[Chunk]]:
    """The batch in slices that different threads may take, and each of those in chunks."""
    inside = set(map(id, group))
    needed = {view for op in step if id(op) not in inside for view in op.reads | op.writes}
    signals = {view for op in group for view in signals_of(op)}
    passing = {view for view in signals - needed if view.fill is None}
    widths = [view.cols for view in signals]
    for op in group:
        if isinstance(op, ConvolveBack):
            widths += [op.inputs[0].cols, op.inputs[2].cols]
    batch, count, found = group[0].inputs[0].rows, _slice_count(group, threads), []
    for start, end in pairwise(batch * number // count for number in range(count + 1)):
        parts = pieces(end - start, max(1, CHUNK_FLOATS // max(widths)))
        found.append([Chunk(start + first, rows, passing, start if threads > 1 else 0) for first, rows in parts])
    return found
