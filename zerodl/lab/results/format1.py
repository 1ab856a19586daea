"""Migration of a sweep's folder from format 1, which knew metrics by position and kept sums for every epoch."""

from __future__ import annotations

import numpy as np

from zerodl.checks.dynamic import Json
from zerodl.data.rows import BLOCKS
from zerodl.specs.config import DATA_KEYS
from zerodl.specs.metrics import Split
from zerodl.training.history import checkpoint_epochs

CURVES = (
    "train_loss",
    "train_accuracy",
    "val_loss",
    "val_accuracy",
    "test_loss",
    "test_accuracy",
    "full_train_accuracy",
)
SUMS = ("val_loss", "val_accuracy", "test_loss", "test_accuracy")
SPLITS = {"train": Split.TRAIN, "val": Split.VALIDATION, "test": Split.TEST}
ROW_KEYS = ("data", "test_data", "label", "validation")  # Equal values meant the same held-out rows.


def _data(config: dict[str, Json], about: dict[str, Json]) -> dict[str, Json]:
    sizes = {SPLITS[name].name: rows for name, rows in about["rows"].items() if rows}
    return {
        "summary": about["summary"],
        "data_hash": about["data_hash"],
        "identity": about["data_hash"],
        "held_out": repr([config[key] for key in ROW_KEYS]),
        "counts": {name: np.bincount(np.arange(n) % BLOCKS, minlength=BLOCKS).tolist() for name, n in sizes.items()},
    }


def upgraded(manifest: dict[str, Json], arrays: dict[str, np.ndarray]) -> tuple[dict[str, Json], dict[str, np.ndarray]]:
    """The same content, as format 2 holds it. The files stay as they are."""
    facts, configs, about = manifest["facts"], manifest["configs"], manifest["about"]
    axes, errors = facts.pop("axes"), facts.pop("errors")
    facts["compare"] = [key for key in axes if key not in DATA_KEYS]
    facts["conditions"] = [key for key in axes if key in DATA_KEYS]
    manifest = {
        "facts": facts,
        "configs": configs,
        "data": list(map(_data, configs, about)),
        "tunings": [],
        "diagnoses": {at: own["layers"] for at, own in enumerate(about) if "layers" in own},
        "errors": errors,
    }
    curves, sums, epochs = arrays.pop("curves"), arrays.pop("groups"), arrays["epochs"]
    starts = np.cumsum(epochs) - epochs
    kept = []
    for start, length in zip(starts, epochs, strict=True):
        if length:
            kept += [start + epoch - 1 for epoch in checkpoint_epochs(length)]
    never = np.zeros(len(epochs), bool)
    arrays |= {"searching": never, "keep_best": never, "diverged": arrays["status"] == "diverged"}
    arrays |= {"weights_epoch": epochs, "data": arrays["config"]}
    arrays["epoch_steps"] = np.array([own["epoch_steps"] for own in about])[arrays["config"]]
    arrays |= {f"curves/{name}": curves[:, at] for at, name in enumerate(CURVES)}
    arrays |= {f"sums/{name}": sums[kept, at] for at, name in enumerate(SUMS)}
    return manifest, arrays
