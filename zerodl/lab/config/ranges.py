"""Ranges of numbers: intervals to tune over, and values at equal ratios."""

from __future__ import annotations

from dataclasses import dataclass

from zerodl.checks import values
from zerodl.checks.errors import InputError
from zerodl.lab.config.options import MOST_RUNS

TRIAL_DIGITS = 3  # A tuned value is one that can be read and typed again.


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool = False

    def at(self, position: float) -> float:
        """The value at this share of the way from `low` to `high`."""
        if self.log:
            exact = self.low * (self.high / self.low) ** position
        else:
            exact = self.low + (self.high - self.low) * position
        for digits in range(TRIAL_DIGITS, 17):  # A narrow interval needs more digits to tell its points apart.
            rounded = float(f"{exact:.{digits}g}")
            if abs(rounded - exact) <= (self.high - self.low) / 1000:
                break
        return min(max(rounded, self.low), self.high) if 0 <= position <= 1 else rounded

    def __str__(self) -> str:
        ends = f"interval({values.show(self.low)},{values.show(self.high)})"
        return f"tag(log,{ends})" if self.log else ends


def interval(low: float, high: float, log: bool = False) -> Interval:
    """All the numbers from `low` to `high`, for a key to be tuned over. With `log`, equal ratios get equal trials."""
    check = values.positive if log else values.any_number
    low, high = values.require("an interval's low", low, check), values.require("an interval's high", high, check)
    if low >= high:
        raise InputError(f"an interval's low end, {low:g}, must be below its high end, {high:g}")
    return Interval(low, high, bool(log))


class Spaced(float):
    """A value that was computed rather than typed, so that a key of whole numbers may round it."""


def logspace(low: float, high: float, count: int) -> list[float]:
    """`count` values from `low` to `high`, at equal ratios."""
    low = values.require("logspace's low", low, values.positive)
    high = values.require("logspace's high", high, values.positive)
    count = values.require("logspace's count", count, values.Whole(2, MOST_RUNS))
    return [Spaced(f"{low * (high / low) ** (at / (count - 1)):.12g}") for at in range(count)]
