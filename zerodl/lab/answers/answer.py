"""The answer: in each condition the contenders in order, each judged against the leader."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from zerodl.checks.dynamic import Setting
from zerodl.checks.errors import InputError
from zerodl.lab.answers import conditions, findings
from zerodl.lab.answers.comparison import Comparison, Pair, Verdict, concluded
from zerodl.lab.answers.findings import Finding
from zerodl.lab.answers.scores import Scored, scored
from zerodl.lab.answers.statistics import Level, RunnersUp, level_for
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import (
    METRICS,
    TEST_ACCURACY,
    TRAIN_ACCURACY,
    TRAIN_LOSS,
    TRAIN_SECONDS,
    VAL_LOSS,
    Metric,
    Split,
)


@dataclass
class Standing:
    """One contender in one contest. It has no `scored` if it never ran, and the leader has no `comparison`."""

    config: int
    scored: Scored | None
    verdict: Verdict = Verdict.UNDECIDED
    comparison: Comparison | None = None
    pair: Pair | None = None

    @property
    def cost(self) -> float:
        return self.scored.cost if self.scored else np.inf

    @property
    def score(self) -> float:
        """NaN if it never ran, or mostly diverged."""
        return self.scored.score if self.scored and np.isfinite(self.cost) else np.nan


@dataclass(frozen=True)
class KeyEffect:
    """One compared key. `bests` has, for each of its values but the leader's, the best contender with that value.

    A value is shown to be worse only if all its contenders are. `size` is how far the worst value's best is behind.
    """

    key: str
    bests: list[Standing]
    verdicts: list[Verdict]
    size: float


@dataclass
class Contest:
    """The contenders under one condition, best first."""

    condition: dict[str, Setting]
    standings: list[Standing]
    margin: float = np.nan
    findings: list[Finding] = field(default_factory=list)
    effects: list[KeyEffect] = field(default_factory=list)

    @property
    def leader(self) -> Standing | None:
        """None if no contender trained soundly in most of its seeds."""
        return self.standings[0] if np.isfinite(self.standings[0].cost) else None

    @property
    def rivals(self) -> list[Standing]:
        """Those that have been compared with the leader."""
        return [standing for standing in self.standings if standing.pair]


@dataclass(frozen=True)
class Answer:
    results: Results
    metric: Metric
    epoch: int | None
    contests: list[Contest]
    level: Level

    @cached_property
    def ranked(self) -> list[Standing]:
        """Each contender that has a score once, in the order of the contests and then best first."""
        standings = (standing for contest in self.contests for standing in contest.standings if standing.scored)
        unique: dict[int, Standing] = {}
        for standing in standings:
            unique.setdefault(standing.config, standing)
        return list(unique.values())

    def still_open(self, most_seeds: int) -> list[int]:
        """The contenders whose verdicts more seeds could change, with their leaders."""
        found: set[int] = set()
        for contest in self.contests:
            for rival in contest.rivals:
                assert rival.pair
                is_undecided = rival.verdict is Verdict.UNDECIDED
                if is_undecided and rival.pair.could_settle(self.level, contest.margin, most_seeds):
                    found |= {contest.standings[0].config, rival.config}
        return sorted(found)

    def leading_on_fewer_seeds(self) -> dict[int, int]:
        """Leaders that may only have had easier seeds than a rival, each with the number that it should have."""
        found: dict[int, int] = {}
        for contest in self.contests:
            counts = [len(self.results.judged[standing.config]) for standing in contest.standings]
            if contest.leader and counts[0] < max(counts):
                found[contest.leader.config] = max(counts)
        return found


def default_metric(results: Results) -> Metric:
    """The sweep's metric, on the test rows where there are no validation rows, and likewise on training rows."""
    metric = METRICS[results.facts.metric]
    if not all(metric.applies_to(task) for task in results.tasks):  # Folders of both tasks are being compared.
        metric = VAL_LOSS
    if metric.split is Split.VALIDATION and not results.has(Split.VALIDATION):
        metric = metric.on(Split.TEST)
    if metric.split is Split.TEST and not results.has(Split.TEST):
        metric = TRAIN_ACCURACY if metric is TEST_ACCURACY else TRAIN_LOSS
    return TRAIN_LOSS if metric is TRAIN_SECONDS and not results.facts.timing else metric


def scores(results: Results, metric: Metric, epoch: int | None = None) -> dict[int, Scored | None]:
    """Of each contender's judging runs."""
    return {at: scored(runs, metric, results.configs[at].get("keep"), epoch) for at, runs in results.judged.items()}


