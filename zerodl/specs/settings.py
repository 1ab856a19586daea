"""A function's settings are its keyword-only parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.checks.values import require
from zerodl.specs.pieces import name_of, range_of


@lru_cache(maxsize=64)
def defaults(function: Callable[..., object]) -> dict[str, Setting]:
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def settings_for(
    piece: str, function: Callable[..., object], given: Mapping[str, float], handed: Collection[str] = ()
) -> dict[str, float]:
    """Every numeric setting, checked: the given value, else its default. Keywords that are `handed` are left out."""
    known = {name: value for name, value in defaults(function).items() if name not in handed}
    what = f"the {piece} {name_of(function)}"
    if unknown := given.keys() - known.keys():
        raise InputError(f"{what} has no setting {min(unknown)}; it has {', '.join(known) or 'none'}")
    settings = {}
    for name, value in (known | dict(given)).items():
        if value is inspect.Parameter.empty:
            raise InputError(f"{what} needs a value for {name}")
        settings[name] = require(name, value, range_of(name, function))
    return settings
