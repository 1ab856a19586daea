"""What was understood of the data, in words: a line of sizes, and then a line for each remark."""

from __future__ import annotations

from typing import NamedTuple

from zerodl.checks.text import counted, listed, one_line
from zerodl.data.names import numeric
from zerodl.data.sheet import Remarks
from zerodl.data.source import Source

FEW_CLASSES = 3  # More numbers than these may be a score or a count.


class Sizes(NamedTuple):
    train: int
    validation: int
    test: int
    folds: int = 1
    rows: int | None = None  # If they are not the sum.
    left_out: int = 0  # By a cut in time through their group.


def _short(value: float) -> str:
    """Prices are written out."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _of_the_label(source: Source) -> list[str]:
    schema, targets = source.train.schema, source.train.targets
    if targets is not None:
        names = listed(list(schema.targets))
        span = f" (from {_short(targets.min())} to {_short(targets.max())})" if len(schema.targets) == 1 else ""
        if schema.columns and not schema.header:
            names = f"column {names}"
        return [f"regression of {names}{span}"]
    classes = f"{len(source.classes):,} classes ({listed(source.classes, 10)})"
    if not schema.label:
        return [classes]
    return [f"label {schema.label}" if schema.header else f"label in column {schema.label}", classes]


def _first_line(source: Source, sizes: Sizes, features: int) -> str:
    facts = [counted(sizes.rows or sizes.train + sizes.validation + sizes.test, "row"), counted(features, "feature")]
    facts += _of_the_label(source)
    split = f"{sizes.train:,} train, {sizes.validation:,} validation"
    if sizes.folds > 1:
        split = f"{sizes.folds} folds of about {sizes.train:,} train and {sizes.validation:,} validation"
    return f"{source.name}: {', '.join(facts)}; {split}, {sizes.test:,} test."


def _could_be_amounts(source: Source) -> bool:
    return not source.built_in and len(source.classes) > FEW_CLASSES and numeric(source.classes) is not None


def describe(source: Source, sizes: Sizes, features: int, encoding: str) -> tuple[str, tuple[str, ...]]:
    """The summary, and its warnings."""
    remarks = Remarks([encoding])
    if source.train.times is not None:
        remarks.notes.append("the latest rows are held out, and only earlier ones are trained on")
    if sizes.left_out:
        remarks.notes.append(f"left out {counted(sizes.left_out, 'earlier row')} whose group is held out")
    for sheet in (source.train, source.test):
        if sheet is not None:
            remarks.add(sheet.remarks)
    if _could_be_amounts(source):
        remarks.notes.append("took the label's numbers for classes; task=regression estimates them as amounts")
    remarks.add(source.findings.remarks)
    warnings = tuple(one_line(warning) for warning in remarks.warnings)
    lines = [f"  {one_line(note)}" for note in remarks.notes] + [f"  warning: {warning}" for warning in warnings]
    return "\n".join([one_line(_first_line(source, sizes, features)), *lines]), warnings
