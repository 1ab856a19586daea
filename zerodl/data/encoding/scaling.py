"""Bringing numeric columns to one scale, so that neither a heavy tail nor an outlier flattens the other rows."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from zerodl.data.encoding.grids import WIDE, Grid, Look
from zerodl.data.sheet import Sheet

SAMPLE_CELLS, FEWEST_SAMPLED = 1 << 17, 500
MOST_SAMPLED_CELLS = 1 << 20  # Of images.
ALIKE = 1 / 8  # Columns are alike if nine in ten span this share of the range of all.
HEAVY = 8  # The 95th percentile of distances over their median: 2.9 for a normal column, 4.3 for an exponential one.
OUTLYING = 10  # In median distances from the median: 6.7 deviations of a normal column.
LINEAR_WITHIN = 4.0  # Deviations.
SPARSE_LINEAR_WITHIN = 1.0  # Typical values. Among so many zeros, one large input would drown the rest.


@dataclass(frozen=True)
class Scaling:
    """Each array has an entry for each column, and a number goes through these steps:

    1. A missing one becomes `fill`.
    2. Where `knee` is not 0, x becomes asinh((x - anchor) / knee): linear near the anchor, logarithmic far from it.
    3. It becomes (x - center) / scale. A column that never varied has taught nothing, so its scale is infinite.
    4. What lies beyond ±`limit`, if there is one, grows only as its logarithm.

    `low` and `high` are the range in training.
    """

    fill: np.ndarray
    anchor: np.ndarray
    knee: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    limit: float | None

    def apply(self, part: np.ndarray) -> np.ndarray:
        """`part` is overwritten."""
        scale = self.scale.astype(np.result_type(part.dtype, np.float32))
        if part.dtype.kind == "f" and (gaps := np.isnan(part)).any():
            np.copyto(part, self.fill, where=gaps)
        if self.knee.any():
            part = _bent(part, self.anchor, self.knee)
        # float64 keeps the digits of a large offset; pixels need neither that nor the subtraction.
        with np.errstate(over="ignore"):
            scaled = (part - self.center if self.center.any() else part) / scale
        return scaled if self.limit is None else tame(scaled, self.limit)

    def is_far(self, part: np.ndarray) -> np.ndarray:
        """Outside the training range by more than its width."""
        reach = self.high - self.low
        return (part < self.low - reach) | (part > self.high + reach)


ARRAYS = [field.name for field in fields(Scaling) if field.name != "limit"]


def tame(scaled: np.ndarray, limit: float = LINEAR_WITHIN) -> np.ndarray:
    if (beyond := abs(scaled) > limit).any():
        far = scaled[beyond].clip(-1e38, 1e38)
        scaled[beyond] = np.sign(far) * (limit + np.log1p(abs(far) - limit))
    return scaled


def _bent(part: np.ndarray, anchor: np.ndarray, knee: np.ndarray) -> np.ndarray:
    bent, columns = part.astype(float), np.flatnonzero(knee)
    bent[:, columns] = np.arcsinh((bent[:, columns] - anchor[columns]) / knee[columns])
    return bent


def _quantiles(sample: np.ndarray, *shares: float) -> np.ndarray:
    """Of each column's known values, or 0 if it has none. NumPy's nanquantile would loop over the columns."""
    ordered = np.sort(sample, axis=0)  # NaN comes last.
    last = np.maximum((~np.isnan(sample)).sum(0) - 1, 0)
    places, columns = np.outer(shares, last), np.arange(sample.shape[1])
    found = (ordered[np.floor(places).astype(int), columns] + ordered[np.ceil(places).astype(int), columns]) / 2
    return np.where(np.isnan(found), 0, found)


def _distances(sample: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """Without the zeros: in a column that mostly holds one value, the others set the scale."""
    distances = abs(sample - anchor)
    return np.where(distances > 0, distances, np.nan)


def _bends(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Median, anchor and knee. A tail is measured from the end where the values crowd, or else from the middle."""
    low, median, high = _quantiles(sample, 0.05, 0.5, 0.95)
    below, above = median - low, high - median
    anchor = np.where(above > 3 * below, low, np.where(below > 3 * above, high, median))
    near, typical, far = _quantiles(_distances(sample, anchor), 0.25, 0.5, 0.95)
    return median, anchor, np.where(far > HEAVY * typical, near, 0)


