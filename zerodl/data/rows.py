"""Labelled rows, checked once so that compiled code can trust them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from zerodl.checks.errors import InputError

BLOCKS = 32


def as_features(x: ArrayLike, dtype: type = np.float32) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            array: np.ndarray = np.ascontiguousarray(x, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold numbers only: {error}") from None
    if array.ndim != 2 or not array.size:
        raise InputError(f"x must have shape (rows, features) and not be empty, but has shape {array.shape}")
    if not np.isfinite([array.min(), array.max()]).all():
        row = np.flatnonzero(~np.isfinite(array).all(1))[0]
        raise InputError(f"row {row} of x has a missing or infinite value")
    return array


def as_labels(labels: ArrayLike, rows: int) -> np.ndarray:
    array = np.asarray(labels)
    if array.shape != (rows,):
        raise InputError(f"labels must have shape ({rows},), one class number per row, but have shape {array.shape}")
    if array.dtype.kind not in "biuf" or not ((array >= 0) & (array < 1 << 24) & (array == np.floor(array))).all():
        raise InputError("labels must be class numbers from 0; np.unique(labels, return_inverse=True) makes them")
    return np.ascontiguousarray(array, np.int32)


@dataclass(frozen=True, eq=False)
class Rows:
    """`x` is finite float32 (rows, features); `labels` is int32 (rows,), from 0.

    Evaluation sums its scores over `BLOCKS` blocks of rows, which shows how much a score owes to the choice of rows.
    `blocks` gives each row's block. Without it, row i is in block i % BLOCKS.
    """

    x: np.ndarray
    labels: np.ndarray
    blocks: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "x", as_features(self.x))
        object.__setattr__(self, "labels", as_labels(self.labels, len(self.x)))

    def __len__(self) -> int:
        return len(self.x)

    @property
    def block_of_each(self) -> np.ndarray:
        return np.arange(len(self)) % BLOCKS if self.blocks is None else self.blocks

    def check_fits(self, features: int, classes: int) -> None:
        if self.x.shape[1] != features:
            raise InputError(f"x has {self.x.shape[1]} features, but the network takes {features}")
        if self.labels.max() >= classes:
            raise InputError(f"label {self.labels.max()} is too large for a network with {classes} classes")
