"""From the training file's table to a sheet: what each column holds, and what it is for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from zerodl.checks.errors import InputError
from zerodl.checks.text import clipped, listed
from zerodl.data import label
from zerodl.data.leaks import identifiers
from zerodl.data.leaks.identifiers import Role
from zerodl.data.names import Coded
from zerodl.data.sheet import Request, Schema, Sheet
from zerodl.data.tables import cells, dates, labels, totals
from zerodl.data.tables.collect import collect, read_texts
from zerodl.data.tables.numbers import Figures, could_be_numbers
from zerodl.data.tables.table import Columns, Table
from zerodl.data.tables.text import Text, mask
from zerodl.specs.metrics import CLASSIFICATION

DROPPED = {
    "empty": "dropped {} (empty)",
    "identifier": "dropped {} (row number or identifier; categorical= would keep it)",
    "text": "dropped {} (identifier or free text)",
}


@dataclass(frozen=True)
class Asked:
    """The positions of the columns that the user named."""

    label: int | None
    group: int | None
    time: int | None
    categorical: set[int]
    ignored: set[int]
    more_labels: list[int]


def _asked(columns: Columns, request: Request) -> Asked:
    target = columns.find_optional("label:", request.label)
    group, time = columns.find_optional("group:", request.group), columns.find_optional("time:", request.time)
    categorical = {columns.find("categorical:", wanted) for wanted in request.categorical}
    more = list(dict.fromkeys(columns.find("label:", wanted) for wanted in request.more_labels))
    ignored = {columns.find("ignore:", wanted) for wanted in request.ignore} - {target, *more}
    if target is None:
        evident = label.evident([name for at, name in enumerate(columns.names) if at not in ignored])
        target = columns.position[evident] if evident else None
    if target is not None and target in (group, time):
        raise InputError(
            f"{columns.names[target]} is the label, so it cannot be group= or time= too; label= names another"
        )
    return Asked(target, group, time, categorical, ignored, [at for at in more if at != target])


def _holds_measurements(name: str, text: Text) -> bool:
    """Dates and fractions are no identifiers, whatever their column is called."""
    fractions = mask(pc.match_substring_regex(text.distinct[:1000], r"^-?\d*[.,]\d*[1-9]\d*$"))
    if fractions.mean() > 0.5 or dates.could_be_dates(text):
        return True
    return identifiers.only_sounds_so(name, text.counts(without=cells.MISSING))


def _holds_hashes(text: Text) -> bool:
    """UUIDs and digests are identifiers, whatever their column is called."""
    first = text.distinct[:20]
    return bool(mask(pc.match_substring_regex(first, r"(?i)^[0-9a-f-]{32,64}$")).mean() > 0.9)


class Reading:
    """Each wanted column ends in `numbers`, `texts`, `dates`, `groups` or `dropped`, which go by position."""

    def __init__(self, table: Table, request: Request) -> None:
        columns = Columns(table, None)
        self.table, self.names, self.remarks = table, columns.names, table.remarks
        self.asked = asked = _asked(columns, request)
        self.wanted = [at for at in range(table.width) if at not in asked.ignored or self._shapes_splits(at)]
        if table.width - len(asked.ignored) < 2:
            raise InputError(f"{table.path} needs a label column and at least one feature column")
        self.cells = collect(table, self.names, self.wanted, [at for at in self.wanted if self._spelling_matters(at)])
        self.filled = totals.leave_out(self.cells)
        self.numbers: set[int] = set()
        self.texts: dict[int, Coded] = {}
        self.dates: dict[int, np.ndarray] = {}
        self.groups: dict[int, Coded] = {}
        self.dropped: dict[int, str] = {}
        self.counters: list[int] = []
        self.units: dict[int, str] = {}
        self.day_first: dict[int, bool | None] = {}

    def _is_named_identifier(self, at: int) -> bool:
        unnamed_first = at == 0 and self.table.header is not None and not self.table.header[0]
        return unnamed_first or identifiers.is_named_so(self.names[at])

    def _shapes_splits(self, at: int) -> bool:
        """Leaving a subject's number out of the features does not make that subject's rows independent."""
        may_group = self._is_named_identifier(at) and at not in self.asked.categorical
        return may_group or at in (self.asked.group, self.asked.time)

    def _spelling_matters(self, at: int) -> bool:
        asked = self.asked
        if (
            at in (asked.label, *asked.more_labels, asked.group)
            or at in asked.categorical
            or at in self.table.categorical
        ):
            return True
        may_be_label = at in (self.wanted[0], self.wanted[-1]) or self.names[at].casefold() in label.LABEL_NAMES
        return self._is_named_identifier(at) or (asked.label is None and may_be_label)

    def sort_column(self, at: int) -> None:
        text = self.cells.texts.get(at)
        if text is not None and at == self.asked.group:
            self.groups[at] = text.coded(cells.MISSING)
        if self._is_empty(at):
            self.dropped[at] = "empty"
        elif text is None:
            self._sort_numbers(at)
        elif at == self.asked.time:
            self._sort_time(at, text)
        elif at in self.asked.categorical:
            self.texts[at] = text.coded(cells.MISSING)
        elif at == self.asked.group:
            return
        elif _holds_hashes(text) or (self._is_named_identifier(at) and not _holds_measurements(self.names[at], text)):
            self._sort_identifier(at, text)
        elif at in self.asked.ignored:
            return
        elif at in self.table.categorical or not (self._took_dates(at, text) or self._took_numbers(at, text)):
            self._sort_names(at, text)

    def _is_empty(self, at: int) -> bool:
        if at in self.cells.texts:
            return not self.cells.texts[at].counts(without=cells.MISSING).any()
        numbers = self.cells.numbers(at)
        return bool(np.isnan(numbers[0]) and np.isnan(numbers).all())

    def _sort_identifier(self, at: int, text: Text) -> None:
        has_digits = mask(pc.match_substring_regex(text.distinct[:100], r"\d")).any()
        role = identifiers.role_of_named(self.names[at], text.counts(without=cells.MISSING), bool(has_digits))
        if role is Role.CATEGORY:
            self.texts[at] = text.coded(cells.MISSING)
        elif role is Role.GROUP and self.asked.group is None and self.asked.time is None:
            self.groups[at] = text.coded(cells.MISSING)
        else:
            self.dropped[at] = "identifier"

    def _sort_numbers(self, at: int) -> None:
        numbers, name = self.cells.numbers(at), self.names[at]
        if dates.DATE_NAME.search(name) and (seconds := dates.from_numbers(numbers)) is not None:
            self.dates[at], self.day_first[at] = seconds, None
        elif identifiers.counts_rows(name, numbers if self.filled.all() else numbers[self.filled]):
            self.dropped[at] = "identifier"
            self.counters.append(at)
        else:
            self.numbers.add(at)

    def _sort_time(self, at: int, text: Text) -> None:
        if not (self._took_dates(at, text) or self._took_numbers(at, text)):
            raise InputError(f"{self.table.path}: time={self.names[at]} must hold dates or numbers")
        if self._is_named_identifier(at) and at in self.numbers:
            self.numbers.remove(at)
            self.dropped[at] = "identifier"

    def _sort_names(self, at: int, text: Text) -> None:
        if identifiers.hardly_repeats(text.counts(without=cells.MISSING)):
            self.dropped[at] = "text"
        else:
            self.texts[at] = text.coded(cells.MISSING)

    def _took_dates(self, at: int, text: Text) -> bool:
        if not dates.could_be_dates(text):
            return False
        found, name = dates.parse(text), self.names[at]
        if len(found.unread) > 0.1 * text.counts(without=cells.NO_NUMBER).sum():
            return False
        if found.unclear is not None:
            doubt = (
                f"{self.table.where(found.unclear)}: {text.cell(found.unclear)!r} in column {name} may have the day "
                "or the month first; for these to be read as dates, write them as 2024-01-31"
            )
            if at == self.asked.time:
                raise InputError(doubt)
            self.remarks.warnings.append(doubt)
            return False
        if len(found.unread):
            self.remarks.warnings.append(dates.unread_in_words(self.table, name, text, found))
        self.dates[at], self.day_first[at] = found.seconds, found.day_first
        return True

    def _took_numbers(self, at: int, text: Text) -> bool:
        if not could_be_numbers(text):
            return False
        figures = Figures(self.table, self.names[at], text)
        if not figures.are_meant():
            if figures.are_lost():
                row = text.first_row(figures.strays())
                self.remarks.warnings.append(
                    f"{self.table.where(row)}: {clipped(text.cell(row))!r} is no number, and there are more such "
                    f"cells, so the numbers of column {self.names[at]} count as text"
                )
            return False
        unit = figures.usual_unit()
        self.cells.put(at, figures.values(unit))
        if unit:
            self.units[at] = unit
        self._sort_numbers(at)
        return True

    def guess_label(self) -> int:
        candidates: dict[str, label.Column] = {}
        for at in self.wanted:
            name = self.names[at]
            if at in (self.asked.group, self.asked.time) or at in self.asked.ignored:
                continue
            if at in self.numbers:
                candidates[name] = self.cells.numbers(at)
            elif at in self.texts:
                text = self.cells.texts[at]
                candidates[name] = labels.coded(text, labels.marks_meant(text))
            elif at in self.dates or self.dropped.get(at) == "text":  # No candidates, but they may stand at an end.
                candidates[name] = Coded([], np.zeros(0, int))
        if self.table.usual_label in self.wanted and self.names[self.table.usual_label] in candidates:
            return self.table.usual_label
        if not candidates:
            raise InputError(f"{self.table.path} needs a label column and at least one feature column")
        return self.names.index(label.guess(self.table.path, candidates, bool(self.table.header)))

    def label_text(self, at: int) -> Text:
        if at in self.cells.texts:
            return self.cells.texts[at]
        text = read_texts(self.table, self.names, [at])[at].trimmed()
        return text.emptied(np.flatnonzero(~self.filled).tolist())

    def times(self, keep: np.ndarray | slice) -> np.ndarray | None:
        if (at := self.asked.time) is None:
            return None
        if self.dropped.get(at) == "empty":
            raise InputError(f"{self.table.path}: time={self.names[at]} is an empty column")
        times = self.dates[at] if at in self.dates else self.cells.numbers(at).astype(float)
        kept_rows = np.arange(len(times))[keep]
        timeless = kept_rows[np.isnan(times[keep])]
        if len(timeless):
            where = self.table.where(timeless[0])
            raise InputError(f"{where}: time={self.names[at]} is missing, so the row has no place")
        return times[keep]

    def remove(self, at: int) -> None:
        """This column is no feature."""
        self.numbers.discard(at)
        for kind in (self.texts, self.dates, self.dropped):
            kind.pop(at, None)

    def require_a_feature(self) -> None:
        if self.numbers or self.texts or self.dates:
            return
        if len(self.counters) == 1 and len(self.wanted) == 2 and self.counters[0] in self.dropped:
            self.numbers.add(self.counters[0])  # With nothing else to go by, it is meant as the x of a curve.
            del self.dropped[self.counters[0]]
            return
        raise InputError(
            f"{self.table.path} has no usable feature: its other columns are empty, identifiers or free text; "
            "categorical= keeps such a column"
        )

    def remark(self) -> None:
        for reason, sentence in DROPPED.items():
            if names := [self.names[at] for at, why in sorted(self.dropped.items()) if why == reason]:
                self.remarks.notes.append(
                    sentence.format(f"column {listed(names)}" if names[0].isdecimal() else listed(names))
                )
        if units := [f"{self.names[at]} in {unit}" for at, unit in self.units.items() if at in self.numbers]:
            self.remarks.notes.append(f"read {listed(units)} as numbers")
        kept = [
            self.names[at] for at in self.texts if self._is_named_identifier(at) and at not in self.asked.categorical
        ]
        if kept:
            self.remarks.notes.append(
                f"{listed(kept)} has few values, so it is a category; group= or ignore= says otherwise"
            )


def training_sheet(table: Table, request: Request) -> Sheet:
    reading = Reading(table, request)
    asked, names = reading.asked, reading.names
    for at in reading.wanted:
        if at not in (asked.label, *asked.more_labels):
            reading.sort_column(at)
    target = reading.guess_label() if asked.label is None else asked.label
    texts = {names[at]: reading.label_text(at) for at in (target, *asked.more_labels)}
    text, literally = texts[names[target]], target in asked.categorical or target in table.categorical
    targets, marks = None, []
    task = request.task or (CLASSIFICATION if literally else None)
    if asked.more_labels or labels.are_targets(table, names[target], text, task):
        targets = labels.as_targets(table, texts)
        classes = targets.strata
    else:
        marks = labels.marks_meant(text, literally)
        classes = labels.coded(text, marks)
        labels.remark(names[target], text, classes, table.remarks)
    keep = labels.rows_with(classes, reading.filled, table.path.name, table.remarks)
    times = reading.times(keep)
    for at in {target, *asked.ignored}:
        reading.remove(at)
    reading.require_a_feature()
    reading.remark()

    numbers = sorted(reading.numbers)
    schema = Schema(
        width=len(numbers),
        columns=names,
        numbers=[names[at] for at in numbers],
        texts=[names[at] for at in reading.texts],
        label=names[target],
        header=bool(table.header),
        dates={names[at]: reading.day_first[at] for at in reading.dates},
        units={names[at]: unit for at, unit in reading.units.items()} | (targets.units if targets else {}),
        units_row=table.units_row,
        groups=[names[at] for at in reading.groups],
        label_type=table.types[target] if table.types else "str",
        label_marks=marks,
        targets=list(texts) if targets else (),
    )
    matrix, origin = reading.cells.matrix(numbers, keep)
    return Sheet(
        table.path,
        schema,
        matrix,
        classes.take(keep),
        origin,
        texts={names[at]: column.take(keep) for at, column in reading.texts.items()},
        dates={names[at]: column[keep] for at, column in reading.dates.items()},
        groups={names[at]: column.take(keep) for at, column in reading.groups.items()},
        times=times,
        remarks=table.remarks,
        targets=targets.values[keep] if targets else None,
    )