def _moments(sample: np.ndarray, median: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and deviation of the known values, less the outliers."""
    (typical,) = _quantiles(_distances(sample, median), 0.5)
    offsets = sample - median
    usual = abs(offsets) <= OUTLYING * typical
    offsets, counts = np.where(usual, offsets, 0), np.maximum(usual.sum(0), 1)
    mean = offsets.sum(0) / counts
    return median + mean, np.sqrt(np.maximum((offsets * offsets).sum(0) / counts - mean * mean, 0))


def _standardized(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> Scaling:
    median, anchor, knee = _bends(sample)
    if knee.any():
        center, deviation = _moments(_bent(sample, anchor, knee), _bent(median[None], anchor, knee)[0])
    else:
        center, deviation = _moments(sample, median)
    scale = np.where(deviation > 0, deviation, high - low)  # The sample may lack a column's few other values.
    return Scaling(median, anchor, knee, center, np.where(high > low, scale, np.inf), low, high, LINEAR_WITHIN)


def _is_sparse(sample: np.ndarray) -> bool:
    return bool(np.count_nonzero(sample) < sample.size / 3)


def _sparse(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> Scaling:
    """Zeros stay zeros, which train faster. Columns that are never zero, such as a year, are standardized."""
    zeros, reach = np.zeros(len(low)), np.maximum(high, -low)
    (typical,) = _quantiles(_distances(sample, zeros), 0.5)
    typical = np.where(typical > 0, typical, reach)
    knee = np.where(reach > LINEAR_WITHIN * typical, typical, 0)
    scale = np.where(high > low, np.where(knee > 0, 1, typical), np.inf)
    scaling = Scaling(zeros.copy(), zeros.copy(), knee, zeros.copy(), scale, low, high, SPARSE_LINEAR_WITHIN)
    dense = np.flatnonzero((low > 0) | (high < 0))
    own = _standardized(sample[:, dense], low[dense], high[dense])
    for name in ("fill", "anchor", "knee", "center", "scale"):
        getattr(scaling, name)[dense] = getattr(own, name)
    return scaling


def _pixel_scale(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> float | None:
    """What to divide by, if the columns are many and alike, from 0 to 1 or to 255."""
    top = float(high.max(initial=0))
    if len(low) < WIDE or low.min() < 0 or not 0 < top <= 255 or np.median(high[high > 0]) < top / 2:
        return None
    if top <= 1:
        return 1 if top > 0.5 else top
    lit = sample[sample > 0]
    if (lit % 1).any() or 2 * np.count_nonzero(lit < top / 32) > len(lit):  # Counts, whose tails reach as far.
        return None
    return 255 if top > 127 else top


def _pixels(sheet: Sheet, rows: np.ndarray, divisor: float, gaps: list[int]) -> Scaling:
    zeros = np.zeros(sheet.schema.width)
    fill = zeros.copy()
    for at in gaps:
        fill[at] = _quantiles(sheet.numbers[rows, at, None].astype(float), 0.5).item()
    return Scaling(fill, zeros, zeros, zeros, zeros + divisor, zeros, zeros + divisor, None)


def _survey(sheet: Sheet, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample of the rows, which come shuffled; and each column's range over them all."""
    size = max(FEWEST_SAMPLED, SAMPLE_CELLS // max(sheet.schema.width, 1))
    sample = sheet.take(rows[:size]).astype(float)
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    for _, part in sheet.pieces(rows[size:]):
        low, high = np.fmin(low, np.fmin.reduce(part)), np.fmax(high, np.fmax.reduce(part))
    return sample, np.where(np.isnan(low), 0, low), np.where(np.isnan(high), 0, high)


def look_of(sheet: Sheet, rows: np.ndarray) -> Look:
    if sheet.schema.width < WIDE and not sheet.schema.axes:
        return Look(pixels=False, alike=False)
    sample, low, high = _survey(sheet, rows)
    ranges = (high - low)[high > low]
    alike = not len(ranges) or np.quantile(ranges, 0.1) >= ALIKE * (high.max() - low.min())
    return Look(_pixel_scale(sample, low, high) is not None, bool(alike))


def _by_channel(sample: np.ndarray, low: np.ndarray, high: np.ndarray, grid: Grid) -> Scaling:
    """All of an image's pixels get one scale, so that a pattern looks the same wherever it is."""
    low, high = grid.by_channel(low[None]).min(0), grid.by_channel(high[None]).max(0)
    pixels = grid.by_channel(sample)
    scaling_of = _sparse if _is_sparse(sample) else _standardized
    scaling = scaling_of(pixels[: MOST_SAMPLED_CELLS // len(low)], low, high)
    return Scaling(**{name: grid.by_column(getattr(scaling, name)) for name in ARRAYS}, limit=scaling.limit)


def _unchanged(low: np.ndarray, high: np.ndarray) -> Scaling:
    zeros = np.zeros(len(low))
    return Scaling(zeros, zeros, zeros, zeros, zeros + 1, low, high, None)


def fit(sheet: Sheet, rows: np.ndarray, gaps: list[int], grid: Grid | None) -> tuple[Scaling, str]:
    """The scaling for these training rows, and what it does, in words. `gaps` are the columns with missing cells."""
    sample, low, high = _survey(sheet, rows)
    if sheet.is_ready:
        return _unchanged(low, high), "numbers used as they come"
    if divisor := _pixel_scale(sample, low, high):
        how = "features already in [0, 1]" if divisor <= 1 else "pixels scaled to [0, 1]"
        return _pixels(sheet, rows, divisor, gaps), how
    if grid and grid.is_image:
        return _by_channel(sample, low, high, grid), "scaled by channel"
    if len(low) >= WIDE and _is_sparse(sample):
        return _sparse(sample, low, high), "sparse features scaled by their typical value"
    return _standardized(sample, low, high), "numbers standardized"
