"""Convolution and pooling: against SciPy, central differences and PyTorch, and each backend against NumPy."""

import inspect
import json
import math
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cuda_on_cpu import Simulated
from parity import NUMPY, assert_matches, outcome
from scipy.signal import correlate
from sliding_cases import SLIDING, like_pytorch, random_problem, sliding_problem
from test_cuda_source import H100, NO_SHARED_MEMORY, assert_nvrtc_compiles, needs_compiler, training_plan

from zerodl import (
    Architecture,
    Backend,
    InputError,
    Network,
    Rows,
    Stack,
    check_gradients,
    initializers,
    nets,
    optimizers,
)
from zerodl.backends.cpu.convolving import with_convolutions
from zerodl.backends.windows import Window
from zerodl.layers import BatchNorm, Convolution, Pooling
from zerodl.networks import compiled, diagnostics, storing
from zerodl.networks.model import draw_weights
from zerodl.specs.pieces import BUILT_IN_NETS, NET_KEYS
from zerodl.training.recipe import record

COMPILED = Backend()
MNIST = 28, 28, 1
PYTORCH_LOSSES = json.loads((Path(__file__).parent / "fixtures" / "pytorch_losses.json").read_text())


def test_a_convolution_is_scipys_correlation():
    rng = np.random.default_rng(0)
    x, layer = rng.normal(size=(2, 7, 9, 3)), Convolution(Window((7, 9), 3, (2, 4), (2, 3), (1, 2)), channels=5)
    w, b = layer.parameters["w"].value, layer.parameters["b"].value
    w[...], b[...] = rng.normal(size=w.shape), rng.normal(size=b.shape)
    padded, filters = np.pad(x, ((0, 0), (1, 1), (2, 2), (0, 0))), w.T.reshape(5, 1, 2, 4, 3)
    truth = np.concatenate([correlate(padded, own, "valid") for own in filters], axis=-1)[:, ::2, ::3] + b
    np.testing.assert_allclose(layer.forward(x.reshape(2, -1)), truth.reshape(2, -1), atol=1e-5)


def test_pooling_gives_a_tie_to_the_first_and_leaves_out_the_odd_edge():
    window, x = Window((2, 5), 1, (2, 2), (2, 2)), [[1, 3, 2, 2, 9, 3, 0, 2, 2, 9]]
    largest, mean = Pooling(window), Pooling(window, largest=False)
    assert largest.forward(x).tolist() == [[3, 2]] and mean.forward(x).tolist() == [[1.75, 2]]
    assert largest.backward([[10, 20]]).tolist() == [[0, 10, 20, 0, 0, 0, 0, 0, 0, 0]]
    assert mean.backward([[4, 8]]).tolist() == [[1, 1, 2, 2, 0, 1, 1, 2, 2, 0]]


@pytest.mark.parametrize("case", [*SLIDING.values(), *map(random_problem, range(6))], ids=[*SLIDING, *"012345"])
def test_gradients_match_central_differences(case):
    assert check_gradients(case[0].architecture).worst < 1e-5


def test_single_layers_can_be_checked_too():
    window = Window((5, 4), 2, (3, 2), (2, 1))
    assert all(map(check_gradients, [Convolution(window, 3), Pooling(window), BatchNorm(3, places=4)]))
    assert check_gradients([nets.Conv(2), "tanh"], np.random.default_rng(0).normal(size=(3, 8, 2)))


@pytest.mark.parametrize("backend", [COMPILED, NUMPY], ids=["compiled", "numpy"])
@pytest.mark.parametrize("name", PYTORCH_LOSSES)
def test_twenty_adam_steps_follow_pytorchs(name, backend):
    stack = Stack(*like_pytorch(name), backend)
    np.testing.assert_allclose([stack.train(1)[0, 0] for _ in range(20)], PYTORCH_LOSSES[name], rtol=2e-4)


@pytest.mark.parametrize("seed", range(40))
def test_random_convolutions_match_numpy(seed):
    assert_matches(random_problem(seed), COMPILED, steps=3)


@pytest.mark.parametrize("name", SLIDING)
def test_every_neighbour_matches_numpy_and_no_patch_is_stored(name):
    assert_matches(SLIDING[name], COMPILED, steps=10)
    step = with_convolutions(record(SLIDING[name][0], 32).recording.train)
    assert all(op.window.area == 1 and op.inputs[0].rows == 1 for op in step if op.kind == "unfold")


