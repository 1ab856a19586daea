"""A trained network with its preprocessing, in one NPZ file that loads without pickle."""

from __future__ import annotations

import json
import os
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.data import Dataset
from zerodl.data.encoding.encoder import Encoder, from_format_1
from zerodl.data.new_rows import read_new, typed_classes
from zerodl.data.readers import npz
from zerodl.data.source import Data
from zerodl.networks import storing
from zerodl.networks.architecture import Architecture
from zerodl.networks.network import Network

FORMAT = 2


@dataclass(frozen=True)
class SavedModel:
    """`description` is the network as a file holds it. It is None if there is a `problem` with storing it."""

    network: Network
    encoder: Encoder
    classes: list[str]
    about: Any  # The settings and seed of the run.
    description: dict[str, Any] | None = None
    problem: str | None = None

    @classmethod
    def of(
        cls, architecture: Architecture, weights: Mapping[str, np.ndarray], dataset: Dataset, about: Any = None
    ) -> SavedModel:
        """It predicts as its file would, and so does not change with the variables that the user's functions read."""
        try:
            description, problem = storing.described(architecture), None
            architecture = storing.rebuilt(description)
        except Exception as error:  # Tracing runs the user's code on stand-ins, which it may not be written for.
            description, problem = None, str(error)
        return cls(_network(architecture, weights), dataset.encoder, dataset.classes, about, description, problem)

    def save(self, path: str | os.PathLike[str]) -> None:
        if self.description is None:
            raise InputError(f"this model cannot be saved: {self.problem}")
        encoder, encoder_arrays = self.encoder.stored()
        facts = {"format": FORMAT, "about": self.about, "network": self.description, "classes": self.classes}
        arrays: dict[str, Any] = {"facts": json.dumps(facts | {"encoder": encoder}), **encoder_arrays}
        arrays.update(self.network.weights)
        with open(path, "wb") as file:
            np.savez(file, **arrays)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """For encoded rows: each class's probability, or each target in its own units."""
        outputs = self.network.predict(x)
        return self.encoder.targets.in_own_units(outputs) if self.encoder.targets else outputs

    def _outputs_for(self, rows: Data, encoding: str | None, note: Callable[[str], Any]) -> np.ndarray:
        new = read_new(self.encoder, rows, encoding)
        for text in new.notes:
            note(text)
        return self.outputs(new.x)

    def predict(self, rows: Data, encoding: str | None = None) -> np.ndarray:
        """The label of each row of a DataFrame, an array or a file, as the training data spelled it.

        In regression, a number for each row, or with several targets a row of numbers.
        """
        outputs = self._outputs_for(rows, encoding, _warn)
        if self.classes:
            return typed_classes(self.encoder, self.classes)[outputs.argmax(1)]
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_proba(self, rows: Data, encoding: str | None = None) -> np.ndarray:
        """Each row's probability for each of `classes`. Here and in `predict`, unfamiliar rows give a warning."""
        if not self.classes:
            raise InputError("this model estimates numbers, and has no probabilities; use predict")
        return self._outputs_for(rows, encoding, _warn)

    def predict_file(
        self, path: str | os.PathLike[str], note: Callable[[str], Any] = lambda text: None, encoding: str | None = None
    ) -> np.ndarray:
        """The file's `outputs`. `note` hears of anything left out or unlike the training rows."""
        return self._outputs_for(path, encoding, note)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=4)


def _network(architecture: Architecture, arrays: Mapping[str, np.ndarray]) -> Network:
    network = Network(architecture, init="zero")
    network.weights = {name: arrays[name] for name in network.weights}
    return network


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
        facts["network"] = storing.described(storing.from_format_1(facts["network"]))
        arrays |= encoder_arrays
    return facts, arrays


def load_model(path: str | os.PathLike[str]) -> SavedModel:
    try:
        facts, arrays = _read(path)
        encoder = Encoder.restored(facts["encoder"], arrays)
        network = _network(storing.rebuilt(facts["network"]), arrays)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a saved zerodl model: {error}") from None
    return SavedModel(network, encoder, facts["classes"], facts["about"], facts["network"])
