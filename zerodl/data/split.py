"""Stratified, shuffled splits. They are the same for every seed, so that runs compare in pairs."""

import numpy as np


def hold_out(labels: np.ndarray, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Part `rows` into those kept and up to `count` others. Every class keeps a row; both come shuffled."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)
    own = labels[rows]
    sizes, by_class = np.bincount(own), np.argsort(own, kind="stable")
    rank = np.empty(len(rows))
    rank[by_class] = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Taking the rows that stand latest in their class takes the same share of each class.
    lateness = np.where(rank == 0, -1, (rank + 0.5) / sizes[own])
    held = np.zeros(len(rows), bool)
    held[np.argsort(-lateness, kind="stable")[: min(count, int((rank > 0).sum()))]] = True
    return rows[~held], rows[held]
