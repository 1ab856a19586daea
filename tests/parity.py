"""Small training problems, and the check that two backends solve one alike."""

from dataclasses import replace

import numpy as np
from own_pieces import CASES

from zerodl import Architecture, Backend, Recipe, Rows, Run, Stack, activations, optimizers, setup

NUMPY = Backend(compile=False)


def problem(
    sizes,
    batch,
    *,
    runs=2,
    density=0.3,
    activation="relu",
    optimizer="sgd",
    sampling="replacement",
    decay=0.0,
    **layers,
):
    rng = np.random.default_rng(sum(sizes) + batch)
    x = rng.normal(size=(77, sizes[0])) * (rng.random((77, sizes[0])) < density)
    activation = activations.BUILT_IN.get(activation, activation)
    recipe = Recipe(
        Architecture(tuple(sizes), activation, **layers), optimizers.BUILT_IN[optimizer], batch, sampling, bool(decay)
    )
    # Adaptive rules turn the rounding error of a zero gradient into a full step, unless eps is well above it.
    settings = {"eps": 1e-2} if "eps" in optimizers.setting_names(recipe.rule) else {}
    members = [Run(seed, settings=settings | {"lr": 0.01 / (1 + seed % 3)}, weight_decay=decay) for seed in range(runs)]
    return recipe, members, Rows(x, rng.integers(sizes[-1], size=77))


# Between them: every layer, activation, optimizer and kind of sampling.
PIECES = {
    "online": problem([25, 16, 16, 3], 1),
    "batch": problem([25, 16, 16, 3], 32, sampling="shuffle"),
    "linear": problem([5, 2], 3, bias=False, sampling="window", decay=0.1),
    "sigmoid momentum": problem([9, 17, 6], 10, activation="sigmoid", optimizer="momentum"),
    "tanh nesterov": problem([12, 33, 1, 5], 7, activation="tanh", optimizer="nesterov", decay=0.1),
    "leaky adagrad": problem([6, 8, 8, 11], 8, activation="leaky_relu", optimizer="adagrad"),
    "dropout rmsprop": problem([7, 15, 9, 4], 6, optimizer="rmsprop", dropout=0.3),
    "batch norm adam": problem([10, 13, 7, 3], 9, optimizer="adam", batch_norm=True),
    "sparse online": problem([300, 22, 10], 1, density=0.1),
}


def outcome(case, backend, steps):
    stack = Stack(*case, backend)
    stack.plan(steps)
    return {"train": stack.train(steps), "evaluate": stack.evaluate(case[2]), **stack.weights()}


def assert_matches(case, backend, steps=6, reference=NUMPY):
    ours, expected = outcome(case, backend, steps), outcome(case, reference, steps)
    start = Stack(*case, NUMPY).weights()
    for name in ("train", "evaluate"):
        if case[2].task == "regression":
            np.testing.assert_allclose(ours.pop(name), expected.pop(name), rtol=1e-4, atol=1e-4, err_msg=name)
            continue
        (losses, hits), (true_losses, true_hits) = ours.pop(name), expected.pop(name)
        np.testing.assert_allclose(losses, true_losses, rtol=1e-4, atol=1e-6, err_msg=name)
        if case[2].x.any():  # With all-zero inputs the classes tie, and rounding picks the winner.
            np.testing.assert_allclose(hits.mean(), true_hits.mean(), rtol=0.01, err_msg=name)
    for name, truth in expected.items():
        # Measured against how far training moved the weights, or a missing update would pass.
        moved = abs(truth - start[name]).max()
        np.testing.assert_allclose(ours[name], truth, rtol=2e-6, atol=1e-3 * moved + 1e-6, err_msg=name)


def new_problem(name, sizes=(9, 17, 3), batch=10, runs=2, rows=77):
    """One of `own_pieces.CASES`."""
    network, training = CASES[name]
    network = {"net": "mlp", "hidden": sizes[1:-1]} | network
    architecture = Architecture.of_net(inputs=sizes[0], outputs=sizes[-1], **network)
    recipe, run = setup(architecture, batch_size=batch, **training)
    rng = np.random.default_rng(sum(sizes))
    x = rng.normal(size=(rows, sizes[0])).round(3)
    if architecture.task == "regression":
        data = Rows.of_targets(x, rng.normal(size=(rows, sizes[-1])).round(3), scales=np.arange(1, sizes[-1] + 1))
    else:
        data = Rows(x, np.minimum(rng.integers(2 * sizes[-1], size=rows), sizes[-1] - 1))  # The last class is common.
    return recipe, [replace(run, seed=seed) for seed in range(runs)], data
