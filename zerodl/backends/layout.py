"""Where each view lives in a run's arena, one flat block of floats."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from zerodl.backends.operands import DeviceArray
from zerodl.backends.tape import Op, View

FLOAT_BYTES = 4


class Place(NamedTuple):
    """Element (i, j) is at `at + i * down + j * right`."""

    at: int
    rows: int
    cols: int
    down: int
    right: int


class Layout:
    """State comes first, so that all steps of a recording share it; one step's buffers follow."""

    def __init__(self, state: Iterable[View], ops: Iterable[Op], pitch: Callable[[int], int]) -> None:
        self.places: dict[View, Place] = {}
        self.size, self.pitch = 0, pitch
        self._add(state)
        self.state_size = self.size
        self._add(view.base for op in ops for view in op.outputs + op.inputs)

    def _add(self, views: Iterable[View]) -> None:
        for view in views:
            if view not in self.places:
                self.places[view] = Place(self.size, view.rows, view.cols, self.pitch(view.cols), 1)
                self.size += view.rows * self.pitch(view.cols)

    def __getitem__(self, view: View) -> Place:
        at, rows, cols, down, right = place = self.places[view.base]
        return Place(at, cols, rows, right, down) if view.flipped else place

    def window(self, arena: DeviceArray, view: View) -> DeviceArray:
        """`view` in every run of `arena` (..., size), as (..., rows, cols), without a copy."""
        at, rows, cols, down, _ = self.places[view.base]
        block = arena[..., at : at + rows * down].reshape(*arena.shape[:-1], rows, down)[..., :cols]
        return block.swapaxes(-1, -2) if view.flipped else block

    def windows(self, arena: DeviceArray, views: Sequence[View]) -> DeviceArray:
        """Views of one shape that were allocated in turn, as (..., len(views), rows, cols), without a copy."""
        at, rows, cols, down, _ = self.places[views[0]]
        assert self.end_of(views) == at + len(views) * rows * down
        return arena[..., at : self.end_of(views)].reshape(*arena.shape[:-1], len(views), rows, down)[..., :cols]

    def end_of(self, views: Iterable[View]) -> int:
        """Where the last of these views ends."""
        places = [self.places[view] for view in views]
        return max(place.at + place.rows * place.down for place in places)


def divide_up(count: int, size: int) -> int:
    """How many parts of `size` it takes to hold `count`."""
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    return divide_up(count, multiple) * multiple
