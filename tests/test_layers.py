"""Layers and networks used directly on arrays, against central differences and worked values."""

import tracemalloc

import numpy as np
import pytest

import zerodl
from zerodl import Immediate, InputError, Network

EXACT = Immediate(np.float64)


def slope(function, value, rng):
    """A random direction, and `function`'s central difference along it as `value` moves in place."""
    step = 1e-6 * rng.normal(size=value.shape)
    value += step
    above = function()
    value -= 2 * step
    below = function()
    value += step
    return step, (above - below) / 2


def test_apples_and_oranges():
    apples, oranges, basket, tax = zerodl.Multiply(), zerodl.Multiply(), zerodl.Add(), zerodl.Multiply()
    assert tax.forward(basket.forward(apples.forward(100, 2), oranges.forward(150, 3)), 1.1) == pytest.approx(715)
    d_basket, d_tax = tax.backward(1)
    d_apples, d_oranges = basket.backward(d_basket)
    found = [*apples.backward(d_apples), *oranges.backward(d_oranges), d_tax]
    np.testing.assert_allclose(found, [2.2, 110, 3.3, 165, 650], rtol=1e-6)


LAYERS = {
    "affine": lambda: zerodl.Affine(3, 5, ops=EXACT),
    "affine without bias": lambda: zerodl.Affine(3, 5, bias=False, ops=EXACT),
    "batch norm": lambda: zerodl.BatchNorm(3, EXACT),
    "dropout": lambda: zerodl.Dropout(0.4, ops=EXACT),
    **{
        name: lambda name=name: getattr(zerodl, name)(EXACT)
        for name in ("ReLU", "LeakyReLU", "Sigmoid", "Tanh", "Add", "Multiply")
    },
}


@pytest.mark.parametrize("name", LAYERS)
def test_gradients_match_central_differences(name):
    layer, rng = LAYERS[name](), np.random.default_rng(0)
    inputs = list(rng.normal(size=(2 if name in ("Add", "Multiply") else 1, 4, 3)))
    for parameter in layer.parameters.values():
        parameter.value[...] = rng.normal(size=parameter.value.shape)

    def forward():
        if name == "dropout":
            layer.clock[...] = 0  # The same units drop each time.
        return layer.forward(*inputs)

    dy = rng.normal(size=forward().shape)
    gradients = layer.backward(dy)
    pairs = list(zip(inputs, gradients if len(inputs) == 2 else [gradients], strict=True))
    for value, gradient in pairs + [parameter[:2] for parameter in layer.parameters.values()]:
        step, change = slope(lambda: np.vdot(forward(), dy), value, rng)
        assert change and np.vdot(gradient, step) == pytest.approx(change, rel=1e-6)


def test_softmax_loss_value_and_gradient():
    layer, rng = zerodl.SoftmaxWithLoss(EXACT), np.random.default_rng(0)
    np.testing.assert_allclose(layer.forward([[0, np.log(3)], [1000, 0]], [1, 1])[:, 0], [-np.log(0.75), 1000])
    z, labels = rng.normal(size=(4, 3)), [2, 0, 1, 1]
    step, change = slope(lambda: layer.forward(z, labels).mean(), z, rng)
    layer.forward(z, labels)
    assert np.vdot(layer.backward(), step) == pytest.approx(change, rel=1e-6)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "sigmoid", "tanh"])
def test_network_gradient_matches_its_loss(activation):
    rng, network = np.random.default_rng(1), Network([4, 6, 5, 3], activation=activation, dtype=np.float64)
    x, labels = rng.normal(size=(7, 4)), rng.integers(3, size=7)
    for name, gradient in network.gradient(x, labels).items():
        step, change = slope(lambda: network.loss(x, labels), network.weights[name], rng)
        assert np.vdot(gradient, step) == pytest.approx(change, rel=1e-5), name


def test_dropout_drops_its_share_independently_and_only_in_training():
    layer, ones = zerodl.Dropout(0.2), np.ones((300, 300))
    first, second = layer.forward(ones).copy(), layer.forward(ones).copy()
    assert set(np.unique(first)) == {0, 1.25}
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.005)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015
    layer.training = False
    assert (layer.forward(ones) == 1).all()


def test_predictions_cover_every_row_in_bounded_memory():
    rng, network = np.random.default_rng(0), Network([2, 2000, 3])
    x = rng.normal(size=(20_011, 2)).astype(np.float32)
    tracemalloc.start()
    probabilities = network.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # All hidden activations at once would be 160 MB.
    w = network.weights
    z = np.maximum(x[-20:] @ w["affine1.w"], 0) @ w["affine2.w"]
    np.testing.assert_allclose(probabilities[-20:], np.exp(z) / np.exp(z).sum(1, keepdims=True), atol=1e-5)
    assert network.accuracy(x, probabilities.argmax(1)) == 1


def test_fit_goes_on_from_the_present_weights():
    rows, network = zerodl.data.digits(500), Network([25, 8, 3])
    first, second = (network.fit(rows.x, rows.labels, epochs=2, validation=(rows.x, rows.labels)) for _ in range(2))
    assert second["train_loss"][0] < first["train_loss"][1] < first["train_loss"][0]
    assert second["val_loss"][-1] == pytest.approx(network.loss(rows.x, rows.labels), rel=1e-4)


@pytest.mark.parametrize(
    ("x", "labels", "options", "message"),
    [
        ([[0, 1]], [3], {}, "label 3 is too large"),
        ([[0, 1]], [-1], {}, "class numbers from 0"),
        ([[0, 1]], [0.5], {}, "class numbers from 0"),
        ([[0, 1]], ["a"], {}, "class numbers from 0"),
        ([[0, 1]], [0, 1], {}, "one class number per row"),
        ([[0, 1, 2]], [0], {}, "3 features"),
        ([[0, 1], [np.nan, 1]], [0, 1], {}, "row 1"),
        ([[0, 1e300]], [0], {}, "infinite"),
        ([], [], {}, "empty"),
        ([[0, 1]], [0], {"optimizer": "lion"}, "lion is unknown"),
        ([[0, 1]], [0], {"momentum": 0.9}, "no setting momentum"),
        ([[0, 1]], [0], {"batch_size": 0}, "whole number from 1"),
        ([[0, 1]], [0], {"lr": -1}, "above 0"),
        ([[0, 1]], [0], {"device": "tpu"}, "cpu or gpu"),
    ],
)
def test_bad_input_never_reaches_compiled_code(x, labels, options, message):
    with pytest.raises(InputError, match=message):
        Network([2, 3]).fit(x, labels, **options)
