"""How new rows differ from all that a model was trained on."""

from __future__ import annotations

import numpy as np

from zerodl.checks.text import counted, listed
from zerodl.data.encoding.encoder import Encoder
from zerodl.data.sheet import Sheet


def _unseen(encoder: Encoder, sheet: Sheet) -> list[str]:
    sentences = []
    for name, block in encoder.categories.items():
        column = sheet.texts[name]
        if (unseen := block.unseen(column)).any():
            values = listed([column.names[at] for at in np.unique(column.codes[unseen])], 3)
            sentences.append(
                f"{name}: {counted(int(unseen.sum()), 'row')} with a value never seen in training ({values})"
            )
    return sentences


def _far(encoder: Encoder, sheet: Sheet) -> list[str]:
    counts, rows = np.zeros(encoder.schema.width, int), np.zeros(len(sheet), bool)
    for places, part in sheet.pieces(np.arange(len(sheet))):
        far = encoder.scaling.is_far(part)
        counts, rows[places] = counts + far.sum(0), far.any(1)
    columns = [f"{encoder.schema.number_name(at)} ({counts[at]:,})" for at in np.flatnonzero(counts).tolist()]
    for name, block in encoder.dates.items():
        if (far := block.is_far(sheet.dates[name])).any():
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


def doubts(encoder: Encoder, sheet: Sheet) -> list[str]:
    """A sentence for each kind of row whose prediction is little more than a guess."""
    return _unseen(encoder, sheet) + _far(encoder, sheet) + _blank(sheet)
