"""Who owns `<out>/<name>/`, and putting a sweep's files there whole."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from zerodl.checks.errors import InputError
from zerodl.lab.results.files import read_manifest


def owner(folder: Path) -> str | None:
    """The fingerprint of the set of runs in `folder`, or None if it is free. Raises if it is not ours."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    try:
        return read_manifest(folder)["facts"]["runs"]
    except InputError as error:
        raise InputError(f"{error}, so it is left alone; choose another name= or out=") from None


def has_own_page(folder: Path) -> bool:
    page = folder / "report.html"
    return page.is_file() and b'content="zerodl"' in page.read_bytes()[:500]


def require_own_page(folder: Path) -> None:
    """Raise if writing a report into `folder` would replace one that zerodl did not make."""
    if (page := folder / "report.html").exists() and not has_own_page(folder):
        raise InputError(f"{page} is not zerodl's, so it is left alone; choose another --out")


def _require_closed(paths: Iterable[Path]) -> None:
    """Windows neither moves nor replaces a file that Excel has open. Renaming it to its own name finds that out."""
    for path in paths:
        try:
            if path.is_file():
                path.rename(path)
        except PermissionError:
            raise InputError(
                f"{path} is open in another program, or may not be changed, so its folder is left as it was. "
                "Close it and repeat the command; finished runs are stored"
            ) from None


def merge(source: Path, target: Path, outdated: Collection[Path]) -> None:
    """Replace files one by one, each atomically, and leave the user's other files in place.

    `outdated` are files in `target` that must not outlast this, whether or not they are replaced.
    """
    moves = {path: target / path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()}
    _require_closed([*moves.values(), *outdated])
    for path in set(outdated) - set(moves.values()):
        path.unlink(missing_ok=True)
    for path, new in moves.items():
        new.parent.mkdir(parents=True, exist_ok=True)
        path.replace(new)


@contextmanager
def updating(folder: Path, outdated: Collection[Path] = ()) -> Iterator[Path]:
    """Yields a hidden folder to write in. If all goes well, its files then replace those in `folder`."""
    with tempfile.TemporaryDirectory(prefix=".zerodl-", dir=folder) as staging:
        yield Path(staging)
        merge(Path(staging), folder, outdated)


def _free_name_beside(folder: Path) -> Path:
    numbered = (folder.with_name(f"{folder.name}.{number}") for number in itertools.count(1))
    return next(path for path in numbered if not path.exists())


@contextmanager
def publishing(folder: Path, runs: str, note: Callable[[str], None], outdated: Collection[Path] = ()) -> Iterator[Path]:
    """Yields a hidden folder to write in. If all goes well, its content then becomes `folder`."""
    staging = folder.with_name(".zerodl-staging")
    with FileLock(folder.with_name(".zerodl-lock")):
        shutil.rmtree(staging, ignore_errors=True)  # What a killed sweep left.
        staging.mkdir()
        try:
            yield staging
            earlier = owner(folder)
            if earlier not in (None, runs):
                aside = _free_name_beside(folder)
                _require_closed(folder.rglob("*"))
                folder.rename(aside)
                note(f"The earlier sweep of this name is now in {aside}")
            if folder.exists():
                merge(staging, folder, outdated)
            else:
                staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
