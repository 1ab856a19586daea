"""How small a difference is too small to matter, where the user has not said."""

from __future__ import annotations

from zerodl.specs.metrics import Measure, Metric

SHARE, LEAST, MOST = 0.05, 0.001, 0.01


def default_margin(metric: Metric, cost: float) -> float:
    """A twentieth of the leader's time, loss or share of misses; for the last two, from 0.001 to 0.01."""
    margin = SHARE * cost if metric.measure is Measure.TIME else min(max(SHARE * cost, LEAST), MOST)
    return float(f"{margin:.2g}")