@pytest.mark.parametrize("shift", [-4, -1, -0.3, 4], ids=["hardly any", "few", "half", "all"])
def test_each_route_for_a_share_of_nonzeros_matches_numpy(shift):
    """The images are large enough to be cut into several stretches, and the bias says how many units are on."""
    layers = [nets.Conv(16, padding=1), "relu", nets.Conv(32, padding=1), "relu"]
    recipe, (run, _), rows = sliding_problem((23, 25, 3), layers, batch=3, rows=8)
    run = replace(run, weights={"conv2.b": np.full(32, shift / 5)})
    assert_matches((recipe, [run], rows), COMPILED, steps=2)


@pytest.mark.parametrize("name", ["image", "sequence"])
def test_the_tiles_for_avx512_match_numpy(name, monkeypatch):
    """On any CPU, since LLVM splits vectors that are too wide."""
    from zerodl.backends.cpu import engine, sliding, sliding_back

    monkeypatch.setattr(sliding, "WIDE", True)
    monkeypatch.setattr(sliding, "TILE_ROWS", sliding.WIDE_TILE_ROWS)
    monkeypatch.setattr(sliding_back, "HELD_VECTORS", 28)
    monkeypatch.setattr(engine, "_plan", engine._plan.__wrapped__)
    assert_matches(SLIDING[name], COMPILED)
    layers = [nets.Conv(17, padding=1), "relu", nets.Conv(70), "relu", nets.MaxPool(), nets.Conv(33, 1), "relu"]
    assert_matches(sliding_problem(SLIDING[name][0].architecture.shape, layers), COMPILED, steps=3)


@pytest.mark.parametrize("backend", [COMPILED, NUMPY], ids=["compiled", "numpy"])
@pytest.mark.parametrize("name", SLIDING)
def test_a_run_has_the_same_bits_alone_and_among_diverging_mates(name, backend):
    recipe, (run, _), rows = SLIDING[name]
    mates = [replace(run, seed=seed, settings=run.settings | {"lr": 1e30}) for seed in range(1, 17)]
    alone, stacked = (outcome((recipe, runs, rows), backend, 30) for runs in ([run], [*mates[:5], run, *mates[5:]]))
    for key, value in alone.items():
        axis = int(key in ("train", "evaluate"))
        np.testing.assert_array_equal(stacked[key].take(5, axis), value.take(0, axis), err_msg=key)


@needs_compiler
@pytest.mark.parametrize("card", [H100, NO_SHARED_MEMORY], ids=["resident", "segments"])
@pytest.mark.parametrize("name", SLIDING)
def test_the_cuda_source_matches_numpy(name, card):
    recipe, runs, rows = SLIDING[name]
    assert_matches((recipe, runs[:1], rows.every(2)), Simulated(card), steps=2)


def test_nvrtc_compiles_the_sliding_primitives():
    layers = [nets.Conv(4, padding=1), nets.BatchNorm(), nets.MaxPool(), nets.Conv(3, 2, 2), nets.MeanPool()]
    assert_nvrtc_compiles(training_plan(sliding_problem(MNIST, layers, batch=50)[0], H100).program(1 << 20).source)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", [Backend("gpu"), Backend("gpu", compile=False)], ids=["compiled", "cupy"])
def test_convolutions_on_a_card_match_numpy(backend):
    large = sliding_problem(MNIST, nets.cnn(784, 10, channels=(16, 32)), batch=100)
    for case in [*SLIDING.values(), large, *map(random_problem, range(8))]:
        assert_matches(case, backend, steps=3)


@pytest.mark.parametrize("optimizer", optimizers.BUILT_IN)
def test_every_optimizer_trains_a_convolution(optimizer):
    settings = {"eps": 1e-2} if "eps" in optimizers.setting_names(optimizers.BUILT_IN[optimizer]) else {}
    layers = [nets.Conv(6), "relu", nets.MaxPool()]
    assert_matches(sliding_problem((6, 6, 1), layers, optimizer=optimizer, settings=settings), COMPILED)


FAN_IN, FAN_OUT = 9 * 20, 9 * 50


@pytest.mark.parametrize(
    ("init", "variance"),
    [
        ("he", 2 / FAN_IN),
        ("xavier_uniform", 1 / FAN_IN),
        ("pytorch", 1 / (3 * FAN_IN)),
        ("orthogonal", 1 / FAN_IN),
        ("glorot", 2 / (FAN_IN + FAN_OUT)),
        ("glorot_uniform", 2 / (FAN_IN + FAN_OUT)),
    ],
)
def test_initializers_count_the_kernel_in_the_fans(init, variance):
    weights = draw_weights(Architecture.of((5, 5, 20), nets.Conv(50)), initializers.chosen(init), 0, None)
    assert weights["conv1.w"].var() == pytest.approx(variance, rel=0.05)
    if init == "pytorch":
        assert 0.9 < abs(weights["conv1.b"]).max() * math.sqrt(FAN_IN) <= 1


