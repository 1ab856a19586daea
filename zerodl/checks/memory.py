"""The limit on how much memory one data set or network may take."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from zerodl.checks.errors import InputError

FLOAT_BYTES = 4
GIB = 1 << 30
SHARE = 1 / 3  # The rest is for the copies that reading, splitting and storing make.


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The limits of this process's control group and of each group above it, in cgroup v1 or v2."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            mount, file = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, file = root / "sys/fs/cgroup" / controllers, "memory.limit_in_bytes"
        else:
            continue
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # A container sees only some groups, and "max" is no limit.
                yield int((mount / folder / file).read_text())


def _process_limits() -> list[int]:
    """What `ulimit -v` and `ulimit -d` allow."""
    if sys.platform == "win32":
        return []
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]


@cache
def _machine_bytes() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *cgroup_limits()])


def total_bytes() -> int:
    """The machine's memory, or what its container or this process is allowed if that is less."""
    return min([_machine_bytes(), *_process_limits()])


def limit_bytes() -> int:
    return int(SHARE * total_bytes())


def limit_in_words() -> str:
    import psutil

    capped = ", under the cap on this process" if total_bytes() < psutil.virtual_memory().total else ""
    return f"the limit is a third of this machine's memory, {limit_bytes() / GIB:.1f} GiB{capped}"


def require(floats: float, what: str) -> None:
    needed_bytes = FLOAT_BYTES * floats
    if needed_bytes > limit_bytes():
        raise InputError(f"{what} would take {needed_bytes / GIB:,.1f} GiB as float32; {limit_in_words()}")
