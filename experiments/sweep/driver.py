"""One sweep from start to end."""

from __future__ import annotations

import hashlib
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from experiments.config.grid import Grid
from experiments.config.schema import show
from experiments.results import Results
from experiments.sweep import folder, local, provenance
from experiments.sweep.job import Outcome, prepare_process
from experiments.sweep.plan import Plan
from experiments.sweep.progress import progress
from experiments.sweep.store import Store
from zerodl import diagnostics
from zerodl.sampling import epoch_steps
from zerodl.stack import GROUPS
from zerodl.training import HELD_OUT, METRICS

MOST_DIAGNOSED, DIAGNOSED_SEEDS, MOST_LISTED = 40, 3, 200


def _stored(plan: Plan, store: Store) -> dict[int, Outcome]:
    seeds, found = plan.grid.seeds, {}
    for at, planned in enumerate(plan.configs):
        if not (planned.skipped or plan.grid.options["rerun"] or plan.grid.options["timing"]):
            numbers = {seed: at * len(seeds) + place for place, seed in enumerate(seeds)}
            found |= {outcome.number: outcome for outcome in store.find(planned.key, numbers)}
    return found


def _train(plan: Plan, missing: list[int], store: Store, outcomes: dict[int, Outcome]) -> None:
    lock, no_weights = threading.Lock(), np.zeros(0, np.float32)
    with progress(len(missing)) as advance:

        def finish(done: list[Outcome]) -> None:
            with lock:
                runs = [plan.identify(outcome.number) for outcome in done]
                store.add((planned.key, seed, outcome) for (planned, seed), outcome in zip(runs, done, strict=True))
                outcomes.update((outcome.number, replace(outcome, weights=no_weights)) for outcome in done)
                advance(len(done))

        if plan.grid.options["cluster"]:
            from experiments.sweep import cluster

            cluster.run(plan, missing, finish)
        else:
            local.run(plan, missing, finish)


def _about(plan: Plan, outcomes: dict[int, Outcome]) -> list[dict[str, Any]]:
    """Each configuration's data, and its layers at initialization if the sweep is about those."""
    diagnose = {key.split(".")[0] for key in plan.grid.axes} & {"init", "activation", "depth"}
    diagnose = diagnose or {len(planned.task.recipe.architecture.sizes) for planned in plan.configs[1:]} - {
        len(plan.configs[0].task.recipe.architecture.sizes)
    }
    about, seen, count = [], set(), len(plan.grid.seeds)
    for at, planned in enumerate(plan.configs):
        dataset, recipe = planned.dataset, planned.task.recipe
        rows = {"train": len(dataset.train), "val": len(dataset.validation or ()), "test": len(dataset.test or ())}
        own: dict[str, Any] = {"summary": dataset.summary, "data_hash": dataset.fingerprint, "rows": rows}
        about.append(own | {"epoch_steps": epoch_steps(rows["train"], recipe.batch_size)})
        start = replace(recipe.architecture, dropout=0.0), planned.run.init, dataset
        if diagnose and start not in seen and len(seen) < MOST_DIAGNOSED and len(recipe.architecture.sizes) > 2:
            trained = [n for n in range(at * count, (at + 1) * count) if n in outcomes and outcomes[n].history]
            if trained:
                seen.add(start)
                seeds = [plan.identify(number)[1] for number in trained[:DIAGNOSED_SEEDS]]
                about[-1]["layers"] = diagnostics.at_start(*start[:2], dataset.train, seeds)
    return about


def _collect(plan: Plan, outcomes: dict[int, Outcome], reused: set[int], command: str) -> Results:
    grid, count = plan.grid, len(plan.configs) * len(plan.grid.seeds)
    about, errors, rows = _about(plan, outcomes), {"": 0}, []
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


def _publish(target: Path, plan: Plan, results: Results, store: Store) -> None:
    from experiments.reporting import page, tables, terminal
    from experiments.reporting.ranking import rank
    from experiments.sweep.models import save_models

    ranking = rank(results)
    with folder.publishing(target, results.facts["runs"]) as staging:
        results.facts["model"] = save_models(staging, plan, results, store)
        results.write(staging)
        tables.write(results, staging)
        command = "".join(f"# {line}\n" for line in results.facts["command"].splitlines())
        (staging / "config.yaml").write_text(results.facts["configuration"].replace("\n", f"\n{command}", 1), "utf-8")
        page.write(results, ranking, staging)
    terminal.summarize(results, ranking, target)


def run_sweep(grid: Grid, command: str) -> Results | None:
    """Train what the store lacks, then write the sweep's folder. A dry run returns None."""
    prepare_process()
    dry, target = grid.options["dry_run"], Path(grid.options["out"]).expanduser() / grid.name
    folder.owner(target)
    plan = Plan(grid)
    for summary in dict.fromkeys(planned.dataset.summary for planned in plan.configs):
        print(summary)
    if not dry:
        target.parent.mkdir(parents=True, exist_ok=True)
    with closing(Store(target.parent, create=not dry)) as store:
        outcomes, count = _stored(plan, store), len(plan.configs) * len(grid.seeds)
        missing = [n for n in range(count) if n not in outcomes and not plan.identify(n)[0].skipped]
        for reason in dict.fromkeys(planned.skipped for planned in plan.configs if planned.skipped):
            print(f"Skipping {sum(p.skipped == reason for p in plan.configs) * len(grid.seeds):,} runs: {reason}")
        for config in grid.configs[:MOST_LISTED] if dry and grid.axes else ():
            print("  " + " ".join(f"{key}={show(config[key])}" for key in grid.axes if config.get(key) is not None))
        if dry and len(grid.configs) > MOST_LISTED:
            print(f"  and {len(grid.configs) - MOST_LISTED:,} more")
        shape = f"{len(grid.configs):,} configuration{'s' * (len(grid.configs) > 1)} x {len(grid.seeds):,} seed{'s' * (len(grid.seeds) > 1)}"
        print(
            f"{count:,} runs ({shape}): {len(outcomes):,} {'already stored' if dry else 'reused'}, {len(missing):,} to train."
        )
        if dry:
            return None
        reused = set(outcomes)
        if missing:
            _train(plan, missing, store, outcomes)
        results = _collect(plan, outcomes, reused, command)
        _publish(target, plan, results, store)
    return results
