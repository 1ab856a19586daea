"""What sweeps, configurations and their files are named by. Reports need this too, so it does without Hydra."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence

from zerodl.checks.dynamic import Setting
from zerodl.lab.config.options import column_order

LONGEST_NAME = 60


def varying(configs: Sequence[Mapping[str, Setting]]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config)
    found = [key for key in keys if any(config.get(key) != configs[0].get(key) for config in configs)]
    return sorted(found, key=column_order)


def slug(text: str) -> str:
    """Text as a short file name."""
    name = re.sub(r"[^\w.-]+", "", text)
    if len(name) <= LONGEST_NAME:
        return name
    ending = "-" + hashlib.sha256(name.encode()).hexdigest()[:6]
    return name[: LONGEST_NAME - len(ending)] + ending
