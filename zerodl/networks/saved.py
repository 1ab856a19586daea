"""A trained network with its preprocessing, in one NPZ file that loads without pickle."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from zerodl import activations
from zerodl.backends.formulas import Formula, evaluate, trace
from zerodl.checks.errors import InputError
from zerodl.data import Dataset
from zerodl.data.encoder import Encoder
from zerodl.data.formats import read_sheets
from zerodl.data.sheet import Request, Schema
from zerodl.networks.model import Architecture
from zerodl.networks.network import Network

FORMAT = 1
SCALING = ("fill", "center", "scale")


def save_model(
    path: Path, architecture: Architecture, weights: Mapping[str, np.ndarray], data: Dataset, about: Any = None
) -> None:
    """A user's own activation is stored as its traced steps, so predicting runs none of their code."""
    names = {activation: name for name, activation in activations.BUILT_IN.items()}
    activation = names.get(architecture.activation) or asdict(trace(architecture.activation.value, 1))
    encoder = data.encoder
    schema = replace(encoder.schema, texts=list(encoder.categories))
    network = {key: getattr(architecture, key) for key in ("sizes", "bias", "batch_norm")} | {"activation": activation}
    facts = {"format": FORMAT, "about": about, "network": network, "classes": data.classes}
    facts |= {"schema": asdict(schema), "categories": encoder.categories}
    arrays: dict[str, Any] = {"facts": json.dumps(facts), **weights, **{key: getattr(encoder, key) for key in SCALING}}
    np.savez(path, **arrays)


@dataclass(frozen=True)
class SavedModel:
    network: Network
    encoder: Encoder
    classes: list[str]
    about: Any  # The settings and seed of the run.

    def predict_file(self, path: str | os.PathLike[str], note: Callable[[str], Any] = lambda text: None) -> np.ndarray:
        """Each row's probability for each of `classes`. `note` hears of anything that was left out."""
        sheet = read_sheets(Path(path), Request(like=self.encoder.schema, labelled=False))[-1]
        for text in sheet.notes:
            note(text)
        return self.network.predict(self.encoder.encode(sheet, np.arange(len(sheet.numbers))))


def load_model(path: str | os.PathLike[str]) -> SavedModel:
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        facts = json.loads(arrays["facts"].item())
    except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile) as error:
        raise InputError(f"{path} is not a saved zerodl model: {error}") from None
    if facts["format"] > FORMAT:
        raise InputError(f"{path} has format {facts['format']}, but this zerodl reads up to {FORMAT}; upgrade zerodl")
    options = facts["network"]
    if not isinstance(options["activation"], str):
        formula = Formula(**options["activation"])
        options["activation"] = activations.Activation(lambda x: evaluate(formula, x)[0], _no_slope)
    network = Network(**options, init="zero")
    for name, array in network.weights.items():
        array[...] = arrays[name]
    encoder = Encoder(Schema(**facts["schema"]), arrays["fill"], arrays["center"], arrays["scale"], facts["categories"])
    return SavedModel(network, encoder, facts["classes"], facts["about"])


def _no_slope(x: Any, y: Any) -> Any:
    raise InputError("a saved model with your own activation can predict, but not train")
