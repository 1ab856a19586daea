"""Metrics and their sums over blocks of rows, against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from parity import NUMPY, new_problem
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from zerodl import Architecture, Backend, Budget, InputError, Network, Rows, Run, Stack, setup, train
from zerodl.data.rows import BLOCKS
from zerodl.specs.metrics import METRICS, VAL_RMSE
from zerodl.training.scoring import guessed_sums

BACKENDS = pytest.mark.parametrize("backend", [Backend(), NUMPY], ids=["compiled", "numpy"])


def truths(rows, predicted):
    if rows.task == "classification":
        labels = rows.labels, predicted.argmax(1)
        loss = metrics.log_loss(rows.labels, predicted / predicted.sum(1, keepdims=True), labels=range(3))
        balanced = metrics.recall_score(*labels, labels=np.unique(rows.labels), average="macro")
        return {"loss": loss, "accuracy": metrics.accuracy_score(*labels), "balanced_accuracy": balanced}
    own = rows.labels * rows.scales + 100, predicted * rows.scales + 100
    found = {"rmse": metrics.root_mean_squared_error(*own), "mae": metrics.mean_absolute_error(*own)}
    return found | {"r2": metrics.r2_score(*own), "loss": metrics.mean_squared_error(rows.labels, predicted)}


def folds(rows, count):
    """Held-out rows of unequal number, in uneven blocks. The last set of classes lacks one."""
    rng, sets = np.random.default_rng(0), []
    for size in range(20, 20 + count):
        picks = rng.choice(len(rows), size)
        if size == 19 + count and rows.task == "classification":
            picks = picks[rows.labels[picks] > 0]
        sets.append(replace(rows, x=rows.x[picks], labels=rows.labels[picks], blocks=rng.integers(9, size=len(picks))))
    return sets


@BACKENDS
@pytest.mark.parametrize("name", ["huber", "focal", "label smoothing"])
@pytest.mark.parametrize("count", [1, 16])
def test_held_out_metrics_and_their_sums(name, count, backend):
    recipe, runs, rows = new_problem(name, (4, 5, 3), batch=6, runs=count)
    stack, validation = Stack(recipe, runs, rows, backend), folds(rows, count)
    histories, weights = train(stack, Budget(26, balanced=True), validation, rows), stack.weights()
    for at in {0, count - 1}:
        network, history = Network(recipe.architecture), histories[at]
        network.weights = {key: values[at] for key, values in weights.items()}
        for split, own in (("val", validation[at]), ("test", rows)):
            for measure, truth in truths(own, network.predict(own.x)).items():
                sums = history.sums[f"{split}_{measure}"]
                assert history[f"{split}_{measure}"][-1] == pytest.approx(truth, rel=1e-4), measure
                assert sums[-1].sum() / len(own) == pytest.approx(truth, rel=1e-4), measure
                assert not sums[-1][np.bincount(own.block_of_each, None, BLOCKS) == 0].any()
        assert all(METRICS[key].applies_to(rows.task) for key in history)


def test_the_sums_of_rmse_move_as_the_root_does_when_a_block_is_left_out():
    recipe, runs, rows = new_problem("mse", (4, 5, 3), runs=1, rows=3200)
    stack, kept = Stack(recipe, runs, rows, NUMPY), np.arange(3200) % BLOCKS > 0
    sums, rest = stack.evaluate(rows)[1, 0], stack.evaluate(replace(rows, x=rows.x[kept], labels=rows.labels[kept]))
    assert sums[1:].sum() / 3100 - sums.sum() / 3200 == pytest.approx(
        rest[1].sum() / 3100 - sums.sum() / 3200, rel=0.02
    )


@pytest.mark.parametrize("name", ["mse", "gelu"])
def test_guessing_scores_as_scikit_learns_dummies(name):
    rows = new_problem(name)[2]
    test = folds(rows, 2)[1]
    if rows.task == "regression":
        predict = DummyRegressor().fit(rows.x, rows.labels).predict
    else:
        predict = DummyClassifier().fit(rows.x, rows.labels).predict_proba
    sums = guessed_sums(rows, None, test, 3)
    for measure, truth in truths(test, predict(test.x)).items():
        assert sums[f"test_{measure}"].sum() / len(test) == pytest.approx(truth, rel=1e-4), measure
    assert sums["train_loss"].sum() / len(rows) == pytest.approx(truths(rows, predict(rows.x))["loss"], rel=1e-5)
    assert "val_loss" not in sums


@pytest.mark.parametrize("watch", ["val_balanced_accuracy", "val_rmse", "val_mae", "val_r2"])
def test_the_weights_kept_are_those_of_the_watched_metrics_best_epoch(watch):
    metric = METRICS[watch]
    recipe, runs, rows = new_problem("mse" if metric.applies_to("regression") else "gelu")
    stack, validation = Stack(recipe, runs, rows, NUMPY), replace(rows, x=rows.x[::-1])
    for at, history in enumerate(train(stack, Budget(400, patience=5, keep_best=True, watch=metric), validation)):
        best = min(history[watch]) if metric.lower_is_better else max(history[watch])
        assert history[watch][history.weights_epoch - 1] == best
        assert best in stack.evaluate(validation, balanced=True)[:, at].sum(1) / len(validation)


def test_balanced_accuracy_is_measured_only_when_asked_and_changes_nothing_else():
    case = new_problem("gelu", runs=1)
    (plain,), (asked,) = (train(Stack(*case, NUMPY), Budget(16, balanced=on), case[2]) for on in (False, True))
    assert asked.keys() - plain.keys() == {"val_balanced_accuracy"}
    for name in plain:  # Held-out losses are then summed class by class, which rounds differently.
        np.testing.assert_allclose(asked[name], plain[name], rtol=1e-6 if name == "val_loss" else 0, err_msg=name)
    with pytest.raises(InputError, match="val_rmse is not measured in classification"):
        train(Stack(*case, NUMPY), Budget(1, watch=VAL_RMSE))


def test_divergence_does_not_depend_on_the_scale_of_the_users_loss():
    rows = new_problem("mse")[2]
    architecture = Architecture((9, 3), loss=lambda y, t: 1000 * abs(y - t), task="regression")
    runs = [Run(settings={"lr": lr}) for lr in (1e-5, 1)]
    histories = train(Stack(setup(architecture)[0], runs, rows, NUMPY), Budget(200))
    assert [history.diverged for history in histories] == [False, True]


def test_a_network_learns_two_targets_and_a_flat_one():
    x = np.random.default_rng(0).normal(size=(500, 2))
    targets = np.c_[x[:, 0] * x[:, 1], np.sin(x[:, 0])]
    network = Network([2, 32, 2], loss="mse")
    options = {"optimizer": "adam", "lr": 0.02, "batch_size": 20, "schedule": "cosine", "epochs": 40}
    history = network.fit(x, targets, validation=(x, targets), **options)
    assert history["val_r2"][-1] == pytest.approx(metrics.r2_score(targets, network.predict(x)), abs=1e-5)
    assert history["val_r2"][-1] > 0.98
    line = Network([2, 1], task="regression")
    line.fit(x, 3 * x[:, 0] - 1)
    np.testing.assert_allclose(line.predict([[1, 5]]), [[2]], atol=1e-3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Network([2, 1], loss="mse").fit([[0, 1]], [np.nan]), "row 0 of targets"),
        (lambda: Network([2, 1], loss="mse").fit([[0, 1]], ["a"]), "targets must hold numbers"),
        (lambda: Network([2, 1], loss="mse").fit([[0, 1]], [[1, 2]]), "2 columns, but the network gives 1"),
        (lambda: Network([2, 1], loss="mse").fit([[0, 1]], [1, 2]), "must have 1 rows"),
        (lambda: Network([2, 1], loss="mse").fit([[0, 1]], [1], label_smoothing=0.1), "for classes"),
        (lambda: Network([2, 1], loss="mse").accuracy([[0, 1]], [1]), "no classes"),
        (lambda: Network([2, 1], loss=lambda y, t: y - t), "say what the loss"),
        (lambda: Network([2, 1], loss="cross_entropy", task="regression"), "use mse or huber"),
        (lambda: Network([2, 1], loss="hinge"), "hinge is unknown"),
        (lambda: Rows.of_targets([[0]], [1], scales=0), "above 0"),
        (lambda: Stack(*new_problem("mse")[:2], new_problem("gelu")[2], NUMPY), "rows are for classification"),
    ],
)
def test_bad_regression_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()
