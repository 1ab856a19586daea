"""The saved model's own score, in sentences and tables."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import NamedTuple

from zerodl.checks.text import clipped, counted, listed, one_line
from zerodl.lab.reporting.notation import number
from zerodl.lab.reporting.standings import Table
from zerodl.lab.results.records import Results
from zerodl.lab.results.score import ClassScore, Measured, ModelScore, TargetScore
from zerodl.specs.metrics import Split

MOST_IN_MATRIX, MOST_CONFUSIONS, MOST_CLASSES = 12, 15, 200
RARE = 1 / 2  # Of the commonest class's rows.
MOST_TOLD = 5  # Columns or targets that one sentence names.


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    digits = next((digits for digits in (1, 2, 3) if round(100 * share, digits) not in (0, 100)), 0)
    return f"{round(100 * share, digits):g}%" if share < 1 else f"{share:,.0%}"


def _three_digits(value: float) -> str:
    return f"{round(value, 3) + 0.0:g}"


class Named(NamedTuple):
    """A measure, with how its numbers are written."""

    name: str
    measured: Measured
    written: Callable[[float], str]

    @property
    def cells(self) -> list[str]:
        value, low, high, guessing = map(self.written, self.measured)
        return [value, f"{low} to {high}", guessing]

    def __str__(self) -> str:
        value, interval, guessing = self.cells
        return f"{self.name} is {value} ({interval}; guessing gives {guessing})"


def _of_classes(classes: ClassScore) -> list[Named]:
    named = [
        Named("accuracy", classes.accuracy, percent),
        Named("balanced accuracy", classes.balanced_accuracy, percent),
    ]
    return [*named, Named("AUC", classes.auc, _three_digits)] if classes.auc else named


def _of_target(target: TargetScore, suffix: str) -> list[Named]:
    named = [Named(f"RMSE{suffix}", target.rmse, number), Named(f"MAE{suffix}", target.mae, number)]
    return [*named, Named(f"R²{suffix}", target.r2, _three_digits)] if target.r2 else named


def _measures(score: ModelScore) -> list[list[Named]]:
    """Those of the classes, or of each target. The first of each is the usual one, and the last the most telling."""
    if score.classes:
        return [_of_classes(score.classes)]
    several = len(score.targets) > 1
    return [_of_target(own, f" for {one_line(clipped(own.name))}" if several else "") for own in score.targets]


def _rows(score: ModelScore) -> str:
    if score.folded:
        return f"{counted(score.rows, 'row')}, out of fold"
    return counted(score.rows, f"{Split[score.split].value} row")


def never_predicted(results: Results) -> list[str]:
    score, config = results.facts.score, results.facts.model.config if results.facts.model else {}
    tallies = score.classes.tallies if score and score.classes else []
    missed = [own for own in tallies if own.rows and not own.predicted]
    if not missed:
        return []
    names, rows = listed([own.name for own in missed]), sum(own.rows for own in missed)
    fault = f"The saved model never predicts {names}, the true class of {counted(rows, 'held-out row')}."
    is_rare = max(own.rows for own in missed) < RARE * max(own.rows for own in tallies)
    if is_rare and not config.get("class_weight"):
        return [f"{fault} class_weight=balanced finds more of a rare class, at the price of false alarms."]
    return [fault]


def _columns(score: ModelScore) -> list[str]:
    if score.columns is None:
        return []
    if not score.columns:
        return ["No single column is shown to matter to it."]
    return [f"It relies most on {listed([own.column for own in score.columns[:MOST_TOLD]])}."]


def sentences(score: ModelScore | None) -> list[str]:
    if score is None:
        return []
    lines = []
    for first, *others, last in _measures(score)[:MOST_TOLD]:
        lines.append(f"On {_rows(score)}, the saved model's {first}, and its {last}.")
        if score.classes and first.measured.value < first.measured.guessing:  # As a rule under `class_weight`.
            lines += [f"Its {balanced}." for balanced in others]
    if score.rivals:
        lines.append(f"These rows also chose it among {score.rivals + 1:,}, so that may be too good.")
    return lines + _columns(score)


def method(score: ModelScore) -> str:
    guessing = "the commonest class" if score.classes else "the mean"
    text = (
        "Intervals are of 95%, and allow for which rows were drawn."
        f" Guessing always answers with {guessing} of the training rows."
    )
    if score.folded:
        text += (
            " Out of fold, a row is predicted only by runs that did not train on it, at an epoch that it did not"
            " choose. On new rows, the average of all runs usually does better, on a small table by a few points."
        )
    return text


def is_the_point(results: Results) -> bool:
    """Whoever averages runs is after the model more than the comparison."""
    return bool(results.facts.model and results.facts.model.runs > 1)


def command(results: Results) -> str | None:
    """What to type for predictions."""
    if results.folder is None or results.facts.model is None or results.facts.model_problem:
        return None
    return f"zerodl predict {shlex.quote(results.folder)} new.csv -o predictions.csv"


def measures_table(score: ModelScore) -> Table:
    rows = [[own.name, *own.cells] for group in _measures(score) for own in group]
    return Table(["measure", "score", "interval", "guessing"], rows)


def classes_table(classes: ClassScore) -> Table:
    rows = []
    for own in classes.tallies[:MOST_CLASSES]:
        precision = percent(own.hits / own.predicted) if own.predicted else "never predicted"
        rows.append([clipped(own.name), f"{own.rows:,}", precision, percent(own.hits / own.rows) if own.rows else ""])
    return Table(["class", "rows", "precision", "recall"], rows)


def confusion_matrix(classes: ClassScore) -> list[list[int]] | None:
    """A row for each true class, and a column for each predicted one. None if there are too many to read."""
    if len(classes.names) > MOST_IN_MATRIX:
        return None
    matrix = [[0] * len(classes.names) for _ in classes.names]
    for cell in classes.confusion:
        matrix[cell.true][cell.predicted] = cell.rows
    return matrix


def confusions_table(classes: ClassScore) -> Table:
    """The commonest mistakes."""
    mistakes = sorted((cell for cell in classes.confusion if cell.true != cell.predicted), key=lambda cell: -cell.rows)
    names = list(map(clipped, classes.names))
    rows = [[names[cell.true], names[cell.predicted], f"{cell.rows:,}"] for cell in mistakes[:MOST_CONFUSIONS]]
    return Table(["true class", "taken for", "rows"], rows)
