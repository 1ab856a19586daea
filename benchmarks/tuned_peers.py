"""One whole job, as users of three tools would write it. `benchmarks.tuned` times it.

python -m benchmarks.tuned_peers TOOL ROWS.npz DRAW

Momentum and Adam are each tuned over rate and decay with 32 trials, and then trained with ten seeds. It prints each
one's mean test accuracy.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jax import Array

OPTIMIZERS = ("momentum", "adam")
TRIALS, SEEDS, BATCH = 32, 10, 64
RATES, DECAYS = (1e-4, 1.0), (1e-6, 1e-1)
VALIDATION = 0.2


class Job(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    hidden: tuple[int, ...]
    epochs: int
    draw: int  # Each has seeds of its own.


def with_zerodl(job: Job, searches: bool = True) -> list[float]:
    """Without the search, at the customary rates, it shows how long the ten seeds alone take."""
    import zerodl

    space = {"lr": zerodl.interval(*RATES, log=True), "weight_decay": zerodl.interval(*DECAYS, log=True)}
    search = space | {"trials": TRIALS} if searches else {}
    result = zerodl.sweep(
        data=(job.x, job.y),
        test_data=(job.test_x, job.test_y),
        optimizer=list(OPTIMIZERS),
        seeds=SEEDS,
        seed=SEEDS * job.draw,
        metric="val_accuracy",
        hidden=job.hidden,
        mode="minibatch",
        batch_size=BATCH,
        sampling="shuffle",
        epochs=job.epochs,
        **search,
    )
    judged = result.runs[result.runs.phase == "judge"] if searches else result.runs
    scores = judged.groupby("optimizer").test_accuracy.mean()
    return [float(scores[name]) for name in OPTIMIZERS]


class State(NamedTuple):
    """Of a network in training: its weights and biases, the optimizer's two averages of each, and the step."""

    params: dict[str, Array]
    mean: dict[str, Array]
    square: dict[str, Array]
    step: Array


