"""Scores of predictions, each with its interval. An interval allows for which rows were drawn, and for nothing else."""

from __future__ import annotations

import numpy as np

from zerodl.lab.answers.statistics import t_quantile
from zerodl.lab.results.score import ClassScore, Confusion, Measured, TargetScore

TAIL = 0.025
MOST_POINTS = 1000
AUC_ROWS = 4  # A row of the rarer class tells about the AUC at most as much as so many rows tell about a share.


class _Rows:
    """Rows that fall into independent `units`."""

    def __init__(self, units: np.ndarray) -> None:
        distinct, self.unit_of = np.unique(units, return_inverse=True)
        self.count = len(distinct)
        self.quantile = t_quantile(max(self.count - 1, 1), TAIL)

    def variance(self, influences: np.ndarray) -> float:
        """Of a score that moves as the mean of these does."""
        sums = np.bincount(self.unit_of, influences - influences.mean()) / len(influences)
        return float(sums @ sums) * self.count / max(self.count - 1, 1)

    def share(self, value: float, influences: np.ndarray, most_rows: float, guessing: float) -> Measured:
        """Wilson's interval, for as many independent rows as would give this variance."""
        variance = self.variance(influences)
        rows = min(most_rows, value * (1 - value) / variance) if variance and 0 < value < 1 else most_rows
        pull = self.quantile**2 / rows
        middle = (value + pull / 2) / (1 + pull)
        reach = (pull * value * (1 - value) + pull**2 / 4) ** 0.5 / (1 + pull)
        return Measured(value, max(middle - reach, 0.0), min(middle + reach, 1.0), guessing)

    def size(self, value: float, influences: np.ndarray, guessing: float) -> Measured:
        """Errors are skewed, so the interval is made for the logarithm."""
        factor = float(np.exp(self.quantile * self.variance(influences) ** 0.5 / value)) if value else 1.0
        return Measured(value, value / factor, value * factor, guessing)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of the others that are smaller. Equal ones count half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(others))


def _auc(scores: np.ndarray, is_second: np.ndarray, rows: _Rows) -> Measured:
    """The chance that a row of the second class outscores one of the first, with DeLong's variance."""
    first, second = scores[~is_second], scores[is_second]
    wins, losses = _share_below(second, first), 1 - _share_below(first, second)
    auc, influences = float(wins.mean()), np.empty(len(scores))
    influences[is_second] = (wins - auc) * len(scores) / len(second)
    influences[~is_second] = (losses - auc) * len(scores) / len(first)
    return rows.share(auc, influences, AUC_ROWS * min(len(first), len(second)), 0.5)


def _balanced_accuracy(hits: np.ndarray, labels: np.ndarray, guess: int, rows: _Rows) -> Measured:
    present, own, counts = np.unique(labels, return_inverse=True, return_counts=True)
    recalls = np.bincount(own, hits) / counts
    influences = (hits - recalls[own]) * len(hits) / (len(present) * counts[own])
    most_rows = len(present) ** 2 / float((1 / counts).sum())
    guessing = 1 / len(present) if guess in present else 0.0
    return rows.share(float(recalls.mean()), influences, most_rows, guessing)


def of_classes(
    names: list[str], probabilities: np.ndarray, labels: np.ndarray, units: np.ndarray, guess: int
) -> ClassScore:
    """Guessing always answers with the class `guess`."""
    rows, predicted = _Rows(units), probabilities.argmax(1)
    hits = (predicted == labels).astype(float)
    pairs, counts = np.unique(labels.astype(int) * len(names) + predicted, return_counts=True)
    cells = zip(pairs.tolist(), counts.tolist(), strict=True)
    has_auc = len(names) == 2 and labels.min() < labels.max()
    return ClassScore(
        names=names,
        confusion=[Confusion(pair // len(names), pair % len(names), count) for pair, count in cells],
        accuracy=rows.share(float(hits.mean()), hits, len(hits), float(np.mean(labels == guess))),
        balanced_accuracy=_balanced_accuracy(hits, labels, guess, rows),
        auc=_auc(probabilities[:, 1], labels == 1, rows) if has_auc else None,
    )


def _r2(squares: np.ndarray, truth: np.ndarray, guessed_squares: np.ndarray, rows: _Rows) -> Measured | None:
    if truth.min() == truth.max():
        return None
    spreads = (truth - truth.mean()) ** 2
    variance = float(spreads.mean())
    share = float(squares.mean()) / variance
    left = rows.size(share, (squares - share * spreads) / variance, float(guessed_squares.mean()) / variance)
    return Measured(1 - left.value, 1 - left.high, 1 - left.low, 1 - left.guessing)


def of_target(name: str, predicted: np.ndarray, truth: np.ndarray, units: np.ndarray, guess: float) -> TargetScore:
    """Guessing always answers with `guess`."""
    rows, errors, guessed = _Rows(units), abs(predicted - truth), abs(guess - truth)
    mean_square = rows.size(float(np.mean(errors**2)), errors**2, float(np.mean(guessed**2)))
    shown = np.random.default_rng(0).permutation(len(truth))[:MOST_POINTS]
    return TargetScore(
        name=name,
        rmse=Measured(*(own**0.5 for own in mean_square)),
        mae=rows.size(float(errors.mean()), errors, float(guessed.mean())),
        r2=_r2(errors**2, truth, guessed**2, rows),
        true=truth[shown].tolist(),
        predicted=predicted[shown].tolist(),
    )
