"""A file's bytes, decompressed, without holding them all in memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from zerodl.checks import memory
from zerodl.checks.errors import InputError

COMPRESSIONS = {rb"\x1f\x8b": "gz", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "xz", rb"\x28\xb5\x2f\xfd": "zst"}
BLOCK = 1 << 20
MEASURED_FROM = 128 * BLOCK  # A file that expands beyond this is measured before more of it is written.


def scratch() -> IO[bytes]:
    """A nameless file, in memory while it is small."""
    return SpooledTemporaryFile(4 * BLOCK)


def head(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    while block := file.read(BLOCK):
        yield block


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def _compression(file: IO[bytes]) -> str | None:
    start = head(file, 8)
    return next((name for magic, name in COMPRESSIONS.items() if re.match(magic, start)), None)


def _expanded(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    from xopen import xopen

    if (compression := _compression(file)) is None:
        yield from blocks(file)
        return
    try:
        with xopen(file, "rb", threads=0, format=compression) as stream:
            yield from blocks(stream)
    except MemoryError:
        raise
    except Exception as error:  # Each codec's library has errors of its own.
        raise InputError(f"{path} is cut off or damaged: {error}") from None


def expanded_blocks(path: Path) -> Iterator[bytes]:
    """The content, a block at a time."""
    with _open(path) as file:
        yield from _expanded(path, file)


def require_room(path: Path, expanded_bytes: int) -> None:
    if expanded_bytes > memory.limit_bytes():
        raise InputError(f"{path} expands to more than can be read; {memory.limit_in_words()}")


def _measure(path: Path) -> None:
    size = 0
    for block in expanded_blocks(path):
        size += len(block)
        require_room(path, size)


def copy_of(path: Path, content: Iterator[bytes], files: ExitStack) -> IO[bytes]:
    """`content` in a scratch file, which is closed with `files`."""
    copy = files.enter_context(scratch())
    for number, block in enumerate(content):
        if number == MEASURED_FROM // BLOCK and path.is_file():
            _measure(path)
        copy.write(block)
        require_room(path, copy.tell())
    copy.seek(0)
    return copy


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The content as a plain file that can be read more than once, even if it is compressed or comes from a pipe."""
    with ExitStack() as files:
        file = files.enter_context(_open(path))
        if not file.seekable():
            file = copy_of(path, blocks(file), files)
        if _compression(file):
            file = copy_of(path, _expanded(path, file), files)
        yield file
