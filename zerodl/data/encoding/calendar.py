"""Features for a column of dates: its trend, and where each date lies in the year, the week and the day."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from zerodl.data.encoding.scaling import tame

DAY, YEAR = 86_400, 365.2425 * 86_400
SAMPLED = 20_000


def _waves(seconds: np.ndarray, period: float, count: int) -> np.ndarray:
    """Sines and cosines, in which the end of a period meets its start. Each has variance 1."""
    angles = np.outer(2 * np.pi * (seconds % period) / period, np.arange(1, count + 1))
    return np.sqrt(2) * np.hstack([np.sin(angles), np.cos(angles)])


def _one_of(numbers: np.ndarray, count: int) -> np.ndarray:
    return 2.0 * (numbers[:, None] % count == np.arange(count))


def _months(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


CYCLES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "season": lambda seconds: np.hstack([_waves(seconds, YEAR, 1), _one_of(_months(seconds), 12)]),
    "weekday": lambda seconds: _one_of(seconds // DAY, 7),
    "hour": lambda seconds: _waves(seconds, DAY, 2),
}


def choose(seconds: np.ndarray) -> list[str]:
    """The cycles in which these dates differ, and "gap" if some are missing."""
    known = seconds[~np.isnan(seconds)]
    span = np.ptp(known) if len(known) else 0
    varies = {
        "season": span > 90 * DAY,
        "weekday": span > 7 * DAY and np.ptp(known // DAY % 7) > 0,
        "hour": span > 0 and np.ptp(known % DAY) > 3600,  # Daylight saving moves midnight by an hour.
        "gap": len(seconds) - len(known) >= 2,
    }
    return [part for part, chosen in varies.items() if chosen]


def _parts(seconds: np.ndarray, parts: list[str]) -> np.ndarray:
    missing = np.isnan(seconds)
    known = np.where(missing, 0, seconds)
    blocks = [missing if part == "gap" else CYCLES[part](known) * ~missing[:, None] for part in parts]
    return np.column_stack([np.zeros((len(seconds), 0)), *blocks])


@dataclass(frozen=True)
class Calendar:
    """The trend comes first. A missing date is all zeros, but for its flag."""

    parts: list[str]
    live: list[bool]  # For each column of the parts. A month that training lacked stays 0.
    center: float
    slope: float
    first: float
    last: float

    @classmethod
    def fit(cls, seconds: np.ndarray, parts: list[str]) -> Calendar:
        live = [bool(column.any()) for column in _parts(seconds[:SAMPLED], parts).T]
        known = seconds[~np.isnan(seconds)]
        if not len(known):
            return cls(parts, live, 0, 0, 0, 0)
        low, center, high = np.quantile(known, [0.16, 0.5, 0.84])  # A date such as 9999-12-31 must not set the scale.
        spread = (high - low) / 2 or known.std()
        return cls(
            parts, live, float(center), float(1 / spread) if spread else 0, float(known.min()), float(known.max())
        )

    @property
    def width(self) -> int:
        return 1 + len(self.live)

    def write(self, seconds: np.ndarray, out: np.ndarray) -> None:
        out[:, 0] = tame(np.nan_to_num((seconds - self.center) * self.slope))
        for first in range(0, len(seconds), SAMPLED):
            out[first : first + SAMPLED, 1:] = _parts(seconds[first : first + SAMPLED], self.parts) * self.live

    def is_far(self, seconds: np.ndarray) -> np.ndarray:
        reach = self.last - self.first
        return (seconds < self.first - reach) | (seconds > self.last + reach)
