"""Numbers as people write them: 1.234,5 and $12, (3.5) for a loss, 21.4 mm."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zerodl.checks.errors import InputError
from zerodl.checks.text import clipped
from zerodl.data.tables import cells
from zerodl.data.tables.table import Table
from zerodl.data.tables.text import Text, is_among, mask

LONGEST = 64
MULTIPLIERS = {"k", "m", "b", "mn", "bn", "mio"}
WITH_UNIT = rf"^(?P<number>.*[\d.])\s*(?P<unit>{cells.UNIT})$"


def _split_units(strings: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's number, and its unit in the singular. The e of 1e3 is no unit."""
    parts = pc.extract_regex(strings, WITH_UNIT)
    units = pc.struct_field(parts, "unit")
    has_unit = pc.invert(pc.match_substring_regex(units, r"^[eE]\d+$")).fill_null(False)
    singular = pc.replace_substring_regex(units, r"^(...+)s$", r"\1")
    return pc.if_else(has_unit, pc.struct_field(parts, "number"), strings), pc.if_else(has_unit, singular, "")


def _undecorated(strings: pa.Array) -> pa.Array:
    bare = pc.replace_substring(
        pc.replace_substring_regex(strings, f"{cells.CURRENCY}|{cells.DECORATION}", ""), "−", "-"
    )
    return pc.replace_substring_regex(bare, r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2")  # As accountants write.


class Figures:
    """A column of text, seen as numbers. The arrays have an entry for each distinct cell."""

    def __init__(self, table: Table, name: str, text: Text) -> None:
        self.table, self.name, self.text = table, name, text
        strings = pc.utf8_normalize(pc.utf8_slice_codeunits(text.distinct, 0, LONGEST), "NFKC")
        numbers, self.units = _split_units(strings)
        self.bare = _undecorated(numbers)
        self.fits = {mark: mask(pc.match_substring_regex(self.bare, cells.number_pattern(mark))) for mark in ".,"}
        self.counts = text.counts(without=cells.NO_NUMBER)
        self.filled = self.counts > 0
        self.is_number = (self.fits["."] | self.fits[","]) & self.filled

    @property
    def share(self) -> float:
        """Of the filled rows, those that hold a number."""
        return self.counts[self.is_number].sum() / max(self.counts.sum(), 1)

    @property
    def words(self) -> np.ndarray:
        return self.filled & ~self.is_number

    def unit_names(self) -> list[str]:
        """The commonest first."""
        found = pc.value_counts(self.units.filter(pa.array(self.is_number))).to_pylist()
        return [unit["values"] for unit in sorted(found, key=lambda unit: -unit["counts"]) if unit["values"]]

    def usual_unit(self) -> str:
        """That of most rows. A multiplier, as in 5k beside 500, is no unit."""
        unit = next(iter(self.unit_names()), "")
        share = self.counts[mask(is_among(self.units, [unit]))].sum() / max(self.counts.sum(), 1)
        return unit if share == 1 or (share > 0.5 and unit.casefold() not in MULTIPLIERS) else ""

    def strays(self) -> np.ndarray:
        """Words, and numbers with a unit of their own."""
        return self.words | (self.filled & ~mask(is_among(self.units, ["", self.usual_unit()])))

    def are_lost(self) -> bool:
        """The column is mostly varied numbers, though too many cells are not for it to be read so."""
        return self.share > 0.75 and self.is_number.sum() > 10 and len(self.unit_names()) <= 3

    def are_meant(self) -> bool:
        """All cells are numbers, or so many that the rest must be slips. 4A and 7B are names; 5 kg and 9 g are not."""
        units, varied = self.unit_names(), self.is_number.sum() > 10
        if 1 < len(units) <= 3 and varied and self.share == 1 and self._units_stand_apart():
            return True
        strays = self.strays()
        mostly = self.counts[strays].sum() < self.counts.sum() / 4
        return not strays.any() or (mostly and varied and strays.sum() <= 3)

    def _units_stand_apart(self) -> bool:
        spaced = mask(pc.match_substring_regex(self.text.distinct, r"\d\s+\pL|\d\.\d"))
        return bool(spaced[self.is_number].mean() > 0.5)

    def refuse(self, wrong: np.ndarray, why: str) -> None:
        if wrong.any():
            row = self.text.first_row(wrong)
            raise InputError(
                f"{self.table.where(row)}: {clipped(self.text.cell(row))!r} in column {self.name} {why}; "
                "mend it, or give the column to categorical= or ignore="
            )

    def _mark(self) -> str:
        """The table's decimal mark, unless it has none or this column can only be read with the other."""
        possible = [mark for mark in ".," if self.fits[mark][self.filled].all()]
        if len(possible) == 1 and self.table.decimal_mark is None:
            return possible[0]
        if self.table.decimal_mark is None:
            unclear = self.filled & mask(pc.match_substring(self.bare, ","))
            self.refuse(unclear, "may group thousands or mark decimals")
        return self.table.decimal_mark or "."

    def values(self, unit: str) -> np.ndarray:
        """Each row's number. Its cell may have `unit`, or none."""
        self.refuse(self.words, "is no number")
        other_unit = self.filled & ~mask(is_among(self.units, ["", unit]))
        self.refuse(
            other_unit, f"is not in {unit}, as the others are" if unit else "is no number, or has a unit of its own"
        )
        mark = self._mark()
        self.refuse(self.filled & ~self.fits[mark], "may group thousands or mark decimals")
        return self._read(mark, self.filled)

    def rough_values(self) -> np.ndarray:
        """Each row's number, or NaN where it has none that can be read."""
        mark = self.table.decimal_mark or "."
        return self._read(mark, self.filled & self.fits[mark])

    def _read(self, mark: str, readable: np.ndarray) -> np.ndarray:
        ungrouped = pc.replace_substring(self.bare, "," if mark == "." else ".", "")
        plain = pc.if_else(pa.array(readable), pc.replace_substring(ungrouped, ",", "."), None)
        return pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False)[self.text.codes]


def could_be_numbers(text: Text) -> bool:
    """A quick look at the first distinct cells, which spares a column of names or prose the full one."""
    first = [cell for cell in text.distinct[:50].to_pylist() if cell not in cells.NO_NUMBER]
    short = [cell for cell in first if len(cell) <= LONGEST]
    return not first or 2 * sum(map(cells.is_figure, short)) >= len(first)


def truths_as_numbers(text: Text) -> Text:
    """True and False, in new rows of a column that held 1 and 0."""
    spellings = text.distinct
    for word, number in (("true", "1"), ("false", "0")):
        spellings = pc.if_else(pc.equal(pc.utf8_lower(spellings), word), number, spellings)
    return text.respelled(spellings)
