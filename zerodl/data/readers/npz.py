"""NumPy archives with Keras's names: x_train, y_train, and optionally x_test, y_test."""

from __future__ import annotations

import math
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.checks.text import listed
from zerodl.data.sheet import Request, Sheet, matrix_sheet


def _floats(path: Path, archive: ZipFile, member: str) -> float:
    """What an array will take, by its header: as float32, or as it is if that is more."""
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(f"{path}: {member} holds Python objects, which could run code; save it as numbers or str")
    return math.prod(shape) * max(1, dtype.itemsize / 4)


def load(path: Path, archive: ZipFile, members: list[str]) -> list[np.ndarray]:
    """These arrays, unless together they are too large."""
    arrays = []
    try:
        memory.require(sum(_floats(path, archive, member) for member in members), f"{path}: its arrays")
        for member in members:
            with archive.open(member) as file:
                arrays.append(npy.read_array(file, allow_pickle=False))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from None
    return arrays


def read(path: Path, archive: ZipFile, request: Request) -> list[Sheet]:
    members = {member.removesuffix(".npy").lower(): member for member in archive.namelist()}
    suffixes = ("_train", "_test") if {"x_train", "x_test"} & members.keys() else ("",)
    names = [part + suffix for suffix in suffixes for part in "xy" if part + suffix in members]
    arrays = dict(zip(names, load(path, archive, [members[name] for name in names]), strict=True))
    sheets = []
    for suffix in suffixes:
        x, y = arrays.get(f"x{suffix}"), arrays.get(f"y{suffix}")
        if x is not None and (y is not None or not request.labelled):
            sheets.append(matrix_sheet(path, x, y, request))
        elif x is not None or suffix == "" or (suffix == "_train" and not request.like):
            raise InputError(
                f"{path} must hold x_train and y_train (and x_test with y_test), but holds {listed(list(members))}"
            )
    return sheets
