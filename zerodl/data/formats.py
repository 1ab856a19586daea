"""Which reader a file needs, told from its content."""

from __future__ import annotations

import re
from pathlib import Path

from zerodl.data import idx, libsvm, npz, one_per_line
from zerodl.data.files import as_utf8, read_bytes
from zerodl.data.sheet import Request, Sheet

COMMENTS = rb"([ \t]*(#.*)?\n)*[ \t]*"
LIBSVM = re.compile(
    COMMENTS + rb"([-+]?[\d.]+[ \t]*\n\s*)*[-+]?[\d.,eE+]+([ \t]+qid:\d+)?[ \t]+\d+:[^\s:,;]+(\s+\d+:|[ \t]*(#|\n|$))"
)
ONE_PER_LINE = re.compile(rb"\s*\d+(\s*\n\s*[-+]?[\d.eE+-]+){2}[ \t]*(\n|$)")


def read_sheets(path: Path, request: Request) -> list[Sheet]:
    """The file's rows; then its test rows, if it keeps some apart."""
    if path.is_dir():
        return idx.read_folder(path, request)
    content = read_bytes(path)
    if content.startswith(b"PK\3\4"):
        return npz.read(path, content, request)
    if content.startswith(b"\0\0"):
        return idx.read_file(path, content, request)
    if content.startswith(b"PAR1\x15"):
        from zerodl.data.table import read_parquet

        return read_parquet(path, content, request)
    content, guessed = as_utf8(path, content)
    if LIBSVM.match(content, 0, 1 << 16):
        return libsvm.read(path, content, request)
    if ONE_PER_LINE.match(content):
        return one_per_line.read(path, content, request)
    from zerodl.data import delimited

    return delimited.read(path, content, request, [f"read {path.name} as {guessed}"] if guessed else [])
