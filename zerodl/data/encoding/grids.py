"""Whether a row's numbers are an image or a sequence, and which of its axes holds the channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zerodl.data.sheet import Sheet
from zerodl.specs.shapes import Shape

WIDE = 25  # Columns.
MOST_COLOURS = 4
LONG = 4  # A side this many times as long as the other is time, and the other holds its channels.


class Look(NamedTuple):
    """Whether the columns are `pixels`, or at least `alike` in their ranges."""

    pixels: bool
    alike: bool


class Grid(NamedTuple):
    """`shape` has the channels last, as a network gets them, even if the data has its `channels_first`."""

    shape: Shape
    channels_first: bool = False

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    def channels_last(self, rows: np.ndarray) -> np.ndarray:
        if not self.channels_first:
            return rows
        return rows.reshape(len(rows), self.shape[-1], -1).swapaxes(1, 2).reshape(rows.shape)

    def by_channel(self, rows: np.ndarray) -> np.ndarray:
        """A row for each pixel, and a column for each channel."""
        return self.channels_last(rows).reshape(-1, self.shape[-1])

    def by_column(self, for_each_channel: np.ndarray) -> np.ndarray:
        pixels = math.prod(self.shape[:-1])
        return np.repeat(for_each_channel, pixels) if self.channels_first else np.tile(for_each_channel, pixels)


def _of_one_axis(width: int, are_pixels: bool) -> Grid:
    side = math.isqrt(width)
    return Grid((side, side, 1) if are_pixels and side * side == width else (width, 1))


def _of_two_axes(first: int, second: int, look: Look) -> Grid:
    """An image without channels, or a sequence with them."""
    short, long = sorted((first, second))
    is_compact = short == long or short > max(MOST_COLOURS, long / LONG)
    if (look.alike and is_compact) or (look.pixels and short > MOST_COLOURS):
        return Grid((first, second, 1))
    channels_first = first < second and not is_compact
    return Grid((second, first), True) if channels_first else Grid((first, second))


def _of_three_axes(first: int, second: int, third: int) -> Grid:
    if first <= MOST_COLOURS < third or (first != second and second == third > MOST_COLOURS):
        height, width, channels, channels_first = second, third, first, True
    else:
        height, width, channels, channels_first = first, second, third, False
    is_sequence = 1 in (height, width)
    return Grid((height * width, channels) if is_sequence else (height, width, channels), channels_first)


def _of_axes(axes: Sequence[int], look: Look) -> Grid | None:
    if len(axes) == 1:
        return _of_one_axis(axes[0], look.pixels)
    if len(axes) == 2:
        return _of_two_axes(axes[0], axes[1], look)
    return _of_three_axes(*axes) if len(axes) == 3 else None


def grid_of(sheet: Sheet, look: Look) -> Grid | None:
    """A table counts only if it is wide and holds numbers alone, since most tables' columns have no order."""
    schema = sheet.schema
    if schema.texts or schema.dates or (schema.columns and schema.width < WIDE):
        return None
    return _of_axes(schema.axes or [schema.width], look)
