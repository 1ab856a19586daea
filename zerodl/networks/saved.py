"""A trained network with its preprocessing, in one NPZ file that loads without pickle."""

from __future__ import annotations

import json
import os
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from zerodl import activations
from zerodl.backends.formulas import Formula, evaluate, trace
from zerodl.checks.errors import InputError
from zerodl.data import Dataset
from zerodl.data.encoding.encoder import Encoder, from_format_1
from zerodl.data.new_rows import read_new, typed_classes
from zerodl.data.readers import npz
from zerodl.data.source import Data
from zerodl.networks.model import Architecture
from zerodl.networks.network import Network

FORMAT = 2


def save_model(
    path: Path, architecture: Architecture, weights: Mapping[str, np.ndarray], dataset: Dataset, about: Any = None
) -> None:
    """A user's own activation is stored as its traced steps, so predicting runs none of their code."""
    names = {activation: name for name, activation in activations.BUILT_IN.items()}
    activation = names.get(architecture.activation) or asdict(trace(architecture.activation.value, 1))
    network = {key: getattr(architecture, key) for key in ("sizes", "bias", "batch_norm")} | {"activation": activation}
    encoder_facts, encoder_arrays = dataset.encoder.stored()
    facts = {"format": FORMAT, "about": about, "network": network, "classes": dataset.classes, "encoder": encoder_facts}
    arrays: dict[str, Any] = {"facts": json.dumps(facts), **weights, **encoder_arrays}
    np.savez(path, **arrays)


@dataclass(frozen=True)
class SavedModel:
    network: Network
    encoder: Encoder
    classes: list[str]
    about: Any  # The settings and seed of the run.

    def _probabilities(self, rows: Data, encoding: str | None, note: Callable[[str], Any]) -> np.ndarray:
        new = read_new(self.encoder, rows, encoding)
        for text in new.notes:
            note(text)
        return self.network.predict(new.x)

    def predict(self, rows: Data, encoding: str | None = None) -> np.ndarray:
        """The label of each row of a DataFrame, an array or a file, as the training data spelled it."""
        return typed_classes(self.encoder, self.classes)[self._probabilities(rows, encoding, _warn).argmax(1)]

    def predict_proba(self, rows: Data, encoding: str | None = None) -> np.ndarray:
        """Each row's probability for each of `classes`. Here and in `predict`, unfamiliar rows give a warning."""
        return self._probabilities(rows, encoding, _warn)

    def predict_file(
        self, path: str | os.PathLike[str], note: Callable[[str], Any] = lambda text: None, encoding: str | None = None
    ) -> np.ndarray:
        """As `predict_proba`, but it is `note` that hears of anything left out or unlike the training rows."""
        return self._probabilities(path, encoding, note)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=4)


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A model's facts and arrays, in the terms of the present format."""
    with ZipFile(path) as archive:
        members = archive.namelist()
        loaded = npz.load(Path(path), archive, members)
    arrays = {member.removesuffix(".npy"): array for member, array in zip(members, loaded, strict=True)}
    facts = json.loads(arrays["facts"].item())
    if facts["format"] > FORMAT:
        raise InputError(f"{path} has format {facts['format']}, but this zerodl reads up to {FORMAT}; upgrade zerodl")
    if facts["format"] == 1:
        facts["encoder"], encoder_arrays = from_format_1(facts, arrays)
        arrays |= encoder_arrays
    return facts, arrays


def load_model(path: str | os.PathLike[str]) -> SavedModel:
    try:
        facts, arrays = _read(path)
        encoder = Encoder.restored(facts["encoder"], arrays)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a saved zerodl model: {error}") from None
    options = facts["network"]
    if not isinstance(options["activation"], str):
        formula = Formula(**options["activation"])
        options["activation"] = activations.Activation(lambda x: evaluate(formula, x)[0], _no_slope)
    network = Network(**options, init="zero")
    for name, array in network.weights.items():
        array[...] = arrays[name]
    return SavedModel(network, encoder, facts["classes"], facts["about"])


def _no_slope(x: Any, y: Any) -> Any:
    raise InputError("a saved model with your own activation can predict, but not train")
