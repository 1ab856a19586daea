"""The keys of `experiment=fit` that depend on the table. docs/fit.md gives the reasons."""

from __future__ import annotations

from typing import NamedTuple

from zerodl.checks.dynamic import Setting
from zerodl.lab.execution.datasets import FOLDS, Outline
from zerodl.specs.config import Config
from zerodl.specs.metrics import CLASSIFICATION, REGRESSION


class Small(NamedTuple):
    """What a small table gets."""

    layers: int
    waves: int
    epochs: int


SMALL = {CLASSIFICATION: Small(layers=4, waves=2, epochs=96), REGRESSION: Small(layers=3, waves=4, epochs=128)}
# Up to so many rows: the width of the layers, and the rows in a batch.
SIZES = ((5000, 64, 64), (50_000, 96, 128), (float("inf"), 128, 256))
SMALL_ROWS, FEWEST_EPOCHS, MOST_WAVES = 2000, 4, 256
UNEVEN = 0.8  # With so large a share in one class, accuracy says little, and smoothing would swamp the others.


def _effort(table: Outline) -> dict[str, Setting]:
    """More rows get wider layers, and need fewer passes."""
    width, batch = next((width, batch) for most, width, batch in SIZES if table.rows <= most)
    small = SMALL[table.task]
    epochs = round(small.epochs * min(1, SMALL_ROWS / table.rows) ** 0.5)
    return {
        "hidden": (width,) * small.layers,
        "net.waves": min(small.waves, MOST_WAVES // table.features),
        "batch_size": batch,
        "epochs": max(epochs, FEWEST_EPOCHS),
    }


def _for_classes(table: Outline, config: Config) -> dict[str, Setting]:
    keys = {"activation": "selu", "lr": 0.04}
    if config.class_weight:  # The plain loss would choose the epoch at which the weights have had least effect.
        return keys | {"metric": "val_balanced_accuracy", "keep": "best"}
    if table.commonest >= UNEVEN:
        return keys | {"metric": "val_loss"}
    return keys | {"metric": "val_accuracy", "label_smoothing": 0.1}  # By the loss, smoothing would count against it.


def keys_for(table: Outline, config: Config) -> dict[str, Setting]:
    folds = config.folds if isinstance(config.folds, int) else min(FOLDS, table.most_folds)
    keys = _effort(table) | {"folds": folds, "seeds": folds if folds > 1 else FOLDS}
    if table.features > MOST_WAVES:  # Of so many columns most are useless, and these turn them down sooner.
        keys |= {"scale_rate": 6, "weight_decay": 1e-4}
    if table.task == REGRESSION:
        return keys | {"activation": "mish", "lr": 0.07}
    return keys | _for_classes(table, config)
