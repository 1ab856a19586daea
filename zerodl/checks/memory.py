"""The limit on how much memory one data set or network may take."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path

from zerodl.checks.errors import InputError

SHARE = 1 / 3  # The rest is for the copies that reading, splitting and storing make.


@cache
def total_bytes() -> int:
    """The machine's memory, or its container's if that is less."""
    import psutil

    with suppress(OSError, ValueError):
        return min(psutil.virtual_memory().total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return psutil.virtual_memory().total


def require(floats: float, what: str) -> None:
    if 4 * floats > SHARE * total_bytes():
        raise InputError(
            f"{what} would take {4 * floats / 2**30:,.1f} GiB as float32; "
            f"the limit is a third of this machine's memory, {SHARE * total_bytes() / 2**30:.1f} GiB"
        )
