"""A folder of IDX files, as MNIST comes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from zerodl.checks.errors import InputError
from zerodl.data.files import read_bytes
from zerodl.data.sheet import Request, Sheet, matrix_sheet

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def parse(path: Path, content: bytes) -> np.ndarray:
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in TYPES:
        raise InputError(f"{path} is not an IDX file")
    start, dtype = 4 + 4 * content[3], np.dtype(TYPES[content[2]])
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, start, 4)]
    if len(content) != (size := start + math.prod(shape) * dtype.itemsize):
        raise InputError(f"{path} is cut off or damaged: it has {len(content):,} bytes, but its header says {size:,}")
    return np.frombuffer(content, dtype, offset=start).reshape(shape)


def find(folder: Path, part: str, kind: str) -> Path | None:
    """The file of a `part` (train or t10k) and `kind` (images or labels), under either spelling."""
    pattern = rf"(.*-)?({'t10k|test' if part == 't10k' else part})-{kind}[-.]idx\d-ubyte(\.gz|\.bz2|\.xz)?"
    found = sorted(path for path in folder.glob("*") if re.fullmatch(pattern, path.name) and path.is_file())
    if len({path.name.split(kind)[0] for path in found}) > 1:
        raise InputError(f"{folder} holds several data sets ({found[0].name}, {found[-1].name}); keep one in a folder")
    return found[0] if found else None


def read_folder(folder: Path, request: Request, fetch: Callable[[Path], bytes] = read_bytes) -> list[Sheet]:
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


def read_file(path: Path, content: bytes, request: Request) -> list[Sheet]:
    if request.labelled:
        raise InputError(f"{path} is one IDX file, without its labels or images; give the folder {path.parent}")
    return [matrix_sheet(path, parse(path, content), None, request)]
