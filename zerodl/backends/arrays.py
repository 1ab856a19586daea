"""`compile=false`: each op of the tape is an array call. The reference for the compiled backends."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from zerodl.backends.cores import Cores
from zerodl.backends.engine import Engine, Replay
from zerodl.backends.layout import Layout
from zerodl.backends.operands import DeviceArray
from zerodl.backends.ops import Immediate
from zerodl.backends.tape import Op, Recording, Step

MOST_RUNS = 64  # In a stack.
CACHED_FLOATS = 1 << 18  # About what the second-level cache holds.


def _choice(pooled: tuple[DeviceArray, ...]) -> DeviceArray | None:
    return pooled[1] if len(pooled) > 1 else None


class ArrayEngine(Engine):
    picks_at_once = 1 << 20
    step_overhead = 1 << 16

    def __init__(self, recording: Recording, runs: int, cores: Cores | None = None) -> None:
        super().__init__(recording, runs)
        self.ops = Immediate(xp=self.xp)
        self.layout = Layout(recording.state, recording.train + recording.evaluate, pitch=int)
        self.arena = self.xp.zeros((runs, self.layout.size), np.float32)

    @classmethod
    def stack_size(cls, recording: Recording) -> int:
        """Enough to share the cost of a call, but no more than stay in the cache."""
        return max(1, min(MOST_RUNS, CACHED_FLOATS // Layout((), recording.train, pitch=int).size))

    def upload(self, array: np.ndarray) -> DeviceArray:
        return array

    def bind(self, step: Step, x: np.ndarray, labels: np.ndarray) -> Replay:
        gather, *rest = step
        calls = [self._call(op) for op in rest]
        batch, batch_labels = map(self.read, gather.outputs)
        x, labels = self.upload(x), self.upload(labels)

        def replay(picks: DeviceArray) -> None:
            truth = self.xp.where(picks[..., None] < 0, -1, labels[picks])
            with np.errstate(all="ignore"):  # A diverging run is a result, not a warning.
                for now in range(picks.shape[1]):
                    batch[...], batch_labels[...] = x[picks[:, now]], truth[:, now]
                    for call in calls:
                        call()

        return replay

    def _call(self, op: Op) -> Callable[[], object]:
        inputs, outputs = (tuple(map(self.read, views)) for views in (op.inputs, op.outputs))
        if op.formula:
            return partial(self.ops.map, op.formula, *inputs, out=outputs if len(outputs) > 1 else outputs[0])
        if op.kind == "columns":
            return partial(self.ops.columns, inputs, op.spans, *outputs)
        if op.window and op.kind == "pool":
            return partial(self.ops.pool, inputs[0], op.window, outputs[0], _choice(outputs))
        if op.window and op.kind == "unpool":
            return partial(self.ops.unpool, inputs[0], _choice(inputs), op.window, outputs[0])
        if op.window:
            return partial(getattr(self.ops, op.kind), *inputs, op.window, *outputs)
        return partial(getattr(self.ops, op.kind), *inputs, *outputs)
