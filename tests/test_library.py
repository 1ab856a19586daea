"""`Network` and `Stack` as programs use them: from threads, with NumPy's numbers, copied, and with weights set."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from conftest import finish, start
from parity import NUMPY

import zerodl
from zerodl import Architecture, Backend, InputError, Network, Recipe, Rows, Run, Stack, optimizers

ROWS = zerodl.data.digits(400)
X, LABELS = ROWS.x, ROWS.labels


def test_threads_that_share_a_network_get_their_own_answers():
    network, inputs = Network([25, 300, 300, 3]), np.random.default_rng(0).normal(size=(4, 500, 25))
    expected = [network.predict_class(x) for x in inputs]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda at: network.predict_class(inputs[at % 4]), range(200)))
    assert all(np.array_equal(own, expected[at % 4]) for at, own in enumerate(found))


def test_weights_that_are_assigned_reach_the_layers():
    trained = Network([25, 8, 3])
    trained.fit(X, LABELS)
    for assign in (
        "n.weights.update(w)",
        "n.weights = dict(w)",
        "n.weights |= w",
        "for k in w: n.weights[k] = w[k].tolist()",
    ):
        network = Network([25, 8, 3], seed=1)
        exec(assign, {"n": network, "w": trained.weights})
        np.testing.assert_array_equal(network.predict(X), trained.predict(X), err_msg=assign)
        before = trained.weights.copy()
        network.fit(X, LABELS, epochs=1)
        assert not np.array_equal(network.predict(X), trained.predict(X))
        np.testing.assert_equal(dict(trained.weights), before)
    for wrong, words in (
        ({"affine1.w": np.zeros((8, 25))}, r"shape \(25, 8\)"),
        ({"affine9.w": 0}, "no weights named"),
    ):
        with pytest.raises(InputError, match=words):
            network.weights.update(wrong)


def test_layers_that_are_given_no_weights_get_the_initializers():
    recipe, given = Recipe(Architecture([25, 8, 3], batch_norm=True), batch_size=4), np.full((25, 8), 0.5)
    runs = [Run(3), Run(3, weights={"affine1.w": given}), Run(3, weights={"norm1.gamma": np.full(8, 2)})]
    weights = Stack(recipe, runs, ROWS).weights()
    assert (weights["affine1.w"][1] == 0.5).all() and (weights["affine1.w"][2] == weights["affine1.w"][0]).all()
    assert weights["affine2.w"].std() > 0.3 and (weights["affine2.w"] == weights["affine2.w"][0]).all()
    assert weights["norm1.gamma"][:, 0, 0].tolist() == [1, 1, 2]


def test_rows_that_changed_in_place_are_read_anew_and_none_are_kept():
    stack, rows = Stack(Recipe(Architecture([25, 8, 3])), [Run()], ROWS), Rows(X.copy(), LABELS)
    stack.evaluate(rows)
    rows.x[:] = 0
    assert stack.evaluate(rows)[0].sum() / len(rows) == pytest.approx(np.log(3))
    watched = weakref.ref(rows.x)
    del rows
    gc.collect()
    assert watched() is None


@pytest.mark.gpu
def test_the_gpu_trains_on_an_array_as_it_is_now():
    x = np.zeros_like(X)
    Network([25, 8, 3]).fit(x, LABELS, epochs=1, device="gpu")
    x[:] = X
    assert Network([25, 8, 3]).fit(x, LABELS, device="gpu")["train_accuracy"][-1] > 0.95


ON_COMPARISONS = [
    lambda x: (x > 0) + (x > 1),
    lambda x: (x > 0) * (x > 1) + (x > 2),
    lambda x: (x > 0) + 1.0 * (x > 1),
    lambda x: (x > 0) + True,
    lambda x: np.maximum(x > 0, x > 1) + abs(x > 2),
    lambda x: np.where(x > 0, x > 1, x < -1) + (x > 2),
    lambda x: np.square(x > 0) + (x > 1),
    lambda x: ~((x > 0) * (x < 2)),
]


@pytest.mark.parametrize("formula", ON_COMPARISONS)
@pytest.mark.parametrize("backend", [Backend(), NUMPY], ids=["compiled", "numpy"])
def test_arithmetic_on_comparisons_means_what_it_does_in_numpy(formula, backend):
    x = np.array([[-1.5, -0.5, 0.5, 1.5, 2.5]], np.float32)
    recipe = Recipe(Architecture((1, 5), bias=False), rule=lambda w, g: formula(w))
    stack = Stack(recipe, [Run(weights={"affine1.w": x})], Rows([[0]], [0]), backend)
    stack.train(1)
    np.testing.assert_array_equal(stack.weights()["affine1.w"][0], formula(x))


def test_a_difference_of_comparisons_is_refused_as_numpy_refuses_it():
    with pytest.raises(InputError, match="subtract on true and false"):
        Stack(Recipe(Architecture((1, 5)), rule=lambda w, g: (w > 0) - (w > 1)), [Run()], Rows([[0]], [0]))


WITH_NUMPYS_NUMBERS = """
import numpy as np, zerodl
rows = zerodl.data.digits(200)
def losses(whole, real, truth, sizes):
    network = zerodl.Network(sizes, seed=whole(1), dropout=real(0.25), bias=truth(True))
    keys = dict(epochs=whole(2), batch_size=whole(4), lr=real(0.125), weight_decay=real(2**-10), compile=truth(True))
    return [network.fit(rows.x, rows.labels, **keys)["train_loss"].tolist() for _ in range(2)]
