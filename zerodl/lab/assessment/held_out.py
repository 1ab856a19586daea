"""Held-out rows, each with the members of a model that may predict it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zerodl.data import Dataset
from zerodl.data.rows import Rows
from zerodl.networks.saved import Member
from zerodl.training.halves import HALVES, chosen_by


class Trained(NamedTuple):
    """One run. `validation` has its rows in the blocks that training used, and `stored` all its stored weights."""

    member: Member
    dataset: Dataset
    validation: Rows | None
    stored: Mapping[str, np.ndarray]


class Part(NamedTuple):
    """Rows as one member encodes them, and their `places` among all the held-out rows."""

    member: Member
    x: np.ndarray
    places: np.ndarray


@dataclass(frozen=True)
class HeldOut:
    """`truth` has class numbers, or targets in their own units. Rows with equal `units` are not independent."""

    parts: list[Part]
    truth: np.ndarray
    units: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def outputs(self, inputs: Callable[[Part], np.ndarray] = lambda part: part.x) -> np.ndarray:
        """Each row's mean over the members that predict it."""
        totals = np.zeros((len(self), self.parts[0].member.network.architecture.outputs))
        counts = np.zeros((len(self), 1))
        for part in self.parts:
            totals[part.places] += part.member.outputs(inputs(part))
            counts[part.places] += 1
        return totals / counts

    def sample(self, count: int, rng: np.random.Generator) -> HeldOut:
        chosen = rng.permutation(len(self))[:count]
        new_places = np.full(len(self), -1)
        new_places[chosen] = np.arange(len(chosen))
        parts = []
        for member, x, places in self.parts:
            kept = new_places[places] >= 0
            if kept.any():
                parts.append(Part(member, x[kept], new_places[places[kept]]))
        return HeldOut(parts, self.truth[chosen], self.units[chosen])


def _truth(rows: Rows, dataset: Dataset) -> np.ndarray:
    targets = dataset.encoder.targets
    return targets.in_own_units(rows.labels) if targets else rows.labels


def test_rows(runs: Sequence[Trained]) -> HeldOut | None:
    """The whole model predicts them."""
    first = runs[0].dataset
    if first.test is None:
        return None
    places = np.arange(len(first.test))
    parts = [Part(run.member, run.dataset.test.x, places) for run in runs if run.dataset.test]
    return HeldOut(parts, _truth(first.test, first), places if first.test_units is None else first.test_units)


def _validation_parts(run: Trained, places: np.ndarray) -> list[Part]:
    """If these rows chose the run's epoch, each half is predicted with the weights that the other half chose."""
    rows = run.validation
    assert rows
    parts = []
    for number, half in enumerate(HALVES):
        own, weights = half[rows.block_of_each], chosen_by(1 - number, run.stored)
        if own.any():
            parts.append(Part(run.member.with_weights(weights) if weights else run.member, rows.x[own], places[own]))
    return parts


def validation_rows(runs: Sequence[Trained]) -> HeldOut | None:
    """Those of all the runs. Each is predicted only by the runs that did not train on it."""
    if runs[0].validation is None:
        return None
    numbers = [run.dataset.validation_numbers for run in runs]
    distinct, firsts = np.unique(np.concatenate(numbers), return_index=True)
    parts, truths, units = [], [], []
    for run, own in zip(runs, numbers, strict=True):
        assert run.validation
        parts += _validation_parts(run, np.searchsorted(distinct, own))
        truths.append(_truth(run.validation, run.dataset))
        units.append(own if run.dataset.validation_units is None else run.dataset.validation_units)
    return HeldOut(parts, np.concatenate(truths)[firsts], np.concatenate(units)[firsts])
