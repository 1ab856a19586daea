"""The state with which a run starts: its weights, and its own numbers in the places that the recipe has for them."""

from __future__ import annotations

import numpy as np

from zerodl import optimizers, schedules
from zerodl.backends.tape import View
from zerodl.checks.errors import InputError
from zerodl.checks.text import counted
from zerodl.checks.values import as_tuple
from zerodl.data.rows import Rows
from zerodl.layers import Dropout
from zerodl.networks.heads import ClassHead
from zerodl.networks.model import DROPOUT, LABEL_NOISE, draw_weights, stream_keys
from zerodl.networks.weights import checked_weights
from zerodl.training.recipe import Recipe, Recorded
from zerodl.training.run import Run

State = dict[View, float | np.ndarray]
KEY_SHIFT = 40  # Leaves the 24 bits of a key that float32 can hold.


def _require_places(recipe: Recipe, recorded: Recorded, run: Run) -> None:
    places = {
        "weight_decay": (recorded.optimizer.weight_decay is not None, "decays=True"),
        "warmup": (recipe.schedule is not None, "a schedule"),
        "schedule_settings": (recipe.schedule is not None, "a schedule"),
        "rates": (set(run.rates or ()) <= set(recipe.rate_kinds), "those rate_kinds"),
        "clip_norm": (recipe.clips, "clips=True"),
        "label_smoothing": (recipe.smooths, "smooths=True"),
        "label_noise": (recipe.redraws, "redraws=True"),
        "class_weight": (recipe.weighs, "weighs=True"),
    }
    for name, (has_place, words) in places.items():
        if getattr(run, name) and not has_place:
            raise InputError(f"a run with {name} needs a recipe with {words}")


def require_a_weight_each(run: Run, classes: int) -> None:
    if isinstance(run.class_weight, tuple) and len(run.class_weight) != classes:
        raise InputError(f"class_weight has {len(run.class_weight)} numbers, but there are {classes} classes")


def _weights(recipe: Recipe, recorded: Recorded, run: Run, rows: Rows) -> State:
    views = recorded.model.weights
    weights = checked_weights(run.weights or {}, {name: view.shape for name, view in views.items()})
    if weights.keys() != views.keys():
        weights = draw_weights(recipe.architecture, run.init, run.seed, rows.x) | weights
    return {views[name]: array for name, array in weights.items()}


def _updating(recipe: Recipe, recorded: Recorded, run: Run) -> State:
    optimizer, pace = recorded.optimizer, recorded.pace
    settings = optimizers.settings_of(recipe.rule, run.settings)
    state: State = {optimizer.settings[name]: value for name, value in settings.items()}
    if optimizer.weight_decay is not None:
        state[optimizer.weight_decay] = optimizers.decay_of(recipe.rule, run.weight_decay)
    if recipe.schedule:
        settings = schedules.settings_of(recipe.schedule, run.schedule_settings or {})
        state |= {pace.settings[name]: value for name, value in settings.items()} | {pace.warmup: run.warmup}
    state |= {pace.rates[kind]: rate for kind, rate in (run.rates or {}).items()}
    if recorded.clipping:
        state[recorded.clipping.limit] = run.clip_norm or np.inf
    return state


def _dropping(recipe: Recipe, recorded: Recorded, run: Run) -> State:
    layers = [layer for layer in recorded.model.layers.values() if isinstance(layer, Dropout)]
    if not layers:
        if run.dropout and any(as_tuple(run.dropout)):
            raise InputError("a run with dropout needs an architecture with dropout layers")
        return {}
    rates = recipe.architecture.dropout_rates if run.dropout is None else as_tuple(run.dropout)
    if len(rates) == 1:
        rates *= len(layers)
    if len(rates) != len(layers):
        raise InputError(f"a run has {len(rates)} dropout rates, for {counted(len(layers), 'dropout layer')}")
    state: State = {}
    for layer, key, rate in zip(layers, stream_keys(run.seed, DROPOUT, len(layers)), rates, strict=True):
        state |= {layer.key: key >> KEY_SHIFT, layer.rate: rate}
    return state


def balanced_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class that occurs gets the same total weight, and the mean over the rows is 1. Other classes get 0."""
    counts = np.bincount(labels, minlength=classes)
    return (counts > 0) * len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))


def noise_key(seed: int) -> int:
    return int(stream_keys(seed, LABEL_NOISE)[0] >> KEY_SHIFT)


def _labelling(recipe: Recipe, head: ClassHead, run: Run, rows: Rows) -> State:
    state: State = {}
    labels = rows.labels
    if recipe.smooths:
        state[head.smoothing] = run.label_smoothing
    if recipe.redraws:
        state[head.key] = key = noise_key(run.seed)
        state[head.threshold], labels = head.noise(rows, key, run.label_noise)
    if run.class_weight == "balanced":
        state[head.class_weights] = balanced_weights(labels, head.classes)
    elif run.class_weight:
        require_a_weight_each(run, head.classes)
        weights = np.array(run.class_weight)
        state[head.class_weights] = weights / weights[labels].mean()  # So that the loss keeps its size.
    return state


def first_state(recipe: Recipe, recorded: Recorded, run: Run, rows: Rows) -> State:
    """Views that are left out start at their fill."""
    _require_places(recipe, recorded, run)
    state = _weights(recipe, recorded, run, rows) | _updating(recipe, recorded, run) | _dropping(recipe, recorded, run)
    if isinstance(recorded.model.head, ClassHead):
        state |= _labelling(recipe, recorded.model.head, run, rows)
    return state
