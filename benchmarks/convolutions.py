"""Microseconds per Adam step of convolutional networks, beside the peers: python -m benchmarks.convolutions"""

from __future__ import annotations

import argparse
import math
import os
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import conv_peers
from zerodl import Architecture, Recipe, Rows, Run, Stack, data, nets, setup
from zerodl.backends.cores import Cores
from zerodl.checks.dynamic import Setting
from zerodl.specs.shapes import Shape

WORK_TIMED = 3e9  # Multiply-adds in one timed stretch of steps.
MOST_STEPS = 200
HOPELESS = 2.5  # A peer that is this much slower than the best is not timed again.
PEERS: dict[str, tuple[Callable[..., conv_peers.Action], bool]] = {
    "PyTorch": (conv_peers.torch, False),
    "PyTorch, channels last": (conv_peers.torch, True),
    "JAX, loop": (conv_peers.jax, False),
    "JAX, `scan`": (conv_peers.jax, True),
}


class Case(NamedTuple):
    """`rows` is the name of a data set, or the shape of normal noise with random labels, which has no zeros."""

    name: str
    rows: str | Shape
    net: str
    settings: dict[str, Setting] = {}
    batch: int = 100


CASES = [
    Case("MNIST-1D CNN", "mnist1d", "mnist1d_cnn"),
    Case("LeNet-5", "mnist", "lenet5"),
    Case("Chapter 7", "mnist", "simple_convnet"),
    Case("Chapter 8", "mnist", "deep_convnet", {"dropout": 0}),
    Case("MNIST, `cnn`", "mnist", "cnn"),
    Case("MNIST, 32-64, batch 64", "mnist", "cnn", {"channels": (32, 64), "padding": 0, "hidden": (128,)}, 64),
    Case("MNIST, 12-20, batch norm", "mnist", "cnn", {"channels": (12, 20), "batch_norm": True}),
    Case("MNIST, `cnn`, online", "mnist", "cnn", batch=1),
    Case("32 x 32 x 3 noise, 16-32-64", (32, 32, 3), "cnn", {"channels": (16, 32, 64), "hidden": (64,)}, 50),
    Case("32 x 32 x 3 noise, stride 2", (32, 32, 3), "cnn", {"channels": (24, 40), "stride": 2, "pool": "none"}),
    Case("21 x 19 noise, tanh, mean pooling", (21, 19, 1), "cnn", {"kernel": 5, "activation": "tanh", "pool": "mean"}),
    Case("128 x 9 noise, GELU", (128, 9), "cnn", {"channels": (20, 33), "kernel": 7, "activation": "gelu"}, 32),
]


@cache
def _rows(source: str | Shape) -> tuple[Rows, Shape]:
    if isinstance(source, str):
        dataset = data.load(source, validation=0)
        return dataset.train, dataset.encoder.shape
    rng = np.random.default_rng(0)
    return Rows(rng.normal(size=(5000, math.prod(source))), rng.integers(10, size=5000)), source


def problem(case: Case) -> tuple[Recipe, Run, Rows]:
    rows, shape = _rows(case.rows)
    architecture = Architecture.of(shape, nets.chosen(case.net)(math.prod(shape), 10, **case.settings))
    return *setup(architecture, optimizer="adam", batch_size=case.batch), rows


def dense_work(architecture: Architecture, batch: int) -> int:
    """A product forward and two back for each layer, but only one back for the first."""
    first = next(iter(architecture.placed.values()))
    return batch * (3 * architecture.work - first.weight_count * first.spec.uses(first.shape))


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def peak_speed() -> float:
    """Multiply-adds a second in a large float32 product."""
    square = np.ones((1536, 1536), np.float32)
    with threadpool_limits(1):
        return len(square) ** 3 / min(_seconds(lambda: square @ square) for _ in range(5))


def measure(case: Case, repeats: int) -> dict[str, float]:
    """Each contender's best seconds per step. They take turns, so that a slow moment hits all alike."""
    recipe, run, rows = problem(case)
    architecture = recipe.architecture
    steps = max(2, min(MOST_STEPS, int(WORK_TIMED / dense_work(architecture, case.batch))))
    stack = Stack(recipe, [run], rows, cores=Cores(1))
    weights = {name: w[0] for name, w in stack.weights().items() if name in stack.recorded.model.parameters}
    picks = stack.sampler.picks(0, steps)[0]
    first_losses = [stack.train(1)[0, 0] for _ in range(2)]
    actions: dict[str, Callable[[], np.ndarray]] = {"zerodl": lambda: stack.train(steps)}
    for name, (peer, flag) in PEERS.items():
        actions[name] = peer(architecture, weights, rows, picks, flag)
        losses = actions[name]()[:2]  # This first call also compiles.
        if not np.allclose(losses, first_losses, rtol=0.01):
            raise SystemExit(f"{case.name}: {name}'s first losses are {losses}, but zerodl's are {first_losses}")
    best = dict.fromkeys(actions, math.inf)
    for turn in range(repeats):
        for name, action in actions.items():
            if turn == 0 or best[name] < HOPELESS * min(best[peer] for peer in PEERS):
                best[name] = min(best[name], _seconds(action) / steps)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "cpu"
    if hasattr(os, "sched_setaffinity"):  # JAX would use every core.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    peak = peak_speed()
    print(", ".join(f"{name} {version(name)}" for name in ("numba", "torch", "jax")), end="\n\n")
    columns = ["Best peer / zerodl", "zerodl", "Dense arithmetic at peak", *PEERS]
    print("| Network |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for case in CASES:
        if args.only in case.name:
            best = measure(case, args.repeats)
            times = [
                best["zerodl"],
                dense_work(problem(case)[0].architecture, case.batch) / peak,
                *(best[name] for name in PEERS),
            ]
            cells = " | ".join(f"{float(f'{1e6 * seconds:.3g}'):,.0f}" for seconds in times)
            print(f"| {case.name} | **{min(times[2:]) / times[0]:.1f}** | {cells} |", flush=True)


if __name__ == "__main__":
    main()
