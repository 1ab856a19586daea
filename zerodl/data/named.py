"""MNIST and Fashion-MNIST by name: looked up in the data folder, and downloaded when missing."""

from __future__ import annotations

import hashlib
import logging
import os
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zerodl.checks.errors import InputError
from zerodl.data.readers import files, idx
from zerodl.data.sheet import Request, Sheet

FILES = [(part, kind) for part in ("train", "t10k") for kind in ("images", "labels")]
MOST_BLOCKS = 64  # The largest of these files has 45.


class Origin(NamedTuple):
    """`digests` are SHA-256 of the decompressed `FILES`, since copies are gzipped differently."""

    mirrors: tuple[str, ...]
    digests: tuple[str, ...]


SETS = {
    "mnist": Origin(
        ("https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/"),
        (
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
    "fashion_mnist": Origin(
        ("https://storage.googleapis.com/tensorflow/tf-keras-datasets/",),
        (
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ),
}


def _file_name(part: str, kind: str) -> str:
    return f"{part}-{kind}-idx{3 if kind == 'images' else 1}-ubyte.gz"


def _checked(path: Path, digest: str) -> bytearray:
    content = bytearray()
    for block in islice(files.expanded_blocks(path), MOST_BLOCKS):
        content += block
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(f"{path} has the wrong checksum; delete it to download it again")
    return content


def _download(name: str, folder: Path, file: str, digest: str) -> None:
    import pooch

    def fetch(url: str, target: str, owner: object) -> None:  # pooch moves the file into place only if this returns.
        pooch.HTTPDownloader(progressbar=True, timeout=15)(url, target, owner)
        _checked(Path(target), digest)

    logger = pooch.get_logger()
    callers_level = logger.level
    for mirror in SETS[name].mirrors:
        try:
            logger.setLevel(logging.WARNING)
            pooch.retrieve(mirror + file, None, file, folder, downloader=fetch)
            return
        except (OSError, InputError) as error:
            cause = "it arrived damaged" if isinstance(error, InputError) else type(error).__name__
        finally:
            logger.setLevel(callers_level)
    names = ", ".join(_file_name(*pair) for pair in FILES)
    raise InputError(
        f"data={name}: {file} could not be downloaded ({cause}). Put {names} from {SETS[name].mirrors[0]} "
        f"into {folder}, or set ZERODL_DATA to a folder that has them under {name}/"
    )


def read_named(name: str, request: Request) -> list[Sheet]:
    from platformdirs import user_cache_dir

    folder = Path(os.environ.get("ZERODL_DATA") or user_cache_dir("zerodl")).expanduser() / name
    digests = {}
    for (part, kind), digest in zip(FILES, SETS[name].digests, strict=True):
        if not idx.find(folder, part, kind):
            _download(name, folder, _file_name(part, kind), digest)
        digests[idx.find(folder, part, kind)] = digest
    return idx.read_folder(folder, request, lambda path: _checked(path, digests[path]))
