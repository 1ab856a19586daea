"""What made a result: source, package versions, commit and hardware."""

from __future__ import annotations

import hashlib
import importlib
import platform
import re
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

import joblib

import zerodl
from zerodl.checks import memory
from zerodl.lab.results.records import Provenance


@cache
def version(package: str) -> str | None:
    with suppress(ImportError):
        # CuPy's distribution is named after its CUDA version, so ask the module.
        return importlib.import_module(package).__version__ if package == "cupy" else metadata.version(package)
    return None


@cache
def engine_fingerprint() -> str:
    """A hash of the source that computes a run's numbers, and of the versions of the libraries under it."""
    package, execution = Path(zerodl.__file__).parent, Path(__file__).parent
    files = sorted([*package.rglob("*.py"), *package.rglob("*.cuh")])
    computing = [path for path in files if path.parent == execution or not path.is_relative_to(execution.parent)]
    source = b"".join(path.read_bytes() for path in computing).replace(b"\r\n", b"\n")
    return (
        f"zerodl {zerodl.__version__} ({hashlib.sha256(source).hexdigest()[:16]}), "
        f"numpy {version('numpy')}, numba {version('numba')}"
    )


def _git_commit() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    return None


def _hardware(used_gpu: bool) -> str:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    parts = [cpu, f"{joblib.cpu_count()} usable cores", f"{memory.total_bytes() / 2**30:.0f} GiB", platform.system()]
    if used_gpu:
        runtime = sys.modules["cupy"].cuda.runtime
        parts += [runtime.getDeviceProperties(card)["name"].decode() for card in range(runtime.getDeviceCount())]
    return ", ".join(parts)


def describe(used_gpu: bool) -> Provenance:
    packages = ["numpy", "numba", "hydra-core", "joblib", "pandas", "scipy"]
    if used_gpu:
        packages.append("cupy")
    return Provenance(
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        engine=engine_fingerprint(),
        versions={"python": platform.python_version()} | {name: version(name) for name in packages},
        git_commit=_git_commit(),
        hardware=_hardware(used_gpu),
    )
