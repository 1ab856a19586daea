"""From a text file's bytes to UTF-8 with plain line ends."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from zerodl.checks.errors import InputError
from zerodl.data.readers.files import BLOCK, blocks, scratch
from zerodl.data.sheet import Remarks

UTF_8 = ["utf-8", "utf-8-sig"]
UNICODE = [*UTF_8, "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030"]  # With more to choose from, short tables are guessed worse.
SAMPLE_BYTES = 200_000
LONGEST_LINE = 64 * BLOCK


class TextFile(NamedTuple):
    """UTF-8, with no byte order mark and with \\n alone ending each line."""

    file: IO[bytes]
    lines: int
    size: int


def _sample(file: IO[bytes]) -> bytes:
    """Bytes from the first line on that is not plain ASCII, since only such lines tell encodings apart."""
    file.seek(0)
    for number, block in enumerate(blocks(file)):
        if not block.isascii() or b"\0" in block:
            plain = re.split(rb"[^\x01-\x7f]", block, maxsplit=1)[0]
            file.seek(number * BLOCK + max(plain.rfind(b"\n") + 1, len(plain) - 1000))
            return file.read(SAMPLE_BYTES)
    return b""


def _words(sample: bytes) -> bytes:
    """Each word that is not plain ASCII, once. A few words, repeated among many digits, mislead a guess."""
    words = re.findall(rb"[\x40-\xff]+", sample)  # The second byte of a Japanese or Chinese letter may be ASCII.
    return b" ".join(dict.fromkeys(word for word in words if not word.isascii()))


def _guess(sample: bytes) -> str | None:
    import chardet

    is_wide = b"\0" in sample  # UTF-16 has no words of single bytes.
    text = sample if is_wide else _words(sample)
    return chardet.detect(text, include_encodings=UNICODE + CODE_PAGES, compat_names=False)["encoding"]


def _check_known(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"encoding={encoding} is unknown; use a name such as utf-8, cp1252 or shift_jis") from None


def _transcode(path: Path, file: IO[bytes], encoding: str, target: IO[bytes]) -> None:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    file.seek(0)
    line = 1
    try:
        for number, block in enumerate(blocks(file)):
            text = decoder.decode(block)
            target.write((text if number else text.removeprefix("\ufeff")).encode())
            line += text.count("\n")
        target.write(decoder.decode(b"", final=True).encode())
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise InputError(
            f"{path}, line {line}, is not text in {encoding}; if the file is text, name its encoding with encoding="
        ) from None


def measured(path: Path, file: IO[bytes]) -> TextFile:
    """Count the lines of a file that is UTF-8 already."""
    file.seek(0)
    lines, unbroken, filled = 1, 0, False
    for block in blocks(file):
        if b"\0" in block:
            line = lines + block.count(b"\n", 0, block.index(b"\0"))
            raise InputError(f"{path} is not text, nor another format that zerodl reads: line {line} has a NUL byte")
        breaks = block.count(b"\n")
        lines, filled = lines + breaks, filled or not block.isspace()
        unbroken = 0 if breaks else unbroken + len(block)
        if unbroken > LONGEST_LINE:
            raise InputError(f"{path}, line {lines}, is too long; the limit is {LONGEST_LINE >> 20} MiB for a line")
    if not filled:
        raise InputError(f"{path} is empty")
    return TextFile(file, lines, file.tell())


def _has_returns(file: IO[bytes]) -> bool:
    file.seek(0)
    return any(b"\r" in block for block in blocks(file))


@contextmanager
def as_utf8(path: Path, file: IO[bytes], encoding: str | None, remarks: Remarks) -> Iterator[TextFile]:
    """`encoding` settles what is not UTF-8, so it can be given for a training and a test file of which one is."""
    sample = _sample(file)
    if not (sample or encoding or _has_returns(file)):
        yield measured(path, file)
        return
    guess = _guess(sample) if sample else None
    if encoding is not None:
        _check_known(encoding)
    elif guess in CODE_PAGES:
        remarks.warnings.append(f"read {path.name} as {guess}, by a guess; if its words look wrong, set encoding=")
    if guess in UTF_8 or encoding is None:
        encoding = guess or "utf-8"
    with scratch() as copy:
        _transcode(path, file, encoding, copy)
        yield measured(path, copy)
