"""Keys that are each fine, but mean nothing or cannot work together."""

from __future__ import annotations

import os

from zerodl.checks import values
from zerodl.checks.errors import InputError
from zerodl.lab.config.options import Options, is_setting
from zerodl.lab.config.request import Request
from zerodl.specs.config import KEYS, NAMED_DATA, Config
from zerodl.specs.metrics import FULL_TRAIN_ACCURACY, TRAIN_SECONDS


def _check_setting(request: Request, name: str) -> None:
    """For a setting that none of the chosen pieces has."""
    group, _, setting = name.partition(".")
    owners = request.library.owners(name)
    where = "" if name in request.typed else f"experiment={request.options.experiment}: "
    if setting not in owners:
        known = [*owners, *(own for piece in request.axes[group] if piece for own, _ in piece.settings)]
        hint = values.suggest(setting, known)
        problem = f"{where}{name} is not a key: no {group} has a setting {setting}"
        raise InputError(f"{problem}; {hint}" if hint else problem)
    # An experiment's setting may be left without its piece, but only by the caller's choice of another.
    if name in request.typed or group not in request.typed:
        need = f"{group}={values.joined(owners[setting], 'or')}"
        raise InputError(f"{where}{name} applies to none of these configurations; it needs {need}")


def _check_applicable(request: Request, configs: list[Config]) -> None:
    for name, given in request.axes.items():
        if given == [None] or any(config.shown.get(name) is not None for config in configs):
            continue
        if is_setting(name):
            _check_setting(request, name)
        elif name in request.typed and (need := KEYS[name].needs):
            raise InputError(f"{name} applies to none of these configurations; it needs {need.words}")


def _check_paths(request: Request) -> None:
    for name, named in (("data", NAMED_DATA), ("test_data", ())):
        for path in request.axes.get(name, ()):
            if isinstance(path, str) and path not in named and not os.path.exists(os.path.expanduser(path)):
                hint = f"; give a path, or {values.joined(named, 'or')}" if named else ""
                raise InputError(f"{name}={path}: no such file or folder{hint}")


def _check_options(options: Options, configs: list[Config]) -> None:
    if options.metric == TRAIN_SECONDS.name and not options.timing:
        raise InputError("metric=train_seconds needs timing=true, since other times depend on what ran beside them")
    if options.metric == FULL_TRAIN_ACCURACY.name and not all(config.eval_train for config in configs):
        raise InputError("metric=full_train_accuracy needs eval_train=true")
    if options.timing and options.cluster:
        raise InputError("timing=true compares times on one machine; leave out cluster=")
    if options.seeds == "auto" and len(options.seed) > 1:
        raise InputError("seeds=auto counts on from one first seed; give seed= a single value")


def check(request: Request, configs: list[Config], is_tuned: bool, has_intervals: bool) -> None:
    _check_applicable(request, configs)
    _check_paths(request)
    if all(config.obstacle for config in configs):
        raise InputError(configs[0].obstacle)
    _check_options(request.options, configs)
    if (is_tuned or has_intervals) and any(config.validation == 0 for config in configs):
        raise InputError("tuning needs validation rows, since the test rows never choose; leave out validation=0")
    if "trials" in request.typed and request.options.trials and not has_intervals:
        raise InputError("trials counts the points of an interval; it needs tune=lr, or a key with interval(A,B)")
    if "max_seeds" in request.typed and request.options.seeds != "auto":
        raise InputError("max_seeds applies to none of these configurations; it needs seeds=auto")
