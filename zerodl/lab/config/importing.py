"""Finding the function that a YAML file names."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.specs.pieces import Target, is_built_in

_ours = cache(pkgutil.resolve_name)  # The user's modules may be reloaded between two sweeps.


@contextmanager
def importable_from(config_dir: Path | None) -> Iterator[None]:
    """The user's files are found in the working folder, or in their config folder."""
    folders = [os.getcwd(), os.path.abspath(config_dir)] if config_dir else []
    added = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    sys.path.extend(added)
    try:
        yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]


def function_of(target: Target) -> Setting:
    if not isinstance(target, str):
        return target
    try:
        return _ours(target) if is_built_in(target) else pkgutil.resolve_name(target)
    except Exception as error:
        raise InputError(f"{target} cannot be imported: {type(error).__name__}: {error}") from None
