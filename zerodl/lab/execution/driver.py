"""One sweep from start to end."""

from __future__ import annotations

import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.lab.config.grid import Grid
from zerodl.lab.config.schema import show
from zerodl.lab.execution import folder, local
from zerodl.lab.execution.collect import collect
from zerodl.lab.execution.job import Outcome, prepare_process
from zerodl.lab.execution.plan import Plan
from zerodl.lab.execution.progress import progress
from zerodl.lab.execution.store import Store
from zerodl.lab.results import Results

MOST_LISTED = 200


def _stored(plan: Plan, store: Store) -> dict[int, Outcome]:
    found: dict[int, Outcome] = {}
    for at, planned in enumerate(plan.configs):
        if not (planned.skipped or plan.grid.options["rerun"] or plan.grid.options["timing"]):
            found |= {outcome.number: outcome for outcome in store.find(planned.key, plan.numbers(at))}
    return found


def _announce(plan: Plan, stored: int, missing: int) -> None:
    grid, dry = plan.grid, plan.grid.options["dry_run"]
    configs, seeds = len(grid.configs), len(grid.seeds)
    for reason, count in Counter(planned.skipped for planned in plan.configs if planned.skipped).items():
        print(f"Skipping {count * seeds:,} runs: {reason}")
    for config in grid.configs[:MOST_LISTED] if dry and grid.axes else ():
        print(" ", *(f"{key}={show(config[key])}" for key in grid.axes if config.get(key) is not None))
    if dry and configs > MOST_LISTED:
        print(f"  and {configs - MOST_LISTED:,} more")
    shape = f"{configs:,} configuration{'s' * (configs > 1)} x {seeds:,} seed{'s' * (seeds > 1)}"
    print(
        f"{configs * seeds:,} runs ({shape}): {stored:,} {'already stored' if dry else 'reused'}, {missing:,} to train."
    )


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
            from zerodl.lab.execution import cluster

            cluster.run(plan, missing, finish)
        else:
            local.run(plan, missing, finish)


def _publish(target: Path, plan: Plan, results: Results, store: Store) -> None:
    from zerodl.lab.execution.models import save_models
    from zerodl.lab.reporting import page, tables, terminal
    from zerodl.lab.reporting.ranking import rank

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
    if target.parent.is_file():
        raise InputError(f"out={target.parent} is a file; it must be a folder")
    folder.owner(target)
    plan = Plan(grid)
    for summary in dict.fromkeys(planned.dataset.summary for planned in plan.configs):
        print(summary)
    if not dry:
        target.parent.mkdir(parents=True, exist_ok=True)
    with closing(Store(target.parent, create=not dry)) as store:
        outcomes, count = _stored(plan, store), len(plan.configs) * len(grid.seeds)
        missing = [n for n in range(count) if n not in outcomes and not plan.identify(n)[0].skipped]
        _announce(plan, len(outcomes), len(missing))
        if dry:
            return None
        reused = set(outcomes)
        if missing:
            _train(plan, missing, store, outcomes)
        results = collect(plan, outcomes, reused, command)
        _publish(target, plan, results, store)
    return results
