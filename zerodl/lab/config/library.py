"""Pieces by name, from the YAML files of our config folder and the user's, and pieces from plain functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import yaml
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from zerodl.checks import values
from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.lab.config import CONF
from zerodl.lab.config.importing import function_of, importable_from
from zerodl.specs.config import ACTIVATIONS
from zerodl.specs.pieces import BUILT_IN_NETS, NET_KEYS, RANGES, Piece, name_of

YAML_ERRORS = HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError
ARGUMENTS = {"init": 3, "net": 2, "loss": 2}  # Settings follow these. Other pieces' settings are keyword-only.
# Parameters that training fills, and that are thus no settings.
HANDED_IN = {"init": ("inputs", "area"), "optimizer": ("step", "lr", "weight_decay"), "net": NET_KEYS}


def frozen(value: object) -> Setting:
    """A setting in a form that can be hashed."""
    if isinstance(value, dict):
        return _FrozenDict({key: frozen(own) for key, own in value.items()})
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else values.plain(value)


class _FrozenDict(dict[Hashable, Hashable]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@dataclass(frozen=True)
class Library:
    own: Path | None = None

    def files(self, group: str) -> dict[str, Path]:
        folders = [CONF, self.own] if self.own else [CONF]
        return {path.stem: path for folder in folders for path in sorted((folder / group).glob("*.yaml"))}

    def choices(self, group: str) -> list[str]:
        return sorted({*self.files(group), *(ACTIVATIONS if group == "activation" else ())})

    def require(self, group: str, name: str) -> None:
        if name not in (known := self.choices(group)):
            raise InputError(f"{group}={name} is unknown; {values.suggest(name, known)}use {', '.join(known)}")
        ours = CONF / group / f"{name}.yaml"
        if ours.exists() and not ours.samefile(path := self.files(group)[name]):
            raise InputError(f"{path} has the name of a built-in {group}; rename it")

    def piece(self, group: str, name: str) -> Piece:
        self.require(group, name)
        path = self.files(group).get(name)
        if path is None:
            return ACTIVATIONS[name]
        try:
            content = OmegaConf.to_container(OmegaConf.load(path))
        except YAML_ERRORS as error:
            raise InputError(f"{path} cannot be read: {' '.join(str(error).split())}") from None
        lines = {str(key): frozen(value) for key, value in content.items()} if isinstance(content, dict) else {}
        piece = _from_yaml(path, group, lines)
        if group == "net" and piece.target in BUILT_IN_NETS:  # Importing it would load NumPy.
            return replace(piece, takes=_less(BUILT_IN_NETS[str(piece.target)], piece))
        if group == "net":
            with importable_from(self.own):
                return replace(piece, takes=_less(_keys_taken(function_of(piece.target)), piece))
        return piece

    def owners(self, key: str) -> dict[str, list[str]]:
        """Each setting that pieces of this key's group have, with the names of those that have it."""
        group, found = key.partition(".")[0], dict[str, list[str]]()
        for name in self.choices(group):
            with suppress(InputError):  # A faulty file that is not in use is no concern here.
                for setting, _ in self.piece(group, name).settings:
                    found.setdefault(setting, []).append(name)
        return found


def _from_yaml(path: Path, group: str, lines: dict[str, Setting]) -> Piece:
    def take(key: str, example: str) -> Setting:
        if key not in lines:
            misspelt = values.suggest(key, lines).replace("did you mean", " is it misspelt as").rstrip()
            problem = f"{path} needs a line such as `{key}: {example}`"
            raise InputError(f"{problem};{misspelt}" if misspelt else problem)
        return lines.pop(key)

    def function(key: str) -> str:
        return values.require(f"{path}: {key}", take(key, "my_file.my_function"), values.text)

    if group == "activation":
        piece = Piece(path.stem, function("value"), slope=function("slope") if "slope" in lines else None)
        if lines:
            raise InputError(f"{path} has the line {min(lines)}, but an activation has only value and slope")
        return piece
    target = function("_target_")
    rate = values.require(f"{path}: lr", take("lr", "0.01"), RANGES["lr"]) if group == "optimizer" else None
    decay = lines.pop("weight_decay", 0.0) if group == "optimizer" else 0.0
    decay = values.require(f"{path}: weight_decay", decay, values.not_negative)
    return Piece(path.stem, target, tuple(lines.items()), rate=rate, decay=decay)


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some compiled functions tell nothing of theirs.
        return []


def _keys_taken(net: Callable[..., object]) -> tuple[str, ...]:
    names = [own.name for own in _parameters(net)]
    return tuple(key for key in NET_KEYS if key in names)


def _less(keys: tuple[str, ...], net: Piece) -> tuple[str, ...]:
    """A key that the net's YAML file sets is a setting of its own instead."""
    return tuple(key for key in keys if key not in dict(net.settings))


def from_function(group: str, function: Callable[..., object] | tuple[Callable[..., object], ...]) -> Piece:
    """Its settings are the parameters that have a plain value, or still need one."""
    if isinstance(function, tuple):
        value, slope = function
        return Piece(name_of(value).strip("<>_"), value, slope=slope)
    name, parameters = name_of(function).strip("<>"), _parameters(function)
    if isinstance(function, partial):
        bound = [f"{key}={values.show(own)}" for key, own in function.keywords.items() if values.is_number(own)]
        if bound:
            name += f"({','.join(bound)})"
    if group == "activation":
        candidates = []
    elif group in ARGUMENTS:
        candidates = parameters[ARGUMENTS[group] :]
    else:
        candidates = [own for own in parameters if own.kind is own.KEYWORD_ONLY]
    defaults = {
        own.name: None if own.default is own.empty else own.default
        for own in candidates
        if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)
    }
    settings = tuple(
        (key, values.plain(value))
        for key, value in defaults.items()
        if key not in HANDED_IN.get(group, ())
        and (value is None or isinstance(value, str | bool) or values.is_number(value))
    )
    piece = Piece(name, function, settings)
    if group == "optimizer":
        return replace(piece, rate=defaults.get("lr"), decay=defaults.get("weight_decay") or 0.0)
    return replace(piece, takes=_keys_taken(function)) if group == "net" else piece
