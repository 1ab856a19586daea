"""Each key's type and range. A checker returns the value's one spelling, or raises with what it must be."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any

from zerodl.checks.errors import InputError

Check = Callable[[Any], Any]
GROUPS = ("init", "optimizer")
ACTIVATIONS = ("relu", "leaky_relu", "sigmoid", "tanh")
METRICS = ("val_loss", "val_accuracy", "test_loss", "test_accuracy", "train_loss", "train_accuracy")
METRICS += ("full_train_accuracy", "train_seconds")  # type: ignore[assignment]
MOST_RUNS, MOST_LAYERS = 1_000_000, 1000
FLOAT32_MAX = 3.4e38


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def whole(low: int, high: int = 10**12) -> Check:
    def check(value: Any) -> int:
        if not (_is_number(value) and low <= value <= high and value == int(value)):
            raise ValueError(f"a whole number from {low}" + f" to {high:,}" * (_is_number(value) and value > high))
        return int(value)

    return check


def number(words: str, allowed: Callable[[float], bool]) -> Check:
    def check(value: Any) -> float:
        if not (_is_number(value) and abs(value) <= FLOAT32_MAX and allowed(value)):
            raise ValueError(f"a finite number {words}".strip())
        return float(value) + 0.0

    return check


def one_of(*choices: str) -> Check:
    def check(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value

    return check


def optional(check: Check) -> Check:
    return lambda value: None if value is None else check(value)


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def text(value: Any) -> str:
    if not (isinstance(value, str) or _is_number(value)) or value == "" or "${" in str(value):
        raise ValueError("some text, without ${...}")
    return str(value)


def column(value: Any) -> str | int:
    return value if isinstance(value, int) and not isinstance(value, bool) else text(value)


def columns(value: Any) -> tuple[str | int, ...]:
    return tuple(sorted(set(map(column, value if isinstance(value, list) else [value])), key=str))


def widths(value: Any) -> tuple[int, ...]:
    try:
        return tuple(map(whole(1), value if isinstance(value, list) else [value]))
    except ValueError:
        raise ValueError("a width from 1, or a list of widths such as [16,16]; [] is a linear model") from None


def folder_name(value: Any) -> str:
    if re.search(r"^\.|[/\\\0]", text(value)) or len(text(value).encode()) > 200 or value == "runs.sqlite":
        raise ValueError("a short folder name with no slash or leading dot; out= chooses where it goes")
    return text(value)


positive = number("above 0", lambda x: x > 0)
share = number("from 0 to below 1", lambda x: 0 <= x < 1)
any_number = number("", lambda x: True)

# What can differ between configurations, in the order of the tables' columns.
RUN_KEYS: dict[str, Check] = {
    "init": text,
    "optimizer": text,
    "activation": text,
    "mode": one_of("online", "minibatch"),
    "engine": one_of("zerodl", "textbook"),
    "device": one_of("cpu", "gpu"),
    "compile": flag,
    "tf32": flag,
    "batch_norm": flag,
    "bias": flag,
    "sampling": one_of("replacement", "shuffle", "window"),
    "data": text,
    "test_data": optional(text),
    "label": optional(column),
    "ignore": columns,
    "group": optional(column),
    "time": optional(column),
    "categorical": columns,
    "encoding": optional(text),
    "hidden": widths,
    "depth": optional(whole(1, MOST_LAYERS)),
    "batch_size": whole(1, 1 << 24),
    "lr": optional(positive),
    "weight_decay": number("from 0", lambda x: x >= 0),
    "dropout": share,
    "validation": share,
    "test_share": share,
    "train_rows": optional(whole(1)),
    "epochs": whole(1),
    "steps": optional(whole(1)),
    "eval_train": flag,
}
SEED_KEYS: dict[str, Check] = {"seeds": whole(1, MOST_RUNS), "seed": whole(0)}
# One value for the whole sweep.
SWEEP_KEYS: dict[str, Check] = {
    "experiment": optional(text),
    "metric": one_of(*METRICS),
    "timing": flag,
    "workers": optional(whole(1, 1024)),
    "cluster": optional(text),
    "skip_missing": flag,
    "rerun": flag,
    "dry_run": flag,
    "save_model": one_of("best", "all"),
    "out": text,
    "name": optional(folder_name),
    "question": optional(text),
}
KEYS = RUN_KEYS | SEED_KEYS | SWEEP_KEYS
# Settings of the built-in initializers and optimizers. Those of a user's own are checked by type alone.
SETTINGS: dict[str, Check] = {"std": positive, "gain": positive, "eps": positive, "lr": positive}
SETTINGS |= dict.fromkeys(("momentum", "alpha", "beta1", "beta2"), share)


def show(value: Any) -> str:
    """A value as it is typed on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def suggest(word: str, known: Iterable[str]) -> str:
    return "".join(f"did you mean {match}? " for match in difflib.get_close_matches(word, list(known), 1))


def checked(key: str, value: Any, check: Check | None = None) -> Any:
    if check is None and key not in KEYS:
        raise InputError(f"{key} is not a key; {suggest(key, KEYS)}--help lists them")
    try:
        return (check or KEYS[key])(value)
    except ValueError as error:
        raise InputError(f"{key}={show(value)} must be {error}") from None
