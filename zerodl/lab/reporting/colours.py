"""Which colour and which panel each contender gets, so that every line of a figure can be told."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from zerodl.checks.values import is_number, joined
from zerodl.lab.answers.conditions import is_blank
from zerodl.lab.reporting.canvas import PALETTE, legend, panels
from zerodl.lab.reporting.standings import key_cells, key_digits
from zerodl.lab.results.records import Results, label_of

MOST_LINES, MOST_PANELS = len(PALETTE), 12
PALEST = 0.82  # Beyond this, the ordered colours are too pale for a line.

Item = TypeVar("Item")


def evenly(items: Sequence[Item], most: int, keep: Item | None = None) -> list[Item]:
    """At most `most` of the items, from the first to the last. `keep` takes the place of the one nearest to it."""
    if len(items) <= most:
        return list(items)
    picks = np.linspace(0, len(items) - 1, most).round().astype(int)
    if keep is not None:
        wanted = items.index(keep)
        picks[abs(picks - wanted).argmin()] = wanted
    return [items[at] for at in picks]


def levels(results: Results, key: str) -> list[object]:
    """A key's values among the contenders: numbers in order, and others as they were given."""
    values = list(dict.fromkeys(results.value(at, key) for at in results.judged))
    numbers = sorted(value for value in values if is_number(value))
    return [*numbers, *(value for value in values if not is_number(value))]


def is_numeric(results: Results, key: str) -> bool:
    values = [value for value in levels(results, key) if value is not None]
    return len(values) > 1 and all(map(is_number, values))


def short_labels(results: Results, keys: Sequence[str]) -> dict[int, str]:
    """Each contender by these keys, with long numbers rounded."""
    found = {at: results.values(at, keys) for at in results.judged}
    for key in keys:
        digits = key_digits({values[key] for values in found.values() if isinstance(values[key], float)})
        for values in found.values():
            if isinstance(values[key], float):
                values[key] = float(f"{values[key]:.{digits}g}")
    labels = {}
    for at, values in found.items():
        if keys and all(is_blank(key, value) for key, value in values.items()):
            labels[at] = f"where {joined(keys)} {'does' if len(keys) == 1 else 'do'} not apply"
        else:
            labels[at] = label_of(values)
    return labels


def _coloured_keys(results: Results, keys: Sequence[str]) -> list[str]:
    """The compared key with the most values. If some keys apply only to some contenders, all of them together."""
    compared = [key for key in keys if key in results.facts.compare] or list(keys)
    combinations = {tuple(results.values(at, compared).items()) for at in results.judged}
    is_ragged = any(is_blank(key, value) for values in combinations for key, value in values)
    if not compared or (is_ragged and len(combinations) <= MOST_LINES):
        return compared
    return [max(compared, key=lambda key: (len(levels(results, key)), is_numeric(results, key)))]


@dataclass(frozen=True)
class Arrangement:
    """A figure's panels, and the axes of each contender that is shown. `omitted` tells the reader of any others."""

    figure: Figure
    grid: list[Axes]
    axes: dict[int, Axes]
    omitted: str


class Colours:
    """Some of the `keys`, by default the swept ones, decide a contender's colour, and the others its panel."""

    def __init__(self, results: Results, keys: Sequence[str] | None = None) -> None:
        keys = results.axes if keys is None else keys
        self.results, self.keys = results, _coloured_keys(results, keys)
        self.others = [key for key in keys if key not in self.keys]
        if len(self.keys) == 1:
            (key,) = self.keys
            values = levels(results, key)
            names = dict(zip(values, key_cells(key, values), strict=True))
            self._names = {at: names[results.value(at, key)] or "does not apply" for at in results.judged}
            in_order = [name or "does not apply" for name in names.values()]
        else:
            self._names = short_labels(results, self.keys)
            in_order = list(self._names.values())
        in_order = list(dict.fromkeys(in_order))
        self._by_name = dict(zip(in_order, self._shades(len(in_order)), strict=False))

    def _shades(self, count: int) -> Sequence[ColorType]:
        if len(self.keys) == 1 and is_numeric(self.results, self.keys[0]):
            return list(map(tuple, mpl.colormaps["plasma"](np.linspace(0, PALEST, count))))
        return PALETTE if count <= len(PALETTE) else sns.color_palette("husl", count)

    def __call__(self, at: int) -> ColorType:
        return self._by_name[self._names[at]]

    def _names_of(self, configs: Iterable[int]) -> list[str]:
        present = {self._names[at] for at in configs}
        return [name for name in self._by_name if name in present]

    def legend(self, figure: Figure, drawn: Iterable[int], extra: Sequence[Line2D] = ()) -> None:
        """Lists only the colours of the contenders that were `drawn`. `extra` are further entries, with labels."""
        names = self._names_of(drawn) if self.keys else []
        lines = [Line2D([], [], color=self._by_name[name], linewidth=3) for name in names]
        title = self.keys[0] if len(self.keys) == 1 else None
        legend(figure, [*lines, *extra], names + [str(line.get_label()) for line in extra], title)

    def _columns(self, count: int) -> int:
        """If the last key of the panels has two or three values, each has a column."""
        last = len(levels(self.results, self.others[-1])) if self.others else 1
        if last in (2, 3) and count % last == 0 and count // last <= 2 * last:
            return last
        return 2 if count <= 4 else 3

    def arrange(self, configs: Sequence[int]) -> Arrangement:
        """Where there are too many, colours and panels are picked evenly, and the first contender's are among them."""
        first = configs[0]
        title_of = short_labels(self.results, self.others)
        all_titles, all_names = list(dict.fromkeys(title_of[at] for at in sorted(configs))), self._names_of(configs)
        titles = evenly(all_titles, MOST_PANELS, title_of[first])
        names = evenly(all_names, MOST_LINES, self._names[first])
        figure, grid = panels(titles, columns=self._columns(len(titles)), shared=True)
        shown = [at for at in configs if title_of[at] in titles and self._names[at] in names]
        limits = []
        if len(names) < len(all_names):
            limits.append(f"{len(names)} of the {len(all_names):,} values of {joined(self.keys)}")
        if len(titles) < len(all_titles):
            limits.append(f"{len(titles)} of {len(all_titles):,} panels")
        omitted = f"Shown are {joined(limits)}, evenly spaced and with the leader's." if limits else ""
        return Arrangement(figure, grid, {at: grid[titles.index(title_of[at])] for at in shown}, omitted)
