"""Derived backward passes, the guard on written ones, and networks as values: compared, pickled and stored."""

import json
import math

import cloudpickle
import numpy as np
import pytest
from conftest import ROOT
from own_pieces import CASES, Dense, Gated, Mixed, Standardize, WrittenDense, branching, focal, root_of_mean
from parity import NUMPY, assert_matches, new_problem
from scipy import special

import zerodl
from zerodl import Activation, Architecture, Backend, InputError, Network, Recipe, Rows, Run, Stack, activations, nets
from zerodl import check_gradients as check
from zerodl.networks import diagnostics, storing
from zerodl.training import preparing

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(45, 4)), RNG.integers(3, size=45)


def layer_of(function, **declared):
    class Own(nets.Layer):
        def parameters(self, width):
            return {name: make(width) for name, make in declared.items()}

        def forward(self, x, **parameters):
            return function(x, **parameters)

    return Own()


def square(width):
    return nets.weight(width, width)


# Each is smooth, keeps its input's width, and means the same on arrays as on stand-ins.
STEPS = [
    lambda h, x, w, s: h @ w,
    lambda h, x, w, s: np.tanh(h) @ w.T + s,
    lambda h, x, w, s: h * s - x,
    lambda h, x, w, s: np.sin(h) * x / (2 + s * s),
    lambda h, x, w, s: h - h.mean(axis=0) * s,
    lambda h, x, w, s: h / np.sqrt(1 + np.var(h, axis=1, keepdims=True)),
    lambda h, x, w, s: x * np.cos(h.sum(axis=1))[:, None],
    lambda h, x, w, s: h + np.tanh(np.sum(h * x)) * (w**2).mean(),
    lambda h, x, w, s: np.concatenate([x, h], axis=1)[:, 1 : 1 + x.shape[1]] * 0.5,
    lambda h, x, w, s: np.exp(h - h.max(axis=-1, keepdims=True)) + x[:, -1][:, None],
    lambda h, x, w, s: np.logaddexp(h, s) * (1 + h.std(axis=0) ** 2) ** -0.5,
    lambda h, x, w, s: x @ np.tanh(h.T @ x / 9) + h.mean(axis=0) @ w,
    lambda h, x, w, s: np.hstack(np.split(special.expit(h), [1], axis=1)[::-1]) * np.linalg.norm(x.dot(w), axis=0),
    lambda h, x, w, s: np.ones_like(h) * s + h @ (w / np.sqrt(1 + (w * w).sum(axis=0))),
]


def random_forward(rng):
    chosen = rng.choice(STEPS, rng.integers(1, 5))

    def forward(x, w, s):
        h = x
        for step in chosen:
            h = step(h, x, w, s)
        return h

    return forward


def random_layers(rng, depth=2):
    layers = []
    for kind in rng.integers(8 if depth else 6, size=rng.integers(1, 4)):
        if kind < 3:
            layers.append(layer_of(random_forward(rng), w=square, s=nets.scale))
        elif kind == 3:
            layers += [nets.Affine(rng.integers(2, 6)), str(rng.choice(list(activations.BUILT_IN)))]
        elif kind < 6:
            layers.append(rng.choice([nets.BatchNorm(), nets.LayerNorm(), nets.Dropout(0.3), Gated(3), Mixed()]))
        elif kind == 6:
            layers.append(nets.Join([], random_layers(rng, depth - 1)))
        else:
            layers.append(nets.Add(*([random_layers(rng, depth - 1), nets.Affine(3)] for _ in range(2))))
    return layers


def random_network(seed):
    rng = np.random.default_rng(seed)
    loss, task = [(None, None), ("huber", None), (focal, "classification"), (root_of_mean, "regression")][seed % 4]
    return Architecture.of(4, [random_layers(rng), nets.Affine(3)], loss, task)


@pytest.mark.parametrize("seed", range(48))
def test_random_networks_match_central_differences(seed):
    errors = check(random_network(seed), seed=seed)
    assert errors.worst < 1e-4, errors