found = losses(np.int64, np.float32, np.bool_, [25, np.uint8(8), rows.labels.max() + 1])
assert found == losses(int, float, bool, (25, 8, 3)) == losses(np.int32, np.float64, bool, np.array([25, 8, 3]))
recipe = zerodl.Recipe(zerodl.Architecture([25, np.int64(3)]), batch_size=np.int64(2))
zerodl.Stack(recipe, [zerodl.Run(seed) for seed in np.arange(2)], rows).train(np.int64(3))
"""


def test_numpys_numbers_and_lists_work_on_a_cold_cache(tmp_path):
    (tmp_path / "numbers_in.py").write_text(WITH_NUMPYS_NUMBERS)
    assert finish(start(module="numbers_in", cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))) == ""


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
@pytest.mark.parametrize("activation", ["relu", "sigmoid", np.tanh])
def test_a_copy_of_a_network_goes_on_as_the_original_does_and_apart_from_it(duplicate, activation):
    network = Network([25, 8, 3], activation=activation, batch_norm=True, dropout=0.1)
    network.fit(X, LABELS, batch_size=8, epochs=1)
    twin, before = duplicate(network), network.predict(X)
    twin.fit(X, LABELS, batch_size=8, epochs=1)
    np.testing.assert_array_equal(network.predict(X), before)
    network.fit(X, LABELS, batch_size=8, epochs=1)
    np.testing.assert_array_equal(twin.predict(X), network.predict(X))


def test_a_bare_function_is_an_activation_and_a_partial_an_optimizer():
    def losses(activation, **keys):
        return Network([25, 8, 3], activation=activation).fit(X, LABELS, epochs=2, **keys)["train_loss"]

    own = losses(np.tanh, optimizer=partial(optimizers.adam, beta1=0.5, lr=0.003))
    np.testing.assert_allclose(own, losses("tanh", optimizer="adam", beta1=0.5, lr=0.003), rtol=1e-4)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"optimizer": "adam", "beta1": 1.5}, "beta1=1.5 must be a finite number from 0 to below 1"),
        ({"optimizer": partial(optimizers.momentum, momentum=-1)}, "momentum=-1 must be"),
        ({"lr": "fast"}, "lr=fast must be"),
        ({"weight_decay": np.nan}, "weight_decay=nan must be"),
        ({"batch_size": 10**9}, "batch_size=1000000000 must be a whole number from 1 to"),
        ({"epochs": 10**11}, "the limit is"),
        ({"epochs": True}, "epochs=true must be"),
        ({"sampling": "random"}, "replacement, shuffle, window or fixed"),
    ],
)
def test_the_library_holds_keys_to_the_command_lines_ranges(keys, words):
    with pytest.raises(InputError, match=words):
        Network([25, 8, 3]).fit(X, LABELS, **keys)


def test_a_batch_too_large_for_the_memory_is_refused():
    with pytest.raises(InputError, match="the limit is"):
        Network([25, 50_000, 3]).fit(X, LABELS, batch_size=10**7)


def test_a_history_converts_to_a_dataframe():
    history = Network([25, 3]).fit(X, LABELS, epochs=3, validation=[X, LABELS])
    frame = history.to_frame()
    assert list(frame) == ["train_loss", "train_accuracy", "val_loss", "val_accuracy"] and list(frame.index) == [
        1,
        2,
        3,
    ]
    np.testing.assert_array_equal(pd.DataFrame(history), frame)
    assert frame.val_loss[3] == history["val_loss"][-1] and np.isnan(history["test_loss"]).all()
