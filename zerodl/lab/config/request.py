"""A request: the values of an experiment and of the caller's keys, each checked against its declaration."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

from hydra.core.override_parser.types import Glob

from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.checks.values import show
from zerodl.lab.config import experiment
from zerodl.lab.config.library import Library, from_function, frozen
from zerodl.lab.config.options import OPTIONS, Options, column_order, key_named
from zerodl.lab.config.ranges import Interval, Spaced
from zerodl.specs.config import GROUPS, KEYS
from zerodl.specs.keys import Form, Key
from zerodl.specs.pieces import InMemory, Piece

Values = dict[str, list[Setting]]
Named = TypeVar("Named", Piece, InMemory)


@dataclass(frozen=True)
class Request:
    """`axes` has the values of the runs' keys that were set, or one `Interval`. `typed` are the caller's own keys."""

    axes: Values
    options: Options
    typed: frozenset[str]
    library: Library
    command: str = ""

    def adapted(self, found: Mapping[str, Setting]) -> Request:
        """With one value for each of these keys, where the caller gave none. Nothing is then left to adapt."""
        values = self.axes | {name: [value] for name, value in asdict(self.options).items()}
        given = {name: values[name] for name in self.typed}
        inherited = values | _checked({name: [value] for name, value in found.items()}, self.library)
        _give_way(inherited, given)
        return _request(inherited | given | {"adapt": [None]}, self.typed, self.library, self.command)

    def as_yaml(self) -> str:
        """The resolved configuration, as an experiment file that repeats this sweep."""
        options = {name: [value] for name, value in asdict(self.options).items() if name != "experiment"}
        options["name"] = [self.options.name or self.options.experiment]
        return experiment.as_yaml({name: [key.default] for name, key in KEYS.items()} | self.axes | options)


def told_apart(values: Iterable[Named]) -> list[Named]:
    """Functions and DataFrames may share a name, but tables need one for each."""
    by_name: dict[str, Named] = {}
    for value in values:
        name, number = value.name, 1
        while name in by_name:
            number += 1
            name = f"{value.name}-{number}"
        by_name[name] = replace(value, name=name)
    return list(by_name.values())


def _pieces(group: str, choices: list[Setting], library: Library) -> list[Piece | None]:
    """None, where a group allows it, leaves the choice to the task."""
    left_open = [None] if KEYS[group].default is None and None in choices else []
    pieces = []
    for choice in choices:
        if choice is None and left_open:
            continue
        if isinstance(choice, Glob):
            if not (names := choice.filter(library.choices(group))):
                raise InputError(f"{group}=glob(...) matches nothing")
            pieces += [library.piece(group, name) for name in names]
        elif callable(choice) or (group == "activation" and isinstance(choice, tuple) and all(map(callable, choice))):
            pieces.append(from_function(group, choice))
        else:
            pieces.append(library.piece(group, show(choice)))
    return [*left_open, *told_apart(dict.fromkeys(pieces))]


def _value(key: Key, value: Setting) -> Setting:
    if isinstance(value, Interval):
        for end in (value.low, value.high):
            _value(key, Spaced(end))
        return value
    if isinstance(value, Spaced):
        value = round(value) if key.is_whole else float(value)
    return frozen(key.checked(value))


def _checked(given: Values, library: Library) -> Values:
    checked = {}
    for name, values in given.items():
        key = key_named(name)
        if key.form is Form.PIECE:
            checked[name] = _pieces(name, values, library)
            continue
        checked[name] = list(dict.fromkeys(_value(key, value) for value in values))
        has_interval = any(isinstance(value, Interval) for value in values)
        if name in OPTIONS and (len(checked[name]) > 1 or has_interval):
            raise InputError(f"{name} takes one value, since it applies to the whole sweep")
        if has_interval and len(values) > 1:
            raise InputError(f"{name} takes a list or one interval, not both")
    return checked


def _experiment(name: str | None, library: Library) -> Values:
    if name is None:
        return {}
    library.require("experiment", name)
    try:
        return _checked(experiment.values_of(name, library), library)
    except InputError as error:
        raise InputError(f"{library.files('experiment')[name]}: {error}") from None


def _give_way(inherited: Values, given: Values) -> None:
    """What an experiment says yields to the caller's keys, also where it says it through another key."""
    if "epochs" in given:
        inherited.pop("steps", None)
    if "folds" in given:
        inherited.pop("validation", None)
    if given.get("validation", [None]) != [None]:
        inherited.pop("folds", None)
    if tuned := inherited.get("tune", [None])[0]:
        fixed = {name for name, values in given.items() if len(values) == 1 and not isinstance(values[0], Interval)}
        inherited["tune"] = [tuple(name for name in tuned if name not in fixed)]


def request(given: Values, config_dir: Path | None = None, command: str = "") -> Request:
    if config_dir and not config_dir.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder")
    library = Library(config_dir)
    given = _checked(given, library)
    inherited = _experiment(given.get("experiment", [None])[0], library)
    _give_way(inherited, given)
    return _request(inherited | given, frozenset(given), library, command)


def _request(values: Values, typed: frozenset[str], library: Library, command: str) -> Request:
    for group in GROUPS:
        if group not in values:
            default = KEYS[group].default
            values[group] = [default and library.piece(group, default.name)]
    options = Options(**{name: values.pop(name)[0] for name in OPTIONS if name in values})
    axes = {name: values[name] for name in sorted(values, key=lambda name: (column_order(name), "." in name))}
    return Request(axes, options, typed, library, command)
