"""Expanding a request into configurations: each a flat dict, with None for a key that means nothing to it."""

from __future__ import annotations

import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from zerodl.checks.errors import InputError
from zerodl.lab.config import schema
from zerodl.lab.config.compose import Request
from zerodl.lab.config.schema import GROUPS, MOST_RUNS, RUN_KEYS, checked, show

Config = dict[str, Any]
NAMED_DATA = ("digits", "mnist", "fashion_mnist")
NEEDS = {
    "batch_size": "mode=minibatch",
    "depth": "a single width in hidden",
    "epochs": "steps to be unset",
    "tf32": "device=gpu with compile=true",
    "validation": "data without a validation set of its own (digits has one, which 0 turns off)",
    **dict.fromkeys(("activation", "batch_norm", "dropout"), "a hidden layer"),
    **dict.fromkeys(("device", "compile"), "engine=zerodl"),
}


@dataclass(frozen=True)
class Grid:
    request: Request
    configs: list[Config]
    seeds: list[int]
    name: str

    @property
    def options(self) -> dict[str, Any]:
        return self.request.options

    @property
    def axes(self) -> list[str]:
        """The keys that were swept, which together tell the configurations apart."""
        return [key for key in varying(self.configs) if len(self.request.axes.get(key, ())) > 1]


def varying(configs: list[Config]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config)
    order = {key: at for at, key in enumerate(RUN_KEYS)}
    found = [key for key in keys if any(config.get(key) != configs[0].get(key) for config in configs)]
    return sorted(found, key=lambda key: order.get(key.split(".")[0], -1))


def layers(config: Config) -> tuple[int, ...]:
    """The hidden layers' widths."""
    return tuple(config["hidden"]) * (config["depth"] or 1)


def identity(config: Config) -> Config:
    """Equal for configurations that are spelled differently but train alike."""
    return {key: value for key, value in config.items() if value is not None and key != "depth"} | {
        "hidden": layers(config)
    }


def impossible(config: Config) -> str | None:
    if config["batch_norm"] and (config["batch_size"] or 1) == 1:
        return "batch_norm=true needs at least 2 rows in a batch; use mode=minibatch"
    extras = config["batch_norm"] or config["dropout"] or config["weight_decay"] or not config["bias"]
    if config["engine"] == "textbook" and (
        extras or config["activation"] not in ("relu", None) or config["optimizer"] != "sgd"
    ):
        return "engine=textbook has only ReLU networks with biases under plain SGD"
    return None


def _setting(key: str, value: Any, piece: dict[str, Any]) -> Any:
    name = key.partition(".")[2]
    if piece["_target_"].startswith("zerodl."):
        return checked(key, value, schema.SETTINGS[name])
    if isinstance(piece[name], float) or key.startswith("optimizer."):
        return checked(key, value, schema.any_number)
    return tuple(value) if isinstance(value, list) else value


def _choices(request: Request, group: str) -> Iterator[Config]:
    """Each option of a group, with each combination of the settings that it has."""
    for name in request.axes[group]:
        piece = request.pieces[group, name]
        keys = [f"{group}.{key}" for key in piece if key != "_target_" and (group, key) != ("optimizer", "lr")]
        lists = [
            [_setting(key, v, piece) for v in request.axes.get(key, [piece[key.partition(".")[2]]])] for key in keys
        ]
        _limit(math.prod(map(len, lists)))
        for values in itertools.product(*lists):
            yield {group: name, **dict(zip(keys, values, strict=True))}


def _limit(runs: int) -> None:
    if runs > MOST_RUNS:
        raise InputError(f"this grid has {runs:,} runs, and the limit is {MOST_RUNS:,}; sweep fewer values or seeds")


