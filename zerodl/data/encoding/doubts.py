"""How new rows differ from all that a model was trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zerodl.checks.text import counted, listed
from zerodl.data.encoding.encoder import Encoder
from zerodl.data.sheet import Sheet


def _unseen(encoders: Sequence[Encoder], sheet: Sheet) -> list[str]:
    sentences = []
    for name in encoders[0].categories:
        column = sheet.texts[name]
        unseen = np.all([own.categories[name].unseen(column) for own in encoders], axis=0)
        if unseen.any():
            values = listed([column.names[at] for at in np.unique(column.codes[unseen])], 3)
            sentences.append(
                f"{name}: {counted(int(unseen.sum()), 'row')} with a value never seen in training ({values})"
            )
    return sentences


def _far(encoders: Sequence[Encoder], sheet: Sheet) -> list[str]:
    encoder, scalings = encoders[0], [own.scaling for own in encoders]
    low, high = np.min([own.low for own in scalings], axis=0), np.max([own.high for own in scalings], axis=0)
    widest = replace(encoder.scaling, low=low, high=high)
    counts, rows = np.zeros(encoder.schema.width, int), np.zeros(len(sheet), bool)
    for places, part in sheet.pieces(np.arange(len(sheet))):
        far = widest.is_far(part)
        counts, rows[places] = counts + far.sum(0), far.any(1)
    columns = [f"{encoder.schema.number_name(at)} ({counts[at]:,})" for at in np.flatnonzero(counts).tolist()]
    for name in encoder.dates:
        far = np.all([own.dates[name].is_far(sheet.dates[name]) for own in encoders], axis=0)
        if far.any():
            rows |= far
            columns.append(f"{name} ({far.sum():,})")
    if not columns:
        return []
    return [f"{counted(int(rows.sum()), 'row')} with a number far outside the training range, in {listed(columns)}"]


def _blank(sheet: Sheet) -> list[str]:
    blank = np.isnan(sheet.numbers).all(1)
    for column in sheet.texts.values():
        blank &= column.codes < 0
    for seconds in sheet.dates.values():
        blank &= np.isnan(seconds)
    return [f"{counted(int(blank.sum()), 'row')} with every feature missing"] if blank.any() else []


def doubts(encoders: Sequence[Encoder], sheet: Sheet) -> list[str]:
    """A sentence for each kind of row whose prediction is little more than a guess, to the encoders of all folds."""
    return _unseen(encoders, sheet) + _far(encoders, sheet) + _blank(sheet)
