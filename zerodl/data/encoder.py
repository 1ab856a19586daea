"""Scaling, imputing and one-hot encoding, fitted on the training rows alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.sheet import Coded, Schema, Sheet

MOST_CATEGORIES = 50  # Per text column. Rarer values, like unseen ones, encode as all zeros.
CELLS_AT_ONCE = 1 << 16


def _parts(numbers: np.ndarray, rows: np.ndarray, fill: np.ndarray) -> Iterator[np.ndarray]:
    """These rows with their gaps filled, a few at a time: whole copies would cost more than parsing did."""
    step = max(1, CELLS_AT_ONCE // max(numbers.shape[1], 1))
    for first in range(0, len(rows), step):
        part = numbers[rows[first : first + step]]
        if part.dtype.kind == "f":
            np.copyto(part, fill, where=np.isnan(part))
        yield part


@dataclass(frozen=True)
class Encoder:
    """Numbers become (x - center) / scale, with `fill` for missing cells. One-hot columns follow."""

    schema: Schema
    fill: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    categories: dict[str, list[str]]

    @property
    def width(self) -> int:
        return self.schema.width + sum(map(len, self.categories.values()))

    def encode(self, sheet: Sheet, rows: np.ndarray) -> np.ndarray:
        memory.require(len(rows) * self.width, f"{sheet.path}: {len(rows):,} rows of {self.width:,} features")
        x, at = np.zeros((len(rows), self.width), np.float32), self.schema.width
        # float64 keeps the digits of a large offset; pixels need neither that nor the subtraction.
        scale, first = self.scale.astype(np.result_type(sheet.numbers.dtype, np.float32)), 0
        for part in _parts(sheet.numbers, rows, self.fill):
            target, first = x[first : first + len(part), :at], first + len(part)
            np.divide(part - self.center if self.center.any() else part, scale, out=target)
        for name, values in self.categories.items():
            codes = sheet.texts[name].among(values)[rows]
            x[np.flatnonzero(codes >= 0), at + codes[codes >= 0]] = 1
            at += len(values)
        return x


def _scaling(parts: Callable[[], Iterator[np.ndarray]], count: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Center, scale and a word for the user. Pixels and sparse data keep their zeros, which train faster."""
    x = next(parts())  # A sample, since the rows come shuffled.
    low, high = x[0].astype(float), x[0].astype(float)
    for part in parts():
        low, high = np.minimum(low, part.min(0)), np.maximum(high, part.max(0))
    zeros, top = np.zeros(x.shape[1]), float(high.max(initial=0))
    alike = x.shape[1] >= 25 and low.min() >= 0 and top > 0 and np.median(high[high > 0]) >= top / 2
    if alike and top <= 1:
        return zeros, zeros + (1 if top > 0.5 else top), "features already in [0, 1]"
    if alike and top <= 255 and (x.dtype.kind != "f" or not (x % 1).any()):
        return zeros, zeros + (255 if top > 127 else top), "pixels scaled to [0, 1]"
    if x.shape[1] >= 25 and np.count_nonzero(x) < x.size / 3:
        # Columns that are never zero, such as a year, still need their offset taken out.
        center = np.where((low > 0) | (high < 0), (low + high) / 2, 0)
        reach = np.maximum(high - center, center - low)
        return center, np.where(reach > 0, reach, np.inf), "sparse features scaled to [-1, 1]"
    origin, sums, squares = x.mean(0, dtype=float), zeros, zeros  # Near the mean, so that little cancels.
    for part in parts():
        offsets = part - origin
        sums, squares = sums + offsets.sum(0), squares + np.einsum("ij,ij->j", offsets, offsets)
    std = np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 0))
    # A column that never varied in training has taught nothing, so it stays 0 for new rows too.
    return origin + sums / count, np.where((high > low) & (std > 0), std, np.inf), "numbers standardized"


def _common_values(column: Coded, rows: np.ndarray) -> list[str]:
    """Empty for identifiers and free text, whose values hardly repeat."""
    counts = np.bincount(column.codes[rows] + 1, minlength=len(column.names) + 1)[1:]
    common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    common = common[counts[common] >= (2 if len(rows) >= 20 else 1)]
    return [column.names[at] for at in sorted(common)] if 2 * counts[common].sum() >= counts.sum() else []


def fit(sheet: Sheet, rows: np.ndarray) -> tuple[Encoder, list[str]]:
    """The encoder for these training rows, and what it does, in words."""
    numbers, names = sheet.numbers, sheet.schema.numbers
    fill, gaps = np.zeros(numbers.shape[1]), np.flatnonzero(np.isnan(numbers.min(0))).tolist()
    for at in gaps:
        known = numbers[rows, at][~np.isnan(numbers[rows, at])]
        fill[at] = np.median(known) if len(known) else 0
    notes = ["imputed " + _listed([names[at] if names else str(at) for at in gaps])] if gaps else []
    center, scale, how = _scaling(lambda: _parts(numbers, rows, fill), len(rows))
    fill = np.where(np.isin(np.arange(len(fill)), gaps), fill, center)  # New rows may have gaps anywhere.
    found = {name: _common_values(column, rows) for name, column in sheet.texts.items()}
    encoder = Encoder(sheet.schema, fill, center, scale, {name: values for name, values in found.items() if values})
    notes += [how] * bool(len(fill)) + [f"one-hot {_listed(list(encoder.categories))}"] * bool(encoder.categories)
    if dropped := [name for name, values in found.items() if not values]:
        notes.append(f"dropped {_listed(dropped)} (identifier or free text)")
    if not encoder.width:
        raise InputError(f"{sheet.path} has no usable feature: its other columns are identifiers or free text")
    return encoder, notes


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
