"""`sweep.json` and `results.npz`. Reports are drawn from these alone; the CSV files are exports that users may edit.

The archive has an array for each field of the runs, and for each metric `curves/NAME` and `sums/NAME`, with all
runs' epochs or checkpoints end to end.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from zerodl.checks.dynamic import Json
from zerodl.checks.errors import InputError
from zerodl.data.rows import BLOCKS
from zerodl.lab.results import format1, score
from zerodl.lab.results.records import DataFacts, Facts, Provenance, Results, RunResult, SavedRun, Status, Tuning
from zerodl.networks.diagnostics import Diagnosis
from zerodl.training.history import History, checkpoint_of

FORMAT = 2
MANIFEST, ARRAYS = "sweep.json", "results.npz"
RUN_FIELDS = ("config", "seed", "searching", "status", "stack_size", "reused", "keep_best", "epoch_steps")
HISTORY_FIELDS = ("epochs", "steps", "seconds", "diverged", "weights_epoch")
NO_HISTORY = History({}, epochs=0, steps=0, seconds=np.nan, diverged=False, weights_epoch=0)
LONG_RUN = 1000  # Epochs. The curves of such runs are most of the archive, and shrink to half.


def _end_to_end(histories: list[History]) -> dict[str, np.ndarray]:
    trained, arrays = [history for history in histories if history.epochs], {}
    for name in dict.fromkeys(name for history in trained for name in history):
        arrays[f"curves/{name}"] = np.concatenate([history[name] for history in trained])
    for name in dict.fromkeys(name for history in trained for name in history.sums):
        parts = [history.sums[name] if name in history.sums else _blank_sums(history) for history in trained]
        arrays[f"sums/{name}"] = np.concatenate(parts)
    return arrays


def _blank_sums(history: History) -> np.ndarray:
    return np.zeros((checkpoint_of(history.epochs) + 1, BLOCKS), np.float32)


def write(results: Results, folder: Path) -> None:
    runs = results.runs
    errors = {error: at for at, error in enumerate(dict.fromkeys(run.error for run in runs))}
    data = {own: at for at, own in enumerate(results.data)}
    manifest = {
        "zerodl_format": FORMAT,
        "facts": asdict(results.facts),
        "configs": results.configs,
        "data": list(map(vars, data)),
        "tunings": list(map(vars, results.tunings)),
        "diagnoses": {at: vars(diagnosis) for at, diagnosis in results.diagnoses.items()},
        "errors": list(errors),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest), "utf-8")
    histories = [run.history or NO_HISTORY for run in runs]
    arrays: dict[str, Any] = {name: [getattr(run, name) for run in runs] for name in RUN_FIELDS}
    arrays |= {name: [getattr(history, name) for history in histories] for name in HISTORY_FIELDS}
    arrays |= {"error": [errors[run.error] for run in runs], "data": [data[run.data] for run in runs]}
    save = np.savez_compressed if max(arrays["epochs"]) >= LONG_RUN else np.savez
    arrays |= _end_to_end(histories)
    save(folder / ARRAYS, **arrays)


def read_manifest(folder: Path) -> dict[str, Json]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        version = manifest["zerodl_format"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a sweep's folder: it has no {MANIFEST} of ours") from None
    if version > FORMAT:
        raise InputError(f"{folder} has format {version}, but this zerodl reads up to {FORMAT}; upgrade zerodl")
    return manifest


def _section(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _records(arrays: Mapping[str, np.ndarray], fields: tuple[str, ...]) -> list[dict[str, Json]]:
    rows = zip(*(arrays[name].tolist() for name in fields), strict=True)
    return [dict(zip(fields, row, strict=True)) for row in rows]


def _histories(arrays: Mapping[str, np.ndarray]) -> list[History | None]:
    curves, sums = _section(arrays, "curves/"), _section(arrays, "sums/")
    histories: list[History | None] = []
    epoch = checkpoint = 0
    for fields in _records(arrays, HISTORY_FIELDS):
        history = History({}, **fields)
        if history.epochs:
            checkpoints = checkpoint_of(history.epochs) + 1
            history.update({name: array[epoch : epoch + history.epochs] for name, array in curves.items()})
            history.sums.update({name: array[checkpoint : checkpoint + checkpoints] for name, array in sums.items()})
            epoch, checkpoint = epoch + history.epochs, checkpoint + checkpoints
        histories.append(history if history.epochs else None)
    return histories


def _assemble(manifest: dict[str, Json], arrays: Mapping[str, np.ndarray]) -> Results:
    stored = manifest["facts"]
    model, scored, provenance = stored.pop("model"), stored.pop("score", None), stored.pop("provenance")
    facts = Facts(**stored, model=model and SavedRun(**model), provenance=Provenance(**provenance))
    facts.score = scored and score.restored(scored)
    data, runs = [DataFacts(**own) for own in manifest["data"]], []
    for fields, history in zip(_records(arrays, (*RUN_FIELDS, "error", "data")), _histories(arrays), strict=True):
        fields.update(status=Status(fields["status"]), error=manifest["errors"][fields["error"]])
        fields.update(data=data[fields["data"]])
        runs.append(RunResult(**fields, history=history))
    tunings = [Tuning(**own) for own in manifest["tunings"]]
    diagnoses = {int(at): Diagnosis(**own) for at, own in manifest["diagnoses"].items()}
    return Results(facts, manifest["configs"], runs, tunings, diagnoses)


def read(folder: Path) -> Results:
    try:
        manifest = read_manifest(folder)
    except InputError as error:
        inside = [str(path.parent) for path in sorted(folder.glob(f"[!.]*/{MANIFEST}"))[:5]]
        raise InputError(f"{error}; try {', '.join(inside)}" if inside else error) from None
    try:
        with (folder / ARRAYS).open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        if manifest["zerodl_format"] == 1:
            manifest, arrays = format1.upgraded(manifest, arrays)
        return replace(_assemble(manifest, arrays), folder=str(folder))
    except (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{folder}'s results are missing or damaged ({error}); repeat the sweep's command") from None
