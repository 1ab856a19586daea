"""Declaring a key: one dataclass field holds its type, default, range, meaning and applicability."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import NamedTuple

from zerodl.checks import values
from zerodl.checks.dynamic import Setting
from zerodl.checks.values import Check


class Form(Enum):
    """How a key's values are written, which decides how they are read."""

    PLAIN = auto()  # In Hydra's grammar.
    PIECE = auto()  # The name of a YAML file in the config group of the key's name, or a function.
    PATH = auto()  # As typed, with commas between several.
    VERBATIM = auto()  # As typed, commas and all.
    COLUMN = auto()  # A column's name, which Hydra's grammar may not allow.
    COLUMNS = auto()  # Always a list of columns.
    LIST = auto()  # Always one list, with or without brackets.


class Need(NamedTuple):
    """When a key means something. `words` completes "it needs ..."."""

    words: str
    holds: Callable[..., bool]  # Given the dataclass that declares the key.


@dataclass(frozen=True)
class Key:
    default: Setting
    check: Check
    meaning: str
    needs: Need | None = None
    form: Form = Form.PLAIN
    of_data: bool = False  # Whether it changes the rows, rather than what learns from them.
    name: str = ""

    def checked(self, value: object) -> Setting:
        if value is None and self.default is None:
            return None
        return values.require(self.name, value, self.check)

    @property
    def is_whole(self) -> bool:
        return isinstance(self.check, values.Whole) or self.check is values.widths


def key(
    default: Setting,
    check: Check,
    meaning: str,
    *,
    needs: Need | None = None,
    form: Form = Form.PLAIN,
    of_data: bool = False,
) -> Setting:
    return field(default=default, metadata={"key": Key(default, check, meaning, needs, form, of_data)})


def keys_of(declaring: type) -> dict[str, Key]:
    """The keys that a dataclass declares, in order."""
    return {own.name: replace(own.metadata["key"], name=own.name) for own in fields(declaring) if own.metadata}
