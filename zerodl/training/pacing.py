"""What stands between the gradient and any optimizer: the rate's factors at this step, and clipping.

Their numbers are state, which each run of a stack sets for itself.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence

import numpy as np

from zerodl.backends.operands import Operand
from zerodl.backends.ops import Buffer, Ops
from zerodl.layers import Layer, Parameter
from zerodl.layers.counting import StepCounter
from zerodl.schedules import Schedule
from zerodl.specs.pieces import name_of
from zerodl.specs.settings import defaults

TINY_NORM = 1e-6  # Added to the gradient's length, as in PyTorch.


class Pace:
    """Follows a `schedule` over `steps` steps, of which the share `warmup` comes first and rises to 1 in a line.
    Each of `rate_kinds` has a factor of its own on top."""

    def __init__(self, schedule: Schedule | None, rate_kinds: Sequence[str], ops: Ops) -> None:
        self.schedule, self.ops = schedule, ops
        self.rates = {kind: ops.buffer((1, 1), 1) for kind in rate_kinds}
        if schedule:
            self.counter, self.steps, self.warmup = StepCounter(ops), ops.buffer((1, 1), 0), ops.buffer((1, 1), 0)
            self.settings = {name: ops.buffer((1, 1), 0) for name in defaults(schedule)}

    def _scheduled(self, schedule: Schedule) -> Buffer:
        def factor(step: Operand, steps: Operand, warmup: Operand, *settings: Operand) -> Operand:
            warm_steps = np.floor(warmup * steps + 0.5)
            progress = np.clip((step - 1 - warm_steps) / np.maximum(steps - warm_steps, 1), 0, 1)
            scheduled = schedule(progress, **dict(zip(self.settings, settings, strict=True)))
            return scheduled * np.minimum(step / np.maximum(warm_steps, 1), 1)

        factor.__name__ = name_of(schedule)
        step = self.counter.advance(out=self.ops.buffer((1, 1)))
        return self.ops.map(factor, step, self.steps, self.warmup, *self.settings.values(), out=self.ops.buffer((1, 1)))

    def factors(self, kinds: Iterable[str]) -> dict[str, Buffer]:
        """Go on by one step. Gives the rate's factor for those of `kinds` that have one."""
        if self.schedule is None:
            return self.rates
        factors = dict.fromkeys(kinds, self._scheduled(self.schedule))
        for kind, rate in self.rates.items():
            factors[kind] = self.ops.map(operator.mul, factors[kind], rate, out=self.ops.buffer((1, 1)))
        return factors


def _shrink(limit: Operand, total: Operand) -> Operand:
    return np.minimum(limit / (np.sqrt(total) + TINY_NORM), 1)


class Clipping(Layer):
    """Shortens the gradient of all parameters together to a length of at most `limit`."""

    def __init__(self, ops: Ops) -> None:
        super().__init__(ops)
        self.limit = ops.buffer((1, 1), 0)

    def _squares_by_column(self, gradient: Buffer) -> Buffer:
        rows, cols = gradient.shape
        squares = self.ops.map(np.square, gradient, out=self.ops.buffer((rows, cols)))
        return self.column_sums(squares, self.ops.buffer((1, cols))) if rows > 1 else squares

    def shrink(self, parameters: Iterable[Parameter]) -> Buffer:
        """The factor that every gradient is to be multiplied by."""
        parts = [self._squares_by_column(parameter.gradient) for parameter in parameters]
        squares = self.join(parts, self.ops.buffer((1, sum(part.shape[1] for part in parts))))
        total = self.ops.row_sums(squares, self.ops.buffer((1, 1)))
        return self.ops.map(_shrink, self.limit, total, out=self.ops.buffer((1, 1)))
