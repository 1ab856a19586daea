"""Telling row numbers and identifiers from features, by a column's name and by its values."""

from __future__ import annotations

import re
from enum import Enum, auto

import numpy as np

# Those whom several rows may describe. However few they are, a model must work on others.
SUBJECTS = {
    *("subject", "subj", "patient", "participant", "person", "user", "customer", "client", "student", "speaker"),
    *("respondent", "employee", "donor", "volunteer", "individual", "writer"),
    *("animal", "mouse", "household", "family"),
}
ALSO_KINDS = {"animal", "mouse", "household", "family"}  # Alone, these words more often name a kind or a size.
RECORDS = {
    *("row", "record", "sample", "case", "serial", "obs", "observation", "entry", "account", "invoice", "ticket"),
    *("order", "transaction", "session", "specimen", "passenger", "member", "item", "image", "device", "loan", "seq"),
}
ID_WORDS = {"id", "uuid", "guid", "uid", "identifier", "idx"}
NUMBER_WORDS = {"no", "nr", "num", "number", "code", "key", "ref"}
ROW_NAMES = re.compile(
    r"unnamed:? ?\d*|(__index_)?level_\d+(__)?|index|rows?|row.?names?|no\.?|nr\.?|#|s\.?/?no?\.?|pid|mrn"
)
MEASURES = {
    *("age", "year", "years", "day", "days", "week", "month", "hour", "hours", "minutes", "seconds", "time", "price"),
    *("cost", "amount", "income", "salary", "score", "points", "weight", "height", "length", "size", "area", "depth"),
    *("distance", "temperature", "temp", "dose", "speed", "count", "quantity", "duration", "mass", "rate", "value"),
    *("mileage", "miles", "km", "kg", "mm", "cm", "sqft", "wavelength", "frequency", "altitude", "elevation", "angle"),
    *("volume", "pressure", "population", "revenue", "sales", "balance", "total", "level", "width", "percent", "load"),
}
FEWEST_COUNTED = 20  # Fewer whole numbers can fill a range by chance.
FEWEST_SUBJECTS = 4  # Fewer cannot be parted into training, validation and test.
MOST_KINDS = 12  # A store_id with no more values says which kind of row this is, not which row.


class Role(Enum):
    CATEGORY = auto()
    IDENTIFIER = auto()
    GROUP = auto()


def words(name: str) -> list[str]:
    """customerID, customer_id and customerid all give customer and id."""
    found = [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)]
    if found and found[-1].endswith("id") and found[-1][:-2] in SUBJECTS | RECORDS:
        return [*found[:-1], found[-1][:-2], "id"]
    return found


def is_named_so(name: str) -> bool:
    parts = words(name)
    if ROW_NAMES.fullmatch(name.casefold()):
        return True
    if not parts:
        return False
    if parts[-1] in ID_WORDS or (parts[0] == "id" and len(parts) == 2):
        return True
    if parts[0] in SUBJECTS:
        return parts[0] not in ALSO_KINDS if len(parts) == 1 else parts[-1] in NUMBER_WORDS | {"name", "index"}
    return parts[0] in RECORDS and len(parts) > 1 and parts[-1] in NUMBER_WORDS | {"index"}


def only_sounds_so(name: str, counts: np.ndarray) -> bool:
    """NO is a gas, Sn a metal and "rows" a count, if their values repeat."""
    return name.casefold() in ("no", "sn", "row", "rows") and bool(np.count_nonzero(counts) < 0.9 * counts.sum())


def are_whole(numbers: np.ndarray) -> bool:
    return not any((part > np.floor(part)).any() for part in (numbers[:100], numbers))


def counts_rows(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers, each once, that nearly fill their range; or that are in order with few gaps, as after a filter."""
    first = numbers[:FEWEST_COUNTED]
    if len(set(first.tolist())) < FEWEST_COUNTED or not are_whole(numbers) or MEASURES.intersection(words(name)):
        return False
    known = numbers[np.isfinite(numbers)].astype(float)
    if len(known) < max(FEWEST_COUNTED, 0.9 * len(numbers)) or len(np.unique(known)) < len(known):
        return False
    steps, density = np.diff(known), len(known) / (np.ptp(known) + 1)
    in_order = (steps > 0).all() or (steps < 0).all()
    if (NUMBER_WORDS | RECORDS).intersection(words(name)[-1:]):
        return bool(in_order or density >= 0.5 or known.max() < 10 * known.min())
    if not in_order:
        return bool(density >= 0.9)
    # Measurements this dense would have had several ties.
    too_dense = density >= 0.5 or (density >= 0.2 and density * len(known) >= 15)
    return bool(too_dense or (steps == steps[0]).all())


def role_of_named(name: str, counts: np.ndarray, has_digits: bool) -> Role:
    """For a column that is named as an identifier. `counts` are the rows of each of its values."""
    kinds, parts = np.count_nonzero(counts), words(name)
    if counts.max(initial=0) <= 1:
        return Role.IDENTIFIER
    if kinds > MOST_KINDS or kinds > counts.sum() / 2:
        return Role.GROUP
    # A column "subject" that holds Maths and Art names no one.
    is_subject = bool(SUBJECTS.intersection(parts)) and (has_digits or parts != ["subject"])
    return Role.GROUP if (is_subject or parts == ["id"]) and kinds >= FEWEST_SUBJECTS else Role.CATEGORY


def hardly_repeats(counts: np.ndarray) -> bool:
    """Names, codes and free text: most rows have a value of their own."""
    return bool(counts.sum() >= FEWEST_COUNTED and 2 * counts[counts > 1].sum() < counts.sum())
