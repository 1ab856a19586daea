"""The two GPU engines: plain CuPy arrays, and compiled kernels."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import lru_cache

import cupy as cp
import numpy as np

from zerodl.backends import counter
from zerodl.backends.arrays import ArrayEngine
from zerodl.backends.cores import Cores
from zerodl.backends.engine import MANY_UNITS, Engine, Replay, is_sparse
from zerodl.backends.gpu.plan import Plan, Segment, arena_floats
from zerodl.backends.gpu.tiling import Card
from zerodl.backends.layout import FLOAT_BYTES, Layout
from zerodl.backends.tape import Recording, Step
from zerodl.checks.errors import InputError

MOST_RUNS = 4096
SPARSE_SHARE = 1 / 3  # Of non-zeros, below which the rows count as sparse.
MOST_ARENA_FLOATS = 1 << 31  # Kernels count them in 32-bit integers.
FEW_UNITS = 128  # In all layers together. Such a network is evaluated in small batches, which may fit shared memory.
_plan, _program = lru_cache(maxsize=64)(Plan), lru_cache(maxsize=64)(Plan.program)


@cp.fuse()
def _draw(keys: cp.ndarray, positions: cp.ndarray, bound: np.uint64) -> cp.ndarray:
    return counter.draw(keys, positions, bound).astype(np.int32)


class OnCard(Engine):
    """What both engines do alike, on CuPy's current device and stream."""

    xp = cp
    arena: cp.ndarray
    work_at_once = 1 << 41
    picks_at_once = 1 << 25

    @classmethod
    def stack_size(cls, recording: Recording) -> int:
        """As many as fill a third of the free memory, which leaves room for temporaries and other programs."""
        size = Layout(recording.state, recording.train + recording.evaluate, int).size
        return max(1, min(MOST_RUNS, cp.cuda.Device().mem_info[0] // (3 * FLOAT_BYTES * size)))

    def upload(self, array: np.ndarray) -> cp.ndarray:
        """A new copy on the card each time, since the caller may have changed the array since the last."""
        return cp.asarray(array)

    def draw(self, keys: cp.ndarray, first: int, count: int, bound: int) -> cp.ndarray:
        return _draw(keys[:, None], cp.arange(first, first + count, dtype=np.uint64), np.uint64(bound))

    def to_host(self, array: cp.ndarray) -> np.ndarray:
        return array.get()

    def synchronize(self) -> None:
        cp.cuda.get_current_stream().synchronize()


class CupyEngine(OnCard, ArrayEngine):
    step_overhead = 1 << 30


@lru_cache(maxsize=64)
def _module(text: str, card: int) -> cp.RawModule:
    """CuPy keeps the compiled code on disk."""
    logging.getLogger("zerodl").info("Preparing GPU kernels; a new shape compiles once.")
    return cp.RawModule(code=text, options=("-std=c++17",))


class GpuEngine(OnCard):
    tf32 = False
    step_overhead = 1 << 21

    def __init__(self, recording: Recording, runs: int, cores: Cores | None = None) -> None:
        super().__init__(recording, runs)
        limits = cp.cuda.Device().attributes
        card = Card(limits["MultiProcessorCount"], limits["MaxSharedMemoryPerBlockOptin"])
        self.plans: dict[tuple[bool, bool], Plan] = {}  # By whether it evaluates, and whether the rows are sparse.
        for evaluates, step in ((False, recording.train), (True, recording.evaluate)):
            for sparse in (False, True):
                self.plans[evaluates, sparse] = _plan(recording.state, step, runs, card, sparse)
        size = arena_floats(list(self.plans.values()))
        if size >= MOST_ARENA_FLOATS:
            raise InputError("this network is too large for the GPU backend, which takes up to 8 GiB for one run")
        self.layout, self.arena = self.plans[False, False].layout, cp.zeros((runs, size), np.float32)

    @staticmethod
    def evaluation_batch(sizes: Sequence[int]) -> int:
        return 64 if sum(sizes) <= FEW_UNITS or sum(sizes) > MANY_UNITS else 512

    def bind(self, step: Step, x: np.ndarray, labels: np.ndarray) -> Replay:
        plan = self.plans[step is self.recording.evaluate, is_sparse(x, SPARSE_SHARE)]
        arena, rows = self.arena, (self.upload(x), self.upload(labels))
        shared = FLOAT_BYTES * plan.layout.size if plan.resident else 0
        program = _program(plan, arena.shape[1])
        module = _module(program.source, arena.device.id)
        names = [segment.kernel for segments in program.variants for segment in segments if segment.kernel]
        kernels = {name: module.get_function(name) for name in names}

        def launch(segment: Segment, picks: cp.ndarray) -> None:
            assert segment.launch
            run_step = np.int64(picks.strides[0] // picks.itemsize if len(picks) > 1 else 0)
            arguments = arena, *rows, picks, run_step, np.int32(picks.shape[1])
            kernels[segment.kernel](
                (segment.launch.blocks, len(arena)), (segment.launch.threads,), arguments, shared_mem=shared
            )

        if plan.resident:
            kernels["resident"].max_dynamic_shared_size_bytes = shared
            return lambda picks: launch(program.variants[0][0], picks)
        from zerodl.backends.gpu.graph import Graphs

        return Graphs(program, plan.layout, arena, launch, self.tf32)


class Tf32Engine(GpuEngine):
    tf32 = True
