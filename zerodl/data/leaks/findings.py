"""All that is looked for once in a user's data, whatever the split."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.checks.text import counted, listed
from zerodl.data.leaks import copies, giveaway, identifiers, units
from zerodl.data.sheet import Remarks, Sheet


@dataclass(frozen=True)
class Findings:
    """`units` is None if each row is its own. The units of a test file are numbered after the training file's."""

    units: np.ndarray | None = None
    test_units: np.ndarray | None = None
    muted: list[int] = field(default_factory=list)  # Numeric columns that must not be features.
    remarks: Remarks = field(default_factory=Remarks)


def _row_numbers(sheet: Sheet) -> list[int]:
    """A table has lost them already. A matrix keeps its width, so there they are muted."""
    if sheet.schema.columns or sheet.schema.width < 2:
        return []
    first = np.sort(sheet.numbers[: identifiers.FEWEST_COUNTED], axis=0)
    varied = np.flatnonzero((first[1:] != first[:-1]).all(0)).tolist()
    found = [at for at in varied if identifiers.counts_rows("", sheet.numbers[:, at].astype(float))]
    return found if len(found) < sheet.schema.width else []


def _dates_in_order(sheet: Sheet) -> list[str]:
    found = []
    for name, seconds in sheet.dates.items():
        steps = np.diff(seconds[~np.isnan(seconds)])
        later, earlier = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if max(later, earlier) >= 5 and min(later, earlier) <= 0.02 * max(later, earlier):
            found.append(name)
    return found


def refuse_the_same(train: Sheet, test: Sheet) -> None:
    if copies.are_the_same(train, test):
        raise InputError(
            f"test_data={test.path} has the same rows as data={train.path}, so the test would only measure memory; "
            "give other rows, or leave out test_data= and a share is held out"
        )


def _compare_files(train: Sheet, test: Sheet, found: copies.Copies, muted: list[int], remarks: Remarks) -> None:
    count = copies.shared(train, test, muted)
    sentence = f"{count:,} of the {len(test):,} test rows of {test.path.name} are also training rows"
    if count and count / len(test) <= 3 * found.by_chance / len(train):
        remarks.notes.append(f"{sentence}, as chance explains with so few distinct rows")
    elif count:
        remarks.warnings.append(f"{sentence}, so the test score may be too good")
    for name, group in test.groups.items():
        if count := int((group.among(train.groups[name].names) >= 0).sum()):
            remarks.warnings.append(
                f"{count:,} of the {len(test):,} test rows of {test.path.name} share their {name} with a training row, "
                "so the test score may be too good for new ones"
            )


def _test_units(test: Sheet, muted: list[int]) -> np.ndarray:
    keys = [group.codes for group in test.groups.values()][:1]
    if (sets := copies.find(test, muted).sets) is not None:
        keys.append(sets)
    return units.joined(len(test), keys)


def examine(train: Sheet, test: Sheet | None, group_was_asked: bool) -> Findings:
    remarks, muted = Remarks(), _row_numbers(train)
    if muted:
        remarks.notes.append(f"dropped column {listed(list(map(str, muted)))} (row number)")
    found = copies.find(train, muted)
    if found.count:
        copied = "1 row is a copy" if found.count == 1 else f"{counted(found.count, 'row')} are copies"
        remarks.notes.append(f"{copied} of an earlier row; copies stay together in every split")
    own = units.find(train, found.sets, group_was_asked, remarks)
    if names := giveaway.find(train, own, muted):
        subject = f"column {listed(names)} alone gives" if len(names) == 1 else f"columns {listed(names)} each give"
        advice = "if that is not known when you predict, leave it out"
        if train.schema.columns:
            advice += " with ignore="
        remarks.warnings.append(f"{subject} the label away; {advice}")
    if train.times is None and (names := _dates_in_order(train)):
        remarks.warnings.append(
            f"the rows follow {names[0]}; to predict later rows, hold out the latest with time={names[0]}"
        )
    count = int(own.max()) + 1
    joined = own if count < len(train) else None
    if test is None:
        return Findings(joined, None, muted, remarks)
    _compare_files(train, test, found, muted, remarks)
    return Findings(joined, count + _test_units(test, muted), muted, remarks)
