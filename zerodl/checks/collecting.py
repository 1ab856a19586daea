"""Holding back Python's search for cycles, which otherwise takes a fifth of a short sweep.

Importing libraries makes about a million objects and frees next to none, and each search walks through them all.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Calls may nest or overlap: only the one that raised the threshold puts it back. At 0, collecting is off."""
    before = gc.get_threshold()
    raises = 0 < before[0] < OBJECTS_BETWEEN_COLLECTIONS
    if raises:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if raises:
            gc.set_threshold(*before)
