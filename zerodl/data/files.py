"""A file's bytes, decompressed, and its text."""

from __future__ import annotations

import bz2
import codecs
import gzip
import lzma
import math
import re
import zlib
from pathlib import Path
from typing import Any

from zerodl.checks.errors import InputError

DECOMPRESSORS = {rb"\x1f\x8b": gzip.decompress, rb"BZh\d1AY": bz2.decompress, rb"\xfd7zXZ": lzma.decompress}
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp932", "cp1251", "gb18030"]


def read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    for magic, decompress in DECOMPRESSORS.items():
        if re.match(magic, content):
            try:
                content = decompress(content)
            except (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"{path} is cut off or damaged: {error}") from None
    if not content or content.isspace():
        raise InputError(f"{path} is empty")
    if re.match(rb"\W*<(!doctype|html|head|\?xml)", content[:200], re.IGNORECASE):
        raise InputError(f"{path} is an HTML page, not data; a download probably saved an error page")
    return content


def as_utf8(path: Path, content: bytes) -> tuple[bytes, str | None]:
    """Text in UTF-8, with no byte order mark and \\n alone ending each line; and the encoding, if it was a guess."""
    from charset_normalizer import from_bytes

    def doubt(match: Any) -> tuple[bool, bool, int]:
        """Valid UTF-8 is UTF-8, however odd it reads. Among the others that read well, the commoner one wins."""
        place = min(ENCODINGS.index(name) for name in match.could_be_from_charset)
        return place > 0, match.chaos > 0.1, place

    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=doubt, default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not text (it has NUL bytes or no known encoding), nor IDX, NPZ or Parquet")
    encoding = ENCODINGS[doubt(match)[2]]
    text = (content if encoding == "utf_8" else str(match).encode()).removeprefix(codecs.BOM_UTF8)
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    return text, None if encoding.startswith("utf") else encoding
