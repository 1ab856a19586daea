"""Overrides such as `lr=0.1,0.01`, read with Hydra's grammar into each key's list of values, and written back."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.checks.values import show
from zerodl.lab.config import ranges
from zerodl.lab.config.options import MOST_RUNS, key_named
from zerodl.specs.keys import Form

LITERALS = ("true", "false", "null", "inf", "nan")  # Words that Hydra does not read as text.


def _logspace(low, high, count):  # type: ignore[no-untyped-def]
    return ChoiceSweep(list=list(ranges.logspace(low, high, count)))


@cache
def _parser() -> OverridesParser:
    # Hydra checks each argument against its annotation, which must be a real type and not a string.
    _logspace.__annotations__ = dict.fromkeys(("low", "high", "count"), Any)
    functions = create_functions()
    functions.register("logspace", _logspace)
    return OverridesParser(functions)


def _plain(value: Setting) -> Setting:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.text if isinstance(value, QuotedString) else value


def _range(key: str, sweep: RangeSweep) -> list[float]:
    """In decimal arithmetic: Hydra's own range(0.1,0.4,0.1) includes 0.4."""
    start, stop, step = (Decimal(str(n)) for n in (sweep.start, sweep.stop, sweep.step))
    finite = step and all(n.is_finite() for n in (start, stop, step))
    count = math.ceil((stop - start) / step) if finite else 0
    if not 0 < count <= MOST_RUNS:
        raise InputError(f"{key}=range(...) has {max(count, 0):,} values; it must have from 1 to {MOST_RUNS:,}")
    kind = int if isinstance(sweep.start, int) and isinstance(sweep.step, int) else float
    return [kind(start + at * step) for at in range(count)]


def _as_typed(form: Form, typed: str) -> list[str] | None:
    """Hydra would want names and paths quoted if they held brackets, = or non-ASCII letters. We take them as typed."""
    if form not in (Form.VERBATIM, Form.PATH) or typed == "null" or typed.startswith(("'", '"', "choice(")):
        return None
    if form is Form.VERBATIM or os.path.exists(os.path.expanduser(typed)):
        return [typed]
    return list(typed.split(","))


def values_of(key: str, typed: str) -> list[Setting]:
    """A `Glob` among them stands for the matching choices of a config group."""
    form = key_named(key).form
    if as_typed := _as_typed(form, typed):
        return as_typed
    try:
        override = _parser().parse_override(f"key={typed}")
    except HydraException as error:
        if form not in (Form.COLUMN, Form.COLUMNS):
            cause = str(error).splitlines()[0].rpartition("': ")[2]
            raise InputError(f"{key}={typed} cannot be read: {cause}") from None
        if not typed.startswith("["):
            return [typed]
        names = [name.strip() for name in typed[1:-1].split(",")]
        return [names]
    value = override.value()
    if isinstance(value, IntervalSweep):
        if unknown := value.tags - {"log"}:
            raise InputError(f"{key}={typed} has the unknown tag {min(unknown)}; the only one is log")
        assert value.start is not None and value.end is not None
        return [ranges.interval(value.start, value.end, "log" in value.tags)]
    if isinstance(value, RangeSweep):
        found = _range(key, value)
    elif override.is_sweep_override() and not isinstance(value, Glob):
        found = list(map(_plain, override.sweep_iterator()))
    else:
        return [_plain(value)]
    return [found] if form is Form.LIST else found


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


def parse(arguments: Iterable[str]) -> dict[str, list[Setting]]:
    return {key: values_of(key, typed) for key, typed in split(arguments).items()}


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def written(value: object) -> str:
    """The text that reads back as exactly this value."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, str):
        is_plain_word = value.isascii() and value.isidentifier() and value.lower() not in LITERALS
        return value if is_plain_word else quoted(value)
    return repr(value) if isinstance(value, float) else show(value)
