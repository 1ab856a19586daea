"""An `Encoder` as ONNX: the model's inputs, and the way from them to a network's features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from zerodl.backends.operands import Operand
from zerodl.data import names
from zerodl.data.encoding.calendar import DAY, YEAR, Calendar
from zerodl.data.encoding.categories import Categories
from zerodl.data.encoding.encoder import Encoder
from zerodl.data.encoding.scaling import LINEAR_WITHIN, Scaling
from zerodl.data.tables.cells import MISSING
from zerodl.export.graph import Graph, Tensor

OUTPUTS = PREDICTION, PROBABILITIES = "prediction", "probabilities"
WHOLE_ROWS = "x"  # The input of a model whose data had no named columns.
LARGE_OFFSET = 1000  # In ranges of a column. Beyond it, a float32 would lose digits that the model uses.
LARGEST = 1e38


class Input(NamedTuple):
    name: str
    dtype: DTypeLike
    shape: tuple[int, ...] = (1,)  # Of one row.


def inputs_of(encoder: Encoder) -> dict[str, Input]:
    """By column, in the table's order."""
    schema, scaling = encoder.schema, encoder.scaling
    with np.errstate(invalid="ignore"):
        ranges = scaling.high - scaling.low
        is_offset = (ranges > 0) & (abs(scaling.low) > LARGE_OFFSET * ranges)
    if not schema.columns:
        dtype = np.float64 if is_offset.any() else np.float32
        return {WHOLE_ROWS: Input(WHOLE_ROWS, dtype, tuple(schema.axes or [schema.width]))}
    types: dict[str, DTypeLike] = dict(
        zip(schema.numbers, np.where(is_offset, "float64", "float32").tolist(), strict=True)
    )
    types |= dict.fromkeys(encoder.categories, object) | dict.fromkeys(encoder.dates, np.float64)
    return {name: Input(f"{name} (input)" if name in OUTPUTS else name, types[name]) for name in schema.features}


def _tamed(x: Operand, limit: Operand) -> Operand:
    return np.where(abs(x) > limit, np.sign(x) * (limit + np.log1p(abs(x) - limit)), x)


def _straightened(x: Operand, knee: Operand, center: Operand, slope: Operand) -> Operand:
    return np.where(knee > 0, (np.arcsinh(x) - center) * slope, x)


def _shifted(graph: Graph, x: Tensor, origin: ArrayLike, factor: ArrayLike) -> Tensor:
    """(x - origin) * factor for float64s, which is then small enough for a float32."""
    scaled = graph.node("Mul", graph.node("Sub", x, np.asarray(origin, float)), np.asarray(factor, float))
    return graph.node("Clip", graph.cast(scaled, np.float32), -LARGEST, LARGEST)


def _scaled(graph: Graph, scaling: Scaling, numbers: Tensor, gaps: Tensor) -> Tensor:
    bent, filled = scaling.knee != 0, graph.node("Where", gaps, scaling.fill.astype(float), numbers)
    origin, unit = np.where(bent, scaling.anchor, scaling.center), np.where(bent, scaling.knee, scaling.scale)
    x = _shifted(graph, filled, origin, 1 / unit)
    if bent.any():
        x = graph.formula(_straightened, x, bent, np.where(bent, scaling.center, 0), bent / scaling.scale)
    return x if scaling.limit is None else graph.formula(_tamed, x, scaling.limit)


def _spellings(name: str) -> list[str]:
    """The likeliest of those that we would take for this name. ONNX can only look text up as it is."""
    plain = names.key(name)
    return [name, plain, name.lower(), name.upper(), name.title(), name.capitalize(), f"{plain}.0"]


def _one_hot(graph: Graph, block: Categories, texts: Tensor) -> Tensor:
    spellings = [spelling for value in block.values if value for spelling in _spellings(value)]
    places = dict(zip(spellings, names.positions(spellings, block.values), strict=True))
    places |= dict.fromkeys(MISSING, block.values.index("") if "" in block.values else -1)
    keys, values = list(places), list(map(float, places.values()))
    found = graph.node(
        "LabelEncoder", texts, domain="ai.onnx.ml", keys_strings=keys, values_floats=values, default_float=-1.0
    )
    return graph.one_hot(found, block.width)


