"""How a text table separates and quotes its cells, and its records under that dialect."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from zerodl.checks.errors import InputError

DELIMITERS = [",", ";", "\t", "|", " "]
DETECTED_ON = 10_000  # Characters. The detector's time grows with them.
ONE_COLUMN = "\x1f"  # As a delimiter, it parts nothing.
REMARK = ("#", "```")


class Record(NamedTuple):
    line: int  # Where it starts.
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str | None = None
    aligned: bool = False  # Any run of spaces and tabs is one delimiter.

    def reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            (line.replace("\t", " ").strip(" \n") + "\n" for line in lines) if self.aligned else lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.aligned or self.delimiter != " ",
            strict=strict,
        )

    def accepts(self, lines: list[str]) -> bool:
        """Whether every quote is closed, at the end of a cell."""
        try:
            list(self.reader(lines, strict=True))
        except csv.Error:
            return False
        return True


def records(path: Path, lines: Iterable[str], dialect: Dialect, line: int = 1) -> Iterator[Record]:
    """Every record, blank ones too. `line` is the number of the first line."""
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for text in lines:
            consumed.append(text if text.endswith("\n") else text + "\n")
            yield consumed[-1]

    try:
        for cells in dialect.reader(remembered()):
            # Left to itself, an open quote swallows the lines after it.
            spans_lines = len(consumed) > 1 or (cells and cells[-1].endswith("\n"))
            if spans_lines and not dialect.accepts(consumed):
                raise csv.Error
            yield Record(line, cells)
            line += len(consumed)
            consumed.clear()
    except csv.Error:
        raise InputError(f"{path}, line {line}, has a quote that is never closed") from None


def is_blank(cells: list[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def usual_width(rows: Iterable[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, the later in a tie, and the share of the rows that have it."""
    widths = [len(cells) for cells in rows if not is_blank(cells) and not cells[0].startswith(REMARK)]
    if not widths:
        return 0, 0.0
    width, count = Counter(reversed(widths)).most_common(1)[0]
    return width, count / len(widths)


def _evenness(dialect: Dialect, lines: list[str]) -> float:
    width, share = usual_width(dialect.reader(lines))
    return share if width > 1 else 0.0


def _plain_sample(lines: list[str]) -> str:
    """The first lines, less what would slow the detector or lead it astray: remarks, quoted text and long cells."""
    text = "".join(line for line in lines if not line.startswith(REMARK)) or "".join(lines)
    text = re.sub(r'(?m)(^|(?<=[,;\t| ]))"(?:[^"\\]++|\\"(?![,;\t|\n])|\\|"")*+"', '"x"', text)
    text = re.sub(r"[^,;\t|\n]{100,}", lambda cell: cell[0] if " 0" in cell[0] or "." in cell[0] else "x", text)
    text = re.sub(r" *([,;|]) +", r"\1", text)
    plain = text.splitlines(keepends=True)
    fitting = DETECTED_ON * len(plain) // max(len(text), 1)
    return "".join(line[:DETECTED_ON].rstrip("\n") + "\n" for line in plain[: max(8, fitting)])


def detect(lines: list[str], has_escapes: bool) -> Dialect:
    """`has_escapes` says that somewhere in the file a backslash and a quote stand in the middle of a cell."""
    from clevercsv import Detector

    found = Detector().detect(_plain_sample(lines), delimiters=DELIMITERS)
    delimiter = (found and found.delimiter) or ONE_COLUMN
    dialect = Dialect(delimiter, "'" if found and found.quotechar == "'" else '"', "\\" if has_escapes else None)
    if delimiter in (" ", "\t", ONE_COLUMN):
        aligned = replace(dialect, delimiter=" ", aligned=True)
        gain = _evenness(aligned, lines) - _evenness(dialect, lines)
        if gain > 0 or (gain == 0 and delimiter != ONE_COLUMN and _is_padded(lines)):
            return aligned
    return dialect


def _is_padded(lines: list[str]) -> bool:
    """Lines that split evenly either way are aligned if most have runs of spaces."""
    return 2 * sum("  " in line or line.startswith(" ") for line in lines) > len(lines)
