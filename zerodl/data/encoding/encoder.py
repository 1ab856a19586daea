"""The whole preprocessing: which columns a network gets, and what is fitted on the training rows alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from zerodl.checks import memory
from zerodl.checks.dynamic import Json
from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data.encoding import calendar, categories, scaling
from zerodl.data.encoding.calendar import Calendar
from zerodl.data.encoding.categories import Categories
from zerodl.data.encoding.grids import Grid, grid_of
from zerodl.data.encoding.scaling import ARRAYS, Scaling
from zerodl.data.sheet import Schema, Sheet
from zerodl.data.targets import TargetScale
from zerodl.specs.shapes import Shape, in_words


@dataclass(frozen=True)
class Layout:
    """Which encoded columns exist. It is chosen without the labels or the test rows, and is the same in every fold."""

    gaps: list[int]  # Numeric columns with missing cells,
    flagged: list[int]  # and those of them that get a flag.
    muted: list[int]
    categories: dict[str, np.ndarray]
    dates: dict[str, list[str]]
    grid: Grid | None


def lay_out(sheet: Sheet, rows: np.ndarray, muted: list[int]) -> Layout:
    numbers = sheet.numbers
    gaps = np.flatnonzero(np.isnan(numbers.min(0))).tolist() if numbers.dtype.kind == "f" else []
    flagged = [at for at in gaps if np.isnan(numbers[rows, at]).sum() >= 2]
    look = scaling.look_of(sheet, rows)
    if look.pixels or sheet.schema.axes:
        flagged = []
    chosen = {name: categories.choose(column, rows) for name, column in sheet.texts.items()}
    chosen = {name: codes for name, codes in chosen.items() if len(codes)}
    dates = {name: calendar.choose(seconds[rows]) for name, seconds in sheet.dates.items()}
    if not (sheet.schema.width or chosen or dates):
        raise InputError(f"{sheet.path} has no usable feature: no value of its other columns is there twice")
    return Layout(gaps, flagged, muted, chosen, dates, None if flagged else grid_of(sheet, look))


@dataclass(frozen=True)
class Encoder:
    """A row becomes its scaled numbers, a flag for each number that may be missing, its categories, and its dates."""

    schema: Schema
    scaling: Scaling
    flags: list[int | None]  # The numeric column of each. None if no training row had a gap there, so it stays 0.
    categories: dict[str, Categories]
    dates: dict[str, Calendar]
    targets: TargetScale | None = None  # In regression.
    grid: Grid | None = None  # If its rows can be read as images or sequences.

    @property
    def shape(self) -> Shape:
        return self.grid.shape if self.grid else (self.width,)

    @cached_property
    def width(self) -> int:
        blocks: list[Categories | Calendar] = [*self.categories.values(), *self.dates.values()]
        return self.schema.width + len(self.flags) + sum(block.width for block in blocks)

    def origins(self) -> tuple[list[str], np.ndarray]:
        """The columns' names, and for each feature the place among them of the column that it comes from."""
        numbers = range(self.schema.width)
        names, owners = list(map(self.schema.number_name, numbers)), [*numbers, *self.flagged]
        blocks: dict[str, Categories | Calendar] = {**self.categories, **self.dates}
        for name, block in blocks.items():
            owners += [len(names)] * block.width
            names.append(name)
        return names, np.array(owners)

    @property
    def flagged(self) -> list[int]:
        """`flags`, with any column for those that stay 0."""
        return [column or 0 for column in self.flags]

    def encode(self, sheet: Sheet, rows: np.ndarray) -> np.ndarray:
        memory.require(len(rows) * self.width, f"{sheet.path}: {len(rows):,} rows of {self.width:,} features")
        x, at = np.zeros((len(rows), self.width), np.float32), self.schema.width
        flagged, live = self.flagged, [column is not None for column in self.flags]
        for places, part in sheet.pieces(rows):
            if self.flags:
                x[places, at : at + len(self.flags)] = np.isnan(part[:, flagged]) & live
            scaled = self.scaling.apply(part)
            x[places, :at] = self.grid.channels_last(scaled) if self.grid else scaled
        at += len(self.flags)
        for name, block in self.categories.items():
            block.write(sheet.texts[name], rows, x[:, at : at + block.width])
            at += block.width
        for name, dates in self.dates.items():
            dates.write(sheet.dates[name][rows], x[:, at : at + dates.width])
            at += dates.width
        return x

    def stored(self) -> tuple[dict[str, Json], dict[str, np.ndarray]]:
        """Facts for JSON, and arrays."""
        facts = {
            "schema": asdict(self.schema),
            "limit": self.scaling.limit,
            "flags": self.flags,
            "categories": {name: asdict(block) for name, block in self.categories.items()},
            "dates": {name: asdict(block) for name, block in self.dates.items()},
            "targets": self.targets and asdict(self.targets),
            "grid": self.grid and self.grid._asdict(),
        }
        return facts, {name: getattr(self.scaling, name) for name in ARRAYS}

    def is_same(self, other: Encoder) -> bool:
        (facts, arrays), (other_facts, other_arrays) = self.stored(), other.stored()
        return facts == other_facts and all(np.array_equal(arrays[name], other_arrays[name]) for name in arrays)

    @classmethod
    def restored(cls, facts: Mapping[str, Json], arrays: Mapping[str, np.ndarray]) -> Encoder:
        grid = facts.get("grid")
        return cls(
            Schema(**facts["schema"]),
            Scaling(**{name: arrays[name] for name in ARRAYS}, limit=facts["limit"]),
            facts["flags"],
            {name: Categories(**block) for name, block in facts["categories"].items()},
            {name: Calendar(**block) for name, block in facts["dates"].items()},
            facts["targets"] and TargetScale(**facts["targets"]),
            Grid(tuple(grid["shape"]), grid["channels_first"]) if grid else None,
        )


