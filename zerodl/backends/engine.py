"""What every backend offers: the arenas of a stack of runs, and a way to replay steps on them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from zerodl.backends import counter
from zerodl.backends.cores import Cores
from zerodl.backends.layout import Layout, divide_up
from zerodl.backends.operands import DeviceArray
from zerodl.backends.tape import Recording, Step, View

Replay = Callable[[DeviceArray], None]
"""Takes int32 row numbers (runs or 1, steps, batch) and runs one step for each. -1 is a filler row."""
MANY_UNITS = 1 << 14  # In all layers together. A larger network is evaluated in small batches, to bound its memory.
SAMPLE_ROWS = 64


def is_sparse(x: np.ndarray, share: float) -> bool:
    """Whether less than this `share` of the numbers are not zero, going by some evenly spaced rows."""
    sample = x[:: divide_up(len(x), SAMPLE_ROWS)]
    return bool(np.count_nonzero(sample) < share * sample.size)


class Engine(ABC):
    """Subclasses set `arena` (runs, size) and `layout`. Arrays are those of the module `xp`."""

    xp: ModuleType = np
    arena: DeviceArray
    layout: Layout
    # One replay does at most about this much, which bounds memory and lets Ctrl-C through.
    work_at_once = 1 << 30
    picks_at_once = 1 << 17
    step_overhead = 1 << 13  # What each op costs however small it is, in multiply-adds.

    def __init__(self, recording: Recording, runs: int, cores: Cores | None = None) -> None:
        """Only the compiled CPU engine uses several `cores`: by default, all."""
        self.recording, self.runs, self.cores = recording, runs, cores

    @staticmethod
    def evaluation_batch(sizes: Sequence[int]) -> int:
        """Rows per evaluation step, a multiple of 32, for layers of these widths."""
        return 512 if sum(sizes) < MANY_UNITS else 32

    @classmethod
    @abstractmethod
    def stack_size(cls, recording: Recording) -> int:
        """How many runs are worth training together."""

    @abstractmethod
    def bind(self, step: Step, x: np.ndarray, labels: np.ndarray) -> Replay:
        """Compile one of the recording's steps for these rows. Both arrays are float32, with a row for each.

        `labels` is as wide as the step's gather asks. A filler row has -1 in every column of it.
        """

    def bind_evaluation(self, x: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> Replay:
        """As `bind`, where each step will pick one of these `batches` (count, batch), and no row is in two of them."""
        return self.bind(self.recording.evaluate, x, labels)

    def read(self, view: View) -> DeviceArray:
        """State of all runs, (runs, rows, cols), on the device. It may or may not be a copy."""
        return self.layout.window(self.arena, view)

    def write(self, view: View, values: float | np.ndarray) -> None:
        """Set state from one number, or from a host array (runs, rows, cols)."""
        self.layout.window(self.arena, view)[...] = self.xp.asarray(values) if np.ndim(values) else values

    def draw(self, keys: DeviceArray, first: int, count: int, bound: int) -> DeviceArray:
        """`count` int32 numbers below `bound` for each key, from position `first` of its stream."""
        positions = self.xp.arange(first, first + count, dtype=np.uint64)
        return counter.draw(keys[:, None], positions, np.uint64(bound)).astype(np.int32)

    def to_host(self, array: DeviceArray) -> np.ndarray:
        return array

    def synchronize(self) -> None:  # noqa: B027 - only a GPU works ahead of Python
        """Wait until all work handed to the device is done."""
