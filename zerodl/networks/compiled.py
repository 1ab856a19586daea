"""A network's forward pass on the compiled CPU engine, which for convolutions is several times faster than NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from zerodl.backends import Backend
from zerodl.backends.ops import first_content
from zerodl.backends.tape import Recording, Tape, View
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import Model

BATCH = 192
WORTH_LOADING = 1 << 26  # Floats of all rows' layers and patches, which take NumPy about as long as Numba's import.


def pays(architecture: Architecture, rows: int) -> bool:
    """A user's own pieces may be written for NumPy alone."""
    has_patches = architecture.row_floats > sum(architecture.sizes)
    is_built_in = not (architecture.has_own_code or architecture.is_traced)
    return has_patches and is_built_in and rows * architecture.row_floats >= WORTH_LOADING


@lru_cache(maxsize=16)
def _recorded(architecture: Architecture) -> tuple[Recording, Model, View]:
    tape = Tape()
    model = Model(architecture, tape)
    x, scores = tape.buffer((BATCH, architecture.inputs)), tape.buffer((BATCH, architecture.outputs), 0)
    tape.gather(x, tape.buffer((BATCH, 1)))
    tape.map(np.positive, model.forward(x, training=False), out=scores)
    step = tape.cut()
    return Recording(tuple(view for view in tape.views if view.fill is not None), step, step), model, scores


def scores(
    architecture: Architecture, weights: Mapping[str, np.ndarray], x: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """A batch of the float32 rows at a time."""
    recording, model, outputs = _recorded(architecture)
    engine = Backend().engine()(recording, 1)
    for view in recording.state:
        engine.write(view, first_content(view.shape, view.fill or 0))
    for name, view in model.weights.items():
        engine.write(view, weights[name][None])
    replay = engine.bind(recording.evaluate, x, np.zeros((len(x), 1), np.float32))
    for first in range(0, len(x), BATCH):
        picks = np.minimum(np.arange(first, first + BATCH, dtype=np.int32), len(x) - 1)
        replay(picks[None, None])
        yield slice(first, first + BATCH), engine.read(outputs)[0, : len(x) - first].copy()
