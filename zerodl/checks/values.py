"""Types and ranges of settings. A check returns the value's one spelling, or raises with what it must be."""

from __future__ import annotations

import difflib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeGuard, TypeVar

from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError

Check = Callable[[object], Setting]
Checked = TypeVar("Checked")
Made = TypeVar("Made")
FLOAT32_MAX = 3.4e38
LONGEST_FOLDER_NAME = 200  # Bytes. File systems allow 255, and a suffix may be added.


def plain(value: object) -> Setting:
    """NumPy's numbers and arrays as Python's, and a path as text."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def as_tuple(value: object) -> tuple[Setting, ...]:
    """A sequence's items, or a lone value as the only item."""
    items = value if isinstance(value, list | tuple | range) else [value]
    return tuple(map(plain, items))


@dataclass(frozen=True)
class Whole:
    low: int
    high: float = 10**12

    def __call__(self, value: object) -> int:
        if is_number(value) and value > self.high:
            raise ValueError(f"a whole number from {self.low} to {self.high:,}")
        if not is_number(value) or not self.low <= value < math.inf or value != int(value):
            raise ValueError(f"a whole number from {self.low}")
        return int(value)


@dataclass(frozen=True)
class Number:
    words: str = ""
    allowed: Callable[[float], bool] = math.isfinite

    def __call__(self, value: object) -> float:
        if not (is_number(value) and abs(value) <= FLOAT32_MAX and self.allowed(value)):
            raise ValueError(f"a finite number {self.words}".strip())
        return float(value) + 0.0  # The sum turns -0.0 into 0.0.


positive = Number("above 0", lambda x: x > 0)
not_negative = Number("from 0", lambda x: x >= 0)
share = Number("from 0 to below 1", lambda x: 0 <= x < 1)
any_number = Number()


def one_of(*choices: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(joined(choices, "or"))
        return value

    return check


def or_auto(inner: Check) -> Check:
    def check(value: object) -> Setting:
        try:
            return value if value == "auto" else inner(value)
        except ValueError as error:
            raise ValueError(f"{error}, or auto") from None

    return check


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def text(value: object) -> str:
    if not (isinstance(value, str) or is_number(value)) or value == "" or "${" in str(value):
        raise ValueError("some text, without ${...}")
    return str(value)


def names(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(text, as_tuple(value))))


def seed_list(value: object) -> tuple[int, ...]:
    return tuple(sorted(set(map(Whole(0), as_tuple(value)))))


def column(value: object) -> str | int:
    """A name, or a position."""
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    return text(value)


def columns(value: object) -> tuple[str | int, ...]:
    return tuple(sorted(set(map(column, as_tuple(value))), key=str))


def widths(value: object) -> tuple[int, ...]:
    try:
        return tuple(map(Whole(1), as_tuple(value)))
    except ValueError:
        raise ValueError("a width from 1, or a list of widths such as [16,16]; [] is a linear model") from None


def folder_name(value: object) -> str:
    name = text(value)
    if re.search(r"^\.|[/\\\0]", name) or len(name.encode()) > LONGEST_FOLDER_NAME or name == "runs.sqlite":
        raise ValueError("a short folder name with no slash or leading dot; out= chooses where it goes")
    return name


def require(name: str, value: object, check: Callable[[object], Checked]) -> Checked:
    """The value as `check` spells it, or an error that names the setting."""
    value = plain(value)
    try:
        return check(value)
    except ValueError as error:
        raise InputError(f"{name}={show(value)} must be {error}") from None


def show(value: object) -> str:
    """A value as it is typed on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value)


def joined(words: Iterable[str], last: str = "and") -> str:
    """As in "a, b and c"."""
    *others, final = words
    return f"{', '.join(others)} {last} {final}" if others else final


def suggest(word: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word, list(known), 1)
    return f"did you mean {matches[0]}? " if matches else ""


def function_for(key: str, choice: object, built_in: Mapping[str, Callable[..., Made]]) -> Callable[..., Made]:
    """The caller's own function, or the built-in one of that name."""
    function = built_in.get(choice) if isinstance(choice, str) else choice
    if not callable(function):
        raise InputError(f"{key}={choice} is unknown; use {', '.join(built_in)}, or a function")
    return function
