"""Which training rows each step sees. It depends on the run's seed alone, on every device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zerodl.backends.engine import Engine
from zerodl.backends.layout import divide_up
from zerodl.backends.operands import DeviceArray
from zerodl.networks.model import ROW_ORDER, stream_keys


def epoch_steps(rows: int, batch: int) -> int:
    return divide_up(rows, batch)


class Sampler:
    def __init__(self, kind: str, engine: Engine, seeds: Sequence[int], rows: int, batch: int) -> None:
        self.engine, self.xp, self.rows, self.batch = engine, engine.xp, rows, batch
        self.keys = self.xp.asarray(np.concatenate([stream_keys(seed, ROW_ORDER) for seed in seeds]))
        self.kind = kind
        self._shuffled_epoch, self._order = -1, self.xp.zeros(0)

    def picks(self, first: int, steps: int) -> DeviceArray:
        """Row numbers (runs, steps, batch) from step `first` on. The steps must lie within one epoch."""
        return getattr(self, f"_{self.kind}")(first, steps).reshape(len(self.keys), steps, self.batch)

    def _replacement(self, first: int, steps: int) -> DeviceArray:
        return self.engine.draw(self.keys, first * self.batch, steps * self.batch, self.rows)

    def _window(self, first: int, steps: int) -> DeviceArray:
        """Neighbouring rows from a random start. A batch larger than the data goes round it again."""
        starts = self.engine.draw(self.keys, first, steps, max(self.rows - self.batch, 0) + 1)
        return starts[:, :, None] + self.xp.arange(self.batch, dtype=np.int32) % self.rows

    def _fixed(self, first: int, steps: int) -> DeviceArray:
        """The rows in their order, in every epoch and for every seed. The last batch is filled up from the start."""
        start = first % epoch_steps(self.rows, self.batch) * self.batch
        order = (self.xp.arange(start, start + steps * self.batch) % self.rows).astype(np.int32)
        return self.xp.tile(order, (len(self.keys), 1))

    def _shuffle(self, first: int, steps: int) -> DeviceArray:
        """A new order of all rows in each epoch. Its last batch is filled up from the order's start."""
        xp, length = self.xp, epoch_steps(self.rows, self.batch)
        epoch, step = divmod(first, length)
        if epoch != self._shuffled_epoch:
            ranks = self.engine.draw(self.keys, epoch * self.rows, self.rows, 1 << 31).astype(np.int64)
            order = (xp.sort(ranks << 32 | xp.arange(self.rows)) & 0xFFFFFFFF).astype(np.int32)
            self._shuffled_epoch = epoch
            self._order = xp.take(order, xp.arange(length * self.batch) % self.rows, axis=1)
        return xp.ascontiguousarray(self._order[:, step * self.batch : (step + steps) * self.batch])
