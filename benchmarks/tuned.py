"""The wait for a tuned answer, beside Optuna around JAX and beside scikit-learn: python -m benchmarks.tuned"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.sources import teacher
from benchmarks.tuned_peers import TOOLS
from zerodl import data

ROOT = Path(__file__).resolve().parent.parent


def table(path: Path, draw: int) -> None:
    x, y = teacher(np.random.default_rng(draw), 3000)
    x = x.astype(np.float32)
    np.savez(path, x=x[:1000], y=y[:1000], test_x=x[1000:], test_y=y[1000:], hidden=[64, 64], epochs=100)


def mnist(path: Path, draw: int) -> None:
    splits = data.load("mnist", validation=0)
    assert splits.test
    rows = np.random.default_rng(draw).permutation(len(splits.train))[:5000]
    x, y = splits.train.x[rows], splits.train.labels[rows]
    np.savez(path, x=x, y=y, test_x=splits.test.x, test_y=splits.test.labels, hidden=[100], epochs=30)


def timed(tool: str, rows: Path, draw: int) -> list[float]:
    """Seconds from start to exit, and then each optimizer's test accuracy. JAX keeps its compiled code, as we do."""
    cache = {"JAX_COMPILATION_CACHE_DIR": str(rows.parent / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    command = [sys.executable, "-m", "benchmarks.tuned_peers", tool, str(rows), str(draw)]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=ROOT, env=os.environ | cache, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{tool} failed:\n{done.stderr}")
    return [time.perf_counter() - began, *json.loads(done.stdout)]


def main() -> None:
    jobs = {job.__name__: job for job in (table, mnist)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(jobs))
    parser.add_argument("--tools", nargs="+", choices=list(TOOLS), default=list(TOOLS))
    parser.add_argument("--draws", type=int, default=5, help="of the rows and the seeds")
    args = parser.parse_args()
    print(
        "| Job | Tool | Median seconds | Over the first's | Test accuracy, momentum | Adam |\n|---|---|--:|--:|--:|--:|"
    )
    for name in [args.only] if args.only else jobs:
        found: dict[str, list[list[float]]] = {tool: [] for tool in args.tools}
        with tempfile.TemporaryDirectory() as folder:
            rows = Path(folder, "rows.npz")
            for draw in range(args.draws):
                jobs[name](rows, draw)
                for tool in args.tools:
                    found[tool].append(timed(tool, rows, draw))
        seconds = {tool: np.median(own, 0)[0] for tool, own in found.items()}
        for tool, own in found.items():
            _, momentum, adam = np.mean(own, 0)
            ratio = seconds[tool] / seconds[args.tools[0]]
            print(f"| {name} | {tool} | {seconds[tool]:.1f} | {ratio:.1f} | {momentum:.4f} | {adam:.4f} |", flush=True)


if __name__ == "__main__":
    main()
