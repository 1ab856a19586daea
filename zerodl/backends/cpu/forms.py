"""The forms in which a step may get its rows, and keeping those that take time to make."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import TypeVar, cast

import numpy as np

Made = TypeVar("Made")
_KEPT: dict[int, dict[Hashable, object]] = {}  # By the rows' `id`, for as long as they live.


class Form(Enum):
    FLOATS = auto()
    BYTES = auto()  # See `pixels`.
    PACKED = auto()  # See `packing`.


def cannot_change(x: np.ndarray) -> bool:
    """As a sweep's rows cannot."""
    return x.flags.owndata and not x.flags.writeable


def made_once(x: np.ndarray, name: Hashable, make: Callable[[], Made]) -> Made:
    """All stacks that read these rows share it, unless the rows can change."""
    if not cannot_change(x):
        return make()
    if id(x) not in _KEPT:
        weakref.finalize(x, _KEPT.pop, id(x), None)
    kept = _KEPT.setdefault(id(x), {})
    if name not in kept:
        kept[name] = make()
    return cast(Made, kept[name])
