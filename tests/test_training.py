"""Optimizers, initializers, sampling and diagnostics, against outside values."""

import json
import math
from functools import partial

import numpy as np
import pytest
import yaml
from conftest import ROOT
from parity import NUMPY, assert_matches, problem
from scipy import stats

from zerodl import Architecture, Backend, Network, Recipe, Rows, Run, Stack, activations, data, initializers, optimizers
from zerodl.backends.counter import draw
from zerodl.networks import diagnostics
from zerodl.training.epochs import Budget, train
from zerodl.training.textbook import Textbook

TORCH = json.loads((ROOT / "tests/fixtures/torch_trajectories.json").read_text())
BACKENDS = [
    pytest.param(Backend(), id="compiled"),
    pytest.param(NUMPY, id="numpy"),
    pytest.param(Backend("gpu"), id="gpu", marks=pytest.mark.gpu),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "case", TORCH["cases"], ids=lambda case: f"{case['optimizer']}-{case['decay']}-{case['batch_norm']}"
)
def test_twenty_steps_follow_pytorch(case, backend):
    architecture, rows = Architecture((4, 5, 3), batch_norm=case["batch_norm"]), Rows(TORCH["x"], TORCH["labels"])
    recipe = Recipe(architecture, optimizers.BUILT_IN[case["optimizer"]], 6, decays=bool(case["decay"]))
    stack = Stack(recipe, [Run(weight_decay=case["decay"], weights=TORCH["start"])], rows, backend)
    np.testing.assert_allclose([stack.train(1)[0, 0] for _ in range(20)], case["losses"], rtol=2e-5)
    for name, weights in stack.weights().items():
        np.testing.assert_allclose(weights.squeeze(), case["end"][name], atol=5e-6, err_msg=name)
    assert stack.evaluate(rows)[0].sum() / len(rows) == pytest.approx(case["evaluated"], rel=2e-5)


def test_config_groups_match_the_library():
    files = {
        group: {p.stem: yaml.safe_load(p.read_text()) for p in (ROOT / "conf" / group).iterdir()}
        for group in ("init", "optimizer")
    }
    assert files["init"].keys() == initializers.BUILT_IN.keys()
    expected = {
        name: {"_target_": f"zerodl.optimizers.{name}", **optimizers.settings_of(rule, {})}
        for name, rule in optimizers.BUILT_IN.items()
    }
    expected["adamw"]["weight_decay"] = optimizers.decay_of(optimizers.adamw, None)
    assert files["optimizer"] == expected


def test_the_engine_matches_the_float64_textbook_code():
    recipe, runs, rows = problem([20, 9, 7, 4], 5, runs=1)
    ours, book = Stack(recipe, runs, rows), Textbook(recipe, runs, rows)
    np.testing.assert_allclose(ours.train(16), book.train(16), rtol=1e-5)
    np.testing.assert_allclose(ours.evaluate(rows), book.evaluate(rows), rtol=1e-5)


VARIANCES = {"normal": 1, "xavier": 1 / 300, "he": 2 / 300, "glorot": 2 / 800, "orthogonal": 1 / 500}
VARIANCES |= {f"{name}_uniform": VARIANCES[name] for name in ("xavier", "he", "glorot")}


@pytest.mark.parametrize("name", VARIANCES)
def test_initializer_variance_and_shape(name):
    w = initializers.BUILT_IN[name](300, 500, np.random.default_rng(0))
    assert w.shape == (300, 500) and w.dtype == np.float32
    assert w.var() == pytest.approx(VARIANCES[name], rel=0.015) and abs(w.mean()) < 0.01 * w.std()
    assert stats.kurtosis(w, None) == pytest.approx(-1.2 if "uniform" in name else 0, abs=0.06)


@pytest.mark.parametrize("shape", [(20, 7), (7, 20), (9, 9)])
def test_orthogonal_is_orthogonal(shape):
    w = initializers.orthogonal(*shape, np.random.default_rng(0), gain=2)
    np.testing.assert_allclose(np.linalg.svd(w, compute_uv=False), 2, rtol=1e-5)


def test_lsuv_gives_every_layer_unit_variance():
    x = signal = 7 * data.digits(200).x
    network = Network([25, 30, 30, 3], init="lsuv", sample=x)
    for layer in (1, 2, 3):
        z = signal @ network.weights[f"affine{layer}.w"]
        assert z.var() == pytest.approx(1, rel=1e-4)
        signal = np.maximum(z, 0)
    recipe, _, rows = problem([25, 9, 3], 4)
    assert_matches((recipe, [Run(init=initializers.lsuv)], rows), Backend())


def test_the_counter_is_splitmix64():
    # The generator's well-known first outputs for the seed 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    found = draw(np.array([1234567], np.uint64), np.arange(1, 4, dtype=np.uint64), np.uint64(1 << 31))
    assert found.tolist() == [value >> 33 for value in expected]