def test_lsuv_scales_a_convolution_by_its_patches():
    x = 7 * np.random.default_rng(0).normal(size=(64, 12, 2))
    network = Network([(12, 2), nets.Conv(8)], init="lsuv", sample=x, task="regression")
    assert network.predict(x).std() == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("net", "shape", "parameters"),
    [
        ("mnist1d_mlp", (40, 1), 15_210),
        ("mnist1d_cnn", (40, 1), 5_210),
        ("lenet5", MNIST, 156 + 2_416 + 30_840 + 10_164 + 850),
        ("simple_convnet", MNIST, 780 + 432_100 + 1_010),
        ("deep_convnet", MNIST, 160 + 2_320 + 4_640 + 9_248 + 18_496 + 36_928 + 51_250 + 510),
    ],
)
def test_published_networks_have_their_published_sizes(net, shape, parameters):
    assert sum(w.size for w in Network(Architecture.of_net(net, shape, 10)).weights.values()) == parameters


def test_the_command_line_knows_which_keys_each_net_takes():
    signatures = {f"zerodl.nets.{name}": inspect.signature(net).parameters for name, net in nets.BUILT_IN.items()}
    assert {name: tuple(key for key in NET_KEYS if key in own) for name, own in signatures.items()} == BUILT_IN_NETS


@pytest.mark.parametrize(
    ("shape", "layers", "words"),
    [
        (12, [nets.Conv(3)], "is given 12 plain columns"),
        ((8, 1), [nets.Flatten(), nets.MaxPool()], "is given 8 plain columns"),
        ((5, 5, 1), [nets.Conv(6, 5), nets.MaxPool()], "pooling of size 2 does not fit on images of 1 x 1 with 6"),
        ((4, 2), [nets.Conv(6, 7, padding=1)], "size 7 does not fit on sequences of 4 with 2 channels, with a padding"),
        ((9, 1), [nets.Conv(6, (3, 3))], "is a size for images"),
        ((4, 4, 1), [nets.Add([], nets.Conv(4, 2, 2))], "branches of one shape"),
    ],
)
def test_a_network_that_does_not_fit_its_input_is_named(shape, layers, words):
    with pytest.raises(InputError, match=words):
        Architecture.of(shape, layers)


@pytest.mark.parametrize("name", SLIDING)
def test_a_stored_or_pickled_network_predicts_alike(name):
    recipe, _, rows = SLIDING[name]
    network = Network(recipe.architecture)
    images = rows.x.reshape(-1, *recipe.architecture.shape)
    network.fit(images, rows.labels, batch_size=4, epochs=1)
    again = Network(storing.rebuilt(json.loads(json.dumps(storing.described(network.architecture)))))
    again.weights = network.weights
    for copy in (again, pickle.loads(pickle.dumps(network))):
        np.testing.assert_array_equal(copy.predict(rows.x), network.predict(images))
    with pytest.raises(InputError, match="channels last"):
        network.predict(images.swapaxes(1, -1))


@pytest.mark.parametrize("name", SLIDING)
def test_many_rows_are_predicted_by_compiled_code_as_few_are_by_numpy(name, monkeypatch):
    recipe, _, rows = SLIDING[name]
    network, x, labels = Network(recipe.architecture), np.tile(rows.x, (7, 1)), np.tile(rows.labels, 7)
    network.fit(rows.x, rows.labels, batch_size=5, epochs=1)
    probabilities, loss = network.predict(x), network.loss(x, labels)
    monkeypatch.setattr(compiled, "WORTH_LOADING", 0)
    monkeypatch.setattr(network.model, "forward", None)
    np.testing.assert_allclose(network.predict(x), probabilities, atol=1e-6)
    assert network.loss(x, labels) == pytest.approx(loss, rel=1e-5)


def test_diagnostics_go_by_channel():
    architecture = Architecture.of_net("cnn", (8, 8, 1), 3, hidden=())
    rows = Rows(np.random.default_rng(0).random((40, 64)), np.arange(40) % 3)

    def constant(fan_in, fan_out, rng):
        return np.full((fan_in, fan_out), 0.1)

    assert "identical" in diagnostics.at_start(architecture, constant, rows, [0]).finding
    dead = diagnostics.at_start(architecture, lambda i, o, rng: np.ones((i, 1)) * np.resize([1, -1], o), rows, [0])
    assert dead.stuck == [0.5, 0.5]


def test_hes_weights_keep_the_gradients_size_through_six_convolutions():
    rows = Rows(np.random.default_rng(0).random((8, 784)), np.arange(8))
    found = diagnostics.at_start(Architecture.of_net("deep_convnet", MNIST, 10, dropout=0), initializers.he, rows, [0])
    assert 1 / 3 < found.gradients[0] / found.gradients[-1] < 3