class JaxTrainer:
    """One jitted epoch. Rate and decay are arguments, so all trials share its code."""

    def __init__(self, job: Job, optimizer: str) -> None:
        import jax

        from benchmarks.jax_peer import loss_and_accuracy, scores

        self.job, self.optimizer, self.rows = job, optimizer, round(len(job.y) * (1 - VALIDATION))
        self.train = jax.device_put((job.x[: self.rows], job.y[: self.rows]))
        self.validation = jax.device_put((job.x[self.rows :], job.y[self.rows :]))
        self.test = jax.device_put((job.test_x, job.test_y))
        self.measure = jax.jit(lambda params, x, y: loss_and_accuracy(scores(params, x), y))
        self.epoch = jax.jit(self._epoch)

    def _epoch(self, state: State, picks: Array, rate: Array, decay: Array, x: Array, y: Array) -> State:
        import jax

        from benchmarks.jax_peer import loss_and_accuracy, scores, update

        settings = {"lr": rate, "momentum": 0.9, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}

        def step(state: State, rows: Array) -> tuple[State, None]:
            gradients = jax.grad(lambda params: loss_and_accuracy(scores(params, x[rows]), y[rows])[0])(state.params)
            new = State({}, {}, {}, state.step + 1)
            for name, value in state.params.items():
                gradient = gradients[name] + decay * value if name.endswith(".w") else gradients[name]
                new.params[name], new.mean[name], new.square[name] = update(
                    self.optimizer, settings, new.step, value, gradient, state.mean[name], state.square[name]
                )
            return new, None

        return jax.lax.scan(step, state, picks)[0]

    def _start(self, rng: np.random.Generator) -> State:
        params = {}
        sizes = self.job.x.shape[1], *self.job.hidden, int(self.job.y.max()) + 1
        for n, (fan_in, fan_out) in enumerate(pairwise(sizes), 1):
            params[f"affine{n}.w"] = rng.standard_normal((fan_in, fan_out), np.float32) * (2 / fan_in) ** 0.5
            params[f"affine{n}.b"] = np.zeros(fan_out, np.float32)
        zeros = {name: np.zeros_like(value) for name, value in params.items()}
        return State(params, zeros, zeros, np.float32(0))

    def fit(
        self, seed: int, rate: float, decay: float, report: Callable[[float, int], None] = lambda score, epoch: None
    ) -> tuple[float, dict[str, Array]]:
        """The best validation accuracy of any epoch, and that epoch's weights."""
        rng = np.random.default_rng([self.job.draw, seed])
        state, best = self._start(rng), -1.0
        for epoch in range(self.job.epochs):
            picks = rng.permutation(self.rows)[: self.rows // BATCH * BATCH].reshape(-1, BATCH).astype(np.int32)
            state = self.epoch(state, picks, rate, decay, *self.train)
            accuracy = float(self.measure(state.params, *self.validation)[1])
            if accuracy > best:
                best, kept = accuracy, state.params
            report(accuracy, epoch)
        return best, kept


def _optuna_score(job: Job, pruner: str, optimizer: str) -> float:
    import optuna

    trainer = JaxTrainer(job, optimizer)

    def objective(trial: optuna.Trial) -> float:
        def report(accuracy: float, epoch: int) -> None:
            trial.report(accuracy, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        rate, decay = trial.suggest_float("rate", *RATES, log=True), trial.suggest_float("decay", *DECAYS, log=True)
        return trainer.fit(SEEDS, rate, decay, report)[0]

    sampler = optuna.samplers.TPESampler(seed=job.draw)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=getattr(optuna.pruners, pruner)())
    study.optimize(objective, n_trials=TRIALS)
    kept = [trainer.fit(seed, **study.best_params)[1] for seed in range(SEEDS)]
    return float(np.mean([trainer.measure(params, *trainer.test)[1] for params in kept]))


def with_optuna(pruner: str, job: Job) -> list[float]:
    """The two studies run side by side, since JAX releases the GIL."""
    import jax  # noqa: F401
    import optuna

    import benchmarks.jax_peer  # noqa: F401  # Imported here, so that the threads do not race to do it.

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with ThreadPoolExecutor(len(OPTIMIZERS)) as threads:
        return list(threads.map(partial(_optuna_score, job, pruner), OPTIMIZERS))


def with_scikit_learn(job: Job) -> list[float]:
    """One split, as for Optuna. The ten seeds then train on all the rows, as scikit-learn's refit does."""
    import warnings

    import joblib
    from scipy.stats import loguniform
    from sklearn.model_selection import RandomizedSearchCV, ShuffleSplit
    from sklearn.neural_network import MLPClassifier

    def test_accuracy(keys: Mapping[str, object], seed: int) -> float:
        network = MLPClassifier(**keys).set_params(random_state=SEEDS * job.draw + seed)
        return network.fit(job.x, job.y).score(job.test_x, job.test_y)

    warnings.simplefilter("ignore")
    # Its alpha is divided by the batch's size.
    space = {"learning_rate_init": loguniform(*RATES), "alpha": loguniform(*(BATCH * decay for decay in DECAYS))}
    split, scores = ShuffleSplit(1, test_size=VALIDATION, random_state=job.draw), []
    for solver in ("sgd", "adam"):
        network = MLPClassifier(
            job.hidden, solver=solver, nesterovs_momentum=False, batch_size=BATCH, max_iter=job.epochs, random_state=0
        )
        search = RandomizedSearchCV(
            network, space, n_iter=TRIALS, cv=split, n_jobs=-1, refit=False, random_state=job.draw
        )
        keys = network.get_params() | search.fit(job.x, job.y).best_params_
        accuracies = joblib.Parallel(-1)(joblib.delayed(test_accuracy)(keys, seed) for seed in range(SEEDS))
        scores.append(float(np.mean(accuracies)))
    return scores


TOOLS: dict[str, Callable[[Job], list[float]]] = {
    "zerodl": with_zerodl,
    "zerodl_untuned": partial(with_zerodl, searches=False),
    "optuna_median": partial(with_optuna, "MedianPruner"),
    "optuna_halving": partial(with_optuna, "SuccessiveHalvingPruner"),
    "scikit_learn": with_scikit_learn,
}

if __name__ == "__main__":
    tool, path, draw = sys.argv[1:]
    with np.load(path) as file:
        rows = [file[name] for name in ("x", "y", "test_x", "test_y")]
        job = Job._make([*rows, tuple(file["hidden"].tolist()), int(file["epochs"]), int(draw)])
    print(json.dumps(TOOLS[tool](job)))
