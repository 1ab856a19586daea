"""Made-up tables whose truth is known, for simulating many sweeps."""

from __future__ import annotations

import numpy as np

Table = tuple[np.ndarray, np.ndarray]


def teacher(rng: np.random.Generator, rows: int) -> Table:
    """Three classes, drawn by the odds that a fixed random network gives them."""
    weights = np.random.default_rng(0)
    first, second = weights.normal(size=(10, 12)), weights.normal(size=(12, 3))
    x = rng.normal(size=(rows, 10))
    scores = np.tanh(x @ first / 2) @ second
    return x, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


def waves(rng: np.random.Generator, rows: int) -> Table:
    """Two uneven classes that follow 4 of 20 heavy-tailed features."""
    x = rng.standard_t(4, size=(rows, 20)) / 1.4
    log_odds = 2 * np.sin(2 * x[:, 0]) + 2 * x[:, 1] * x[:, 2] + x[:, 3] - 1.5
    return x, (rng.logistic(size=rows) > -log_odds).astype(int)


def noise(rng: np.random.Generator, rows: int) -> Table:
    """Two equally large classes that owe nothing to the features, so that every model's true accuracy is one half."""
    return rng.normal(size=(rows, 8)), rng.permutation(rows) % 2


def coins(rng: np.random.Generator, rows: int) -> Table:
    """The same, with each label from a fair coin. A table then has a larger class, which it seems to pay to predict."""
    return rng.normal(size=(rows, 8)), rng.integers(2, size=rows)


def prices(rng: np.random.Generator, rows: int) -> Table:
    """A skewed number to estimate, whose noise grows with it."""
    x = rng.normal(size=(rows, 6))
    return x, np.exp(0.5 * x[:, 0] + 0.3 * x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=rows))


SOURCES = {source.__name__: source for source in (teacher, waves, noise, coins, prices)}
