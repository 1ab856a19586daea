"""Which runs become the sweep's model. The test rows never choose it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zerodl.lab.answers.answer import Answer, scores
from zerodl.lab.answers.scores import Scored
from zerodl.lab.assessment import held_out
from zerodl.lab.assessment.assess import score_of
from zerodl.lab.assessment.held_out import Trained
from zerodl.lab.config.naming import slug
from zerodl.lab.execution.executor import Executor
from zerodl.lab.results.records import Results, RunResult, SavedRun, Status
from zerodl.lab.sweeps.conduct import Finished
from zerodl.networks import calibration
from zerodl.networks.saved import SavedModel
from zerodl.specs.config import Spec
from zerodl.specs.metrics import METRICS, TRAIN_LOSS, Metric, Split, watched_for

NEARLY_ALL_ROWS = 0.95


class Built(NamedTuple):
    model: SavedModel
    runs: list[Trained]


def _choosing_metric(results: Results) -> Metric:
    return watched_for(METRICS[results.facts.metric]) if results.has(Split.VALIDATION) else TRAIN_LOSS


def _candidates(answer: Answer, metric: Metric) -> list[Scored]:
    """The networks that hold out the same rows as the first."""
    if metric is answer.metric:
        by_config = {standing.config: standing.scored for standing in answer.ranked}
    else:
        by_config = scores(answer.results, metric)
    networks = [own for at, own in sorted(by_config.items()) if not answer.results.is_baseline(at)]
    sound = [own for own in networks if own and not own.diverged.all()]
    return [own for own in sound if own.runs[0].data.held_out == sound[0].runs[0].data.held_out]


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


def _with_specs(finished: Finished) -> Iterator[tuple[Spec, RunResult]]:
    """The networks' runs. Those of the baselines come after them, and have no specs."""
    return zip(finished.specs, finished.answer.results.runs, strict=False)


def _calibration(smoothing: float, runs: list[Trained]) -> calibration.Calibration:
    if rows := held_out.validation_rows(runs):
        return calibration.fitted(smoothing, rows.outputs(), rows.truth)
    return calibration.Calibration(smoothing / runs[0].dataset.outputs)


def _built(specs: list[Spec], config: int, results: Results, executor: Executor) -> Built:
    """The average of these runs of one configuration."""
    about = {"label": results.label(config), "seed": specs[0].seed, "config": results.configs[config]}
    model, runs = None, []
    for spec in specs:
        planned, weights = executor.planner.resolve(spec), executor.weights(spec)
        dataset, splits = executor.planner.datasets.load(planned.data.cut)
        model = model or SavedModel.of(planned.task.recipe.architecture, weights, dataset, about)
        member = model.members[0].with_weights(weights, dataset.encoder)
        runs.append(Trained(member, dataset, splits.validation, weights))
    assert model
    model = replace(model, members=tuple(run.member for run in runs))
    if smoothing := specs[0].config.label_smoothing:
        model = replace(model, calibration=_calibration(smoothing, runs))
    return Built(model, runs)


def best_model(finished: Finished, executor: Executor, with_score: bool = True) -> SavedModel | None:
    """Also notes in the results which runs it has, its score, and whether it can be written to a file."""
    results = finished.answer.results
    metric = _choosing_metric(results)
    candidates = _candidates(finished.answer, metric)
    if not candidates:
        return None
    leader, rivals = min(candidates, key=lambda own: (own.cost, own.diverged.mean())), len(candidates) - 1
    if executor.options.save_model == "average":
        chosen = [run for run in leader.runs if run.status is Status.OK]
    else:
        chosen, rivals = [_run(leader)], len(candidates) * len(leader.runs) - 1
    first, identities = chosen[0], set(map(id, chosen))
    specs = [spec for spec, run in _with_specs(finished) if id(run) in identities]
    model, runs = _built(specs, first.config, results, executor)

    assert first.history
    label, config = results.label(first.config), results.configs[first.config]
    epoch = first.history.weights_epoch if len(chosen) == 1 else None
    results.facts.model = SavedRun(label, first.seed, metric.name, config, epoch, len(chosen))
    results.facts.model_problem = model.problem
    if with_score:
        results.facts.score = score_of(model, runs, rivals, executor.planner.resolve(specs[0]).data.built_in)
    return model


def every_model(finished: Finished, executor: Executor) -> Iterator[tuple[str, SavedModel]]:
    """Each sound judging run's model, with a name for its file."""
    results = finished.answer.results
    for spec, run in _with_specs(finished):
        if run.status is Status.OK and not run.searching:
            label = slug(results.label(run.config).replace("=", "-").replace(",", "_"))
            name = f"{label}_{executor.planner.resolve(spec).key[:8]}_seed-{run.seed}"
            yield name, _built([spec], run.config, results, executor).model
