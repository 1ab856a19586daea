"""MNIST-1D (Greydanus and Kobak, Apache-2.0), made by its authors' generator and then kept in the user's cache."""

from __future__ import annotations

import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from zerodl.data.sheet import Request, Sheet, matrix_sheet

# What each set changes in the generator's settings. All have 4,000 training rows.
SETS: dict[str, dict[str, float]] = {
    "mnist1d": {},
    "mnist1d_shuffled": {"shuffle_seq": True},
    "mnist1d_16k": {"num_samples": 16_000, "train_split": 0.25},
}
ARRAYS = ("x", "y", "x_test", "y_test")


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """The generator seeds Python's and NumPy's global ones, which the caller may be using."""
    pythons, numpys = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)  # noqa: NPY002


def _generated(name: str) -> dict[str, np.ndarray]:
    from mnist1d.data import get_dataset_args, make_dataset

    settings = get_dataset_args()
    vars(settings).update(SETS[name])
    with _global_generators_kept():
        made = make_dataset(settings)
    return {part: np.ascontiguousarray(made[part]) for part in ARRAYS}


def _arrays(name: str) -> dict[str, np.ndarray]:
    """Generating takes seconds, far longer than most sweeps on it. A cache that cannot be used is passed over."""
    from platformdirs import user_cache_path

    path = user_cache_path("zerodl") / f"{name}-{version('mnist1d')}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as kept:
        return {part: kept[part] for part in ARRAYS}
    arrays: dict[str, Any] = _generated(name)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.savez(file, **arrays)
        os.replace(file.name, path)
    return arrays


def read_sequences(name: str, request: Request) -> list[Sheet]:
    """The training rows and the test rows."""
    arrays = _arrays(name)
    sheets = [matrix_sheet(Path(name), arrays[f"x{part}"], arrays[f"y{part}"], request) for part in ("", "_test")]
    return [replace(sheet, is_ready=True) for sheet in sheets]
