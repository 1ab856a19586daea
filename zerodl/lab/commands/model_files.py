"""The files of the commands that use a saved model: the one that they read, and the new one that they write."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from zerodl.checks.errors import InputError


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR", help="a sweep's folder, or one model's .npz file")


def model_path(given: Path) -> Path:
    path = given / "model.npz" if given.is_dir() else given
    if not path.is_file():
        raise InputError(f"{path} does not exist; give the folder of a sweep in which some run ended soundly")
    return path


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """The file appears only once it is complete."""
    partial = path.with_name(f".zerodl-{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.rename(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)
