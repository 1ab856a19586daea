"""The compiled CPU engine: arenas in aligned memory, and programs replayed with the GIL released."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise

import numba
import numpy as np

from zerodl.backends.cores import Cores
from zerodl.backends.cpu import crew, feed, packing, pixels, sharing
from zerodl.backends.cpu.compiler import entry
from zerodl.backends.cpu.convolving import with_convolutions
from zerodl.backends.cpu.forms import Form
from zerodl.backends.cpu.multiplying import SMALL_MATRIX
from zerodl.backends.cpu.plan import Plan
from zerodl.backends.cpu.vectors import LANES
from zerodl.backends.engine import MANY_UNITS, Engine, Replay, is_sparse
from zerodl.backends.fusion import optimize
from zerodl.backends.layout import divide_up, round_up
from zerodl.backends.tape import Recording, Step, View

THREAD_WORK = 1 << 23  # The least multiply-adds of a step, for each thread that shares it.
LEAST_BATCH = 8  # With fewer rows, a product waits for its weights, and takes as long as with this many.
SPELL_WORK = 1 << 31  # Some tens of milliseconds.
RETRIAL_CUT = 4  # A spell of the slower way is this many times shorter.
CACHED_MATRIX = 1 << 14  # Weights that stay near the core from one small batch to the next.
CALL_CYCLES = 40  # What a kernel costs however little it does.
LANE_ARENA_FLOATS = 12_000  # Per run; 16 such arenas fit the second-level cache.
ROW_SUM_ARENA_FLOATS = 15_000  # A lone run spends a whole vector on each row's sum, so there lanes pay for longer.


@lru_cache(maxsize=128)
def _fused(recording: Recording, evaluates: bool) -> Step:
    return optimize(with_convolutions(recording.evaluate if evaluates else recording.train))


@lru_cache(maxsize=256)
def _plan(recording: Recording, evaluates: bool, lanes: bool, threads: int, form: Form) -> Plan:
    return Plan(recording.state, _fused(recording, evaluates), lanes, threads, form)


@lru_cache(maxsize=256)
def _race(shared: Plan, threads: int) -> crew.Race:
    """One for all stacks with this step."""
    return crew.Race()


def _threads(recording: Recording, cores: Cores) -> int:
    """Among how many a step can be shared, so that each has enough to do."""
    batch = recording.train[0].outputs[0].rows
    work = sum(op.work for op in recording.train) * max(batch, LEAST_BATCH) // batch
    return max(1, min(cores.most, sharing.MOST_THREADS, work // THREAD_WORK))


@lru_cache(maxsize=64)
def _lanes_pay_from(recording: Recording) -> float:
    """The fewest runs for which one vector of lanes is faster than lone runs, by a rough count of cycles."""
    if any(op.window for op in recording.train):  # Their kernels have channels in the lanes.
        return np.inf
    views = {view.base for op in recording.train for view in op.inputs + op.outputs}
    floats = sum(view.rows * view.cols for view in views)
    most = ROW_SUM_ARENA_FLOATS if any(op.kind == "row_sums" for op in recording.train) else LANE_ARENA_FLOATS
    # A lone run skips zeros in larger matrices, which hides 0 * inf where lanes would not.
    if floats > most or any(view.rows * view.cols > SMALL_MATRIX for view in views):
        return np.inf
    together = sum(op.work + CALL_CYCLES for op in recording.train)
    alone = sum(op.work / op.outputs[0].cols * divide_up(op.outputs[0].cols, LANES) for op in recording.train)
    alone += CALL_CYCLES * len(recording.train)
    return together / alone


class CpuEngine(Engine):
    """`cells` is (groups, floats): a group is a lone run, or 16 runs interleaved float by float."""

    work_at_once = 1 << 32

    def __init__(self, recording: Recording, runs: int, cores: Cores | None = None) -> None:
        cores = cores or Cores(numba.config.NUMBA_NUM_THREADS)
        super().__init__(recording, runs, cores)
        groups = divide_up(runs, LANES)
        self.width = LANES if runs / groups > _lanes_pay_from(recording) else 1
        self.threads = _threads(recording, cores) if self.width == 1 else 1
        plans = [*self._plans(evaluates=False), *self._plans(evaluates=True)]
        self.layout = plans[0].layout
        groups, size = divide_up(runs, self.width), max(plan.size for plan in plans)
        memory = np.zeros(groups * size + LANES, np.float32)
        address = memory.ctypes.data // memory.itemsize  # In floats.
        first = round_up(address, LANES) - address
        self.cells = memory[first : first + groups * size].reshape(groups, size)
        self.arena = self.cells.reshape(groups, -1, self.width).swapaxes(1, 2)

    def _plans(self, evaluates: bool, form: Form = Form.FLOATS) -> tuple[Plan, Plan]:
        """For one thread, and for as many as may share the step. Those for other forms need no more room."""
        alone, shared = (_plan(self.recording, evaluates, self.width > 1, own, form) for own in (1, self.threads))
        return alone, shared

    @staticmethod
    def evaluation_batch(sizes: Sequence[int]) -> int:
        small = all(a * b <= CACHED_MATRIX for a, b in pairwise(sizes))
        return 32 if small or sum(sizes) > MANY_UNITS else 192

    @classmethod
    def stack_size(cls, recording: Recording) -> int:
        return LANES if _lanes_pay_from(recording) < LANES else 1

    def read(self, view: View) -> np.ndarray:
        return super().read(view).reshape(-1, *view.shape)[: self.runs]

    def write(self, view: View, values: float | np.ndarray) -> None:
        if isinstance(values, np.ndarray) and values.ndim == 3:  # Spare lanes repeat the last run.
            runs = np.minimum(np.arange(len(self.cells) * self.width), self.runs - 1)
            values = values[runs].reshape(-1, self.width, *view.shape)
        super().write(view, values)

    def draw(self, keys: np.ndarray, first: int, count: int, bound: int) -> np.ndarray:
        out = np.empty((len(keys), count), np.int32)
        entry(feed.draw, feed.DRAW)(keys.ctypes.data, len(keys), first, count, bound, out.ctypes.data)
        return out

    def bind(self, step: Step, x: np.ndarray, labels: np.ndarray) -> Replay:
        evaluates = step is self.recording.evaluate
        if self.width == 1 and (levels := pixels.as_bytes(x)) is not None:
            return _Bound(self, step, self._plans(evaluates, Form.BYTES), levels, labels)
        return _Bound(self, step, self._plans(evaluates), x, labels)

    def bind_evaluation(self, x: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> Replay:
        may_pack = self.width == 1 and packing.reader_of_rows(_fused(self.recording, True))
        if not (may_pack and is_sparse(x, packing.MOST_NONZEROS)):
            return super().bind_evaluation(x, labels, batches)
        packed, plans = packing.packed(x, batches), self._plans(evaluates=True, form=Form.PACKED)
        return _Bound(self, self.recording.evaluate, plans, packed.first_bands, labels, *packed)


class _Bound:
    """A step's plans with their arenas and rows. It holds them, so that their addresses stay good."""

    def __init__(self, engine: CpuEngine, step: Step, plans: tuple[Plan, Plan], *rows: np.ndarray) -> None:
        """The first two of `rows` are the features and the labels."""
        self.alone, self.shared = plans
        self.cores, self.runs, self.held = engine.cores, engine.runs, (engine.cells, rows)
        self.spell = max(1, SPELL_WORK // (engine.runs * sum(op.work for op in step)))
        self.entry, self.feed = entry(feed.replay, feed.REPLAY), np.zeros(feed.WORDS, np.int64)
        self.feed[[feed.ROWS, feed.LABELS]] = [array.ctypes.data for array in rows[:2]]
        arenas = engine.cells.ctypes.data, engine.cells.strides[0]
        self.stack = *arenas, self.feed.ctypes.data, engine.runs, engine.width

    def _replay(self, plan: Plan, picks: np.ndarray, first: int, steps: int) -> None:
        pickers, length, batch = picks.shape
        start = picks.ctypes.data + first * picks.strides[1]
        run_step = length * batch if pickers > 1 else 0
        self.entry(*plan.extent, *self.stack, start, run_step, steps, batch)

    def __call__(self, picks: np.ndarray) -> None:
        """Where steps can be shared, it looks again after each short spell whether that is possible and pays."""
        assert picks.dtype == np.int32 and picks.flags.c_contiguous
        length = picks.shape[1]
        if self.shared.threads == 1 or self.cores is None:
            self._replay(self.alone, picks, 0, length)
            return
        first = 0
        while first < length:
            steps, threads = min(self.spell, length - first), min(self.cores.each, self.shared.threads)
            if threads == 1:
                self._replay(self.alone, picks, first, steps)
            else:
                steps = self._raced(picks, first, steps, threads)
            first += steps

    def _raced(self, picks: np.ndarray, first: int, steps: int, threads: int) -> int:
        """Takes up to that many steps, alone or on that many threads, and returns how many."""
        race = _race(self.shared, threads)
        if race.is_retrial:
            steps = min(steps, divide_up(self.spell, RETRIAL_CUT))
        helped, began = race.wants_helpers, time.perf_counter()
        if helped:
            replay = partial(self._replay, self.shared, picks, first, steps)
            crew.with_helpers(replay, self.feed, threads - 1, self.shared.threads)
        else:
            self._replay(self.alone, picks, first, steps)
        race.note(helped, time.perf_counter() - began, steps * self.runs)
        return steps
