"""Where a window's numbers lie, as arrays of offsets in floats. Images are padded, and `step` floats apart."""

from __future__ import annotations

import numpy as np

from zerodl.backends.layout import divide_up
from zerodl.backends.windows import Window


def nested(*levels: tuple[int, int]) -> np.ndarray:
    """The offsets that nested loops reach. Each level is a count and a step, the outermost first."""
    offsets = np.zeros(1, np.int64)
    for count, step in levels:
        offsets = np.add.outer(offsets, np.arange(count) * step).ravel()
    return offsets


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([first, second], axis=1)


def dealt(rows: np.ndarray, hands: int) -> np.ndarray:
    """The rows in an order that takes one from each of `hands` stretches in turn."""
    return rows[np.argsort(np.arange(len(rows)) % divide_up(len(rows), hands), kind="stable")]


def line_floats(window: Window) -> int:
    return window.padded[1] * window.channels


def corners(window: Window, images: int, step: int) -> np.ndarray:
    """The first number under the window, for each image and place."""
    (down, across), (stride_down, stride_across) = window.steps, window.stride
    return nested((images, step), (down, stride_down * line_floats(window)), (across, stride_across * window.channels))


def taps(window: Window) -> np.ndarray:
    """From a corner to each pixel under the window."""
    return nested((window.kernel[0], line_floats(window)), (window.kernel[1], window.channels))


def patch(window: Window) -> np.ndarray:
    """From a corner to each number under the window."""
    return nested((window.kernel[0], line_floats(window)), (window.kernel[1] * window.channels, 1))


def unfolded(window: Window, patch_step: int) -> np.ndarray:
    """Pairs of offsets, in one image as it is stored without padding, and in its patches."""
    (height, width), (top, left) = window.size, window.padding
    numbered = np.arange(window.width).reshape(height, width, -1)
    padded = np.pad(numbered, ((top, top), (left, left), (0, 0)), constant_values=-1).ravel()
    sources = padded[np.add.outer(corners(window, 1, 0), patch(window)).ravel()]
    return paired(sources, nested((window.places, patch_step), (window.patch, 1)))[sources >= 0]
