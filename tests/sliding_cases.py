"""Small training problems with convolutions."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from zerodl import Architecture, Backend, Rows, Stack, nets, setup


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
PYTORCH_NETS = {
    "lenet5": ("lenet5", (17, 16, 1), {}),
    "mnist1d_cnn": ("mnist1d_cnn", (40, 1), {}),
    "batch norm, mean pooling": ("cnn", (9, 9, 3), {"batch_norm": True, "bias": False, "pool": "mean"}),
    "stride, tanh": ("cnn", (31, 2), {"stride": 2, "kernel": 4, "activation": "tanh"}),
}


def like_pytorch(name):
    """Its rows are half zeros, so that max pooling meets ties."""
    net, shape, settings = PYTORCH_NETS[name]
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, np.prod(shape)))
    x[:, : x.shape[1] // 2] = 0
    architecture = Architecture.of(shape, nets.chosen(net)(x.shape[1], 4, **settings))
    recipe, run = setup(architecture, optimizer="adam", batch_size=8, sampling="fixed", init="pytorch")
    return recipe, [run], Rows(x, rng.integers(4, size=40))


def pytorch_losses(name):
    from benchmarks import conv_peers

    recipe, runs, rows = like_pytorch(name)
    weights = {key: own[0] for key, own in Stack(recipe, runs, rows, Backend(compile=False)).weights().items()}
    picks = np.arange(20 * 8).reshape(20, 8) % 40
    return conv_peers.torch(recipe.architecture, weights, rows, picks, channels_last=False)().round(7).tolist()


if __name__ == "__main__":  # With PyTorch installed: PYTHONPATH=. python tests/sliding_cases.py
    losses = {name: pytorch_losses(name) for name in PYTORCH_NETS}
    (Path(__file__).parent / "fixtures" / "pytorch_losses.json").write_text(json.dumps(losses) + "\n")
