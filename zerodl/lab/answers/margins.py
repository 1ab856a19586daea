"""How small a difference is too small to matter, where the user has not said."""

from __future__ import annotations

from zerodl.specs.metrics import Measure, Metric

SHARE, LEAST, MOST = 0.05, 0.001, 0.01


def default_margin(metric: Metric, cost: float, guess: float) -> float:
    """A twentieth of the cost, but from 0.001 to 0.01 unless it is a time.

    An error in the target's own units has those bounds as shares of `guess`, the error of guessing.
    """
    unit = guess if metric.measure in (Measure.RMSE, Measure.MAE) else 1.0
    margin = SHARE * cost if metric.measure is Measure.TIME else min(max(SHARE * cost, LEAST * unit), MOST * unit)
    return float(f"{margin:.2g}")
