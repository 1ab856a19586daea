"""Labelled rows, checked once so that compiled code can trust them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from zerodl.checks.errors import InputError
from zerodl.specs.metrics import CLASSIFICATION, REGRESSION

BLOCKS = 32
MOST_CLASSES = 1 << 24  # A step keeps labels as float32, which holds every whole number up to this.


def as_features(x: ArrayLike, dtype: type = np.float32, name: str = "x") -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            array: np.ndarray = np.ascontiguousarray(x, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from None
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} must have shape (rows, columns) and not be empty, but has shape {array.shape}")
    if not np.isfinite([array.min(), array.max()]).all():
        row = np.flatnonzero(~np.isfinite(array).all(1))[0]
        raise InputError(f"row {row} of {name} has a missing or infinite value")
    return array


def as_labels(labels: ArrayLike, rows: int) -> np.ndarray:
    array = np.asarray(labels)
    if array.shape != (rows,):
        raise InputError(f"labels must have shape ({rows},), one class number per row, but have shape {array.shape}")
    if array.dtype.kind not in "biuf" or not ((array >= 0) & (array < MOST_CLASSES) & (array == np.floor(array))).all():
        raise InputError("labels must be class numbers from 0; np.unique(labels, return_inverse=True) makes them")
    return np.ascontiguousarray(array, np.int32)


def as_targets(targets: ArrayLike, rows: int) -> np.ndarray:
    array = np.asarray(targets)
    array = as_features(array[:, None] if array.ndim == 1 else array, name="targets")
    if len(array) != rows:
        raise InputError(f"targets must have {rows} rows, as x does, but have {len(array)}")
    return array


def _as_scales(scales: ArrayLike, targets: int) -> np.ndarray:
    array = np.asarray(scales)
    fits = array.dtype.kind in "iuf" and array.shape in ((), (targets,))
    if not fits or not (np.isfinite(array) & (array > 0)).all():
        raise InputError(f"scales must be finite numbers above 0, one for each target, of which there are {targets}")
    return np.full(targets, array, float)


@dataclass(frozen=True, eq=False)
class Rows:
    """`x` is finite float32 (rows, features); `labels` is int32 (rows,), from 0.

    For regression, `labels` holds float32 targets (rows, T), and `scales` (T,) says how much 1 is in each target's own
    units. Metrics come out in those units.

    Evaluation sums its scores over `BLOCKS` blocks of rows, which shows how much a score owes to the choice of rows.
    `blocks` gives each row's block. Without it, row i is in block i % BLOCKS.
    """

    x: np.ndarray
    labels: np.ndarray
    blocks: np.ndarray | None = None
    scales: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "x", as_features(self.x))
        if self.scales is None:
            object.__setattr__(self, "labels", as_labels(self.labels, len(self.x)))
        else:
            object.__setattr__(self, "labels", as_targets(self.labels, len(self.x)))
            object.__setattr__(self, "scales", _as_scales(self.scales, self.labels.shape[1]))

    @classmethod
    def of_targets(cls, x: ArrayLike, targets: ArrayLike, scales: ArrayLike = 1.0) -> Rows:
        """Rows for regression. A single target may be given flat."""
        return cls(x, targets, scales=scales)  # type: ignore[arg-type]  # They become arrays when they are checked.

    @property
    def task(self) -> str:
        return CLASSIFICATION if self.scales is None else REGRESSION

    def every(self, step: int) -> Rows:
        """Evenly spaced rows."""
        return replace(self, x=self.x[::step], labels=self.labels[::step], blocks=None)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def block_of_each(self) -> np.ndarray:
        return np.arange(len(self)) % BLOCKS if self.blocks is None else self.blocks

    def check_fits(self, features: int, outputs: int, task: str) -> None:
        if self.x.shape[1] != features:
            raise InputError(f"x has {self.x.shape[1]} features, but the network takes {features}")
        if self.task != task:
            raise InputError(f"the rows are for {self.task}, but the network's loss is for {task}")
        if task == REGRESSION and self.labels.shape[1] != outputs:
            raise InputError(f"the targets have {self.labels.shape[1]} columns, but the network gives {outputs}")
        if task == CLASSIFICATION and self.labels.max() >= outputs:
            raise InputError(f"label {self.labels.max()} is too large for a network with {outputs} classes")
