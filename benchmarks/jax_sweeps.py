"""The digits sweep as a JAX user would write it, in two ways. `benchmarks.commands` times them.

python -m benchmarks.jax_sweeps vmap       one script, with every run in one vmap
python -m benchmarks.jax_sweeps -m ...     stock Hydra, with a job for each run
"""

from __future__ import annotations

import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jax import Array
    from omegaconf import DictConfig

    from benchmarks.jax_peer import Params

SIZES, EPOCHS, SEEDS = (25, 16, 16, 3), 10, 32
VARIANCES = {"zero": lambda n: 0, "normal": lambda n: 1, "xavier": lambda n: 1 / n, "he": lambda n: 2 / n}
METRICS = ["train_loss", "train_accuracy", "val_loss", "val_accuracy", "test_loss", "test_accuracy"]


def train(runs: list[tuple[str, int]]) -> np.ndarray:
    """Each (init, seed)'s metrics, as (runs, epochs, metrics)."""
    import jax

    from benchmarks.jax_peer import loss_and_accuracy, scores, trainer
    from zerodl.data import digits

    def start(init: str, seed: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        rng, params = np.random.default_rng(seed), {}
        for n, (a, b) in enumerate(pairwise(SIZES), 1):
            params[f"affine{n}.w"] = rng.standard_normal((a, b), np.float32) * VARIANCES[init](a) ** 0.5
            params[f"affine{n}.b"] = np.zeros(b, np.float32)
        return params, rng.integers(10_000, size=(EPOCHS, 10_000, 1), dtype=np.int32)

    def run(params: Params, picks: Array, rows: tuple[Array, Array], *held_out: tuple[Array, Array]) -> Array:
        def epoch(params: Params, picks: Array) -> tuple[Params, Array]:
            params, *metrics = trainer({"lr": 0.01})(params, picks, *rows)
            metrics += [value for x, labels in held_out for value in loss_and_accuracy(scores(params, x), labels)]
            return params, jax.numpy.stack(metrics)

        return jax.lax.scan(epoch, params, picks)[1]

    sets = [(rows.x, rows.labels) for rows in (digits(seed=seed) for seed in range(3))]
    if len(runs) == 1:
        return np.asarray(jax.jit(run)(*start(*runs[0]), *sets))[None]
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *(start(*own) for own in runs))
    return np.asarray(jax.jit(jax.vmap(run, (0, 0, None, None, None)))(*stacked, *sets))


def vmap_script() -> None:
    """Draws zerodl's three learning curves and its final scores, but no diagnostics, statistics or page."""
    import pandas as pd
    import seaborn as sns
    from matplotlib.figure import Figure

    runs = [(init, seed) for init in VARIANCES for seed in range(SEEDS)]
    index = pd.MultiIndex.from_product([VARIANCES, range(SEEDS), range(1, EPOCHS + 1)], names=["init", "seed", "epoch"])
    curves = pd.DataFrame(train(runs).reshape(-1, len(METRICS)), index, METRICS).reset_index()
    curves.to_csv("curves.csv")
    for metric in ("val_loss", "train_loss", "val_accuracy", "final"):
        axes = (figure := Figure(layout="constrained")).subplots()
        if metric == "final":
            sns.stripplot(curves[curves.epoch == EPOCHS], x="val_loss", y="init", log_scale=True, ax=axes)
        else:
            sns.lineplot(curves, x="epoch", y=metric, hue="init", estimator="median", errorbar=("pi", 80), ax=axes)
            axes.set_yscale("log" if "loss" in metric else "linear")
        figure.savefig(f"{metric}.png", dpi=130)


def hydra_job(config: DictConfig) -> None:
    from hydra.core.hydra_config import HydraConfig

    np.save(Path(HydraConfig.get().runtime.output_dir, "curves.npy"), train([(config.init, config.seed)]))


if __name__ == "__main__":
    if sys.argv[1:] == ["vmap"]:
        vmap_script()
    else:
        import hydra

        hydra.main(config_path=None, version_base="1.3")(hydra_job)()
