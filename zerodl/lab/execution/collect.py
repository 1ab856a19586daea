"""Gathering a sweep's outcomes, and the facts about it, into `Results`."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from zerodl import Architecture, Rows
from zerodl.initializers import Initializer
from zerodl.lab.execution import provenance
from zerodl.lab.execution.job import Outcome
from zerodl.lab.execution.plan import Plan, Planned
from zerodl.lab.results import Results
from zerodl.networks import diagnostics
from zerodl.training.epochs import HELD_OUT, METRICS
from zerodl.training.sampling import epoch_steps
from zerodl.training.stack import GROUPS

MOST_DIAGNOSED, DIAGNOSED_SEEDS = 40, 3


def _about(planned: Planned) -> dict[str, Any]:
    data = planned.dataset
    rows = {"train": len(data.train), "val": len(data.validation or ()), "test": len(data.test or ())}
    steps = epoch_steps(len(data.train), planned.task.recipe.batch_size)
    return {"summary": data.summary, "data_hash": data.fingerprint, "rows": rows, "epoch_steps": steps}


def _diagnose(plan: Plan, outcomes: dict[int, Outcome]) -> dict[int, dict[str, Any]]:
    """The layers at initialization, once for each network, if initializer, activation or depth is swept."""
    depths = {len(planned.task.recipe.architecture.sizes) for planned in plan.configs}
    if len(depths) == 1 and not {key.split(".")[0] for key in plan.grid.axes} & {"init", "activation"}:
        return {}
    starts: dict[tuple[Architecture, Initializer, Rows], tuple[int, list[int]]] = {}
    for at, planned in enumerate(plan.configs):
        architecture = replace(planned.task.recipe.architecture, dropout=0.0)
        # Only seeds that trained: with any other, the user's initializer might raise or crash again.
        seeds = [seed for seed, number in plan.numbers(at).items() if number in outcomes and outcomes[number].history]
        if seeds and len(architecture.sizes) > 2:
            starts.setdefault((architecture, planned.run.init, planned.dataset.train), (at, seeds[:DIAGNOSED_SEEDS]))
    chosen = list(starts.items())[:: -(-len(starts) // MOST_DIAGNOSED) or 1]
    return {at: diagnostics.at_start(*start, seeds) for start, (at, seeds) in chosen}


def collect(plan: Plan, outcomes: dict[int, Outcome], reused: set[int], command: str) -> Results:
    grid, count = plan.grid, len(plan.configs) * len(plan.grid.seeds)
    about, errors, rows = list(map(_about, plan.configs)), {"": 0}, []
    for at, layers in _diagnose(plan, outcomes).items():
        about[at]["layers"] = layers
    curves, groups = [np.zeros((0, len(METRICS)))], [np.zeros((0, len(HELD_OUT), GROUPS), np.float32)]
    for number in range(count):
        planned, seed = plan.identify(number)
        outcome = outcomes.pop(number, None) or Outcome(number, error=planned.skipped or "")
        history, error = outcome.history, errors.setdefault(outcome.error, len(errors))
        status = ("diverged" if history.diverged else "ok") if history else "skipped" if planned.skipped else "failed"
        steps, seconds, epochs = (history.steps, history.seconds, len(history.curves)) if history else (0, np.nan, 0)
        rows.append(
            (
                number // len(grid.seeds),
                seed,
                status,
                error,
                steps,
                seconds,
                outcome.stack_size,
                number in reused,
                epochs,
            )
        )
        if history:
            curves.append(history.curves)
            groups.append(history.groups)
    keys = sorted(planned.key for planned in plan.configs)
    used_gpu = not grid.options["cluster"] and any(p.task.on_gpu and not p.skipped for p in plan.configs)
    facts = {key: grid.options[key] for key in ("question", "metric", "timing")} | {
        "name": grid.name,
        "command": command,
        "configuration": grid.request.as_yaml(),
        "axes": grid.axes,
        "errors": list(errors),
        "runs": hashlib.sha256(repr((keys, grid.seeds, grid.options["timing"])).encode()).hexdigest(),
        "provenance": provenance.describe(used_gpu),
    }
    columns = map(np.array, zip(*rows, strict=True))
    return Results(facts, grid.configs, about, *columns, np.concatenate(curves), np.concatenate(groups))  # type: ignore[call-arg]
