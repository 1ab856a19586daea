"""The keyword arguments of `zerodl.sweep`, as each key's list of values. A list sweeps; a tuple is one value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.checks.values import is_number, plain, show
from zerodl.lab.config import overrides
from zerodl.lab.config.options import key_named
from zerodl.lab.config.ranges import Spaced
from zerodl.lab.config.request import Values, told_apart
from zerodl.specs.keys import Form, Key
from zerodl.specs.pieces import InMemory, name_of

LONGEST_SHOWN = 200


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and not hasattr(value, "columns")


def _data_sets(name: str, given: Setting) -> list[Setting]:
    """Names, paths, DataFrames and pairs (x, y). A bare array is no data set, so a list that ends in one is a pair."""
    is_several = isinstance(given, list) and not (len(given) == 2 and _is_array(given[1]))
    values = list(given) if is_several else [given]
    if any(isinstance(value, Mapping) for value in values):
        raise InputError(f"{name} is a dict; pass a pair of arrays (x, y), or a DataFrame")
    places = [at for at, value in enumerate(values) if hasattr(value, "shape") or isinstance(value, tuple | list)]
    if any(_is_array(values[at]) for at in places):
        raise InputError(f"{name} is an array without labels; pass the pair ({name}_x, {name}_y), or a DataFrame")
    in_memory = [InMemory("DataFrame" if hasattr(values[at], "shape") else "arrays", values[at]) for at in places]
    for at, value in zip(places, told_apart(in_memory), strict=True):
        values[at] = value
    return values


def _refuse_repeats(name: str, values: list[Setting]) -> None:
    seen = set()
    for value in values:
        mark = float(value) if is_number(value) else repr(value)
        if mark in seen and not isinstance(value, Spaced):
            meant = f"; for one value with several parts, write the tuple {tuple(values)}" if name == "hidden" else ""
            raise InputError(f"{name}={values} sweeps the value {value} twice{meant}")
        seen.add(mark)


def _values(key: Key, given: Setting) -> list[Setting]:
    if key.form is Form.PATH:
        return _data_sets(key.name, given)
    if isinstance(given, str) and key.form in (Form.PLAIN, Form.PIECE, Form.LIST) and "." not in key.name:
        return overrides.values_of(key.name, given)
    given = plain(given.to_numpy() if hasattr(given, "to_numpy") else given)
    if not isinstance(given, list | range | Iterator):
        return [given]
    values = list(map(plain, given))
    several_lists = values and all(isinstance(value, list | tuple) for value in values)
    if key.form in (Form.COLUMNS, Form.LIST) and not several_lists:
        return [values]
    if not values and key.name == "hidden":
        return [()]
    if not values:
        raise InputError(f"{key.name}=[] has no value to try")
    _refuse_repeats(key.name, values)
    return values


def parse(arguments: Mapping[str, Setting]) -> Values:
    """A setting such as `init.std` is spelled `init__std`."""
    keys = [key_named(name.replace("__", ".", 1)) for name in arguments]
    return {key.name: _values(key, given) for key, given in zip(keys, arguments.values(), strict=True)}


def _shown(value: object) -> str:
    if callable(value):
        return name_of(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    text = repr(value) if isinstance(value, str | tuple | bool | None) else show(value)
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."


def as_call(given: Values) -> str:
    """The call, for a report's provenance."""
    parts = [f"{name.replace('.', '__')}={_shown(own if len(own) > 1 else own[0])}" for name, own in given.items()]
    return f"zerodl.sweep({', '.join(parts)})"