@pytest.mark.parametrize("seed", range(40))
def test_a_traced_forward_pass_computes_what_numpy_does(seed):
    forward = random_forward(np.random.default_rng(seed))
    network = Network([4, layer_of(forward, w=square, s=lambda width: nets.scale(width, "normal"))], dtype=np.float64)
    expected = forward(X, network.weights["own1.w"], network.weights["own1.s"])
    np.testing.assert_allclose(network.model.forward(X, training=True), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_random_networks_compile(seed):
    architecture = random_network(seed)
    rows = Rows(X, LABELS) if architecture.task == "classification" else Rows.of_targets(X, X[:, :3])
    assert_matches((Recipe(architecture, batch_size=5), [Run(init="xavier")], rows), Backend(), steps=3)


@pytest.mark.parametrize(
    ("written", "derived"),
    [(nets.Affine(5), Dense(5)), (WrittenDense(5), Dense(5)), (nets.BatchNorm(), Standardize())]
    + [(name, layer_of(activation)) for name, activation in activations.BUILT_IN.items()],
)
def test_derived_gradients_match_the_written_ones(written, derived):
    networks = [Network([4, nets.Affine(6), own, nets.Affine(3)], dtype=np.float64) for own in (written, derived)]
    for ours, theirs in zip(*(network.gradient(X, LABELS).values() for network in networks), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("gelu", lambda x: x * special.ndtr(x)),
        ("silu", lambda x: x * special.expit(x)),
        ("mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ],
)
def test_activations_are_accurate_and_stay_finite(name, truth):
    activation, x = activations.BUILT_IN[name], np.r_[np.linspace(-30, 30, 999), -1e15, 1e15].astype(np.float32)
    np.testing.assert_allclose(activation(x), truth(x.astype(float)), rtol=1e-6, atol=1e-6)
    assert np.isfinite(activation.slope(x, activation(x))).all()


class Slip(WrittenDense):
    def backward(self, dy, x, w, b):
        return dy @ w.T, x.T @ dy, dy.mean(axis=0)


@pytest.mark.parametrize(
    "subject",
    [
        zerodl.Affine(3, 5),
        zerodl.BatchNorm(3),
        zerodl.Dropout(0.4),
        zerodl.ReLU(),
        zerodl.Multiply(),
        zerodl.SoftmaxWithLoss(),
        WrittenDense(2),
        [nets.Dropout(0.5), nets.LayerNorm()],
        Network([4, 6, 6, 3], batch_norm=True, dropout=0.3),
        Network([4, 6, 2], loss="mse", init="zero"),
    ],
    ids=lambda subject: type(subject).__name__,
)
def test_check_gradients_passes_what_is_right(subject):
    errors = check(subject)
    assert errors and errors.worst < 1e-5 and "x" in errors


def test_check_gradients_names_what_is_wrong_and_changes_nothing():
    errors = check(Slip(2))
    assert not errors and [name for name, error in errors.items() if error > 1e-4] == ["slip1.b"]
    assert check(zerodl.Activate(Activation(np.tanh, lambda x, y: 1 - y)))["x"] > 0.05
    network = Network([4, 6, 3], batch_norm=True)
    before = network.weights.copy()
    assert check(network, X, LABELS)
    np.testing.assert_equal(network.weights.copy(), before)


class Arc(nets.Layer):
    """Its backward pass cannot be derived."""

    def __init__(self, sign):
        self.sign = sign

    def forward(self, x):
        return np.arctan(x)

    def backward(self, dy, x):
        return dy / (1 + self.sign * x * x)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Slip(3), "the layer Slip has a wrong backward: its gradient of b"),
        (Arc(-1), "the layer Arc has a wrong backward: its gradient of x"),
        (Activation(np.tanh, lambda x, y: 1 - y), "is not the derivative of tanh"),
        (Activation(np.arctan, lambda x, y: 1 / (1 + y * y)), "is not the derivative of arctan"),
    ],
)
def test_a_wrong_written_gradient_is_refused_before_training(layer, message):
    network = Network([4, nets.Affine(3), layer])
    with pytest.raises(InputError, match=message):
        preparing.check(Recipe(network.architecture), compiled=False)
    with pytest.raises(InputError, match=message):
        network.fit(X, LABELS, compile=False)
    with pytest.raises(InputError, match=message):
        network.gradient(X, LABELS)


