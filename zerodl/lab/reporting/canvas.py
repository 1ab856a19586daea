"""What all figures share: theme, colours, axes, legends and saving."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from zerodl.backends.layout import divide_up
from zerodl.checks.values import is_number, show
from zerodl.lab.results.records import Results

WIDTH, DPI = 6.4, 130
# Okabe and Ito's colours, which colour-blind readers tell apart, with the palest last.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999", "#882255", "#C9B800")
MOST_IN_LEGEND = 12


@contextmanager
def theme(text: str = "") -> Iterator[None]:
    """`text` is what the figures may have to print. Users' names are never read as mathematics."""
    fonts = ["DejaVu Sans"]
    with mpl.rc_context(), warnings.catch_warnings():
        if not text.isascii():
            import matplotlib_fontja  # noqa: F401 - registers a Japanese font

            fonts.append("IPAexGothic")
        warnings.filterwarnings("ignore", "Glyph")
        settings = {
            "text.parse_math": False,
            "font.family": fonts,
            "pdf.fonttype": 42,
            "grid.color": "#e4e4e4",
            "axes.formatter.useoffset": False,
        }
        sns.set_theme("paper", "whitegrid", font_scale=1.1, color_codes=False, rc=settings)
        yield


@dataclass
class Drawing:
    name: str
    caption: str
    figure: Figure

    def png(self) -> bytes:
        self.figure.savefig(image := io.BytesIO(), format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
        return image.getvalue()

    def save(self, folder: Path, formats: Sequence[str]) -> bytes:
        """Write the figure in each format, and return it as PNG."""
        folder.mkdir(exist_ok=True)
        (folder / f"{self.name}.png").write_bytes(png := self.png())
        for suffix in set(formats) - {"png"}:
            self.figure.savefig(folder / f"{self.name}.{suffix}")
        return png


class Colours:
    """One key of a sweep decides the colours, so each of its values looks the same in every figure."""

    def __init__(self, results: Results) -> None:
        self.results = results
        counts = {key: len(self.levels(key)) for key in results.axes}
        self.key = next((key for key in counts if counts[key] <= len(PALETTE)), next(iter(counts), None))
        self.others = [key for key in results.axes if key != self.key]
        values = self.levels(self.key) if self.key else [None]
        shades: Any = PALETTE if len(values) <= len(PALETTE) else sns.color_palette("viridis", len(values))
        self._by_value = dict(zip(values, shades, strict=False))

    def levels(self, key: str) -> list[Any]:
        values = list(dict.fromkeys(self.results.value(at, key) for at in self.results.judged))
        return sorted(values) if all(map(is_number, values)) else values

    def __call__(self, at: int) -> Any:
        return self._by_value[self.results.value(at, self.key) if self.key else None]

    def legend(self, figure: Figure, extra: Sequence[Line2D] = ()) -> None:
        """`extra` are further entries, each with its label."""
        shown = list(self._by_value.items())[:: divide_up(len(self._by_value), MOST_IN_LEGEND)] if self.key else []
        names = ["none" if value is None else show(value) for value, _ in shown]
        lines = [Line2D([], [], color=colour, linewidth=3) for _, colour in shown]
        legend(figure, [*lines, *extra], names + [str(line.get_label()) for line in extra], self.key)


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str], title: str | None = None) -> None:
    if handles:
        names = [shorten(name, 60) for name in names]
        columns = max(1, min(len(names), 6, 84 // (max(map(len, names)) + 7)))
        figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(names) / columns))
        figure.legend(handles, names, title=title, loc="outside lower center", ncols=columns, frameon=False)


def shorten(text: str, most: int) -> str:
    """Cut the middle, since paths and long labels differ most at their ends."""
    return text if len(text) <= most else f"{text[: most // 3]}…{text[-(2 * most // 3) :]}"


def wrap(text: str, width: int) -> str:
    return textwrap.fill(shorten(text, 2 * width - 10), width)


def panels(titles: Sequence[str], height: float = 3.5, **options: Any) -> tuple[Figure, list[Any]]:
    """One pair of axes for each title, two to a row."""
    columns, rows = min(2, len(titles)), math.ceil(len(titles) / 2)
    figure = Figure((WIDTH, height if columns == 1 else 0.7 + 0.6 * height * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(wrap(title, 36 if columns > 1 else 70), fontsize="medium")
    for spare in grid[len(titles) :]:
        spare.remove()
        grid[len(titles) - 2].tick_params(labelbottom=True)
    return figure, grid[: len(titles)]


def name_axes(figure: Figure, x: str, y: str) -> None:
    for axes in figure.axes:
        place = axes.get_subplotspec()
        lowest = place is not None and place.num1 + place.get_gridspec().ncols >= len(figure.axes)
        axes.set(xlabel=x if lowest else "", ylabel=y if place and place.is_first_col() else "")


def log_scale(axes: Any, side: str, values: Any) -> None:
    """A log axis with plain tick labels. Left linear where `values` span too little for that to help."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values) & (values > 0)]
    if not len(values) or values.max() < 3 * values.min():
        return
    getattr(axes, f"set_{side}scale")("log")
    axis, decades = getattr(axes, f"{side}axis"), np.log10(values.max()) - np.log10(values.min())
    axis.set_major_locator(
        ticker.LogLocator(subs=(1, 2, 5) if decades < 1.7 else (1,), numticks=7 if side == "y" else 6)
    )
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(ticker.NullLocator())
