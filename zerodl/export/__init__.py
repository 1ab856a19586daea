"""A saved model as an ONNX file: its preprocessing, its recorded forward step, and its classes."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from zerodl.checks.errors import InputError

if TYPE_CHECKING:
    from onnx import ModelProto

    from zerodl.networks.saved import SavedModel


def as_onnx(model: SavedModel) -> tuple[ModelProto, list[str]]:
    """With a sentence for each treatment of columns that is left to the caller."""
    if find_spec("onnx") is None:
        raise InputError("exporting needs the onnx package; run: pip install onnx")
    from zerodl.export.model import converted

    return converted(model)


def export_onnx(model: SavedModel, path: str | os.PathLike[str]) -> list[str]:
    """Write the model to this file. Returns the sentences of `as_onnx`."""
    exported, notes = as_onnx(model)
    Path(path).write_bytes(exported.SerializeToString())
    return notes
