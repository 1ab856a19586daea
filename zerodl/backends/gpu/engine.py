"""The two GPU engines: plain CuPy arrays, and compiled kernels."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cupy as cp
import numpy as np

from zerodl.backends import counter
from zerodl.backends.arrays import ArrayEngine
from zerodl.backends.cores import Cores
from zerodl.backends.engine import Engine, Replay
from zerodl.backends.gpu.plan import Plan, Segment, arena_floats
from zerodl.backends.gpu.tiling import Card
from zerodl.backends.layout import Layout, divide_up
from zerodl.backends.tape import Recording, Step
from zerodl.checks.errors import InputError

MOST_RUNS = 4096
SPARSE_SHARE, SAMPLE_ROWS = 1 / 3, 64
_plan, _program = lru_cache(maxsize=64)(Plan), lru_cache(maxsize=64)(Plan.program)


@cp.fuse()
def _draw(keys: Any, positions: Any, bound: Any) -> Any:
    return counter.draw(keys, positions, bound).astype(np.int32)


class OnCard(Engine):
    """What both engines do alike, on CuPy's current device and stream."""

    xp = cp
    work_at_once = 1 << 41
    picks_at_once = 1 << 25

    @classmethod
    def stack_size(cls, recording: Recording) -> int:
        """As many as fill a third of the free memory, which leaves room for temporaries and other programs."""
        size = Layout(recording.state, recording.train + recording.evaluate, int).size
        return max(1, min(MOST_RUNS, cp.cuda.Device().mem_info[0] // (3 * 4 * size)))

    def upload(self, array: np.ndarray) -> Any:
        """A new copy on the card each time, since the caller may have changed the array since the last."""
        return cp.asarray(array)

    def draw(self, keys: Any, first: int, count: int, bound: int) -> Any:
        return _draw(keys[:, None], cp.arange(first, first + count, dtype=np.uint64), np.uint64(bound))

    def to_host(self, array: Any) -> np.ndarray:
        return array.get()

    def synchronize(self) -> None:
        cp.cuda.get_current_stream().synchronize()


class CupyEngine(OnCard, ArrayEngine):
    step_overhead = 1 << 30


@lru_cache(maxsize=64)
def _module(text: str, card: int) -> Any:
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
        steps = recording.train, recording.evaluate
        self.plans = [[_plan(recording.state, step, runs, card, sparse) for sparse in (False, True)] for step in steps]
        size = arena_floats(self.plans[0] + self.plans[1])
        if size >= 1 << 31:
            raise InputError("this network is too large for the GPU backend, which takes up to 8 GiB for one run")
        self.layout, self.arena = self.plans[0][0].layout, cp.zeros((runs, size), np.float32)

    @staticmethod
    def evaluation_batch(sizes: Sequence[int]) -> int:
        return 64 if sum(sizes) <= 128 or sum(sizes) > 1 << 14 else 512

    def bind(self, step: Step, x: np.ndarray, labels: np.ndarray) -> Replay:
        sample = x[:: divide_up(len(x), SAMPLE_ROWS)]
        plan = self.plans[step is self.recording.evaluate][bool(np.count_nonzero(sample) < SPARSE_SHARE * sample.size)]
        arena, rows, shared = self.arena, (self.upload(x), self.upload(labels)), 4 * plan.layout.size * plan.resident
        program = _program(plan, arena.shape[1])
        module = _module(program.source, arena.device.id)
        kernels = {
            s.kernel: module.get_function(s.kernel) for segments in program.variants for s in segments if s.kernel
        }

        def launch(segment: Segment, picks: Any) -> None:
            assert segment.launch
            run_step = np.int64(picks.strides[0] // 4 if len(picks) > 1 else 0)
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