def test_an_operation_that_cannot_be_compiled_trains_uncompiled():
    network = Network([4, nets.Affine(3), Arc(1)])
    losses = network.fit(X, LABELS, compile=False)["train_loss"]
    assert losses[-1] < losses[0]
    with pytest.raises(InputError, match=r"the layer Arc cannot be compiled: it uses np\.arctan"):
        preparing.check(Recipe(network.architecture))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (layer_of(lambda x: x - x.mean(axis=1)), r"\(batch, 4\) and \(batch\).*keepdims"),
        (layer_of(lambda x: x + x[:, :3]), "do not broadcast"),
        (layer_of(lambda x: x.sum(axis=0) / len(x) + x), "the batch's size"),
        (layer_of(lambda x: x / x.shape[0]), "the batch's size"),
        (layer_of(lambda x: x @ x.T @ x), "rows affect each other"),
        (layer_of(lambda x: x - x.max(axis=0)), "only axis=1"),
        (layer_of(lambda x: x - x[0]), "an index other than"),
        (layer_of(lambda x: x[:, 7:]), "none of its 4 columns"),
        (layer_of(lambda x: np.sort(x)), "np.sort"),
        (layer_of(lambda x: np.stack([x, x])), "np.stack"),
        (layer_of(lambda x: x.reshape(-1, 2)), ".reshape"),
        (layer_of(lambda x: x * np.arange(4)), "an array constant"),
        (layer_of(lambda x: x ** np.arange(4)), "an array constant"),
        (layer_of(lambda x: x if x > 0 else -x), "np.where"),
        (layer_of(lambda x: x.sum(axis=1)), r"must return the shape \(batch, width\)"),
        (layer_of(lambda x: None), "not NoneType"),
        (layer_of(lambda x: x + math.nope), "Own raised AttributeError"),
        (layer_of(lambda x, w: x @ w, w=lambda width: nets.weight(3, 2)), r"\(batch, 4\) and \(3, 2\)"),
        (layer_of(lambda x, w: x, w=lambda width: np.zeros(3)), "must return a dict of nets.weight"),
        (nets.Add([], nets.Affine(3)), "4 and 3 wide"),
        (nets.LayerNorm, r"write LayerNorm\(\)"),
        (zerodl.Affine(4, 4), "is not a layer of zerodl.nets"),
    ],
)
def test_what_cannot_be_right_is_named(layer, message):
    with pytest.raises(InputError, match=message):
        Architecture.of(4, [layer, nets.Affine(3)])


def test_no_gradient_makes_a_straight_through_layer():
    rounding = layer_of(lambda x: x + nets.no_gradient(np.floor(x) - x))
    network = Network([4, nets.Affine(3), rounding], loss="mse", dtype=np.float64)
    rounded = np.floor(X @ network.weights["affine1.w"])
    np.testing.assert_allclose(network.predict(X), rounded, atol=1e-12)
    np.testing.assert_allclose(
        network.gradient(X, 0 * rounded)["affine1.w"], 2 * X.T @ rounded / rounded.size, rtol=1e-6
    )


def test_a_net_is_handed_the_keys_that_it_declares_and_must_fit_the_outputs():
    architecture = Architecture.of_net(branching, 4, 3, hidden=[7], activation="gelu", dropout=0.5, bias=None)
    assert architecture.sizes[1] == 7 and not architecture.dropout_rates
    assert architecture.placed["activation1"].spec.activation is activations.gelu
    assert Architecture.of_net("mlp", 4, 3, hidden=(5,), dropout=0.1) == Architecture((4, 5, 3), dropout=0.1)
    with pytest.raises(InputError, match="must be 3 wide"):
        Architecture.of_net(lambda inputs, outputs: [nets.Affine(5)], 4, 3)
    with pytest.raises(InputError, match="only one of them"):
        Network([4, 5, 3], batch_norm=True, layer_norm=True)


@pytest.mark.parametrize("backend", [Backend(), NUMPY], ids=["compiled", "numpy"])
def test_batch_statistics_leave_each_evaluated_row_to_itself(backend):
    recipe, runs, rows = new_problem("batch statistics", runs=1)
    stack = Stack(recipe, runs, rows, backend)
    stack.train(30)
    together = stack.evaluate(rows)[0].sum()
    alone = [stack.evaluate(Rows(rows.x[[at]], rows.labels[[at]]))[0].sum() for at in range(len(rows))]
    assert sum(alone) == pytest.approx(together, rel=1e-6)
    network = Network(recipe.architecture)
    network.weights = {name: values[0] for name, values in stack.weights().items()}
    assert network.loss(rows.x, rows.labels) * len(rows) == pytest.approx(together, rel=1e-5)
    with pytest.raises(InputError, match="at least 2 rows"):
        network.fit(rows.x, rows.labels, batch_size=1)


