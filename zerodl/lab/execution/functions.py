"""From a configuration and the functions behind its pieces, ours or the user's, to what the engine takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from zerodl import activations, losses
from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.initializers import Initializer
from zerodl.lab.config.importing import function_of
from zerodl.layers.base import BIAS, SCALE
from zerodl.networks.architecture import Architecture
from zerodl.specs.config import Config
from zerodl.specs.pieces import Piece, name_of
from zerodl.training.preparing import setup
from zerodl.training.recipe import Recipe
from zerodl.training.run import Run


def _require_call(function: Callable[..., object], words: str, positional: int, named: dict[str, Setting]) -> None:
    try:
        inspect.signature(function).bind(*range(positional), **named)
    except TypeError as error:
        raise InputError(f"{name_of(function)} must take {words}: {error}") from None
    except ValueError:  # Some compiled functions tell nothing of their parameters.
        pass


def _given(piece: Piece) -> dict[str, Setting]:
    """A function's parameter that has no default, and was given no value, is left for the check to name."""
    return {name: value for name, value in piece.settings if value is not None or isinstance(piece.target, str)}


def initializer(piece: Piece) -> Initializer:
    function, given = function_of(piece.target), _given(piece)
    if not callable(function):
        raise InputError(f"init={piece.name} names {piece.target}, which is not a function")
    data = {"inputs": None} if "inputs" in inspect.signature(function).parameters else {}
    _require_call(function, f"(fan_in, fan_out, rng) and the settings of init={piece.name}", 3, given | data)
    return partial(function, **given) if given else function


def activation(piece: Piece) -> activations.Activation:
    value = function_of(piece.target)
    if isinstance(value, activations.Activation):
        return value
    _require_call(value, "(x)", 1, {})
    if piece.slope is None:
        return activations.chosen(value)
    slope = function_of(piece.slope)
    _require_call(slope, "(x, y), where y is the value at x", 2, {})
    return activations.Activation(value, slope)


class Shape(NamedTuple):
    """What a network must know of its data."""

    row: tuple[int, ...]  # See specs/shapes.py.
    outputs: int
    task: str


class Form(NamedTuple):
    """The keys that decide an architecture."""

    net: Piece
    loss: Piece | None
    widths: tuple[int, ...]
    activation: Piece | None
    bias: bool | None
    batch_norm: bool | None
    layer_norm: bool | None
    dropout: float | None


def form_of(config: Config) -> Form:
    """Keys that cannot work together are skipped later, and must not raise here."""
    form = Form(*(getattr(config, name) for name in Form._fields))
    return form._replace(layer_norm=False) if form.batch_norm else form


def architecture(form: Form, shape: Shape) -> Architecture:
    function, settings = (function_of(form.loss.target), _given(form.loss)) if form.loss else (None, None)
    loss = losses.chosen(function, shape.outputs, shape.task, settings)
    return Architecture.of_net(
        function_of(form.net.target),
        shape.row,
        shape.outputs,
        loss,
        settings=_given(form.net),
        hidden=form.widths,
        activation=form.activation and activation(form.activation),
        bias=form.bias,
        batch_norm=form.batch_norm,
        layer_norm=form.layer_norm,
        dropout=form.dropout,
    )


def recipe_and_run(config: Config, network: Architecture, init: Initializer) -> tuple[Recipe, Run]:
    settings = _given(config.optimizer)
    if config.lr is not None:
        settings["lr"] = config.lr
    rates = {BIAS: config.bias_rate, SCALE: config.scale_rate}
    return setup(
        network,
        optimizer=function_of(config.optimizer.target),
        settings=settings,
        batch_size=config.batch_size or 1,
        sampling=config.sampling,
        init=init,
        weight_decay=config.weight_decay,
        schedule=function_of(config.schedule.target),
        schedule_settings=_given(config.schedule),
        warmup=config.warmup,
        rates={kind: rate for kind, rate in rates.items() if rate != 1},
        clip_norm=config.clip_norm,
        label_smoothing=config.label_smoothing,
        label_noise=config.label_noise,
        class_weight=config.class_weight,
    )
