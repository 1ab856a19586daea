"""The limits on memory, in processes of their own where they are measured or capped."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from conftest import environment
from numpy.lib import format as npy
from pyarrow import csv, parquet
from tables import write

from zerodl.checks import memory

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and RLIMIT_AS")
CAP = 2 << 30
CAPPED = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, ({CAP}, {CAP}))
from zerodl import InputError, data
for path in sys.argv[1:]:
    try:
        data.load(path)
    except InputError as error:
        print(error)
"""
MEASURED = """
import sys, clevercsv, pandas, pyarrow.compute, pyarrow.csv
from zerodl import data
def peak():
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmHWM"))
before = peak()
source = data.read(sys.argv[1])
data.prepare(source)
print(peak() - before)
"""


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=environment(OPENBLAS_NUM_THREADS="1")
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def repeated(folder, name, head, block, times):
    """Gzip members may follow one another, so a huge file is quick to make."""
    return write(folder, gzip.compress(head) + gzip.compress(block) * times, name)


@linux_only
def test_what_expands_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive, archive.open("x.npy", "w") as member:
        npy.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (10**6, 1000)})
    zeros = pa.repeat(pa.scalar(0, pa.int8()), 2_000_000)
    parquet.write_table(pa.table({f"c{at}": zeros for at in range(100)}), tmp_path / "big.parquet")
    paths = [
        repeated(tmp_path, "bytes.gz", b"a,b,label\n", b"0,0,1\n" * (1 << 20), 3000),
        repeated(tmp_path, "cells.gz", b"", (b"," * 99 + b"1\n") * 10_000, 190),
        repeated(tmp_path, "line.gz", b"a,b\n", b"7" * (1 << 20), 70),
        write(tmp_path, "1 1:1\n2 90000000:1\n" * 9, "wide.svm"),
        tmp_path / "big.npz",
        tmp_path / "big.parquet",
        tmp_path,
    ]
    repeated(tmp_path, "train-images-idx3-ubyte.gz", b"\0\0\x08\x02" + (50_000).to_bytes(4) * 2, bytes(1 << 20), 2400)
    write(tmp_path, b"", "train-labels-idx1-ubyte")
    errors = python(CAPPED, *paths).splitlines()
    assert len(errors) == len(paths)
    for path, error in zip(paths, errors, strict=True):
        assert str(path) in error and ("64 MiB" if path.name == "line.gz" else "memory, 0.7 GiB") in error


@linux_only
def test_a_csv_peaks_below_two_and_a_half_times_its_table(tmp_path):
    rng = np.random.default_rng(0)
    columns = {f"c{at}": rng.integers(-99, 99, 250_000) / 4 for at in range(100)}
    csv.write_csv(pa.table(columns | {"label": rng.integers(3, size=250_000)}), tmp_path / "big.csv")
    assert int(python(MEASURED, tmp_path / "big.csv")) < 2.5 * 4 * 250_000 * 100


@pytest.mark.parametrize(
    ("memberships", "files", "least"),
    [
        ("0::/", {"memory.max": "500"}, 500),
        (
            "0::/a/b/c",
            {"a/memory.max": "900", "a/b/memory.max": "700", "a/b/c/memory.max": "max", "z/memory.max": "1"},
            700,
        ),
        (
            "5:cpu:/x\n4:memory:/a/b",
            {"memory/a/memory.limit_in_bytes": "300", "memory/a/b/memory.limit_in_bytes": "800"},
            300,
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "200"}, 200),
        ("0::/a", {"a/memory.max": "max"}, None),
    ],
)
def test_control_groups_count(tmp_path, memberships, files, least):
    for name, text in {
        "proc/self/cgroup": memberships,
        **{f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert min(memory.cgroup_limits(tmp_path), default=None) == least
