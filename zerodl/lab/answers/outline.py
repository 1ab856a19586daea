"""A contest's contenders in the groups that a short answer names, and what explains those that did not learn."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zerodl.lab.answers.answer import Contest, Standing
from zerodl.lab.answers.comparison import Verdict
from zerodl.lab.answers.findings import Kind, is_at_chance
from zerodl.lab.results.records import Results
from zerodl.networks.diagnostics import CHANGE, Diagnosis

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


def _has_learned(standing: Standing) -> bool:
    return standing.scored is not None and not standing.scored.mostly_diverged and not is_at_chance(standing.scored)


def cause_of_failure(contest: Contest, standing: Standing, results: Results) -> Diagnosis | None:
    """The contender's network at the start, if that was alarming and can explain why it did not learn.

    It cannot if another contender learned from the same start. Only a start that explodes explains divergence.
    """
    keys = keys_at_start(results)
    start = results.values(standing.config, keys)
    found = next((own for at, own in results.diagnoses.items() if results.values(at, keys) == start), None)
    if found is None or not found.alarming:
        return None
    if any(results.values(own.config, keys) == start and _has_learned(own) for own in contest.standings):
        return None
    explodes = max(*found.activations, *found.gradients) > CHANGE
    return None if np.isinf(standing.cost) and not explodes else found
