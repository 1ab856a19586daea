"""A folder of IDX files, as MNIST comes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.data.readers import files
from zerodl.data.sheet import Request, Sheet, matrix_sheet

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in TYPES


def _header(path: Path, start: bytes) -> tuple[int, np.dtype, list[int]]:
    """Where the numbers start, their type and their shape."""
    if not is_idx(start):
        raise InputError(f"{path} is not an IDX file")
    offset = 4 + 4 * start[3]
    return offset, np.dtype(TYPES[start[2]]), [int.from_bytes(start[at : at + 4]) for at in range(4, offset, 4)]


def content_of(path: Path, blocks: Iterator[bytes] | None = None) -> bytearray:
    """The file's bytes, but hardly more than its header promises."""
    blocks = blocks or files.expanded_blocks(path)
    content = bytearray(next(blocks, b""))
    offset, dtype, shape = _header(path, bytes(content[:1024]))
    memory.require(math.prod(shape) * max(1, dtype.itemsize // 4), f"{path}: an array of shape {tuple(shape)}")
    for block in blocks:
        if len(content) > offset + math.prod(shape) * dtype.itemsize:
            break
        content += block
    return content


def parse(path: Path, content: bytearray) -> np.ndarray:
    offset, dtype, shape = _header(path, bytes(content[:1024]))
    if len(content) != (size := offset + math.prod(shape) * dtype.itemsize):
        fault = (
            f"is cut off: it has {len(content):,} bytes, but" if len(content) < size else "is longer than it should be:"
        )
        raise InputError(f"{path} {fault} its header says {size:,}")
    return np.frombuffer(content, dtype, offset=offset).reshape(shape)


def find(folder: Path, part: str, kind: str) -> Path | None:
    """The file of a `part` (train or t10k) and `kind` (images or labels), under either spelling."""
    pattern = rf"(.*-)?({'t10k|test' if part == 't10k' else part})-{kind}[-.]idx\d-ubyte(\.gz|\.bz2|\.xz)?"
    found = sorted(path for path in folder.glob("*") if re.fullmatch(pattern, path.name) and path.is_file())
    if len({path.name.split(kind)[0] for path in found}) > 1:
        raise InputError(f"{folder} holds several data sets ({found[0].name}, {found[-1].name}); keep one in a folder")
    return found[0] if found else None


def read_folder(folder: Path, request: Request, fetch: Callable[[Path], bytearray] = content_of) -> list[Sheet]:
    """The training pair and the test pair, whichever are there."""
    sheets = []
    for part in ("train", "t10k"):
        images, labels = find(folder, part, "images"), find(folder, part, "labels")
        if images and labels:
            sheets.append(matrix_sheet(images, parse(images, fetch(images)), parse(labels, fetch(labels)), request))
        elif images or labels or (part == "train" and not request.like):
            missing = f"{part}-labels-idx1-ubyte" if images else f"{part}-images-idx3-ubyte"
            raise InputError(f"{folder} has no {missing}; a folder must hold IDX files, so name any other file itself")
    if not sheets:
        raise InputError(f"{folder} holds no IDX files")
    return sheets


def read_file(path: Path, file: IO[bytes], request: Request) -> list[Sheet]:
    if request.labelled:
        raise InputError(f"{path} is one IDX file, without its labels or images; give the folder {path.parent}")
    return [matrix_sheet(path, parse(path, content_of(path, files.blocks(file))), None, request)]
