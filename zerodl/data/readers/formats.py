"""Which reader a file needs, told from its content."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from zerodl.checks import memory
from zerodl.checks.dynamic import Tabular
from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data.readers import files, idx, libsvm, npz, objects, one_per_line
from zerodl.data.readers.decoding import TextFile, as_utf8
from zerodl.data.sheet import Remarks, Request, Sheet

COMMENTS = rb"([ \t]*(#.*)?\n)*+[ \t]*"
LIBSVM = re.compile(
    COMMENTS + rb"([-+]?[\d.]+[ \t]*\n\s*)*[-+]?[\d.,eE+]+([ \t]+qid:\d+)?[ \t]+\d+:[^\s:,;]+(\s+\d+:|[ \t]*(#|\n|$))"
)
ONE_PER_LINE = re.compile(rb"\s*\d+(\s*\n\s*[-+]?[\d.eE+-]+){2}[ \t]*(\n|$)")
ARFF = re.compile(rb"(?i)(\s*+%.*\n)*+\s*@relation\s")
NOT_READ = {
    rb"(?i)\W*<(!doctype|html|head|\?xml)": "an HTML page or XML, not a table; a download may have saved an error page",
    rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': "JSON; save the table as CSV or Parquet",
    rb"\x93NUMPY": "a single NumPy array; save x and y together with numpy.savez",
    rb"%PDF-": "a PDF document; save the table as CSV",
    rb"SQLite format 3": "an SQLite database; export the table as CSV",
    rb"\x89HDF": "an HDF5 file; save the table as Parquet or NPZ",
    rb"ARROW1": "an Arrow or Feather file; save the table as Parquet",
    rb"\x80[\x02-\x05]": "a Python pickle, which could run code; save the table as Parquet or CSV",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
    rb"(?s).{257}ustar": "a tar archive; unpack it first",
}


def _read_text(path: Path, text: TextFile, request: Request, remarks: Remarks) -> list[Sheet]:
    start = files.head(text.file, 1 << 18)
    if LIBSVM.match(start):
        return libsvm.read(path, text, request)
    has_one_feature = request.like and not request.labelled and request.like.columns
    if ONE_PER_LINE.match(start) and not has_one_feature:
        return one_per_line.read(path, text, request)
    if ARFF.match(start):
        from zerodl.data.readers import weka

        return weka.read(path, text, request, remarks)
    from zerodl.data.readers import delimited

    return delimited.read(path, text, request, remarks)


def _only_member(path: Path, archive: ZipFile) -> ZipInfo:
    members = [member for member in archive.infolist() if not (member.is_dir() or "__MACOSX" in member.filename)]
    if len(members) != 1:
        names = listed([member.filename for member in members]) or "nothing"
        raise InputError(f"{path} is a ZIP archive of {names}; unpack it, and name one file")
    files.require_room(path, members[0].file_size)
    if members[0].flag_bits & 1:
        raise InputError(f"{path} has a password; unpack it first")
    return members[0]


def _read_zip(path: Path, file: IO[bytes], request: Request) -> list[Sheet]:
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(ZipFile(file))
            names = archive.namelist()
            if any(name.endswith(".npy") for name in names):
                return npz.read(path, archive, request)
            if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.intersection(names):
                from zerodl.data.readers import workbook

                workbook.require_room_for(path, archive)
                return workbook.read(path, file, request)
            member = stack.enter_context(archive.open(_only_member(path, archive)))
            content = stack.enter_context(files.scratch())
            content.writelines(files.blocks(member))
        except (BadZipFile, EOFError, NotImplementedError, zlib.error) as error:
            raise InputError(f"{path} is cut off or damaged: {error}") from None
        if files.head(content, 4) == b"PK\3\4":
            raise InputError(f"{path} holds another archive; unpack it first")
        return _read_file(path, content, request)


def _read_file(path: Path, file: IO[bytes], request: Request) -> list[Sheet]:
    start = files.head(file, 512)
    for pattern, what in NOT_READ.items():
        if re.match(pattern, start):
            raise InputError(f"{path} is {what}")
    if start.startswith(b"PK\3\4"):
        return _read_zip(path, file, request)
    if idx.is_idx(start):
        return idx.read_file(path, file, request)
    if start.startswith(b"PAR1\x15"):
        from zerodl.data.readers.typed import read_parquet

        return read_parquet(path, file, request)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        from zerodl.data.readers import workbook

        return workbook.read(path, file, request)
    remarks = Remarks()
    with as_utf8(path, file, request.encoding, remarks) as text:
        return _read_text(path, text, request, remarks)


@contextmanager
def within_memory(what: object) -> Iterator[None]:
    """Data within the limit can still find the memory taken."""
    try:
        yield
    except MemoryError:
        allowed = memory.total_bytes() / memory.GIB
        raise InputError(f"{what} needs more memory than is free of the {allowed:.1f} GiB allowed here") from None


def read_sheets(data: str | os.PathLike[str] | Tabular, request: Request) -> list[Sheet]:
    """The rows of a path or of an object in memory; then the test rows, if a file keeps some apart."""
    if not isinstance(data, str | os.PathLike):
        with within_memory("the data"):
            return [objects.read(data, request)]
    path = Path(data).expanduser()
    with within_memory(path):
        if path.is_dir():
            return idx.read_folder(path, request)
        with files.opened(path) as file:
            return _read_file(path, file, request)
