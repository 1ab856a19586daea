"""Schedules, label treatments and rates by kind: which runs share a stack, and what each number does."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from conftest import ROOT
from own_pieces import waves
from parity import NUMPY, outcome, problem

from zerodl import (
    Architecture,
    Backend,
    InputError,
    Network,
    Recipe,
    Rows,
    Run,
    Stack,
    data,
    losses,
    nets,
    schedules,
    setup,
)
from zerodl.layers.counting import SPAN
from zerodl.specs.settings import defaults, settings_for

ROWS = problem([4, 5, 3], 1)[2]


def test_config_groups_match_the_library():
    for group, module in (("schedule", schedules), ("loss", losses), ("net", nets)):
        files = {path.stem: yaml.safe_load(path.read_text()) for path in (ROOT / "conf" / group).iterdir()}
        for name, function in module.BUILT_IN.items():
            if group == "net":  # Its file has only some of its parameters.
                own = {key: value for key, value in defaults(function).items() if key in files[name]}
                settings = {key: list(value) if isinstance(value, tuple) else value for key, value in own.items()}
            else:
                settings = settings_for(group, function, {})
            assert files.pop(name) == {"_target_": f"{module.__name__}.{name}", **settings}
        assert set(files) <= {"linear"}


def everything(number, **more):
    options = dict.fromkeys(("weight_decay", "warmup", "clip_norm", "label_smoothing", "label_noise"), number)
    options |= {"rates": {"bias": number}, "schedule": "cosine", "schedule_settings": {"final": number}}
    return setup(Architecture((4, 5, 5, 3), dropout=number), batch_size=4, class_weight="balanced", **options, **more)


@pytest.mark.parametrize("backend", [Backend(), NUMPY], ids=["compiled", "numpy"])
def test_runs_that_differ_in_numbers_share_a_stack_and_keep_their_own(backend):
    recipes, runs = zip(*map(everything, (0.1, 0.3, 0.6)), strict=True)
    assert len(set(recipes)) == 1
    together = outcome((recipes[0], runs, ROWS), backend, 20)["affine1.w"]
    for run, weights in zip(runs, together, strict=True):
        np.testing.assert_array_equal(outcome((recipes[0], [run], ROWS), backend, 20)["affine1.w"][0], weights)
    assert not np.allclose(together[0], together[1])


def test_a_dropout_rate_on_the_run_trains_as_one_in_the_architecture():
    architecture = Architecture((4, 5, 5, 3), dropout=0.2)
    recipe, run = setup(architecture)
    ours, expected = (outcome((*own, ROWS), NUMPY, 9) for own in ((recipe, [run]), (Recipe(architecture), [Run()])))
    np.testing.assert_equal(ours, expected)


def test_numbers_that_do_nothing_keep_the_plain_recipe():
    architecture = Architecture((4, 5, 3), dropout=0)
    recipe, _ = setup(architecture, label_smoothing=0, label_noise=0, warmup=0, weight_decay=0, rates={})
    assert recipe == Recipe(Architecture((4, 5, 3)))


def test_label_noise_redraws_its_share_once_for_each_seed():
    """With a row's own feature, and a rate that learns it in one step, a network shows each row's training label."""
    count = 400
    rows, weights = Rows(np.eye(count), np.zeros(count)), {"affine1.w": np.zeros((count, 4))}
    options = {"sampling": "shuffle", "settings": {"lr": 50}, "weights": weights, "label_noise": 0.5}
    recipe, run = setup(Architecture((count, 4), bias=False), **options)
    stack = Stack(recipe, [run, replace(run, seed=1), replace(run, label_noise=1), replace(run, label_noise=0)], rows)
    stack.train(count)
    first, second, every, none = stack.weights()["affine1.w"].argmax(2)
    assert (stack.train(count)[1] == 1).all()  # The second epoch sees the same labels.
    assert not none.any() and (first != second).mean() > 0.4
    np.testing.assert_allclose(np.bincount(every), 100, atol=30)
    np.testing.assert_allclose(np.bincount(first), [250, 50, 50, 50], atol=20)
    np.testing.assert_array_equal(
        stack.evaluate(rows)[1].sum(1), [(own == 0).sum() for own in (first, second, every, none)]
    )


def test_class_weights_balance_each_runs_own_rows():
    """A network of biases alone learns the classes' shares, which the weights make equal."""
    sets = [Rows(np.zeros((100, 1)), np.arange(100) < rare) for rare in (10, 70)]
    recipe, run = setup(Architecture((1, 2)), batch_size=100, sampling="shuffle", class_weight="balanced")
    run = replace(run, settings={"lr": 1}, weights={"affine1.b": [1, 0]})
    stack = Stack(recipe, [run, run, replace(run, class_weight=None)], [*sets, sets[0]], NUMPY)
    stack.train(200)
    np.testing.assert_allclose(np.diff(stack.weights()["affine1.b"]).ravel(), [0, 0, np.log(1 / 9)], atol=1e-4)


