"""Small training problems with convolutions."""

from dataclasses import replace

import numpy as np

from zerodl import Architecture, Rows, nets, setup


def sliding_problem(shape, layers, batch=5, runs=2, density=1.0, rows=37, **training):
    rng = np.random.default_rng(sum(shape) + batch)
    x = rng.normal(size=(rows, np.prod(shape)))
    x *= rng.random(x.shape) < density
    recipe, run = setup(Architecture.of(shape, [layers, nets.Affine(3)]), batch_size=batch, init="pytorch", **training)
    return recipe, [replace(run, seed=seed) for seed in range(runs)], Rows(x, rng.integers(3, size=rows))


def random_problem(seed):
    """Two convolutions, whose channels lie on both sides of a vector's size, on odd sizes."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    size = pick((23,), (9, 11), (13, 7))
    shape, layers = (*size, pick(1, 6, 16, 17)), []
    for _ in range(2):
        conv = nets.Conv(pick(1, 6, 16, 17), pick(1, 2, 3, 5), pick(1, 1, 2, 3), pick(0, 1, 2), bias=pick(True, False))
        pool = pick(
            None, None, nets.MaxPool(), nets.MaxPool(), nets.MaxPool(3, 2), nets.MeanPool(), nets.MeanPool(3, 1)
        )
        for layer in (conv, pick("relu", "relu", "tanh", "silu"), pool):
            if fits(shape, [layers, layer]):
                layers.append(layer)
    return sliding_problem(shape, layers, batch=pick(1, 2, 7, 33), density=pick(0.2, 1))


def fits(shape, layers):
    try:
        Architecture.of(shape, layers)
    except ValueError:
        return False
    return True


ADAM = {"optimizer": "adam", "settings": {"eps": 1e-2}}
# Between them: every sliding layer, with each kind of neighbour.
SLIDING = {
    "image": sliding_problem(
        (9, 8, 2), [nets.Conv(6, 3, padding=1), "relu", nets.MaxPool(), nets.Conv(4, (2, 3)), "relu"]
    ),
    "sequence": sliding_problem(
        (17, 1), [nets.Conv(5, 5, 2, 1), "relu", nets.Conv(7, 3, 2, 1), "tanh", nets.MeanPool(), nets.Flatten()], **ADAM
    ),
    "batch norm and dropout": sliding_problem(
        (6, 7, 3),
        [nets.Conv(4, bias=False), nets.BatchNorm(), "gelu", nets.MaxPool(3, 1), nets.Dropout(0.3), nets.Conv(3, 1)],
        optimizer="momentum",
        weight_decay=0.1,
        clip_norm=1.0,
    ),
    "residual": sliding_problem(
        (5, 5, 4),
        [
            nets.Add([], [nets.Conv(4, padding=1), "relu"]),
            nets.Add(nets.Conv(2, 1), nets.Conv(2, 3, 1, 1)),
            nets.MaxPool(),
        ],
        batch=4,  # As many as the 1 x 1 convolution has rows of weights.
    ),
}
