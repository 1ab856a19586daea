"""A sweep's results in memory, and in its folder as `sweep.json` and `results.npz`.

Reports are drawn from those two files alone. The CSV files are exports, which users may edit.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.lab.config.grid import Config, varying
from zerodl.lab.config.schema import show

FORMAT = 1
MANIFEST, ARRAYS = "sweep.json", "results.npz"


@dataclass
class Results:
    """`facts` describes the sweep. `about` has, for each configuration, its data's sizes and summary.

    Arrays from `config` to `epochs` have an entry for each run. `curves` and `groups` are those of
    `zerodl.History`, with all runs' epochs end to end.
    """

    facts: dict[str, Any]
    configs: list[Config]
    about: list[dict[str, Any]]
    config: np.ndarray
    seed: np.ndarray
    status: np.ndarray
    error: np.ndarray  # Positions in facts["errors"].
    steps: np.ndarray
    seconds: np.ndarray
    stack_size: np.ndarray
    reused: np.ndarray
    epochs: np.ndarray
    curves: np.ndarray
    groups: np.ndarray

    @property
    def axes(self) -> list[str]:
        return self.facts["axes"]

    @cached_property
    def first_epoch(self) -> np.ndarray:
        """Where each run starts in `curves`."""
        return np.cumsum(self.epochs) - self.epochs

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each configuration's runs."""
        return np.split(np.arange(len(self.config)), np.searchsorted(self.config, range(1, len(self.configs))))

    def value(self, at: int, key: str) -> Any:
        """A configuration's value as tables show it: a single width is a number, a list is text."""
        value = self.configs[at].get(key)
        if key == "hidden" and value is not None and len(value) == 1:
            return value[0]
        return show(value) if isinstance(value, list | tuple) else value

    def label(self, at: int, keys: Sequence[str] | None = None) -> str:
        """A configuration in a few words. Names such as "he" stand alone; numbers and flags get their key."""
        values = {key: self.value(at, key) for key in (self.axes if keys is None else keys)}
        bare = ("init", "optimizer", "activation", "mode", "device", "engine", "sweep")
        parts = [show(v) if key in bare else f"{key}={show(v)}" for key, v in values.items() if v is not None]
        return ", ".join(parts) or (", ".join(f"{key}=null" for key in values) if values else self.facts["name"])

    def write(self, folder: Path) -> None:
        manifest = {"zerodl_format": FORMAT, "facts": self.facts, "configs": self.configs, "about": self.about}
        (folder / MANIFEST).write_text(json.dumps(manifest), "utf-8")
        np.savez(folder / ARRAYS, **{name: getattr(self, name) for name in ARRAY_NAMES})


ARRAY_NAMES = [field.name for field in fields(Results)][3:]


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        version = manifest["zerodl_format"]
    except (OSError, ValueError, KeyError, TypeError):
        inside = ", ".join(str(path.parent) for path in sorted(folder.glob(f"[!.]*/{MANIFEST}"))[:5])
        raise InputError(
            f"{folder} is not a sweep's folder: it has no {MANIFEST} of ours" + f"; try {inside}" * bool(inside)
        ) from None
    if version > FORMAT:
        raise InputError(f"{folder} has format {version}, but this zerodl reads up to {FORMAT}; upgrade zerodl")
    return manifest


def read(folder: Path) -> Results:
    manifest = read_manifest(folder)
    try:
        with (folder / ARRAYS).open("rb") as file, np.load(file) as arrays:
            return Results(
                manifest["facts"], manifest["configs"], manifest["about"], *(arrays[name] for name in ARRAY_NAMES)
            )
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"{folder / ARRAYS} is missing or damaged ({error}); repeat the sweep's command") from None


def read_all(folders: Sequence[str | os.PathLike[str]]) -> Results:
    """Several sweeps become one, with the folder as a further key, `sweep`."""
    paths = list(dict.fromkeys(map(Path, folders)))
    parts = [read(path) for path in paths]
    if len(parts) == 1:
        return parts[0]
    names = [path.resolve().name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    configs = [{"sweep": name} | config for name, part in zip(names, parts, strict=True) for config in part.configs]
    errors: list[str] = []
    offset = 0
    for part in parts:
        part.config, part.error = part.config + offset, part.error + len(errors)
        offset, errors = offset + len(part.configs), errors + part.facts["errors"]
    swept = {"sweep", *(key for part in parts for key in part.axes)}
    one_machine = all(
        part.facts["provenance"]["hardware"] == parts[0].facts["provenance"]["hardware"] for part in parts
    )
    facts = parts[0].facts | {
        "name": " and ".join(names),
        "question": None,
        "command": "\n".join(part.facts["command"] for part in parts),
        "axes": [key for key in varying(configs) if key in swept],
        "timing": one_machine and all(part.facts["timing"] for part in parts),
        "errors": errors,
        "model": None,
        "configuration": "\n".join(part.facts["configuration"] for part in parts),
    }
    arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ARRAY_NAMES)
    return Results(facts, configs, [about for part in parts for about in part.about], *arrays)