def test_networks_built_twice_are_equal_unless_their_code_reads_other_values():
    def net(inputs, outputs, *, gain):
        own = layer_of(lambda x: x * gain[0])
        return [
            nets.Affine(5, init=lambda i, o, rng: np.eye(i, o)),
            nets.Activate(lambda x: x * gain[1]),
            own,
            Gated(3),
        ]

    def recipe(*gain):
        return zerodl.setup(Architecture.of_net(net, 4, 3, settings={"gain": gain}))[0]

    assert len({recipe(1, 2), recipe(1, 2)}) == 1
    assert len({recipe(1, 2), recipe(3, 2), recipe(1, 3)}) == 3
    copy = Network(cloudpickle.loads(cloudpickle.dumps(recipe(1, 2))).architecture)
    np.testing.assert_array_equal(copy.predict(X), Network(recipe(1, 2).architecture).predict(X))


@pytest.mark.parametrize("name", ["gelu", "residual", "layer norm", "branching", "batch statistics", "mixed", "huber"])
def test_a_stored_network_predicts_the_same_and_trains_on(name):
    recipe, _, rows = new_problem(name)
    network = Network(recipe.architecture)
    network.fit(rows.x, rows.labels, epochs=1, batch_size=5, compile=False)
    loaded = Network(storing.rebuilt(json.loads(json.dumps(storing.described(network.architecture)))), init="zero")
    loaded.weights = network.weights
    np.testing.assert_array_equal(loaded.predict(rows.x), network.predict(rows.x))
    for ours, theirs in zip(*(own.gradient(rows.x, rows.labels).values() for own in (loaded, network)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_format_1_network_is_rebuilt():
    with np.load(ROOT / "tests/fixtures/format1/sweep/model.npz") as file:
        w = dict(file)
    network = Network(storing.from_format_1(json.loads(w["facts"].item())["network"]), init="zero")
    network.weights = {name: w[name] for name in network.weights}
    x = X[:, :1].repeat(network.architecture.inputs, 1)
    scores = np.maximum(x @ w["affine1.w"] + w["affine1.b"], 0) @ w["affine2.w"] + w["affine2.b"]
    np.testing.assert_allclose(network.predict(x), special.softmax(scores, 1), atol=1e-6)


def test_a_damaged_description_is_refused():
    description = json.loads(json.dumps(storing.described(Architecture.of(4, Gated(3)))))
    description["layers"][0]["parameters"][0]["shape"] = [9, 6]
    with pytest.raises(InputError, match="damaged"):
        storing.rebuilt(description)


def test_lsuv_sees_what_each_matrix_multiplies_in_branches_and_own_layers():
    twice = layer_of(lambda x, u, v: np.tanh(x @ u) @ v, u=square, v=square)
    w = Network([4, nets.Join(twice, [nets.Times(9), nets.Affine(2)]), Dense(3)], init="lsuv", sample=5 * X).weights
    first = 5 * X @ w["own1.u"]
    branches = np.tanh(first) @ w["own1.v"], 45 * X @ w["affine1.w"]
    np.testing.assert_allclose([z.var() for z in (first, *branches, np.hstack(branches) @ w["dense1.w"])], 1, rtol=1e-4)


def test_diagnostics_see_that_a_residual_path_keeps_the_signal():
    rows, findings = zerodl.data.digits(100), {}
    for net in ("mlp", "residual"):
        architecture = Architecture.of_net(net, 25, 3, hidden=(32,) * 30)
        findings[net] = diagnostics.at_start(architecture, zerodl.initializers.xavier, rows, [0])
    assert "signal vanishes" in findings["mlp"].finding and "signal holds" in findings["residual"].finding
    assert len(findings["residual"].activations) == 30


@pytest.mark.parametrize("name", [name for name, (network, _) in CASES.items() if network])
def test_diagnostics_work_on_any_network(name):
    recipe, _, rows = new_problem(name)
    diagnosis = diagnostics.at_start(recipe.architecture, zerodl.initializers.lsuv, rows, [0, 1])
    assert not diagnosis.alarming and min(diagnosis.activations) > 0.05 and 0 < min(diagnosis.gradients) < 10
