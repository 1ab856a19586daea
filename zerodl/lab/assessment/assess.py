"""From the runs of a model to its score."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zerodl.lab.assessment import held_out, measures
from zerodl.lab.assessment.held_out import Trained
from zerodl.lab.assessment.reliance import relied_on
from zerodl.lab.results.score import ModelScore
from zerodl.networks.saved import SavedModel
from zerodl.specs.metrics import Split


def has_columns(model: SavedModel) -> bool:
    """Single pixels or moments say nothing to a reader."""
    grid = model.encoder.grid
    return not (model.encoder.schema.axes or (grid and grid.is_image))


@np.errstate(all="ignore")
def score_of(model: SavedModel, runs: Sequence[Trained], rivals: int, built_in: bool) -> ModelScore | None:
    """On the test rows, or else on the validation rows, which chose the model among `rivals` others.

    None if there are neither, or if a prediction is not finite.
    """
    test = held_out.test_rows(runs)
    rows = test or held_out.validation_rows(runs)
    if rows is None or not np.isfinite(outputs := rows.outputs()).all():
        return None
    classes, targets = None, []
    if model.classes:
        commonest = int(np.bincount(np.concatenate([run.dataset.train.labels for run in runs])).argmax())
        classes = measures.of_classes(model.classes, outputs, rows.truth, rows.units, commonest)
    else:
        means = np.mean([encoder.targets.center for encoder in model.encoders if encoder.targets], axis=0)
        for at, name in enumerate(model.encoder.schema.targets):
            targets.append(measures.of_target(name, outputs[:, at], rows.truth[:, at], rows.units, means[at]))
    return ModelScore(
        split=(Split.TEST if test else Split.VALIDATION).name,
        rows=len(rows),
        folded=not test and len(rows) > len(runs[0].dataset.validation_numbers),
        rivals=0 if test else rivals,
        classes=classes,
        targets=targets,
        columns=relied_on(model, rows) if has_columns(model) and not built_in else None,
    )
