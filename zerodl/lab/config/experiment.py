"""A named experiment's values, composed by Hydra once for the whole sweep, and a sweep written as an experiment."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from zerodl.checks.dynamic import Json, Setting
from zerodl.checks.errors import InputError
from zerodl.checks.values import show
from zerodl.lab.config import CONF, overrides
from zerodl.lab.config.library import YAML_ERRORS, Library, frozen
from zerodl.lab.config.options import is_setting, key_named
from zerodl.lab.config.ranges import Interval
from zerodl.specs.config import GROUPS
from zerodl.specs.pieces import InMemory, Piece


@contextmanager
def _our_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself, and gets its own Hydra back."""
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with warnings.catch_warnings(action="ignore"), initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


def _composed(name: str, library: Library) -> Json:
    choices = [f"experiment={overrides.quoted(name)}"]
    if library.own:
        choices.append(f"hydra.searchpath=[{overrides.quoted(f'file://{library.own.resolve().as_posix()}')}]")
    try:
        with _our_hydra():
            return OmegaConf.to_container(compose("config", choices, return_hydra_config=True))
    except YAML_ERRORS as error:
        raise InputError(f"it cannot be composed: {' '.join(str(error).split())[:300]}") from None


@cache
def _ours(name: str) -> Json:
    """Composing takes longer than an estimator needs to fit a small table, and our own files do not change."""
    return _composed(name, Library())


def _piece_values(group: str, settings: dict[str, Setting], chosen: str | None, library: Library) -> dict[str, Setting]:
    """Hydra merges a piece's file with the experiment's changes to it. Only the changes are keys."""
    found: dict[str, Setting] = {}
    own: dict[str, Setting] = {}
    if chosen:
        piece = library.piece(group, chosen)
        found[group] = chosen
        own = dict(piece.settings, _target_=piece.target, lr=piece.rate, weight_decay=piece.decay)
    for setting, value in settings.items():
        if setting not in own or own[setting] != frozen(value):
            is_a_key = group == "optimizer" and setting in ("lr", "weight_decay")
            found[setting if is_a_key else f"{group}.{setting}"] = value
    return found


def values_of(name: str, library: Library) -> dict[str, list[Setting]]:
    """Each key that the experiment sets, with its values, not yet checked."""
    fixed = _composed(name, library) if library.own else deepcopy(_ours(name))
    hydra = fixed.pop("hydra")
    if "experiment" in fixed:
        raise InputError("it must start with the line `# @package _global_`")
    if "BasicLauncher" not in hydra["launcher"]["_target_"] or "BasicSweeper" not in hydra["sweeper"]["_target_"]:
        raise InputError("it sets a Hydra launcher or sweeper, which would be ignored; use workers=")
    for group in GROUPS:
        if isinstance(fixed.get(group), dict):
            fixed |= _piece_values(group, fixed.pop(group), hydra["runtime"]["choices"].get(group), library)
    for key in fixed:
        key_named(str(key))
    swept = overrides.parse(f"{key}={show(text)}" for key, text in (hydra["sweeper"]["params"] or {}).items())
    return {key: [value] for key, value in fixed.items()} | swept


def _plain(value: object) -> Json:
    if isinstance(value, Piece | InMemory):
        return value.name
    return list(value) if isinstance(value, tuple) else value


def as_yaml(values: dict[str, list[Setting]]) -> str:
    """An experiment file that gives these values."""
    fixed, swept = {}, {}
    for key, own in values.items():
        if len(own) > 1 or isinstance(own[0], Interval) or key in GROUPS or is_setting(key):
            swept[key] = ",".join(overrides.written(_plain(value)) for value in own)
        else:
            fixed[key] = _plain(own[0])
    content = fixed | {"hydra": {"sweeper": {"params": swept}}}
    return "# @package _global_\n" + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
