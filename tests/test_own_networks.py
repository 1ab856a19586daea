"""Networks, losses, schedules and training options as axes of a sweep."""

import numpy as np
import pandas as pd
import pytest
from conftest import finish, start

import zerodl
from zerodl import InputError, nets

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
SAME_SIGN = X[:, 0] * X[:, 1] > 0
ADAM = {"optimizer": "adam", "lr": 0.02, "mode": "minibatch", "batch_size": 32}
SHORT = {"steps": 200, "train_rows": 200, "seeds": 2, "workers": 1}


class Product(nets.Layer):
    def parameters(self, width):
        return {"w": nets.weight(width, width)}

    def forward(self, x, w):
        return x * (x @ w)


def quadratic(inputs, outputs):
    return [nets.Join([], [Product()]), nets.Affine(outputs)]


def linear(inputs, outputs):
    return [nets.Affine(outputs)]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_own_network_wins_where_it_must_and_predicts_without_its_code(tmp_path):
    result = zerodl.sweep(data=(X, SAME_SIGN), net=[linear, quadratic], epochs=30, out="results", name="own", **ADAM)
    assert list(result.ranking.net) == ["quadratic", "linear"] and list(result.ranking.verdict) == ["best", "worse"]
    assert "At initialization" in (tmp_path / "results/own/report.html").read_text("utf-8")
    (tmp_path / "new.csv").write_text("1,1\n1,-1\n-1,-1\n")
    finish(start("results/own", "new.csv", "-o", "out.csv", cwd=tmp_path, module="experiments.predict"))
    assert list(pd.read_csv("out.csv").prediction) == [True, False, True]


def test_a_wrong_slope_is_refused_and_not_ranked():
    wrong = zerodl.Activation(lambda x: np.tanh(x), lambda x, y: 1 - y)
    with pytest.raises(InputError, match="slope"):
        zerodl.sweep(activation=["relu", wrong], **SHORT)


def test_an_own_loss_and_schedule_that_say_the_same_train_the_same():
    def surprise(scores, targets):
        return -(targets * zerodl.losses.log_softmax(scores)).sum(axis=1)

    def falling(progress):
        return 1 - progress

    result = zerodl.sweep(loss=["cross_entropy", surprise], schedule=["constant", "linear", falling], **SHORT)
    assert "validation accuracy" in result.answer
    losses = result.runs.groupby(["loss", "schedule"]).val_loss.mean()
    np.testing.assert_allclose(losses["surprise"], losses["cross_entropy"], rtol=1e-3)
    assert losses["surprise", "falling"] == pytest.approx(losses["surprise", "linear"], rel=1e-3)
    assert losses["surprise", "constant"] < 0.95 * losses["surprise", "linear"]


@pytest.mark.parametrize("name", ["dropout", "warmup", "clip_norm", "label_smoothing", "label_noise", "bias_rate"])
def test_runs_that_differ_in_a_number_share_a_stack_and_keep_their_own_results(name):
    together = zerodl.sweep(**{name: [0.1, 0.5]}, **SHORT).runs
    alone = zerodl.sweep(**{name: 0.5}, **SHORT).runs
    assert list(together.stack_size) == [4] * 4 and together.val_loss.nunique() == 4
    assert list(together.val_loss[together[name] == 0.5]) == list(alone.val_loss)


def test_class_weights_win_on_balanced_accuracy_and_lose_on_accuracy():
    """The best balanced accuracy is Φ(0.75) = 0.773, at the border halfway between the two means."""
    rare = RNG.random(4000) < 0.06
    keys = {"data": (RNG.normal(size=(4000, 1)) + 1.5 * rare[:, None], rare), "hidden": (), **ADAM}
    balanced = zerodl.sweep(class_weight=[None, "balanced"], metric="val_balanced_accuracy", **keys).ranking
    assert balanced.class_weight[0] == "balanced" and list(balanced.verdict) == ["best", "worse"]
    assert balanced.score[0] == pytest.approx(0.773, abs=0.04) and balanced.guessing[0] == pytest.approx(0.5)
    plain = zerodl.sweep(class_weight=[None, "balanced"], metric="val_accuracy", **keys).ranking
    assert plain.class_weight[1] == "balanced" and plain.verdict[1] == "worse"


def test_a_residual_path_rescues_a_deep_network():
    result = zerodl.sweep(experiment="residual", depth=100, lr=0.05, epochs=1, seeds=5)
    assert list(result.ranking.net) == ["residual", "mlp"] and result.ranking.score[0] < 0.2
