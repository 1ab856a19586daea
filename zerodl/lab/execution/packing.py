"""One finished run as bytes: facts in JSON, then its history's arrays and its weights, each under its name."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from zerodl.training.history import History

Layout = list[tuple[str, str, list[int]]]  # Each array's name, type and shape, in the order of their bytes.
HISTORY_FIELDS = ("epochs", "steps", "seconds", "diverged", "weights_epoch")
LONG_HISTORY = 1 << 16  # Bytes. Shorter ones are not worth the time that compressing takes.


class Stored(NamedTuple):
    history: History
    stack_size: int
    weights: dict[str, np.ndarray]


def _joined(arrays: Mapping[str, np.ndarray]) -> tuple[Layout, bytes]:
    layout = [(name, array.dtype.str, list(array.shape)) for name, array in arrays.items()]
    return layout, b"".join(np.ascontiguousarray(array).data for array in arrays.values())


def _parted(layout: Layout, content: bytes, at: int = 0) -> tuple[dict[str, np.ndarray], int]:
    """The arrays from byte `at` on, and where they end."""
    arrays = {}
    for name, dtype, shape in layout:
        arrays[name] = np.frombuffer(content, dtype, math.prod(shape), at).reshape(shape)
        at += arrays[name].nbytes
    return arrays, at


def pack(run: Stored) -> tuple[bytes, bytes]:
    """The facts, and the content that they describe."""
    (curves, curve_bytes), (sums, sum_bytes) = _joined(run.history), _joined(run.history.sums)
    weights, weight_bytes = _joined(run.weights)
    measured = curve_bytes + sum_bytes
    compressed = len(measured) > LONG_HISTORY
    facts = {
        "history": {name: getattr(run.history, name) for name in HISTORY_FIELDS},
        "stack_size": run.stack_size,
        "layouts": [weights, curves, sums],
        "compressed": compressed,
    }
    content = weight_bytes + (zlib.compress(measured, 1) if compressed else measured)
    return json.dumps(facts, separators=(",", ":")).encode(), content


def unpack(facts_text: bytes, content: bytes) -> Stored:
    facts = json.loads(facts_text)
    weight_layout, curve_layout, sum_layout = facts["layouts"]
    weights, end = _parted(weight_layout, content)
    measured = zlib.decompress(content[end:]) if facts["compressed"] else content[end:]
    curves, end = _parted(curve_layout, measured)
    history = History(_parted(sum_layout, measured, end)[0], **facts["history"])
    history.update(curves)
    return Stored(history, facts["stack_size"], weights)
