"""The Python functions behind `init`, `optimizer` and `activation`, ours or the user's own."""

from __future__ import annotations

import hashlib
import inspect
import os
import site
import sys
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
from hydra.utils import get_object

from zerodl import activations, optimizers
from zerodl.checks.errors import InputError
from zerodl.initializers import Initializer
from zerodl.lab.config.compose import Request
from zerodl.lab.config.grid import Config


def settings(config: Config, group: str) -> dict[str, Any]:
    return {key.partition(".")[2]: value for key, value in config.items() if key.startswith(f"{group}.")}


class Pieces:
    """Imports every function that a request names. The user's are found in the config folder or here."""

    def __init__(self, request: Request) -> None:
        self.request, self._inits = request, dict[str, Initializer]()
        targets = {path for piece in request.pieces.values() for path in self._targets(piece)}
        own = {path for path in targets if not path.startswith("zerodl.")}
        before = set(sys.modules)
        if own:
            sys.path += [os.getcwd(), os.path.abspath(request.library.own or "")]
        self.functions = {path: self._import(path) for path in sorted(targets)}
        installed = sys.prefix, sys.base_prefix, site.getusersitepackages()
        homes = {getattr(self.functions[path], "__module__", "") for path in own}
        digest = hashlib.sha256()
        for name in sorted(sys.modules.keys() - before | homes) if own else ():
            file = getattr(sys.modules.get(name), "__file__", None)
            if file and (name in homes or not file.startswith(installed)):
                digest.update(Path(file).read_bytes())
                if not file.startswith(installed):  # Workers, perhaps on other machines, get the code itself.
                    cloudpickle.register_pickle_by_value(sys.modules[name])
        self._digest = digest.hexdigest()

    @staticmethod
    def _targets(piece: dict[str, Any]) -> list[str]:
        return (
            [piece["_target_"]] if "_target_" in piece else [piece[key] for key in ("value", "slope") if key in piece]
        )

    @staticmethod
    def _import(path: str) -> Any:
        import logging

        logging.getLogger("hydra.utils").disabled = True  # It would print the error a second time.
        try:
            return get_object(path)
        except Exception as error:
            cause = error.__cause__ or error
            raise InputError(f"{path} cannot be imported: {type(cause).__name__}: {cause}") from None

    def _functions(self, config: Config, group: str) -> list[Any]:
        return [self.functions[path] for path in self._targets(self.request.pieces.get((group, config[group]), {}))]

    def own_code(self, config: Config) -> list[str]:
        """The user's functions that this configuration runs, and a hash of their files. Empty if none."""
        pieces = [self.request.pieces.get((group, config[group]), {}) for group in ("init", "optimizer", "activation")]
        paths = [path for piece in pieces for path in self._targets(piece)]
        return [*paths, self._digest] if any(not path.startswith("zerodl.") for path in paths) else []

    def init(self, config: Config) -> Initializer:
        (function,), given = self._functions(config, "init"), settings(config, "init")
        if (key := repr((config["init"], given))) not in self._inits:
            data = {"inputs": None} if "inputs" in inspect.signature(function).parameters else {}
            _require_call(function, "(fan_in, fan_out, rng) and the settings in its YAML", 3, given | data)
            self._inits[key] = partial(function, **given)
        return self._inits[key]

    def rule(self, config: Config) -> tuple[optimizers.Rule, dict[str, float]]:
        (rule,) = self._functions(config, "optimizer")
        return rule, optimizers.settings_of(rule, settings(config, "optimizer") | {"lr": config["lr"]})

    def activation(self, config: Config) -> activations.Activation:
        if not (functions := self._functions(config, "activation")):
            return activations.BUILT_IN[config["activation"] or "relu"]
        _require_call(functions[0], "(x)", 1, {})
        _require_call(functions[1], "(x, y), where y is the value at x", 2, {})
        return activations.Activation(*functions)


def _require_call(function: Any, words: str, positional: int, named: dict[str, Any]) -> None:
    try:
        if inspect.isfunction(function):
            inspect.signature(function).bind(*range(positional), **named)
    except TypeError as error:
        raise InputError(f"{function.__name__} must take {words}: {error}") from None
