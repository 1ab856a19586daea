"""Whole commands, start to exit, beside what they compete with: python -m benchmarks.commands"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RUN = "-m experiments.run"
SWEEP = "init=zero,normal,xavier,he"


def timed(arguments: str, repeats: int = 3, status: int = 0, **variables: str) -> tuple[float, float]:
    """The best wall time of `python ARGUMENTS` in a new empty folder, and its peak memory in MB."""
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+") as log:
            environment = os.environ | {"PYTHONPATH": str(ROOT)} | {k: v.format(folder) for k, v in variables.items()}
            began = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, *arguments.split()], cwd=folder, env=environment, stdout=log, stderr=log
            )
            _, ended, usage = os.wait4(process.pid, 0)
            times.append(time.perf_counter() - began)
            process.returncode = os.waitstatus_to_exitcode(ended)
            if process.returncode != status:
                raise SystemExit(f"python {arguments} failed:\n{Path(log.name).read_text()}")
    return min(times), usage.ru_maxrss / 1024


def against_jax() -> Iterator[tuple[str, str]]:
    ours = timed(f"{RUN} {SWEEP} seeds=32")[0]
    yield "4 initializers x 32 seeds on digits, report included", f"{ours:.1f} s"
    script = timed("-m benchmarks.jax_sweeps vmap")[0]
    yield (
        "The same as a hand-written JAX `vmap` script, with four figures",
        f"{script:.1f} s ({script / ours:.1f} times ours)",
    )
    stock = timed(f"-m benchmarks.jax_sweeps -m hydra/launcher=joblib +{SWEEP} +seed=range(32)", 1)[0]
    yield (
        "The same in stock Hydra with its joblib launcher around JAX, no figures",
        f"{stock:.0f} s ({stock / ours:.0f} times ours)",
    )


def start_up() -> Iterator[tuple[str, str]]:
    yield "Importing Hydra", f"{timed('-m hydra.main', 5)[0]:.2f} s"
    yield "`--help`", f"{timed(f'{RUN} --help', 5)[0]:.2f} s"
    yield "A config error (`lr=abc`)", f"{timed(f'{RUN} lr=abc', 5, status=2)[0]:.2f} s"
    warm, cold = timed(f"{RUN} init=xavier,he")[0], timed(f"{RUN} init=xavier,he", 2, NUMBA_CACHE_DIR="{}/cache")[0]
    yield "`init=xavier,he`, with kernels cached and without", f"{warm:.1f} s and {cold:.1f} s"


def scaling() -> Iterator[tuple[str, str]]:
    base = timed(f"{RUN} {SWEEP} steps=1 seeds=2")
    for runs in (1000, 10_000):
        seconds, memory = timed(f"{RUN} {SWEEP} steps=1 seeds={runs // 4}")
        cost = (
            f"{1000 * (seconds - base[0]) / (runs - 8):.2f} ms and "
            f"{1000 * (memory - base[1]) / (runs - 8):.1f} kB a run"
        )
        yield f"{runs:,} runs of one step, evaluated and stored, less 8 such runs", cost
    for name, grid in (
        ("256 equal runs", "hidden=[128,128] seeds=256"),
        ("A mix of long and short runs", "hidden=8,64,[200,200] seeds=96"),
    ):
        one, two = (timed(f"{RUN} {grid} workers={workers}", 1)[0] for workers in (1, 2))
        yield f"{name}, on one worker and on two", f"{one:.1f} s and {two:.1f} s ({one / two:.2f} times faster)"


def main() -> None:
    parts = {part.__name__: part for part in (start_up, against_jax, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    only = parser.parse_args().only
    print("| Command | Time |\n|---|---|")
    for part in [parts[only]] if only else parts.values():
        for name, result in part():
            print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