def _check_request(results: Results, metric: Metric, epoch: int | None) -> None:
    if metric is TRAIN_SECONDS and (epoch is not None or not results.facts.timing):
        raise InputError("train_seconds ranks only whole runs made with timing=true on one machine")
    longest = max((run.history.epochs for run in results.runs if run.history), default=0)
    if epoch is not None and not 1 <= epoch <= longest:
        raise InputError(f"--epoch {epoch} must be from 1 to {longest}")


def _order(standing: Standing) -> tuple[bool, float, float]:
    diverged = standing.scored.diverged.mean() if standing.scored else 0.0
    return standing.scored is None, standing.cost, diverged


def _pair_up(contest: Contest, margin: float | None, searches: Mapping[int, RunnersUp]) -> None:
    leader = contest.leader
    if leader is None or leader.scored is None:
        return
    contest.margin = leader.scored.margin if margin is None else margin
    for standing in contest.standings[1:]:
        if standing.scored:
            both = searches.get(leader.config, ()), searches.get(standing.config, ())
            standing.pair = Pair(leader.scored, standing.scored, both)


def _step_down(contests: list[Contest], looks: int) -> Level:
    """A contender that is shown to be worse cannot be among the best, so the rest are tested as a smaller family."""
    remaining = [contest.rivals for contest in contests]
    while True:
        level = level_for([len(rivals) + 1 for rivals in remaining if rivals], looks)
        left = [
            [rival for rival in rivals if rival.pair and rival.pair.verdict(level, contest.margin) is not Verdict.WORSE]
            for contest, rivals in zip(contests, remaining, strict=True)
        ]
        if not any(left) or sum(map(len, left)) == sum(map(len, remaining)):
            return level
        remaining = left


def _effect(contest: Contest, results: Results, key: str) -> KeyEffect | None:
    own = results.value(contest.standings[0].config, key)
    by_value: dict[Hashable, list[Standing]] = {}
    for rival in contest.rivals:
        value = results.value(rival.config, key)
        if value != own and not conditions.is_blank(key, value):
            by_value.setdefault(value, []).append(rival)
    if conditions.is_blank(key, own) or not by_value:
        return None
    verdicts: list[Verdict] = []
    for rivals in by_value.values():
        found = {rival.verdict for rival in rivals}
        verdicts.append(next(v for v in (Verdict.SAME, Verdict.UNDECIDED, Verdict.WORSE) if v in found))
    bests = [rivals[0] for rivals in by_value.values()]
    return KeyEffect(key, bests, verdicts, bests[-1].cost - contest.standings[0].cost)


def _conclude(contest: Contest, answer: Answer) -> None:
    leader = contest.leader
    if leader is None or leader.scored is None:
        return
    for rival in contest.rivals:
        assert rival.pair
        rival.comparison = concluded(rival.pair, answer.level, contest.margin)
        rival.verdict = rival.comparison.verdict
    others = {standing.verdict for standing in contest.standings[1:]}
    leader.verdict = Verdict.BEST if others == {Verdict.WORSE} else Verdict.LEADER
    chance = findings.against_chance(leader.scored, len(contest.standings))
    contest.findings = [*filter(None, [chance]), *findings.of_curves(leader.scored, answer.epoch)]
    effects = (_effect(contest, answer.results, key) for key in answer.results.facts.compare)
    contest.effects = sorted(filter(None, effects), key=lambda effect: -effect.size)


def judge(results: Results, metric: Metric | None = None, epoch: int | None = None) -> Answer:
    """By the sweep's own metric at the kept epochs, unless others are asked for."""
    asked, usual = metric is not None or epoch is not None, default_metric(results)
    metric = metric or usual
    _check_request(results, metric, epoch)
    by_config = scores(results, metric, epoch)
    if asked and not any(by_config.values()) and any(run.history for run in results.runs):
        raise InputError(f"this sweep did not measure {metric.name}")
    # The user's margin and the search's gaps are in the units of the sweep's own measure.
    same_units = metric.measure is usual.measure
    margin = results.facts.margin if same_units else None
    searches = {tuning.config: tuning.runners_up for tuning in results.tunings} if same_units else {}
    contests = []
    for condition, members in conditions.contests(results):
        contests.append(Contest(condition, sorted((Standing(at, by_config[at]) for at in members), key=_order)))
        _pair_up(contests[-1], margin, searches)
    answer = Answer(results, metric, epoch, contests, _step_down(contests, results.facts.looks))
    for contest in contests:
        _conclude(contest, answer)
    return answer
