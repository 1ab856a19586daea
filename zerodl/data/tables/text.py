"""A column of text, with each distinct cell stored once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zerodl.data.names import Coded, code

TEXT = pa.large_string()


def mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def is_among(strings: pa.Array, words: Sequence[str]) -> pa.Array:
    return pc.is_in(strings, pa.array(words, strings.type))


class Text(NamedTuple):
    """Row i holds `distinct[codes[i]]`. An empty cell holds ""."""

    distinct: pa.Array
    codes: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[pa.DictionaryArray]) -> Text:
        whole = pa.chunked_array(parts).combine_chunks()
        return cls(whole.dictionary, whole.indices.to_numpy())

    def respelled(self, spellings: pa.Array) -> Text:
        """With `spellings` in place of `distinct`, and those that are now equal merged."""
        if spellings.equals(self.distinct):
            return self
        merged = spellings.dictionary_encode()
        return Text(merged.dictionary, merged.indices.to_numpy()[self.codes])

    def trimmed(self) -> Text:
        return self.respelled(pc.utf8_trim_whitespace(self.distinct))

    def emptied(self, rows: Sequence[int]) -> Text:
        codes = self.codes.copy()
        codes[rows] = len(self.distinct)
        return Text(pa.concat_arrays([self.distinct, pa.array([""], TEXT)]), codes)

    def counts(self, without: Sequence[str] = ()) -> np.ndarray:
        """How many rows hold each distinct cell; none, for those in `without`."""
        return np.bincount(self.codes, minlength=len(self.distinct)) * ~mask(is_among(self.distinct, without))

    def cell(self, row: int) -> str:
        return self.distinct[self.codes[row]].as_py()

    def first_row(self, flags: np.ndarray) -> int:
        """The first row whose cell is flagged among the distinct ones."""
        return int(flags[self.codes].argmax())

    def coded(self, missing: Sequence[str]) -> Coded:
        spellings = pc.if_else(is_among(self.distinct, missing), "", self.distinct)
        return code(spellings.to_pylist(), self.codes)
