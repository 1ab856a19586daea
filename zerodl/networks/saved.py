"""A trained network with its preprocessing, or the average of several, in one NPZ file that loads without pickle."""

from __future__ import annotations

import json
import os
import warnings
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from zerodl.backends.layout import divide_up
from zerodl.checks.dynamic import Json
from zerodl.checks.errors import InputError
from zerodl.data import Dataset
from zerodl.data.encoding.encoder import Encoder, from_format_1
from zerodl.data.new_rows import read_new, typed_classes
from zerodl.data.readers import npz
from zerodl.data.readers.formats import within_memory
from zerodl.data.sheet import Sheet
from zerodl.data.source import Data
from zerodl.networks import compiled, storing
from zerodl.networks.architecture import Architecture
from zerodl.networks.calibration import Calibration
from zerodl.networks.network import Network

FORMAT = 2
ENCODED_AT_ONCE = 1 << 22  # Floats. One-hot columns can make rows many times larger than they were read.


class Member(NamedTuple):
    """One run's network, and the preprocessing that was fitted on its training rows."""

    network: Network
    encoder: Encoder

    def outputs(self, x: np.ndarray, compile: bool = False) -> np.ndarray:
        """For encoded rows: each class's probability, or each target in its own units."""
        outputs = self.network.predict(x, compile)
        return self.encoder.targets.in_own_units(outputs) if self.encoder.targets else outputs

    def with_weights(self, weights: Mapping[str, np.ndarray], encoder: Encoder | None = None) -> Member:
        return Member(_network(self.network.architecture, weights), encoder or self.encoder)


@dataclass(frozen=True)
class SavedModel:
    """It averages its `members`, which share an architecture. `description` is that architecture as a file holds it,
    or None if there is a `problem` with storing it.
    """

    members: tuple[Member, ...]
    classes: list[str]
    about: Json  # The settings and seed of the run.
    description: dict[str, Json] | None = None
    problem: str | None = None
    calibration: Calibration | None = None

    @classmethod
    def of(
        cls, architecture: Architecture, weights: Mapping[str, np.ndarray], dataset: Dataset, about: Json = None
    ) -> SavedModel:
        """It predicts as its file would, and so does not change with the variables that the user's functions read."""
        try:
            description, problem = storing.described(architecture), None
            architecture = storing.rebuilt(description)
        except Exception as error:  # Tracing runs the user's code on stand-ins, which it may not be written for.
            description, problem = None, str(error)
        member = Member(_network(architecture, weights), dataset.encoder)
        return cls((member,), dataset.classes, about, description, problem)

    @property
    def network(self) -> Network:
        """The first member's."""
        return self.members[0].network

    @property
    def encoder(self) -> Encoder:
        """The first member's. All have the same columns."""
        return self.members[0].encoder

    @property
    def encoders(self) -> list[Encoder]:
        return [member.encoder for member in self.members]

    def save(self, path: str | os.PathLike[str]) -> None:
        if self.description is None:
            raise InputError(f"this model cannot be saved: {self.problem}")
        encoders, arrays = [], dict[str, Json]()
        for number, (network, encoder) in enumerate(self.members):
            encoder_facts, encoder_arrays = encoder.stored()
            encoders.append(encoder_facts)
            arrays |= {_prefix(number) + name: own for name, own in {**encoder_arrays, **network.weights}.items()}
        facts = {"format": FORMAT, "about": self.about, "network": self.description, "classes": self.classes}
        facts |= {"encoder": encoders[0], "more_encoders": encoders[1:]}
        facts |= {"calibration": self.calibration and asdict(self.calibration)}
        with open(path, "wb") as file:
            np.savez(file, facts=json.dumps(facts), **arrays)

    def in_float64(self) -> SavedModel:
        """In NumPy's float32, the last digit of a row's prediction depends on where the row stands among the others."""
        members = [
            Member(_network(own.architecture, own.weights, np.float64), encoder) for own, encoder in self.members
        ]
        return replace(self, members=tuple(members))

    def calibrated(self, outputs: np.ndarray) -> np.ndarray:
        return self.calibration(outputs) if self.calibration else outputs

    def compiles(self, rows: int) -> bool:
        """Whether so many rows go through the compiled kernels."""
        return compiled.pays(self.members[0].network.architecture, rows * len(self.members))

    def outputs(self, sheet: Sheet) -> np.ndarray:
        """Each row's probability for each class, or its targets in their own units."""
        compile, at_once = self.compiles(len(sheet)), divide_up(ENCODED_AT_ONCE, self.encoder.width)

        def from_row(first: int) -> np.ndarray:
            rows = np.arange(first, min(first + at_once, len(sheet)))
            each = [member.outputs(member.encoder.encode(sheet, rows), compile) for member in self.members]
            return self.calibrated(np.mean(each, axis=0))

        firsts = range(0, len(sheet), at_once)
        with within_memory(sheet.path):
            if not compile:  # NumPy's products have threads of their own.
                return np.concatenate([from_row(first) for first in firsts])
            with ThreadPoolExecutor(compiled.cores()) as threads:
                return np.concatenate(list(threads.map(from_row, firsts)))

    def _outputs_for(self, rows: Data, encoding: str | None, note: Callable[[str], object]) -> np.ndarray:
        new = read_new(self.encoders, rows, encoding)
        for text in new.notes:
            note(text)
        return self.outputs(new.sheet)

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
        self,
        path: str | os.PathLike[str],
        note: Callable[[str], object] = lambda text: None,
        encoding: str | None = None,
    ) -> np.ndarray:
        """The file's `outputs`. `note` hears of anything left out or unlike the training rows."""
        return self._outputs_for(path, encoding, note)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=4)


def _prefix(member: int) -> str:
    """Of the names of a member's arrays."""
    return f"member{member + 1}/" if member else ""


def _network(architecture: Architecture, arrays: Mapping[str, np.ndarray], dtype: type = np.float32) -> Network:
    network = Network(architecture, init="zero", dtype=dtype)
    network.weights = {name: arrays[name] for name in network.weights}
    return network


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Json], dict[str, np.ndarray]]:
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
        architecture, members = storing.rebuilt(facts["network"]), []
        for number, encoder in enumerate([facts["encoder"], *facts.get("more_encoders", ())]):
            prefix = _prefix(number)
            own = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
            members.append(Member(_network(architecture, own), Encoder.restored(encoder, own)))
        calibration = Calibration(**facts["calibration"]) if facts.get("calibration") else None
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a saved zerodl model: {error}") from None
    return SavedModel(tuple(members), facts["classes"], facts["about"], facts["network"], calibration=calibration)
