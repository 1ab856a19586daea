"""Ranking configurations by one metric at one epoch, and judging each against the best."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.lab.reporting import statistics
from zerodl.lab.results import Results
from zerodl.training.epochs import HELD_OUT, METRICS

WORDS = {"train": "training", "val": "validation", "test": "test", "full": "whole-set"}
ROW_KEYS = ("data", "test_data", "label", "validation")  # Equal values mean the same held-out rows.


def in_words(metric: str) -> str:
    if metric == "train_seconds":
        return "training time"
    return " ".join(WORDS.get(part, part) for part in metric.split("_"))


def _sign(metric: str) -> int:
    """1 if lower is better."""
    return -1 if metric.endswith("accuracy") else 1


def scores(results: Results, metric: str, epoch: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each run's score, and its row in `curves`. A diverged run scores worst; one with no score is NaN."""
    rows = results.first_epoch + (results.epochs if epoch is None else epoch) - 1
    has = results.epochs >= (epoch or 1)
    values = np.full(len(rows), np.nan)
    if metric == "train_seconds":
        return np.where(has, results.seconds, values), rows
    values[has] = results.curves[rows[has], METRICS.index(metric)]
    values[has & (results.status == "diverged")] = _sign(metric) * np.inf
    return values, rows


@dataclass(frozen=True)
class Verdict:
    """How one configuration fares against another. `doubt` says why it is not `decided`."""

    decided: bool
    wins: int
    seeds: int
    doubt: str = ""

    @property
    def share(self) -> str:
        low, high = statistics.share_interval(self.wins, self.seeds)
        return f"{self.wins} of {self.seeds} ({low:.0%} to {high:.0%})"


class Judge:
    """Compares configurations on matched seeds. `below` is the level that a p-value must beat."""

    def __init__(self, results: Results, metric: str, epoch: int | None, below: float) -> None:
        self.results, self.metric, self.below = results, metric, below
        self.values, self.rows = scores(results, metric, epoch)

    def _rows_p(self, first: int, second: int, a: np.ndarray, b: np.ndarray) -> float:
        results, sound = self.results, np.isfinite(self.values[a]) & np.isfinite(self.values[b])
        if self.metric not in HELD_OUT or 2 * sound.sum() <= len(a):  # Divergence owes nothing to held-out rows.
            return 0.0
        ours, theirs = (
            results.groups[self.rows[runs[sound]], HELD_OUT.index(self.metric)].astype(float) for runs in (a, b)
        )
        counts = [results.about[at]["rows"][self.metric.partition("_")[0]] for at in (first, second)]
        leads = theirs.sum(1) / counts[1] - ours.sum(1) / counts[0]
        # As in the test over seeds, one wild seed counts no more than a few ordinary ones.
        cap = statistics.OUTLIER * np.median(abs(leads))
        weights = np.divide(cap, abs(leads), out=np.ones(len(leads)), where=(abs(leads) > cap) & (cap > 0))
        ours, theirs, lead = (np.average(x, 0, weights) for x in (ours, theirs, leads))
        same_rows = counts[0] == counts[1] and all(
            results.configs[first][key] == results.configs[second][key] for key in ROW_KEYS
        )
        parts = [(theirs - ours, counts[0])] if same_rows else zip((ours, theirs), counts, strict=True)
        variance = sum(statistics.row_variance(*part) for part in parts)
        return statistics.rows_p(_sign(self.metric) * float(lead), variance, min(counts), len(ours))

    def compare(self, first: int, second: int) -> Verdict:
        """Whether configuration `first` is better than `second`."""
        a, b = (runs[~np.isnan(self.values[runs])] for runs in (self.results.members[at] for at in (first, second)))
        _, in_a, in_b = np.intersect1d(self.results.seed[a], self.results.seed[b], return_indices=True)
        a, b = a[in_a], b[in_b]
        ours, theirs = self.values[a], self.values[b]
        if _sign(self.metric) > 0:  # Losses and times differ by factors.
            ours, theirs = np.log(np.maximum(ours, 1e-12)), np.log(np.maximum(theirs, 1e-12))
        leads = _sign(self.metric) * np.subtract(theirs, ours, out=np.zeros(len(a)), where=theirs != ours)
        wins, count = int((leads > 0).sum()), len(leads)
        if count < 2:
            return Verdict(
                False, wins, count, f"cannot judge from {'one matched seed' if count else 'no matched seeds'}"
            )
        if not leads.any():
            return Verdict(False, wins, count, "they are equal in every seed")
        seeds_hold, rows_hold = statistics.seeds_p(leads) < self.below, self._rows_p(first, second, a, b) < self.below
        if seeds_hold:
            return Verdict(
                rows_hold,
                wins,
                count,
                "" if rows_hold else "other rows might reverse it, and more seeds would not help",
            )
        needed = statistics.seeds_needed(leads, self.below) if rows_hold else None
        return Verdict(
            False,
            wins,
            count,
            f"about {needed} seeds might settle it" if needed else "the difference is within the noise",
        )


@dataclass(frozen=True)
class Entry:
    config: int
    median: float
    low: float
    high: float
    verdict: Verdict | None  # Of the best against this one.


