"""Holding back Python's search for cycles, which otherwise takes a fifth of a short sweep.

Importing libraries makes about a million objects and frees next to none, and each search walks through them all.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 1_000_000
FEW_FROZEN = 1000  # Some versions of Python start with a few hundred.


def _age_all_objects() -> None:
    """Make them the oldest generation, which spares the two searches that would move them there."""
    if gc.get_freeze_count() < FEW_FROZEN:  # What the program has frozen itself stays so.
        gc.freeze()
        gc.unfreeze()


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Calls may nest or overlap: only the one that raised the threshold puts it back. At 0, collecting is off."""
    before, modules = gc.get_threshold(), len(sys.modules)
    raises = 0 < before[0] < OBJECTS_BETWEEN_COLLECTIONS
    if raises:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if raises:
            if len(sys.modules) > modules:
                _age_all_objects()
            gc.set_threshold(*before)
