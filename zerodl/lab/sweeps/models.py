"""Which run becomes the sweep's model. The test rows never choose it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from zerodl.lab.answers.answer import Answer, scores
from zerodl.lab.answers.scores import Scored
from zerodl.lab.config.grid import slug
from zerodl.lab.execution.executor import Executor
from zerodl.lab.results.records import Results, RunResult, SavedRun, Status
from zerodl.lab.sweeps.conduct import Finished
from zerodl.networks.saved import SavedModel
from zerodl.specs.config import Spec
from zerodl.specs.metrics import METRICS, TRAIN_LOSS, Metric, Split, watched_for

NEARLY_ALL_ROWS = 0.95


def _choosing_metric(results: Results) -> Metric:
    return watched_for(METRICS[results.facts.metric]) if results.has(Split.VALIDATION) else TRAIN_LOSS


def _leader(answer: Answer, metric: Metric) -> Scored | None:
    """The best contender, among those that hold out the same rows as the first."""
    if metric is answer.metric:
        by_config = {standing.config: standing.scored for standing in answer.ranked}
    else:
        by_config = scores(answer.results, metric)
    sound = [own for _, own in sorted(by_config.items()) if own and not own.diverged.all()]
    comparable = [own for own in sound if own.runs[0].data.held_out == sound[0].runs[0].data.held_out]
    return min(comparable, key=lambda own: (own.cost, own.diverged.mean()), default=None)


def _run(leader: Scored) -> RunResult:
    """The best run. Across folds that would only be the easiest fold, so there it is the most typical one:
    the run whose own best epoch is nearest to the one that the other folds choose."""
    most_rows = max(run.data.rows(Split.TRAIN) for run in leader.runs)

    def order(at: int) -> tuple[bool, bool, float, float]:
        run = leader.runs[at]
        assert run.history
        has_few_rows = run.data.rows(Split.TRAIN) < NEARLY_ALL_ROWS * most_rows  # As an early fold in time has.
        distance = abs(math.log(run.history.weights_epoch / leader.epochs[at])) if leader.folded else 0.0
        return bool(np.isinf(leader.costs[at])), has_few_rows, distance, leader.costs[at]

    return leader.runs[min(range(len(leader.runs)), key=order)]


def _model(spec: Spec, run: RunResult, results: Results, executor: Executor) -> SavedModel:
    planned = executor.planner.resolve(spec)
    dataset, _ = executor.planner.datasets.load(planned.data.cut)
    about = {"label": results.label(run.config), "seed": run.seed, "config": results.configs[run.config]}
    return SavedModel.of(planned.task.recipe.architecture, executor.weights(spec), dataset, about)


def best_model(finished: Finished, executor: Executor) -> SavedModel | None:
    """Also notes in the results which run it is, and whether it can be written to a file."""
    results = finished.answer.results
    metric = _choosing_metric(results)
    leader = _leader(finished.answer, metric)
    if leader is None:
        return None
    run = _run(leader)
    assert run.history
    spec = next(spec for spec, own in zip(finished.specs, results.runs, strict=True) if own is run)
    model = _model(spec, run, results, executor)
    label, config = results.label(run.config), results.configs[run.config]
    results.facts.model = SavedRun(label, run.seed, metric.name, config, run.history.weights_epoch)
    results.facts.model_problem = model.problem
    return model


def every_model(finished: Finished, executor: Executor) -> Iterator[tuple[str, SavedModel]]:
    """Each sound judging run's model, with a name for its file."""
    results = finished.answer.results
    for spec, run in zip(finished.specs, results.runs, strict=True):
        if run.status is Status.OK and not run.searching:
            label = slug(results.label(run.config).replace("=", "-").replace(",", "_"))
            name = f"{label}_{executor.planner.resolve(spec).key[:8]}_seed-{run.seed}"
            yield name, _model(spec, run, results, executor)