def sampler(kind, batch, backend=Backend()):  # noqa: B008
    return Stack(*problem([2, 2], batch, sampling=kind), backend).sampler


@pytest.mark.parametrize("batch", [1, 10, 200])
@pytest.mark.parametrize("kind", ["replacement", "shuffle", "window"])
def test_picks_are_real_rows_and_the_same_on_every_backend(kind, batch):
    steps = math.ceil(77 / batch)
    picks = sampler(kind, batch).picks(steps, steps)
    assert picks.min() >= 0 and picks.max() < 77 and picks.shape == (2, steps, batch)
    other = sampler(kind, batch, NUMPY)
    np.testing.assert_array_equal(picks, np.concatenate([other.picks(steps + at, 1) for at in range(steps)], 1))


def test_each_kind_of_sampling_does_what_it_says():
    counts = np.bincount(sampler("replacement", 100_000).picks(0, 1).ravel())
    assert len(counts) == 77 and stats.chisquare(counts).pvalue > 0.01
    first, second = (sampler("shuffle", 10).picks(8 * epoch, 8) for epoch in range(2))
    assert all(set(run.ravel()) == set(range(77)) for run in (*first, *second))
    assert (first != second).mean() > 0.9 and (first[0] != first[1]).mean() > 0.9
    windows = np.concatenate([sampler("window", 10).picks(8 * epoch, 8) for epoch in range(50)], 1)
    assert (np.diff(windows) == 1).all() and set(windows[..., 0].ravel()) == set(range(68))


def histories(runs, steps=100_000, **layers):
    digits = data.load("digits")
    stack = Stack(Recipe(Architecture((25, 16, 16, 3), **layers)), runs, digits.train)
    return train(stack, Budget(steps), digits.validation, digits.test)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("zero", 1.0997, 1.1008), ("normal", 0.037, 0.106), ("xavier", 0.085, 0.149), ("he", 0.055, 0.109)],
)
def test_digits_match_the_independent_ranges(name, low, high):
    found = histories([Run(seed, initializers.BUILT_IN[name]) for seed in range(10)])
    assert low <= np.median([history["train_loss"][0] for history in found]) <= high
    assert (np.median([history["test_accuracy"][-1] for history in found]) >= 0.99) == (name != "zero")


def test_zero_weights_without_biases_stay_at_ln_3():
    (history,) = histories([Run(init=initializers.zero)], bias=False)
    np.testing.assert_allclose([history["train_loss"], history["val_loss"]], math.log(3), rtol=2e-7)


def test_divergence_is_judged_against_chance_and_the_start():
    runs = [Run(settings={"lr": lr}) for lr in (0.01, 100, 1e30)] + [
        Run(init=partial(initializers.normal, std=20), settings={"lr": 1e-12})
    ]
    found = histories(runs, steps=10_000)
    assert [history.diverged for history in found] == [False, True, True, False]
    assert found[3]["train_loss"][-1] > 1000 and found[2].to_frame().isna().all(axis=None)


def test_mnist_matches_the_published_accuracies(mnist):
    published = [0.9152, 0.9298, 0.9435, 0.9494, 0.9557, 0.9594, 0.9642, 0.9683, 0.9697, 0.9712]
    rows, recipe = (
        data.load("mnist", validation=0),
        Recipe(Architecture((784, 256, 10)), batch_size=100, sampling="window"),
    )
    runs = [Run(seed, partial(initializers.normal, std=0.01), {"lr": 0.1}) for seed in range(3)]
    found = train(Stack(recipe, runs, rows.train), Budget(6000), test=rows.test)
    np.testing.assert_allclose(np.median([history["test_accuracy"] for history in found], 0), published, atol=0.006)


def test_through_thirty_relu_layers_xavier_vanishes_and_he_holds():
    deep, rows = Architecture((25, *[256] * 30, 3)), data.digits(100)
    xavier, he = (diagnostics.at_start(deep, init, rows, range(3)) for init in (initializers.xavier, initializers.he))
    assert "signal vanishes" in xavier.finding and "signal holds" in he.finding
    # From one seed, the two differ by exactly a factor of 2 in mean square at each layer.
    assert (xavier.activations[-1] / he.activations[-1]) ** 2 == pytest.approx(2.0**-30, rel=1e-3)
    assert 0.2 < he.activations[-1] / he.activations[0] < 5


@pytest.mark.parametrize(
    ("init", "activation", "words"),
    [("zero", "sigmoid", "identical"), ("normal", "relu", "signal explodes"), ("normal", "tanh", "saturated")],
)
def test_diagnostics_name_what_goes_wrong(init, activation, words):
    architecture = Architecture((25, 100, 100, 100, 3), activations.BUILT_IN[activation])
    assert words in diagnostics.at_start(architecture, initializers.BUILT_IN[init], data.digits(100), [0]).finding
