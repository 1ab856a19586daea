"""The harness: overrides -> configurations -> stacks -> workers -> store -> tables -> report."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zerodl.lab.reporting.tables import Tables


def load(*folders: str | os.PathLike[str]) -> Tables:
    """The pandas tables `runs` and `curves` of a sweep's folder, or of several together."""
    from zerodl.lab.reporting.tables import tables
    from zerodl.lab.results import read_all

    return tables(read_all(folders))
