"""A network's forward pass on the compiled CPU engine, which on many rows is several times faster than NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from zerodl.backends import Backend
from zerodl.backends.fusion import optimize
from zerodl.backends.layout import round_up
from zerodl.backends.ops import first_content
from zerodl.backends.tape import Recording, Tape, View
from zerodl.checks.errors import InputError
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import Model

BATCH = 192
WORTH_LOADING = 1 << 27  # Floats of all rows' layers and patches, which take NumPy about as long as Numba's import.


def pays(architecture: Architecture, rows: int) -> bool:
    """A user's own functions may be written for NumPy alone, and their layers may do what no kernel does."""
    if architecture.has_own_code or rows * (architecture.row_floats - architecture.inputs) < WORTH_LOADING:
        return False
    try:
        optimize(_recorded(architecture)[0].evaluate)  # This traces each formula for compiling.
    except InputError:
        return False
    return True


def cores() -> int:
    """How many threads the library may keep busy."""
    import numba

    return numba.config.NUMBA_NUM_THREADS


@lru_cache(maxsize=16)
def _recorded(architecture: Architecture) -> tuple[Recording, Model, View]:
    tape = Tape()
    model = Model(architecture, tape)
    x, scores = tape.buffer((BATCH, architecture.inputs)), tape.buffer((BATCH, architecture.outputs), 0)
    tape.gather(x, tape.buffer((BATCH, 1)))
    tape.map(np.positive, model.forward(x, training=False), out=scores)
    step = tape.cut()
    return Recording(tuple(view for view in tape.views if view.fill is not None), step, step), model, scores


def scores(architecture: Architecture, weights: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """For float32 rows. No row's result depends on the others, or on its place among them."""
    recording, model, outputs = _recorded(architecture)
    engine = Backend().engine()(recording, 1)
    for view in recording.state:
        engine.write(view, first_content(view.shape, view.fill or 0))
    for name, view in model.weights.items():
        engine.write(view, weights[name][None])
    replay = engine.bind(recording.evaluate, x, np.zeros((len(x), 1), np.float32))
    picks = np.arange(round_up(len(x), BATCH), dtype=np.int32).clip(max=len(x) - 1)
    found, of_batch = np.empty((len(picks), architecture.outputs), np.float32), engine.read(outputs)[0]
    for first in range(0, len(x), BATCH):
        replay(picks[None, None, first : first + BATCH])
        found[first : first + BATCH] = of_batch
    return found[: len(x)]