def _remainder(x: Operand, divisor: int) -> Operand:
    return x - divisor * np.floor(x / divisor)


def _month(days: Operand) -> Operand:
    """From 0, for days since 1970. The calendar repeats after 146,097 days, and its years are counted from March."""
    day = _remainder(days + 719_468, 146_097)
    year = np.floor((day - np.floor(day / 1460) + np.floor(day / 36_524) - np.floor(day / 146_096)) / 365)
    of_year = day - (365 * year + np.floor(year / 4) - np.floor(year / 100))
    return _remainder(np.floor((5 * of_year + 2) / 153) + 2, 12)


def _waves(graph: Graph, seconds: Tensor, period: float, count: int) -> list[Tensor]:
    turns = graph.node("Div", seconds, np.float64(period))
    turns = graph.cast(graph.node("Sub", turns, graph.node("Floor", turns)), np.float32)
    angles = graph.node("Mul", turns, 2 * np.pi * np.arange(1, count + 1, dtype=np.float32))
    return [graph.node("Mul", graph.node(wave, angles), 2**0.5) for wave in ("Sin", "Cos")]


def _cycle(graph: Graph, part: str, seconds: Tensor) -> list[Tensor]:
    if part == "hour":
        return _waves(graph, seconds, DAY, 2)
    days = graph.cast(graph.node("Floor", graph.node("Div", seconds, np.float64(DAY))), np.float32)
    if part == "weekday":
        return [graph.node("Mul", graph.one_hot(graph.formula(lambda days: _remainder(days, 7), days), 7), 2)]
    return [*_waves(graph, seconds, YEAR, 1), graph.node("Mul", graph.one_hot(graph.formula(_month, days), 12), 2)]


def _dates(graph: Graph, calendar: Calendar, given: Tensor) -> Tensor:
    gaps = graph.node("IsNaN", given)
    seconds = graph.node("Where", gaps, np.float64(calendar.center), given)
    parts = [graph.formula(_tamed, _shifted(graph, seconds, calendar.center, calendar.slope), LINEAR_WITHIN)]
    for part in calendar.parts:
        if part == "gap":
            parts.append(graph.cast(gaps, np.float32))
        else:
            parts.append(graph.node("Where", gaps, 0, graph.join(_cycle(graph, part, seconds))))
    return graph.node("Mul", graph.join(parts), np.array([True, *calendar.live], np.float32))


def numbers_of(graph: Graph, encoder: Encoder, inputs: dict[str, Input]) -> Tensor | None:
    """The numeric columns side by side, as float64s."""
    schema = encoder.schema
    if not schema.columns:
        return graph.reshape(graph.cast(WHOLE_ROWS, np.float64), -1, schema.width)
    return graph.join([graph.cast(inputs[name].name, np.float64) for name in schema.numbers]) if schema.width else None


def encoded(graph: Graph, encoder: Encoder, inputs: dict[str, Input], numbers: Tensor | None) -> Tensor:
    parts = []
    if numbers:
        gaps = graph.node("IsNaN", numbers)
        parts.append(_scaled(graph, encoder.scaling, numbers, gaps))
        if encoder.grid and encoder.grid.channels_first:
            parts[0] = graph.columns(parts[0], encoder.grid.channels_last(np.arange(encoder.width)[None])[0])
        if encoder.flags:
            live = np.array([column is not None for column in encoder.flags], np.float32)
            parts.append(graph.node("Mul", graph.columns(graph.cast(gaps, np.float32), encoder.flagged), live))
    parts += [_one_hot(graph, block, inputs[name].name) for name, block in encoder.categories.items()]
    parts += [_dates(graph, calendar, inputs[name].name) for name, calendar in encoder.dates.items()]
    return graph.join(parts)
