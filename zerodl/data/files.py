"""A file's bytes, decompressed, and its text."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import zlib
from pathlib import Path

from zerodl.errors import InputError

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


def as_utf8(path: Path, content: bytes) -> bytes:
    """Text in UTF-8, without a byte order mark, and with every line ended by \\n alone."""
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not text, nor an IDX, NPZ or Parquet file")
    return str(match).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").encode()
