"""A contest's contenders in the groups that a short answer names, and what explains those that did not learn."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zerodl.lab.answers.answer import Contest, Standing
from zerodl.lab.answers.comparison import Verdict
from zerodl.lab.answers.findings import Kind, is_at_chance
from zerodl.lab.results.records import Results
from zerodl.networks.diagnostics import Diagnosis

KEYS_AT_START = ("net", "init", "activation", "hidden", "depth", "batch_norm", "layer_norm", "bias", "data", "sweep")


@dataclass
class Outline:
    """Each contender but the leader is in one group, best first. Those `at_chance` are also shown to be worse."""

    alike: list[Standing] = field(default_factory=list)
    undecided: list[Standing] = field(default_factory=list)
    worse: list[Standing] = field(default_factory=list)
    at_chance: list[Standing] = field(default_factory=list)
    diverged: list[Standing] = field(default_factory=list)
    unscored: list[Standing] = field(default_factory=list)  # Their runs failed or were skipped.


class Diagnosed(NamedTuple):
    config: int
    name: str
    layers: Diagnosis


def outline(contest: Contest) -> Outline:
    groups = Outline(unscored=[standing for standing in contest.standings if standing.scored is None])
    for rival in contest.rivals:
        assert rival.scored
        if np.isinf(rival.cost):
            groups.diverged.append(rival)
        elif rival.verdict is Verdict.SAME:
            groups.alike.append(rival)
        elif rival.verdict is Verdict.UNDECIDED:
            groups.undecided.append(rival)
        elif is_at_chance(rival.scored):
            groups.at_chance.append(rival)
        else:
            groups.worse.append(rival)
    return groups


def has_finding(contest: Contest, *kinds: Kind) -> bool:
    return any(finding.kind in kinds for finding in contest.findings)


def keys_at_start(results: Results) -> list[str]:
    """The swept keys that shape a network before it is trained."""
    return [key for key in results.axes if key.partition(".")[0] in KEYS_AT_START]


def diagnosed(results: Results) -> list[Diagnosed]:
    """The networks that were measured at the start. Contenders that differ only in their training share one."""
    keys = keys_at_start(results)
    return [Diagnosed(at, results.label(at, keys), layers) for at, layers in sorted(results.diagnoses.items())]


def bad_start(results: Results, config: int) -> Diagnosis | None:
    """What was alarming about this contender's network at the start, if anything."""
    keys = keys_at_start(results)
    for at, diagnosis in results.diagnoses.items():
        if diagnosis.alarming and results.values(at, keys) == results.values(config, keys):
            return diagnosis
    return None


def cause_of_failure(contest: Contest, standing: Standing, results: Results) -> Diagnosis | None:
    """A bad start explains nothing if the leader learned from the same one."""
    cause, leader = bad_start(results, standing.config), contest.leader
    if leader and not has_finding(contest, Kind.NOT_LEARNED) and cause is bad_start(results, leader.config):
        return None
    return cause