def _blank_unused(config: Config) -> None:
    if config["depth"] and len(set(config["hidden"])) == 1:
        config["hidden"] = config["hidden"][:1]
    else:
        config["depth"] = None
    unused = ["batch_size"] * (config["mode"] == "online") + ["epochs"] * bool(config["steps"])
    unused += ["activation", "batch_norm", "dropout"] * (not config["hidden"])
    unused += ["device", "compile", "tf32"] * (config["engine"] == "textbook")
    unused += ["tf32"] * (config["device"] != "gpu" or not config["compile"])
    unused += ["validation"] * (config["data"] == "digits" and config["validation"] != 0)
    config.update(dict.fromkeys(unused))


def _name(request: Request) -> str:
    parts = []
    for key in sorted(request.typed.keys() & request.axes.keys()):
        values = [
            os.path.basename(os.path.normpath(v)) if v and "data" in key else show(v) for v in request.axes[key][:40]
        ]
        parts.append(f"{key}-{'-'.join(values)}")
    return slug("_".join(parts).replace(",", "x")) or "default"


def slug(text: str) -> str:
    """Text as a short file name."""
    name = re.sub(r"[^\w.-]+", "", text)
    return name if len(name) <= 60 else f"{name[:53]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _check(request: Request, configs: list[Config]) -> None:
    for key in request.axes:
        if (key in request.typed or "." in key) and key not in schema.SEED_KEYS and request.axes[key] != [None]:
            group, _, setting = key.partition(".")
            if all(config.get(key) is None for config in configs):
                owners = (
                    [n for n in request.library.options(group) if setting in request.library.load(group, n)]
                    if setting
                    else []
                )
                if setting and not owners:
                    raise InputError(f"{key} is not a key: no {group} has a setting {setting}")
                if key in request.typed:
                    need = f"{group}={' or '.join(owners)}" if setting else NEEDS[key]
                    raise InputError(f"{key} applies to none of these configurations; it needs {need}")
    for key in ("data", "test_data"):
        for path in request.axes[key]:
            if (
                path
                and (key, path) not in itertools.product(["data"], NAMED_DATA)
                and not os.path.exists(os.path.expanduser(path))
            ):
                raise InputError(
                    f"{key}={path}: no such file or folder"
                    + f"; give a path, or {', '.join(NAMED_DATA)}" * (key == "data")
                )
    if all(map(impossible, configs)):
        raise InputError(impossible(configs[0]))
    if request.options["metric"] == "train_seconds" and not request.options["timing"]:
        raise InputError("metric=train_seconds needs timing=true, since other times depend on what ran beside them")
    if request.options["metric"] == "full_train_accuracy" and not all(request.axes["eval_train"]):
        raise InputError("metric=full_train_accuracy needs eval_train=true")
    if request.options["timing"] and request.options["cluster"]:
        raise InputError("timing=true compares times on one machine; leave out cluster=")


def expand(request: Request) -> Grid:
    axes, count = request.axes, max(request.axes["seeds"])
    plain = [key for key in RUN_KEYS if key not in GROUPS]
    inits, optimizers = (list(_choices(request, group)) for group in GROUPS)
    size = len(inits) * len(optimizers) * math.prod(len(axes[key]) for key in plain)
    firsts = sorted(axes["seed"])
    stretches = [
        range(first, min(first + count, following)) for first, following in itertools.pairwise([*firsts, 10**13])
    ]
    _limit(size * sum(map(len, stretches)))
    unique: dict[str, Config] = {}
    for init, optimizer, *values in itertools.product(inits, optimizers, *(axes[key] for key in plain)):
        config = init | optimizer | dict(zip(plain, values, strict=True))
        if config["lr"] is None:
            config["lr"] = checked("lr", request.pieces["optimizer", config["optimizer"]]["lr"])
        _blank_unused(config)
        unique.setdefault(repr(identity(config)), config)
    configs = list(unique.values())
    _check(request, configs)
    name = request.options["name"] or request.options["experiment"] or _name(request)
    return Grid(request, configs, [seed for stretch in stretches for seed in stretch], name)
