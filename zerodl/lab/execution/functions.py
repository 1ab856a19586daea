"""The Python functions behind a configuration's pieces, ours or the user's own."""

from __future__ import annotations

import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from zerodl import activations, optimizers
from zerodl.checks.errors import InputError
from zerodl.initializers import Initializer
from zerodl.networks.losses import Loss
from zerodl.specs.config import Config
from zerodl.specs.pieces import Piece, Target, is_built_in, name_of

_ours = cache(pkgutil.resolve_name)  # The user's modules may be reloaded between two sweeps.


@contextmanager
def importable_from(config_dir: Path | None) -> Iterator[None]:
    """The user's files are found in the working folder, or in their config folder."""
    added = [os.getcwd(), os.path.abspath(config_dir)] if config_dir else []
    added = [folder for folder in dict.fromkeys(added) if folder not in sys.path]
    sys.path.extend(added)
    try:
        yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]


def _function(target: Target) -> Any:
    if not isinstance(target, str):
        return target
    try:
        return _ours(target) if is_built_in(target) else pkgutil.resolve_name(target)
    except Exception as error:
        raise InputError(f"{target} cannot be imported: {type(error).__name__}: {error}") from None


def _require_call(function: Any, words: str, positional: int, named: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(*range(positional), **named)
    except TypeError as error:
        raise InputError(f"{name_of(function)} must take {words}: {error}") from None
    except ValueError:  # Some compiled functions tell nothing of their parameters.
        pass


def _given(piece: Piece) -> dict[str, Any]:
    """A function's parameter that has no default, and was given no value, is left for the check to name."""
    return {name: value for name, value in piece.settings if value is not None or isinstance(piece.target, str)}


def initializer(piece: Piece) -> Initializer:
    function, given = _function(piece.target), _given(piece)
    if not callable(function):
        raise InputError(f"init={piece.name} names {piece.target}, which is not a function")
    data = {"inputs": None} if "inputs" in inspect.signature(function).parameters else {}
    _require_call(function, f"(fan_in, fan_out, rng) and the settings of init={piece.name}", 3, given | data)
    return partial(function, **given) if given else function


def rule(config: Config) -> tuple[optimizers.Rule, dict[str, float]]:
    function, given = optimizers.chosen(_function(config.optimizer.target)), _given(config.optimizer)
    if config.lr is not None:
        given["lr"] = config.lr
    return function, optimizers.settings_of(function, given)


def activation(piece: Piece | None) -> activations.Activation:
    value = activations.relu if piece is None else _function(piece.target)
    if isinstance(value, activations.Activation):
        return value
    _require_call(value, "(x)", 1, {})
    if piece is None or piece.slope is None:
        return activations.chosen(value)
    slope = _function(piece.slope)
    _require_call(slope, "(x, y), where y is the value at x", 2, {})
    return activations.Activation(value, slope)


def loss(piece: Piece) -> Loss:
    kind = _function(piece.target)
    if kind is not Loss:
        raise InputError(f"loss={piece.name} cannot be trained on; use cross_entropy")
    return kind(**_given(piece))
