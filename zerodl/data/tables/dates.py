"""Dates and times of day, as seconds since 1970 in UTC."""

from __future__ import annotations

import re
import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zerodl.checks.text import clipped
from zerodl.data.tables import cells
from zerodl.data.tables.table import Table
from zerodl.data.tables.text import Text, mask

DAY = 86_400
SPREADSHEET_1970, SPREADSHEET_2064 = 25_569, 60_000  # Days, as a spreadsheet counts them.
UNIX_1985, UNIX_2065 = 5e8, 3e9  # Seconds since 1970.
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d[-/]\d\d"
YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
NAMED_MONTH = rf"(?:[a-z]+,? )?(?:\d\d?[- ]{MONTH}[-, ]+\d\d(?:\d\d)?|{MONTH} (?:\d\d?,? )?\d{{4}})"
CLOCK = r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
MOMENT = rf"^(?P<day>{YEAR_FIRST}|{YEAR_LAST}|{NAMED_MONTH})?(?:(?:^|t|,? +){CLOCK}{ZONE})?$"
DATE_NAME = re.compile(r"(?i:(^|[^a-z])(date|day|datetime|timestamp|created|updated)($|[^a-z])|_(at|on)$)|[a-z]Date")


class Dates(NamedTuple):
    seconds: np.ndarray  # For each row, NaN if it has no date.
    day_first: bool | None  # None if no cell has the form in which that matters, or if none shows it.
    unclear: int | None  # A row such as 01/02/2024, if no other shows whether the day or the month comes first.
    unread: np.ndarray  # Rows that hold something else.


def could_be_dates(text: Text) -> bool:
    first = text.distinct[:50].filter(pa.array(text.counts(without=cells.NO_NUMBER)[:50] > 0))
    return len(first) > 0 and mask(pc.match_substring_regex(pc.utf8_lower(first), MOMENT)).mean() > 0.7


def _day_comes_first(days: list[str]) -> bool | None:
    """A number above 12 is no month, and those who write dots put the day first."""
    pairs = np.array([re.split(r"\D", day)[:2] for day in days], int)
    first_is_day, second_is_day = (pairs > 12).sum(0)
    if first_is_day or second_is_day:
        return bool(first_is_day > second_is_day)
    return True if "." in days[0] else None


def _midnights(days: list[str], day_first: bool) -> np.ndarray:
    import pandas as pd

    # pandas would swap the day and the month of 2024/01/02 too.
    swapped = np.array([day_first and bool(re.fullmatch(YEAR_LAST, day)) for day in days], bool)
    seconds = np.zeros(len(days))  # A time of day alone counts from 0.
    for swap in (False, True):
        chosen = [at for at, day in enumerate(days) if day and swapped[at] == swap]
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime([days[at] for at in chosen], format="mixed", dayfirst=swap, errors="coerce")
        seconds[chosen] = (parsed.to_numpy("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return seconds


def _clock_seconds(parts: pa.StructArray) -> np.ndarray:
    def number(field: str) -> np.ndarray:
        digits = pc.utf8_lpad(pc.struct_field(parts, field).fill_null(""), 1, "0")
        return pc.cast(digits, pa.float64()).to_numpy()

    def holds(field: str, word: str) -> np.ndarray:
        return mask(pc.equal(pc.struct_field(parts, field), word))

    hour = np.where(holds("half", ""), number("hour"), number("hour") % 12 + 12 * holds("half", "pm"))
    zone = np.where(holds("sign", "-"), -1, 1) * (60 * number("zone_hour") + number("zone_minute"))
    return 60 * (60 * hour + number("minute") - zone) + number("second")


def parse(text: Text, usual_order: bool | None = None) -> Dates:
    """`usual_order` says whether the day comes first, should the cells not show it."""
    filled = text.counts(without=cells.NO_NUMBER) > 0
    parts = pc.extract_regex(pc.utf8_lower(text.distinct), MOMENT)
    coded_days = pc.struct_field(parts, "day").fill_null("").dictionary_encode()
    days, day_codes = coded_days.dictionary.to_pylist(), coded_days.indices.to_numpy()
    year_last = np.array([bool(re.fullmatch(YEAR_LAST, day)) for day in days])
    day_first, unclear = None, None
    if year_last.any():
        day_first = _day_comes_first([day for day, chosen in zip(days, year_last, strict=True) if chosen])
        if day_first is None:
            day_first = usual_order
        if day_first is None:
            unclear = text.first_row(year_last[day_codes])
    seconds = _midnights(days, bool(day_first))[day_codes] + _clock_seconds(parts)
    seconds[~(filled & mask(parts.is_valid()))] = np.nan
    return Dates(seconds[text.codes], day_first, unclear, np.flatnonzero((filled & np.isnan(seconds))[text.codes]))


def unread_in_words(table: Table, name: str, text: Text, found: Dates) -> str:
    row = int(found.unread[0])
    return (
        f"{table.where(row)}: {clipped(text.cell(row))!r} in column {name} is no date; "
        f"such cells ({len(found.unread):,}) count as missing"
    )


def _from_digits(numbers: np.ndarray) -> np.ndarray | None:
    """20240131."""
    known = ~np.isnan(numbers)
    year, month, day = (
        part.astype(int) for part in (numbers[known] // 10_000, numbers[known] // 100 % 100, numbers[known] % 100)
    )
    if month.min() < 1 or month.max() > 12 or day.min() < 1 or day.max() > 31:
        return None
    firsts = (12 * (year - 1970) + month - 1).astype("datetime64[M]").astype("datetime64[D]").astype(float)
    seconds = np.full(len(numbers), np.nan)
    seconds[known] = DAY * (firsts + day - 1)
    return seconds


def from_numbers(numbers: np.ndarray) -> np.ndarray | None:
    """Dates that are written as numbers: a spreadsheet's count of days, 20240131, or Unix time."""
    numbers = numbers.astype(float)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if np.isnan(low):
        return numbers
    if low >= SPREADSHEET_1970 and high < SPREADSHEET_2064:
        return DAY * (numbers - SPREADSHEET_1970)
    if low > 1900_00_00 and high < 2100_00_00:
        return _from_digits(numbers)
    return numbers if low > UNIX_1985 and high < UNIX_2065 else None
