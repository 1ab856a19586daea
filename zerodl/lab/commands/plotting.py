"""A quicker start for the figures, in a process that is ours."""

import sys
from importlib import import_module

UNUSED = ("scipy.stats", "scipy.cluster", "ipywidgets")


def import_seaborn_quickly() -> None:
    """Most of seaborn's import is optional modules, for plots and widgets that we do not use.

    It then does without them for good, so only commands may call this: a notebook's user may want them.
    """
    hidden = [name for name in UNUSED if name not in sys.modules]
    for name in hidden:
        sys.modules[name] = None  # type: ignore[assignment]  # Python's way to make an import fail.
    try:
        import_module("seaborn")
    finally:
        for name in hidden:
            del sys.modules[name]
