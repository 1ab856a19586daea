"""Rows of a spreadsheet that are no data: totals, averages, subtotals and footnotes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from zerodl.checks.text import listed
from zerodl.data.tables.collect import Cells
from zerodl.data.tables.text import mask

WORDS = re.compile(
    r"((grand |sub-?)?totals?|totale|sum|summe|gesamt|average|avg|mean|median|overall|合計|合计|总计|итого|всего)\b",
    re.IGNORECASE,
)
FEWEST_ROWS, MOST_TOTALS, COMPARED_COLUMNS = 6, 4, 8
MOST_SUBTOTALS = 200


def _is_announced(found: Cells, row: int) -> bool:
    """A word such as Total, which no other row has in that column. A class of that name has more rows than one."""
    for text in found.texts.values():
        if WORDS.match(text.cell(row)) and (text.codes == text.codes[row]).sum() == 1:
            return True
    return False


class Comparison(NamedTuple):
    """How a row's number stands to the others in its column."""

    is_beyond: bool
    is_sum: bool
    is_mean: bool


def _comparisons(found: Cells, row: int, body: np.ndarray) -> Iterator[Comparison]:
    for at in [at for at in found.slots if at not in found.texts][:COMPARED_COLUMNS]:
        column = found.numbers(at)
        own, others = float(column[row]), column[body]
        others = others[np.isfinite(others)]
        if np.isfinite(own) and len(others):
            total = others.sum(dtype=float)
            is_sum = own != 0 and math.isclose(own, total, rel_tol=1e-4, abs_tol=0.011)
            is_mean = math.isclose(own, total / len(others), rel_tol=0.01, abs_tol=0.01)
            yield Comparison(not others.min() <= own <= others.max(), is_sum and (others != 0).sum() > 2, is_mean)


def _adds_up(found: Cells, row: int, body: np.ndarray) -> bool:
    columns = list(_comparisons(found, row, body))
    sums = [column for column in columns if column.is_sum]
    return 2 * len(sums) > len(columns) and any(column.is_beyond for column in sums)


def _is_total(found: Cells, row: int, body: np.ndarray) -> bool:
    if not _is_announced(found, row):
        return _adds_up(found, row, body)
    columns = list(_comparisons(found, row, body))
    has_gaps = not all(found.filled(at)[row] for at in found.slots)
    return has_gaps or any(column.is_beyond for column in columns) or all(column.is_mean for column in columns)


def _is_footnote(found: Cells, row: int) -> bool:
    """Words that no other row has, alone in the first of three or more columns."""
    first, *others = found.slots
    if first not in found.texts or len(others) < 2 or " " not in found.texts[first].cell(row):
        return False
    codes = found.texts[first].codes
    return (codes == codes[row]).sum() == 1 and not any(found.filled(at)[row] for at in others)


def _subtotals(found: Cells, rows: np.ndarray) -> list[int]:
    """Rows that say "total" and add up those since the last such row."""
    says_so = np.zeros(len(rows), bool)
    for text in found.texts.values():
        if (flags := mask(pc.match_substring_regex(text.distinct, r"(?i)\b(sub-?)?total\b"))).any():
            says_so |= flags[text.codes[rows]]
    ends = np.flatnonzero(says_so).tolist()
    if len(ends) > MOST_SUBTOTALS:
        return []
    stretches = pairwise([-1, *ends])
    return [int(rows[end]) for start, end in stretches if _adds_up(found, rows[end], rows[start + 1 : end])]


def find(found: Cells, rows: np.ndarray) -> list[int]:
    """Which of `rows` sum up the others, or remark on them."""
    if len(rows) < FEWEST_ROWS:
        return []
    extra = set(_subtotals(found, rows))
    rows = rows[~np.isin(rows, list(extra))] if extra else rows
    while len(rows) > FEWEST_ROWS and _is_footnote(found, rows[-1]):
        extra.add(int(rows[-1]))
        rows = rows[:-1]
    foot = 1
    while foot < min(MOST_TOTALS, len(rows) - 1) and _is_announced(found, rows[-foot - 1]):
        foot += 1
    extra.update(int(row) for row in rows[-foot:] if _is_total(found, row, rows[:-foot]))
    if _is_announced(found, rows[0]) and _is_total(found, rows[0], rows[1:]):
        extra.add(int(rows[0]))
    return sorted(extra)


def leave_out(found: Cells) -> np.ndarray:
    """Empty the rows of totals, and say so. Gives whether each row still holds anything."""
    filled, table = found.filled_rows(), found.table
    if totals := find(found, np.flatnonzero(filled)):
        found.empty(totals)
        filled[totals] = False
        places = listed([table.locate(row) for row in totals[:3]]) + (", and more" if len(totals) > 3 else "")
        table.remarks.warnings.append(f"left out {places} of {table.path.name}: totals or remarks, not data")
    return filled