@dataclass(frozen=True)
class Ranking:
    """`entries` run from best to worst, and leave out configurations that have no score."""

    metric: str
    epoch: int | None
    entries: list[Entry]
    when: str  # Such as "after epoch 10".
    basis: str  # Such as "on 10,000 validation rows".
    judge: Judge

    def _sentence(self, best: str, other: str, verdict: Verdict | None) -> str:
        assert verdict
        best, other = (f"[{name}]" if ", " in best + other else name for name in (best, other))
        claim = f"{best} has a {'lower' if _sign(self.metric) > 0 else 'higher'} {in_words(self.metric)} than {other}"
        claim += f" {self.when} in {verdict.wins} of {verdict.seeds} seeds" + f", {self.basis}" * bool(self.basis)
        return f"{claim}." if verdict.decided else f"Inconclusive: {claim}; {verdict.doubt}."

    def head_to_head(self, results: Results, key: str, most: int) -> dict[str, str]:
        """For each setting of the other swept keys, the best value of `key` against the second best."""
        others, rivals = [name for name in results.axes if name.split(".")[0] != key], dict[str, list[int]]()
        for at in sorted(entry.config for entry in self.entries) if others else ():
            rivals.setdefault(results.label(at, others), []).append(at)
        place = {entry.config: rank for rank, entry in enumerate(self.entries)}
        pairs = {setting: sorted(own, key=place.__getitem__)[:2] for setting, own in rivals.items() if len(own) > 1}
        own_keys = [name for name in results.axes if name not in others]
        return {
            setting: self._sentence(results.label(a, own_keys), results.label(b, own_keys), self.judge.compare(a, b))
            for setting, (a, b) in (pairs.items() if len(pairs) <= most else ())
        }

    def answer(self, results: Results, most: int) -> list[str]:
        """The verdicts in a few sentences."""
        if not self.entries or not np.isfinite(self.entries[0].median):
            return ["No configuration trained soundly in most of its seeds, so there is nothing to rank."]
        best, *others = self.entries
        if len(set(results.seed.tolist())) == 1:
            return [
                "With one seed, this sweep cannot judge: "
                "another seed may give another order. Raise seeds= to 10 or more."
            ]
        if not others:
            spread = f"{best.median:.4g} (interval {best.low:.4g} to {best.high:.4g})"
            return [
                f"The median {in_words(self.metric)} {self.when} is {spread}. "
                "There is no other configuration to compare."
            ]
        sentences = [
            self._sentence(results.label(best.config), results.label(e.config), e.verdict) for e in others[:most]
        ]
        if len(others) > most:
            beaten = sum(bool(entry.verdict and entry.verdict.decided) for entry in others)
            sentences.append(f"In all, the best is shown to beat {beaten:,} of the other {len(others):,}.")
        return sentences


def default_metric(results: Results) -> str:
    """The sweep's metric, on the test rows where there are no validation rows, and likewise on training rows."""
    metric = results.facts["metric"]
    for lacking, instead in (("val", "test"), ("test", "train")):
        if metric.startswith(lacking) and not all(about["rows"][lacking] for about in results.about):
            metric = metric.replace(lacking, instead)
    return "train_loss" if metric == "train_seconds" and not results.facts["timing"] else metric


def rank(results: Results, metric: str | None = None, epoch: int | None = None) -> Ranking:
    asked, metric = metric or epoch, metric or default_metric(results)
    if metric == "train_seconds" and (epoch is not None or not results.facts["timing"]):
        raise InputError("train_seconds ranks only whole runs made with timing=true on one machine")
    if epoch is not None and not 1 <= epoch <= results.epochs.max():
        raise InputError(f"--epoch {epoch} must be from 1 to {results.epochs.max()}")
    values = scores(results, metric, epoch)[0]
    if asked and (results.status == "ok").any() and np.isnan(values[results.status == "ok"]).all():
        raise InputError(f"this sweep did not measure {metric}")
    own = {
        at: scored for at, runs in enumerate(results.members) if len(scored := values[runs][~np.isnan(values[runs])])
    }
    spreads = {at: statistics.median_interval(scored) for at, scored in own.items()}
    order = sorted(own, key=lambda at: (_sign(metric) * spreads[at][0], np.isinf(own[at]).mean()))
    judge = Judge(results, metric, epoch, statistics.level(len(order)))
    entries = [Entry(at, *spreads[at], judge.compare(order[0], at) if at != order[0] else None) for at in order]
    lengths = set(results.epochs[results.epochs > 0].tolist())
    when = f"after epoch {epoch or min(lengths)}" if epoch or len(lengths) == 1 else "after the last epoch"
    part = metric.partition("_")[0]
    counts = sorted({results.about[at]["rows"][part] for at in order}) if metric in HELD_OUT else []
    basis = (
        f"on {' to '.join(f'{n:,}' for n in dict.fromkeys(counts[:1] + counts[-1:]))} {WORDS[part]} rows"
        if counts
        else ""
    )
    return Ranking(metric, epoch, entries, when, basis, judge)
