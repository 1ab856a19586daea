"""The tests and intervals behind a verdict, as pure functions. docs/reports.md gives the reasons."""

from __future__ import annotations

import numpy as np
from scipy import special

# Below 5%, so that the skew and ties of real scores still leave false verdicts under 5%.
LEVEL = 0.035
OUTLIER = 4  # Differences count up to this many times their median size.


def level(configurations: int) -> float:
    """What each comparison's p-value must stay below.

    Any configuration might have come out best, so the family is all pairs, though only the best's are shown.
    """
    return LEVEL / max(1, configurations * (configurations - 1) // 2)


def median_interval(values: np.ndarray) -> tuple[float, float, float]:
    """The median, and the order statistics that bracket it with at least 95% confidence.

    With fewer than six values no such pair exists, and the interval is their range.
    """
    ordered, count = np.sort(values), len(values)
    outside = max(0, int((special.bdtr(np.arange(count // 2), count, 0.5) <= 0.025).sum()) - 1)
    middle = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    return float(middle), float(ordered[outside]), float(ordered[-1 - outside])


def share_interval(wins: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95% interval."""
    low = special.betaincinv(wins, count - wins + 1, 0.025) if wins else 0.0
    high = special.betaincinv(wins + 1, count - wins, 0.975) if wins < count else 1.0
    return float(low), float(high)


def _p_value(t: float, freedom: float) -> float:
    """Two-sided, but 1 if the evidence points the other way."""
    return float(2 * special.stdtr(freedom, -t)) if t > 0 else 1.0


def _effect(leads: np.ndarray) -> float:
    """Mean over standard deviation. One wild or diverged seed must not drown the others, so sizes are capped."""
    sizes = abs(leads[np.isfinite(leads) & (leads != 0)])
    cap = OUTLIER * np.median(sizes) if len(sizes) else 1.0
    leads = leads.clip(-cap, cap)
    return (
        float(leads.mean() / spread) if (spread := leads.std(ddof=1)) > 1e-9 * cap else np.inf if leads[0] > 0 else 0.0
    )


def seeds_p(leads: np.ndarray) -> float:
    """A paired t test on each seed's lead, which is infinite where only one side diverged."""
    if len(leads) < 2:
        return 1.0
    effect = _effect(leads)
    # Equal leads have no spread to judge by. Two coins land one particular way with a chance of 1 in 4.
    return 2 * 0.25 ** len(leads) if effect == np.inf else _p_value(effect * len(leads) ** 0.5, len(leads) - 1)


def seeds_needed(leads: np.ndarray, below: float) -> int | None:
    """About how many seeds would reach the level, if the lead seen so far is real."""
    effect, counts = _effect(leads), (10, 20, 30, 50, 100, 200, 500)
    return next((n for n in counts if n > len(leads) and _p_value(0.8 * effect * n**0.5, n - 1) < below), None)


def row_variance(sums: np.ndarray, rows: int) -> float:
    """The variance that a mean over `rows` rows owes to which rows they are. Row i is in group i % len(sums)."""
    sizes = np.bincount(np.arange(rows) % len(sums))
    sums = sums[: len(sizes)]
    return float(((sums - sizes * sums.sum() / rows) ** 2).sum() / rows**2 * len(sizes) / max(1, len(sizes) - 1))


def rows_p(lead: float, variance: float, rows: int, groups: int) -> float:
    """A t test of a lead against the noise of the rows.

    Resampling cannot see rows too rare to have been drawn. So the variance also gets the effect of one
    row that goes the other way: by a whole miss, or by a loss of 1.
    """
    return _p_value(lead / (variance + 1 / rows**2) ** 0.5, max(1, min(rows, groups) - 1))
