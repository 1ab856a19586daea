"""Columns of names, such as classes and categories, and which spellings are one name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# No leading zero, and no exponent without a point: 01 and 1E3 are more often codes than numbers.
PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d*([eE][-+]?\d+)?)?")
EXACT_BELOW = 2**53  # A float holds every whole number up to this.
TRUTHS = {"true": 1.0, "false": 0.0}


@lru_cache(maxsize=1 << 14)
def key(name: str) -> str:
    """Equal for +1, 1 and 1.0, and for "Yes", "yes" and "yes.". Short names keep their case: A and a may differ."""
    text = unicodedata.normalize("NFKC", name).strip()
    if PLAIN_NUMBER.fullmatch(text) and float(text) % 1 == 0 and abs(float(text)) < EXACT_BELOW:
        return str(int(float(text)))
    return text.casefold().removesuffix(".") if len(text) > 2 else text


def value(name: str) -> float | None:
    """The number that a name stands for, if it is one and a float holds all its digits."""
    text = key(name)
    if not NUMBER.fullmatch(text):
        return TRUTHS.get(text)
    number = float(text.replace(",", "."))
    return number if abs(number) < EXACT_BELOW else None


def numeric(names: Sequence[str]) -> np.ndarray | None:
    """The names as numbers, if all are."""
    if not all(NUMBER.fullmatch(key(name)) for name in names):
        return None
    return np.array([key(name).replace(",", ".") for name in names], float)


def positions(names: Sequence[str], known: Sequence[str | None]) -> list[int]:
    """Each name's place in `known`, or -1. A name that is not there finds one of equal value: 1 finds True or 01."""
    by_key = {key(name): at for at, name in enumerate(known) if name is not None}
    found = [by_key.get(key(name), -1) for name in names]
    if -1 not in found:
        return found
    by_value = {value(name): at for name, at in by_key.items()}
    by_value.pop(None, None)
    return [at if at >= 0 else by_value.get(value(name), -1) for name, at in zip(names, found, strict=True)]


class Coded(NamedTuple):
    """A column of names as numbers: row i holds `names[codes[i]]`, or nothing if its code is -1."""

    names: list[str]
    codes: np.ndarray

    def among(self, known: Sequence[str | None]) -> np.ndarray:
        """Each row's place in `known`, or -1."""
        return np.array([*positions(self.names, known), -1], np.int32)[self.codes]

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def take(self, rows: np.ndarray | slice) -> Coded:
        return Coded(self.names, self.codes[rows])


def code(spellings: list[str], codes: np.ndarray) -> Coded:
    """Merge the spellings of each name into its commonest. An empty one is missing. Numbers sort by value."""
    counts, keys = Coded(spellings, codes).counts(), [key(spelling) for spelling in spellings]
    commonest = {keys[at]: spellings[at] for at in np.argsort(counts, kind="stable") if keys[at] and counts[at]}
    order = sorted(commonest)
    if (values := numeric(order)) is not None:
        order = [order[at] for at in np.argsort(values, kind="stable")]
    place = {name: at for at, name in enumerate(order)}
    merged = np.array([*(place.get(name, -1) for name in keys), -1], np.int32)
    return Coded([commonest[name] for name in order], merged[codes])


def _spelled(item: object) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="replace").strip()
    if isinstance(item, float | np.floating):
        return "" if np.isnan(item) else str(item).removesuffix(".0")
    return str(item).strip()


def code_array(values: np.ndarray) -> Coded:
    distinct, codes = np.unique(values, return_inverse=True)
    return code([_spelled(item) for item in distinct], codes)
