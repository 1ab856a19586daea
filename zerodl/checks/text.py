"""Users' text, made harmless to a terminal."""

import re

# C0 controls but tab and line feed; DEL and C1; line separators and bidi controls; bytes that were never text.
STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
MOST_LISTED, LONGEST_LISTED = 8, 60


def printable(text: str) -> str:
    """Each character that could steer a terminal is shown by its code, as in `\\x1b`. Tabs and line feeds stay."""
    return STEERING.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """As `printable`, with spaces for tabs and line feeds."""
    return printable(text).replace("\n", " ").replace("\t", " ")


def clipped(text: str) -> str:
    return text if len(text) <= LONGEST_LISTED else text[:LONGEST_LISTED] + "..."


def listed(names: list[str], most: int = MOST_LISTED) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(one_line(clipped(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
