"""The baselines as further contenders, with a run wherever a network has one."""

from __future__ import annotations

from zerodl.checks.dynamic import Setting
from zerodl.lab.config.naming import varying
from zerodl.lab.execution.baselines import Baseline
from zerodl.lab.execution.executor import Executor
from zerodl.lab.results.records import BASELINES, MODEL_KEY, NETWORK, Results
from zerodl.specs.config import DATA_KEYS, Spec
from zerodl.specs.metrics import METRICS, Measure


def _without_the_networks_keys(results: Results) -> list[dict[str, Setting]]:
    """Each configuration, less what a baseline has no part in. What remains are its rows and its condition."""
    differing = varying(results.configs)
    if "optimizer" in differing:  # Tables then show the rate too.
        differing.append("lr")
    blanks = dict.fromkeys(key for key in differing if key not in (*DATA_KEYS, *results.facts.conditions))
    return [config | blanks for config in results.configs]


def add_baselines(results: Results, specs: list[Spec], executor: Executor) -> None:
    """Their configurations and runs follow all others. `specs` are those of the results' runs."""
    shared = _without_the_networks_keys(results)
    contests: dict[str, tuple[dict[str, Setting], dict[int, Spec]]] = {}
    for spec, run in zip(specs, results.runs, strict=True):
        if not spec.searching:
            config = shared[run.config]
            contests.setdefault(repr(config), (config, {}))[1].setdefault(spec.seed, spec)
    results.configs[:] = [{MODEL_KEY: NETWORK} | config for config in results.configs]
    by_loss = METRICS[results.facts.metric].measure is Measure.LOSS
    runs: list[tuple[Baseline, int, int]] = []
    for config, by_seed in contests.values():
        for name in BASELINES:
            for seed, spec in by_seed.items():
                planned = executor.planner.resolve(spec)
                baseline = Baseline(name, planned.data, config["class_weight"], planned.task.budget.balanced, by_loss)
                runs.append((baseline, len(results.configs), seed))
            results.configs.append({MODEL_KEY: name} | config)
    executor.run_baselines(baseline for baseline, _, _ in runs)
    results.runs += [executor.baseline_result(*run) for run in runs]
