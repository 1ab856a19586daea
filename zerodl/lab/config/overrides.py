"""Overrides such as `lr=0.1,0.01`, read with Hydra's grammar into each key's list of values."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, QuotedString, RangeSweep
from hydra.errors import HydraException

from zerodl.checks.errors import InputError
from zerodl.lab.config.schema import MOST_RUNS

# Hydra would want these quoted if they held brackets, = or non-ASCII letters. We take them as typed.
VERBATIM = ("out", "name", "cluster", "question")
PATHS = ("data", "test_data")
COLUMNS = ("label", "ignore", "group", "time", "categorical")


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.text if isinstance(value, QuotedString) else value


def _range(key: str, sweep: RangeSweep) -> list[Any]:
    """In decimal arithmetic: Hydra's own range(0.1,0.4,0.1) includes 0.4."""
    start, stop, step = (Decimal(str(n)) for n in (sweep.start, sweep.stop, sweep.step))
    finite = step and all(n.is_finite() for n in (start, stop, step))
    count = math.ceil((stop - start) / step) if finite else 0
    if not 0 < count <= MOST_RUNS:
        raise InputError(f"{key}=range(...) has {max(count, 0):,} values; it must have from 1 to {MOST_RUNS:,}")
    kind = int if isinstance(sweep.start, int) and isinstance(sweep.step, int) else float
    return [kind(start + at * step) for at in range(count)]


def values_of(key: str, typed: str, options: Callable[[str], list[str]]) -> list[Any]:
    """`options` lists a config group's choices, for glob()."""
    if key in VERBATIM + PATHS and typed != "null" and not typed.startswith(("'", '"', "choice(")):
        return [typed] if key in VERBATIM or os.path.exists(os.path.expanduser(typed)) else typed.split(",")
    try:
        override = OverridesParser.create().parse_override(f"key={typed}")
    except HydraException as error:
        if key in COLUMNS:
            return [[name.strip() for name in typed[1:-1].split(",")] if typed.startswith("[") else typed]
        raise InputError(f"{key}={typed} cannot be read: {str(error).splitlines()[0]}") from None
    value = override.value()
    if isinstance(value, RangeSweep):
        return _range(key, value)
    if isinstance(value, Glob):
        if not (found := value.filter(options(key))):
            raise InputError(f"{key}={typed} matches nothing")
        return found
    if override.is_interval_sweep():
        raise InputError(f"{key}={typed} is for random search; use a comma list or range()")
    return list(map(_plain, override.sweep_iterator())) if override.is_sweep_override() else [_plain(value)]


def split(arguments: Iterable[str]) -> dict[str, str]:
    """Each key's text."""
    found: dict[str, str] = {}
    for argument in arguments:
        key, equals, typed = argument.lstrip("+").partition("=")
        if key.startswith(("hydra/", "hydra.")):
            raise InputError(
                f"{key} would be ignored, as zerodl runs the jobs itself; use workers=, cluster=, out= or name="
            )
        if not equals or key.startswith("~"):
            raise InputError(f"{argument} is not KEY=VALUE; lists have no spaces, as in init=xavier,he")
        if key in found:
            raise InputError(f"{key} is given twice; to sweep it, write {key}={found[key]},{typed}")
        found[key] = typed
    return found
