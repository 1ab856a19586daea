"""What all figures share: theme, palette, axes, legends and saving."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from zerodl.checks.text import one_line
from zerodl.lab.reporting.notation import written

WIDTH, DPI = 6.4, 130
# Okabe and Ito's colours, which colour-blind readers tell apart, with the palest last.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999", "#882255", "#C9B800")
NEUTRAL = "#555555"
MOST_TEXT_LINES = 3
SMALLEST_PLAIN_TICK = 1e-5
WIDE_RANGE = 20  # A key whose values span this factor goes on a logarithmic axis.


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
        """Straight from the canvas, since `savefig` draws everything twice."""
        self.figure.set_dpi(DPI)
        FigureCanvasAgg(self.figure).print_png(image := io.BytesIO(), pil_kwargs={"compress_level": 3})
        return image.getvalue()

    def save(self, folder: Path, formats: Sequence[str]) -> bytes:
        """Write the figure in each format, and return it as PNG."""
        folder.mkdir(exist_ok=True)
        (folder / f"{self.name}.png").write_bytes(png := self.png())
        for suffix in set(formats) - {"png"}:
            self.figure.savefig(folder / f"{self.name}.{suffix}")
        return png


def caption(*sentences: str) -> str:
    """Empty ones are left out."""
    return " ".join(filter(None, sentences))


def legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str], title: str | None = None) -> None:
    if handles:
        names = [shorten(name, 56) for name in names]
        columns = max(1, min(len(names), 6, 84 // (max(map(len, names)) + 7)))
        figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(names) / columns))
        figure.legend(handles, names, title=title, loc="outside lower center", ncols=columns, frameon=False)


def shorten(text: str, most: int) -> str:
    """Cut the middle, since paths and long labels differ most at their ends."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[-(2 * most // 3) :]}"


def wrap(text: str, width: int) -> str:
    return textwrap.fill(shorten(text, MOST_TEXT_LINES * width - 16), width)


def panels(
    titles: Sequence[str], height: float = 3.5, columns: int = 2, shared: bool = False
) -> tuple[Figure, list[Axes]]:
    """One pair of axes for each title. `height` is that of a lone panel, and several are smaller.

    Panels that are `shared` have the same scales.
    """
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    names = [wrap(title, max(24, 64 // columns)) for title in titles]
    row_height = height * (0.6 if columns < 3 else 0.45) + 0.16 * max(name.count("\n") for name in names)
    figure = Figure((WIDTH, height if columns == 1 else 0.7 + row_height * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, sharex=shared, sharey=shared).flat)
    for axes, name in zip(grid, names, strict=False):
        if name:  # Given its height, a title need not measure the ticks to find room.
            axes.set_title(name, fontsize="medium" if columns < 3 else "small", y=1)
    for at in range(len(titles), len(grid)):
        grid[at].remove()
        grid[at - columns].tick_params(labelbottom=True)
    return figure, grid[: len(titles)]


def name_axes(figure: Figure, x: str, y: str) -> None:
    for axes in figure.axes:
        place = axes.get_subplotspec()
        lowest = place is not None and place.num1 + place.get_gridspec().ncols >= len(figure.axes)
        axes.set(xlabel=x if lowest else "", ylabel=y if place and place.is_first_col() else "")
        for axis in (axes.xaxis, axes.yaxis):
            if not axis.get_label_text():  # Or else its ticks are measured at each drawing, to place an empty label.
                axis.set_label_coords(0.5, 0.5)


def log_scale(axes: Axes, side: str, values: Sequence[object] | np.ndarray, most_ticks: int | None = None) -> None:
    """A log axis whose tick labels share a notation. Left linear where `values` span too little for that to help."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values) & (values > 0)]
    if not len(values) or values.max() < 3 * values.min():
        return
    getattr(axes, f"set_{side}scale")("log")
    axis, decades = getattr(axes, f"{side}axis"), np.log10(values.max()) - np.log10(values.min())
    most_ticks = most_ticks or (7 if side == "y" else _ticks_across(axes))
    subs = (1, 2, 5) if 3 * decades < max(most_ticks - 1, 4) else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=most_ticks))
    exponent = values.min() < SMALLEST_PLAIN_TICK or values.max() > 1 / SMALLEST_PLAIN_TICK
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: written(value, 3, exponent)))
    axis.set_minor_locator(ticker.NullLocator())


def _ticks_across(axes: Axes) -> int:
    place = axes.get_subplotspec()
    return {1: 6, 2: 4}.get(place.get_gridspec().ncols if place else 1, 3)


def key_scale(axes: Axes, values: Sequence[float]) -> None:
    """The x axis for a numeric key: logarithmic if its values span a wide range."""
    if min(values) > 0 and max(values) >= WIDE_RANGE * min(values):
        log_scale(axes, "x", values)
    else:
        whole = all(isinstance(value, int) for value in values)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(_ticks_across(axes), integer=whole))
