"""From a table of test rows or new rows to a sheet with the training file's columns."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from zerodl.checks.errors import InputError
from zerodl.data.sheet import ColumnKey, Remarks, Request, Schema, Sheet
from zerodl.data.tables import cells, dates, labels, totals
from zerodl.data.tables.collect import Cells, collect, read_texts
from zerodl.data.tables.numbers import Figures, truths_as_numbers
from zerodl.data.tables.table import Columns, Table
from zerodl.data.tables.training import training_sheet


def _with_columns(table: Table, columns: Columns, like: Schema, labelled: bool) -> Schema:
    """For training data that had no named columns: this table's, in order, less a label."""
    names, target = columns.names, None
    if like.targets and len(names) == like.width + len(like.targets):  # Numbers tell nothing, so they stand last.
        targets = names[like.width :]
        return replace(like, columns=names, numbers=names[: like.width], label=targets[0], targets=targets)
    if len(names) == like.width + 1:
        target = training_sheet(replace(table, remarks=Remarks()), Request()).schema.label
    elif len(names) != like.width:
        raise InputError(f"{table.path} must have {like.width} numeric features, as the training data had")
    elif labelled:
        raise InputError(f"{table.path} has no label column")
    return replace(like, columns=names, numbers=[name for name in names if name != target], label=target)


def _dates(found: Cells, at: int, day_first: bool | None) -> np.ndarray:
    table, name = found.table, found.names[at]
    if at not in found.texts:
        seconds = dates.from_numbers(found.numbers(at))
        if seconds is None:
            raise InputError(f"{table.path}: column {name} holds numbers, but in the training file it held dates")
        return seconds
    text = found.texts[at]
    parsed = dates.parse(text, day_first)
    if parsed.unclear is not None:
        raise InputError(
            f"{table.where(parsed.unclear)}: {text.cell(parsed.unclear)!r} in column {name} may have the day or the "
            "month first; write dates as 2024-01-31"
        )
    if len(parsed.unread):
        table.remarks.warnings.append(dates.unread_in_words(table, name, text, parsed))
    return parsed.seconds


def _places(columns: Columns, needed: list[str]) -> dict[str, int]:
    """A loose match must not take a column that has another's name."""
    place = {name: columns.find("the training column", name) for name in needed}
    takers = Counter(place.values())
    for name, at in place.items():
        if takers[at] > 1 and columns.names[at] != name:
            raise InputError(f"the training column {name!r} is not one of the columns of {columns.table.path}")
    return place


def _name_or_position(columns: Columns, typed: ColumnKey) -> ColumnKey:
    is_position = typed not in columns.position and str(typed).removeprefix("-").isdecimal()
    return int(typed) if is_position else typed


def _copied(table: Table, columns: Columns, request: Request) -> dict[str, list[str]]:
    wanted = list(dict.fromkeys(columns.find("--copy", _name_or_position(columns, name)) for name in request.copy))
    texts = read_texts(table, columns.names, wanted)
    return {columns.names[at]: text.distinct.take(text.codes).to_pylist() for at, text in texts.items()}


def matching_sheet(table: Table, request: Request) -> Sheet:
    assert request.like
    like, columns = request.like, Columns(table, request.like)
    if not like.columns:
        like = _with_columns(table, columns, like, request.labelled)
    label_names = list(like.targets or [str(like.label)])
    needed = [*like.numbers, *like.texts, *like.dates]
    if request.labelled:
        needed += label_names
    place = _places(columns, needed)
    groups = {name: at for name in like.groups if request.labelled and (at := columns.match(name)) is not None}
    as_text = {place[name] for name in needed if name in like.texts or name in label_names} | set(groups.values())
    wanted = list(dict.fromkeys([*place.values(), *groups.values()]))
    found = collect(table, columns.names, wanted, as_text, exact=not request.labelled)

    keep: np.ndarray | slice = slice(None)
    classes = targets = None
    if request.labelled:
        filled = totals.leave_out(found)
        texts = {name: found.texts[place[name]] for name in label_names}
        targets = labels.as_targets(table, texts, like.units) if like.targets else None
        classes = targets.strata if targets else labels.coded(texts[str(like.label)], like.label_marks)
        keep = labels.rows_with(classes, filled, table.path.name, table.remarks)
    for name in like.numbers:
        if text := found.texts.get(place[name]):
            figures = Figures(table, name, truths_as_numbers(text))
            found.put(place[name], figures.values(like.units.get(name, "")))
    moments = {name: _dates(found, place[name], day_first)[keep] for name, day_first in like.dates.items()}
    matrix, origin = found.matrix([place[name] for name in like.numbers], keep)
    return Sheet(
        table.path,
        like,
        matrix,
        classes and classes.take(keep),
        origin,
        texts={name: found.texts[place[name]].coded(cells.MISSING).take(keep) for name in like.texts},
        dates=moments,
        groups={name: found.texts[at].coded(cells.MISSING).take(keep) for name, at in groups.items()},
        copied=_copied(table, columns, request),
        remarks=table.remarks,
        targets=targets.values[keep] if targets else None,
    )


def to_sheet(table: Table, request: Request) -> Sheet:
    sheet = matching_sheet(table, request) if request.like else training_sheet(table, request)
    pa.default_memory_pool().release_unused()  # NumPy cannot use what pyarrow has freed until then.
    return sheet
