"""From plain keyword values to a recipe and a run, and the checks that a recipe can be trained."""

from __future__ import annotations

from collections.abc import Mapping

from numpy.typing import ArrayLike

from zerodl import initializers, optimizers, schedules
from zerodl.backends.fusion import optimize
from zerodl.checks.errors import InputError
from zerodl.data.rows import BLOCKS
from zerodl.networks.architecture import Architecture
from zerodl.networks.written import check_written
from zerodl.specs.config import KEYS, ClassWeight
from zerodl.training.recipe import Recipe, record
from zerodl.training.run import Run

ANY_DROPOUT = 0.5  # Stands in the recipe for the rates, which go on the run.


def setup(
    architecture: Architecture,
    *,
    optimizer: str | optimizers.Rule = "sgd",
    settings: Mapping[str, float] | None = None,
    batch_size: int = 1,
    sampling: str = KEYS["sampling"].default,
    seed: int = 0,
    init: str | initializers.Initializer = "he",
    weights: Mapping[str, ArrayLike] | None = None,
    weight_decay: float | None = None,
    schedule: str | schedules.Schedule = "constant",
    schedule_settings: Mapping[str, float] | None = None,
    warmup: float = 0.0,
    rates: Mapping[str, float] | None = None,
    clip_norm: float | None = None,
    label_smoothing: float = 0.0,
    label_noise: float = 0.0,
    class_weight: ClassWeight = None,
) -> tuple[Recipe, Run]:
    """The run gets every number, the architecture's dropout rates included. The recipe gets a place for those that
    are in use, and no others. So runs share a recipe, and with it a stack, if they use the same features."""
    rule, schedule = optimizers.chosen(optimizer), schedules.chosen(schedule)
    run = Run(
        seed=seed,
        init=initializers.chosen(init),
        settings=optimizers.settings_of(rule, settings or {}),
        weight_decay=optimizers.decay_of(rule, weight_decay),
        weights=weights,
        dropout=architecture.dropout_rates or None,
        schedule_settings=schedules.settings_of(schedule, schedule_settings or {}) or None,
        warmup=warmup,
        rates=rates or None,
        clip_norm=clip_norm,
        label_smoothing=label_smoothing,
        label_noise=label_noise,
        class_weight=class_weight,
    )
    recipe = Recipe(
        architecture.with_dropout(ANY_DROPOUT) if run.dropout else architecture,
        rule,
        batch_size,
        sampling,
        decays=bool(run.weight_decay),
        schedule=None if schedule is schedules.constant and not run.warmup else schedule,
        rate_kinds=tuple(run.rates or ()),
        clips=run.clip_norm is not None,
        smooths=run.label_smoothing > 0,
        redraws=run.label_noise > 0,
        weighs=run.class_weight is not None,
    )
    return recipe, run


def check(recipe: Recipe, compiled: bool = True) -> None:
    """Raise `InputError` unless the recipe fits in memory, its formulas can be `compiled` if they are to be, and every
    slope and backward pass that the user wrote agrees with the derived one. It trains and compiles nothing."""
    recipe.require_memory()
    try:
        recording = record(recipe, BLOCKS).recording
        if compiled and (recipe.has_own_code or recipe.architecture.is_traced):
            optimize(recording.train)
        check_written(recipe.architecture)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"your activation, optimizer or schedule raised {type(error).__name__}: {error}") from None