@pytest.mark.parametrize("backend", [Backend(), NUMPY], ids=["compiled", "numpy"])
def test_the_step_counter_goes_on_past_two_to_the_24(backend):
    recipe = Recipe(
        Architecture((1, 2), bias=False), lambda w, g, *, step, lr=1: step + lr + 0 * w, schedule=lambda t: t
    )
    stack = Stack(recipe, [Run(settings={"lr": 2**25})], Rows([[0]], [0]), backend)
    stack.plan(2**25)
    for counter in (stack.recorded.optimizer.counter, stack.recorded.pace.counter):
        stack.engine.write(counter.low, SPAN - 10)
    stack.train(1010)
    np.testing.assert_allclose(stack.weights()["affine1.w"], 2 * (SPAN + 1000), atol=4, rtol=0)


def test_adams_count_moves_on_past_two_to_the_24():
    stack = Stack(Recipe(Architecture((4, 3)), "adam"), [Run()], ROWS, NUMPY)
    step, stack.steps_done = stack.recorded.optimizer.settings["step"], 2 * SPAN - 3
    stack.engine.write(step, SPAN)
    stack.train(5)
    assert stack.engine.read(step) == 2 * SPAN


def test_the_recipe_for_tables_can_be_written_with_public_pieces():
    class Scale(nets.Layer):
        def parameters(self, width):
            return {"s": nets.scale(width)}

        def forward(self, x, s):
            return x * s

    class Linear(nets.Layer):
        def __init__(self, units, start):
            self.units, self.start = units, start

        def parameters(self, width):
            return {"w": nets.weight(width, self.units, self.start), "b": nets.bias(self.units, self.start)}

        def forward(self, x, w, b):
            return x @ w / np.sqrt(x.shape[1]) + b

    rows, test = data.digits(300), data.digits(300, seed=1)
    network = Network([25, Scale(), *[Linear(32, "normal"), "selu"] * 2, Linear(3, 0)])
    assert network.weights["linear1.b"].std() > 0.7 and not network.weights["linear3.w"].any()
    options = {"schedule": waves, "rates": {"scale": 6, "bias": 0.1}, "label_smoothing": 0.1, "sampling": "shuffle"}
    network.fit(rows.x, rows.labels, optimizer="adam", lr=0.04, beta2=0.95, batch_size=64, epochs=30, **options)
    assert network.accuracy(test.x, test.labels) > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "sine"}, "sine is unknown"),
        ({"schedule": "step", "schedule_settings": {"size": 2}}, "no setting size"),
        ({"schedule": lambda t: 1 if t < 0.5 else 0}, "np.where"),
        ({"warmup": 100}, "below 1"),
        ({"clip_norm": 0}, "above 0"),
        ({"class_weight": "equal"}, "must be balanced"),
        ({"label_noise": 1.5}, "from 0 to 1"),
        ({"rates": {"biases": 2}}, "the kinds weight, bias and scale"),
        ({"rates": 2}, "must map kinds"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Network([4, 3]).fit(ROWS.x, ROWS.labels, **options)


def test_a_number_with_no_place_and_a_schedule_with_no_length_are_refused():
    with pytest.raises(InputError, match="needs a recipe with smooths=True"):
        Stack(Recipe(Architecture((4, 3))), [Run(label_smoothing=0.1)], ROWS, NUMPY)
    with pytest.raises(InputError, match=r"plan\(steps\)"):
        Stack(Recipe(Architecture((4, 3)), schedule="cosine"), [Run()], ROWS, NUMPY).train(1)
