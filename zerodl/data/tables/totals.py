"""Rows of totals or averages, which a spreadsheet has at the foot or the head of a table."""

from __future__ import annotations

import re

import numpy as np

from zerodl.data.tables.collect import Cells

WORDS = re.compile(
    r"(grand |sub-?)?totals?|totale|sum|summe|gesamt|average|avg|mean|median|overall|all|合計|合计|总计|итого|всего",
    re.IGNORECASE,
)
FEWEST_ROWS, MOST_TOTALS = 6, 4


def _is_announced(found: Cells, row: int) -> bool:
    """A word such as Total, which no other row has in that column. A class of that name has more rows than one."""
    for text in found.texts.values():
        if WORDS.fullmatch(text.cell(row).rstrip(":.")) and (text.codes == text.codes[row]).sum() == 1:
            return True
    return False


def _compared(found: Cells, row: int, body: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """For the first numeric columns that the row fills: its number, and those of the other rows."""
    columns = [at for at in found.slots if at not in found.texts][:12]
    pairs = [(float(found.numbers(at)[row]), found.numbers(at)[body]) for at in columns]
    pairs = [(own, others[np.isfinite(others)]) for own, others in pairs if np.isfinite(own)]
    return [(own, others) for own, others in pairs if len(others)]


def _is_sum(own: float, others: np.ndarray) -> bool:
    return bool(np.count_nonzero(others) > 3 and own != 0 and np.isclose(own, others.sum(dtype=float), 1e-4, 0.011))


def _is_total(found: Cells, row: int, body: np.ndarray) -> bool:
    announced, pairs = _is_announced(found, row), _compared(found, row, body)
    beyond = [not others.min() <= own <= others.max() for own, others in pairs]
    if not announced:
        sums = [_is_sum(*pair) for pair in pairs]
        return 2 * sum(sums) > len(sums) and bool((np.array(sums) & beyond).any())
    means = [np.isclose(own, others.mean(dtype=float), 0.01, 0.01) for own, others in pairs]
    has_gaps = not all(found.filled(at)[row] for at in found.slots)
    return any(beyond) or all(means) or has_gaps


def find(found: Cells, rows: np.ndarray) -> list[int]:
    """Which of the last and the first of `rows` sum up the others."""
    if len(rows) < FEWEST_ROWS:
        return []
    foot = 1
    while foot < MOST_TOTALS and _is_announced(found, rows[-foot - 1]):
        foot += 1
    totals = [int(row) for row in rows[-foot:] if _is_total(found, row, rows[:-foot])]
    if _is_announced(found, rows[0]) and _is_total(found, rows[0], rows[1:]):
        totals.insert(0, int(rows[0]))
    return totals


def leave_out(found: Cells) -> np.ndarray:
    """Empty the rows of totals, and say so. Gives whether each row still holds anything."""
    filled, table = found.filled_rows(), found.table
    if totals := find(found, np.flatnonzero(filled)):
        found.empty(totals)
        filled[totals] = False
    for row in totals:
        table.remarks.warnings.append(f"left out {table.locate(row)} of {table.path.name}, which sums up the others")
    return filled
