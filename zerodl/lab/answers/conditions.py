"""Sorting contenders into contests, one for each combination of the conditions' values."""

from __future__ import annotations

from zerodl.checks.dynamic import Setting
from zerodl.lab.config.options import is_setting
from zerodl.lab.results.records import Results
from zerodl.specs.config import KEYS


def is_blank(key: str, value: object) -> bool:
    """Whether the key means nothing here. For some keys, such as `patience`, None is a value like any other."""
    return value is None and (is_setting(key) or (key in KEYS and KEYS[key].default is not None))


def contests(results: Results) -> list[tuple[dict[str, Setting], list[int]]]:
    """Each condition's values, and its contenders. One to which a key means nothing stands under all its values."""
    by_values: dict[tuple[tuple[str, Setting], ...], list[int]] = {}
    for at in results.judged:
        values = results.values(at, results.facts.conditions)
        given = tuple((key, value) for key, value in values.items() if not is_blank(key, value))
        by_values.setdefault(given, []).append(at)
    partial = [given for given in by_values if len(given) < len(results.facts.conditions)]
    covered = {given for given in partial if any(set(given) < set(other) for other in by_values)}
    found = []
    for given, members in by_values.items():
        if given not in covered:
            guests = [at for other in covered if set(other) < set(given) for at in by_values[other]]
            found.append((dict(given), sorted([*members, *guests])))
    return found