def from_format_1(
    facts: Mapping[str, Json], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, Json], dict[str, np.ndarray]]:
    """Format 1 had (x - center) / scale and plain one-hot columns. It kept no range, so three scales stand in."""
    fill, center, scale = arrays["fill"], arrays["center"], arrays["scale"]
    zeros, reach = np.zeros(len(fill)), 3 * np.where(np.isfinite(scale), scale, 0)
    blocks = {name: asdict(Categories(values, [])) for name, values in facts["categories"].items()}
    return (
        {"schema": facts["schema"], "limit": None, "flags": [], "categories": blocks, "dates": {}, "targets": None},
        {"fill": fill, "anchor": zeros, "knee": zeros, "center": center, "scale": scale}
        | {"low": center - reach, "high": center + reach},
    )


def fit(sheet: Sheet, rows: np.ndarray, layout: Layout) -> tuple[Encoder, str]:
    """The encoder for these training rows, and what it does, in words."""
    numbers, how = scaling.fit(sheet, rows, layout.gaps, layout.grid)
    numbers.scale[layout.muted], numbers.low[layout.muted], numbers.high[layout.muted] = np.inf, -np.inf, np.inf
    encoder = Encoder(
        replace(sheet.schema, texts=list(layout.categories)),
        numbers,
        [at if np.isnan(sheet.numbers[rows, at]).any() else None for at in layout.flagged],
        {name: Categories.fit(sheet.texts[name], rows, chosen) for name, chosen in layout.categories.items()},
        {name: Calendar.fit(sheet.dates[name][rows], parts) for name, parts in layout.dates.items()},
        None if sheet.targets is None else TargetScale.fit(sheet.targets[rows]),
        layout.grid,
    )
    return encoder, _in_words(sheet, layout, numbers, how)


def _in_words(sheet: Sheet, layout: Layout, numbers: Scaling, how: str) -> str:
    def named(columns: list[int]) -> str:
        return listed([sheet.schema.number_name(at) for at in columns])

    steps = [how] if sheet.schema.width else []
    if layout.grid and (sheet.schema.axes or layout.grid.is_image):
        steps.insert(0, f"read as {in_words(layout.grid.shape)}")
    if numbers.knee.any():
        steps.append(f"heavy tails of {named(np.flatnonzero(numbers.knee).tolist())} drawn in")
    if layout.gaps:
        steps.append(f"imputed {named(layout.gaps)}" + (", and flagged the gaps" if layout.flagged else ""))
    if layout.categories:
        steps.append(f"one-hot {listed(list(layout.categories))}")
    for name, parts in layout.dates.items():
        steps.append(f"{name} as a date ({', '.join(['trend', *parts])})")
    if unused := [name for name in sheet.texts if name not in layout.categories]:
        steps.append(f"dropped {listed(unused)} (no value repeats)")
    return "; ".join(steps)
