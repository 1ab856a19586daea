"""Saving trained networks into a sweep's folder."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from zerodl.backends.tape import Tape
from zerodl.lab.config.grid import slug
from zerodl.lab.execution.plan import Plan
from zerodl.lab.execution.store import Store
from zerodl.lab.reporting.ranking import rank, scores
from zerodl.lab.results import Results
from zerodl.networks.model import Model
from zerodl.networks.saved import save_model

BEST = "model.npz"


def _save(path: Path, number: int, plan: Plan, results: Results, store: Store) -> dict[str, Any]:
    planned, seed = plan.identify(number)
    architecture, flat = planned.task.recipe.architecture, store.weights(planned.key, seed)
    shapes = {name: view.shape for name, view in Model(architecture, Tape()).weights.items()}
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    weights = {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
    at = results.config[number]
    about = {"label": results.label(at), "seed": seed, "config": results.configs[at]}
    save_model(path, architecture, weights, planned.dataset, about)
    return about


def save_models(folder: Path, plan: Plan, results: Results, store: Store) -> dict[str, Any] | None:
    """Save the best configuration's best run, and say which it is. The test rows never choose it."""
    sound = results.status == "ok"
    if plan.grid.options["save_model"] == "all":
        (folder / "models").mkdir()
        for number in np.flatnonzero(sound).tolist():
            planned, seed = plan.identify(number)
            name = slug(results.label(results.config[number]).replace("=", "-").replace(",", "_"))
            _save(folder / "models" / f"{name}_{planned.key[:8]}_seed-{seed}.npz", number, plan, results, store)
    if not sound.any():
        return None
    metric = "val_accuracy" if results.facts["metric"].endswith("accuracy") else "val_loss"
    if not all(about["rows"]["val"] for about in results.about):
        metric = "train_loss"
    best = next(entry.config for entry in rank(results, metric).entries if sound[results.members[entry.config]].any())
    members = results.members[best][sound[results.members[best]]]
    own = scores(results, metric)[0][members]
    number = int(members[own.argmax() if metric.endswith("accuracy") else own.argmin()])
    return _save(folder / BEST, number, plan, results, store) | {"metric": metric}
