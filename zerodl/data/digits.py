"""Noisy 5 x 5 images of the digits 1, 2 and 3, as in tky823's article."""

import numpy as np

from zerodl.data.rows import Rows

GLYPHS = ("11 01 01 01 01", "111 001 111 100 111", "111 001 111 001 111")
SIDE = 5


def digits(count: int = 10_000, seed: int = 0) -> Rows:
    """Class and horizontal position are uniform. Ink is N(0.8, 0.2²) clipped to [0, 1]; the rest is 0."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(GLYPHS), size=count)
    images = np.zeros((count, SIDE, SIDE), np.float32)
    for label, text in enumerate(GLYPHS):
        glyph = np.array([[int(pixel) for pixel in line] for line in text.split()])
        members = np.flatnonzero(labels == label)
        lefts = rng.integers(SIDE - glyph.shape[1] + 1, size=len(members))
        for left in set(lefts.tolist()):
            images[members[lefts == left], :, left : left + glyph.shape[1]] = glyph
    images *= rng.normal(0.8, 0.2, images.shape).clip(0, 1)
    return Rows(images.reshape(count, -1), labels)
