"""Microseconds per training step, beside the peers: python -m benchmarks.steps [cpu|gpu] [--extras]"""

from __future__ import annotations

import argparse
import math
import os
import time
from importlib.metadata import version

from benchmarks import contenders
from benchmarks.contenders import Action
from benchmarks.workloads import DERIVED, EXTRAS, TABLES, Workload
from zerodl import Backend

CHECK_STEPS = 100  # Long enough to expose different work, short enough for rounding to stay small.
COLUMNS = {
    "cpu": ("zerodl", "JAX", "compile=false", "PyTorch", "scikit-learn", "textbook"),
    "gpu": ("zerodl", "JAX", "compile=false", "PyTorch", "PyTorch graph"),
}


def _steps(workload: Workload, device: str) -> int:
    """Enough for a good fraction of a second."""
    if device == "gpu":
        return 2000
    steps = max(200, min(100_000, int(1e10 / (workload.recipe.architecture.weight_count * (workload.batch + 8)))))
    return steps // 4 if workload in EXTRAS else steps


def _best(entries: list[tuple[str, Action, int]], repeats: int) -> dict[str, float]:
    """Each one's best time per step. They take turns, so that a slow moment hits all alike."""
    best: dict[str, float] = {}
    for _ in range(repeats):
        for name, action, count in entries:
            began = time.perf_counter()
            action()
            best[name] = min(best.get(name, math.inf), 1e6 * (time.perf_counter() - began) / count)
    return best


def measure(workload: Workload, device: str, context: bool, repeats: int) -> dict[str, float]:
    weights, few = contenders.start(workload, CHECK_STEPS)
    steps = _steps(workload, device)
    picks = contenders.start(workload, steps)[1]
    entries: list[tuple[str, Action, int]] = [("zerodl", contenders.ours(workload, Backend(device), steps), steps)]
    entries += [("JAX", contenders.jax(workload, weights, picks, unroll), steps) for unroll in (1, 10)]
    slow = {"compile=false": contenders.ours(workload, Backend(device, compile=False), CHECK_STEPS)}
    if context and workload.plain:
        slow["PyTorch"] = contenders.torch(workload, weights, few, "cuda" if device == "gpu" else "cpu", graph=False)
        if device == "gpu":
            slow["PyTorch graph"] = contenders.torch(workload, weights, few, "cuda", graph=True)
        else:
            slow |= {
                "scikit-learn": contenders.sklearn(workload, few),
                "textbook": contenders.textbook(workload, CHECK_STEPS),
            }
    entries += [(name, action, CHECK_STEPS) for name, action in slow.items()]

    expected = {count: contenders.ours(workload, Backend(device), count)() for count in (steps, CHECK_STEPS)}
    for name, action, count in entries:  # This first call also compiles.
        loss = action()
        tolerance = 0.1 if workload.dropout else 1e-3 if count == CHECK_STEPS else 0.03  # JAX drops other units.
        if not (math.isnan(loss) and name == "scikit-learn") and not math.isclose(
            loss, expected[count], rel_tol=tolerance
        ):
            raise SystemExit(f"{workload.name}: {name}'s mean loss is {loss}, but zerodl's is {expected[count]}")
    return _best(entries, repeats)


def print_derived(device: str, only: str, repeats: int) -> None:
    print("\n| Workload | Runs | Derived / written | Derived | Written |\n|---|--:|--:|--:|--:|")
    for derived, written in DERIVED:
        if only in derived.name:
            steps = _steps(written, device) // (8 * written.runs)
            pair = ("derived", derived), ("written", written)
            best = _best([(name, contenders.ours(w, Backend(device), steps), steps) for name, w in pair], 3 * repeats)
            times = " | ".join(f"{time / (derived.runs if device == 'cpu' else 1):.3g}" for time in best.values())
            print(f"| {derived.name} | {derived.runs} | **{best['derived'] / best['written']:.2f}** | {times} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", choices=list(TABLES), default="cpu")
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--quick", action="store_true", help="leave out PyTorch, scikit-learn and the textbook code")
    parser.add_argument("--extras", action="store_true", help="only own layers, regression and training options")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    os.environ |= {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_PLATFORMS": {"cpu": "cpu", "gpu": "cuda"}[args.device],
    }
    columns = COLUMNS[args.device]
    print(", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "jax")))
    print("Microseconds per step", "and run" if args.device == "cpu" else "of the whole stack", end="\n\n")
    print("| Workload | Runs | JAX / zerodl |", " | ".join(columns), "|\n|---|" + "--:|" * (2 + len(columns)))
    for workload in EXTRAS if args.extras else TABLES[args.device]:
        if args.only in workload.name:
            best = measure(workload, args.device, not args.quick, args.repeats)
            share = workload.runs if args.device == "cpu" else 1
            cells = [f"{float(f'{best[name] / share:.3g}'):g}" if name in best else "" for name in columns]
            print(
                f"| {workload.name} | {workload.runs} | **{best['JAX'] / best['zerodl']:.1f}** |",
                " | ".join(cells),
                "|",
                flush=True,
            )
    print_derived(args.device, args.only, args.repeats)


if __name__ == "__main__":
    main()
