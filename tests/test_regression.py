"""Numbers as targets, from the file to the prediction."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import public_data
from sklearn.datasets import load_diabetes
from tables import write

import zerodl
from zerodl import InputError, data

RNG = np.random.default_rng(0)
HOUSES = pd.DataFrame({"area": RNG.uniform(40, 200, 300).round(1), "town": RNG.choice(["Oslo", "Rome"], 300)})
NOISE = 5000
NEW = pd.DataFrame({"town": ["Oslo", "Rome", "Rome"], "area": [60.0, 100, 180]})
LINEAR = {"hidden": (), "optimizer": "adam", "lr": 0.02, "mode": "minibatch", "batch_size": 32, "epochs": 40}
LINEAR_WORDS = ["hidden=[]", "optimizer=adam", "lr=0.02", "mode=minibatch", "batch_size=32", "epochs=40"]


def true_price(houses):
    return 1e6 + 2000 * houses.area + 50_000 * (houses.town == "Oslo")


HOUSES["price"] = (true_price(HOUSES) + RNG.normal(0, NOISE, 300)).round()


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_errors_guessing_and_predictions_are_in_the_targets_own_units():
    result = zerodl.sweep(data=HOUSES, label="price", **(LINEAR | {"lr": [1e-5, 0.02]}))
    ranking = result.ranking
    assert "regression" in result.summary and "validation RMSE" in result.answer
    assert list(ranking.lr) == [0.02, 1e-5] and list(ranking.verdict) == ["best", "worse"]
    assert ranking.score[0] == pytest.approx(NOISE, rel=0.15)
    assert ranking.guessing[0] == pytest.approx(HOUSES.price.std(), rel=0.05)
    np.testing.assert_allclose(result.model.predict(NEW), true_price(NEW), atol=NOISE)
    with pytest.raises(InputError, match="no probabilities"):
        result.model.predict_proba(NEW)


def test_test_metrics_are_those_of_the_saved_models_predictions():
    train, test = HOUSES[:200], HOUSES[200:]
    result = zerodl.sweep(data=train, test_data=test, label="price", seeds=1, folds=1, keep="last", **LINEAR)
    run, errors = result.runs.iloc[0], result.model.predict(test.drop(columns="price")) - test.price
    assert run.test_rmse == pytest.approx((errors**2).mean() ** 0.5, rel=1e-3)
    assert run.test_mae == pytest.approx(errors.abs().mean(), rel=1e-3)
    assert run.test_r2 == pytest.approx(1 - (errors**2).mean() / test.price.var(ddof=0), abs=1e-5)


def test_a_file_with_currency_and_gaps_in_its_target_gets_a_report_and_predictions(cli):
    spelled = HOUSES.assign(price=HOUSES.price.map("${:,.2f}".format).mask(HOUSES.index % 50 == 0))
    printed = cli("run", f"data={write('.', spelled)}", "label=price", "loss=mse,huber", *LINEAR_WORDS, "name=homes")
    page = Path("results/homes/report.html").read_text("utf-8")
    assert "regression" in printed and "validation RMSE" in page and "training accuracy" not in page
    assert "validation R²" in cli("report", "results/homes", "--metric", "val_r2")
    cli("predict", "results/homes", write(".", NEW, "new.csv"), "--copy", "town", "-o", "out.csv")
    found = pd.read_csv("out.csv")
    assert list(found) == ["town", "prediction"]
    np.testing.assert_allclose(found.prediction, true_price(NEW), atol=NOISE)


def test_several_targets_keep_their_own_scales(cli, no_figures):
    both = HOUSES.assign(share=HOUSES.area / 1000)
    cli("run", f"data={write('.', both)}", "label=[price,share]", *LINEAR_WORDS, "name=both")
    cli("predict", "results/both", write(".", NEW, "new.csv"), "-o", "out.csv")
    found = pd.read_csv("out.csv")
    assert list(found) == ["prediction(price)", "prediction(share)"]
    np.testing.assert_allclose(found, np.c_[true_price(NEW), NEW.area / 1000], rtol=0.01)

    x = RNG.normal(size=(200, 2))
    result = zerodl.sweep(data=(x, x * [1000, 0.001]), seeds=2, **(LINEAR | {"epochs": 100}))
    assert "validation R²" in result.answer
    np.testing.assert_allclose(result.model.predict([[1, -1]]), [[1000, -0.001]], rtol=0.02)


def test_a_target_of_pure_noise_is_said_to_be_unlearned():
    result = zerodl.sweep(data=(RNG.normal(size=(200, 5)), RNG.normal(50, 10, 200)), hidden=[8, 32], metric="val_r2")
    assert "Nothing has learned" in result.answer and result.ranking.score.max() < 0.05


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"label": "town", "task": "regression"}, "town"),
        ({"label": "town", "metric": "val_rmse"}, "val_rmse"),
        ({"label": "price", "loss": "cross_entropy"}, "cross_entropy is for classes"),
        ({"label": "price", "metric": "val_accuracy"}, "val_accuracy"),
        ({"label": "price", "label_smoothing": 0.1}, "label_smoothing"),
        ({"label": "price", "task": "regression", "data": HOUSES.assign(price=3)}, "nothing to learn"),
    ],
)
def test_what_does_not_fit_the_task_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        zerodl.sweep(**({"data": HOUSES} | keys))


def test_scikit_learns_diabetes_is_a_regression_although_its_targets_are_whole():
    assert not data.load(load_diabetes(return_X_y=True)).classes


@pytest.mark.parametrize(
    ("name", "values", "is_regression"),
    [
        ("y", RNG.normal(size=600), True),
        ("y", RNG.poisson(30, 600), True),
        ("age", RNG.integers(20, 35, 600), True),
        ("y", RNG.integers(0, 100_000, 600), True),
        ("y", RNG.integers(0, 26, 600), False),
        ("y", RNG.integers(3, 9, 600), False),
        ("label", RNG.integers(0, 100, 600), False),
        ("y", RNG.choice([1.1, 1.2, 2.1], 600), False),
        ("y", RNG.integers(18, 91, 600), True),
        ("y", RNG.integers(0, 480, 600), True),
        ("y", RNG.integers(ord("A"), ord("Z") + 1, 600), False),
        ("y", RNG.integers(0, 100, 600), False),
    ],
)
def test_the_task_goes_by_the_labels_values_and_name(name, values, is_regression):
    table = pd.DataFrame(RNG.normal(size=(600, 2)), columns=["a", "b"]).assign(**{name: values})
    assert (not data.load(table, label=name).classes) == is_regression
    assert not data.load(table, label=name, task="regression").classes


def test_the_task_is_right_on_every_public_table():
    folder = public_data("tables")
    for table in pd.read_csv(folder / "peers.csv").itertuples():
        found = data.load(folder / f"{table.table}.csv", test_data=folder / f"{table.table}.test.csv")
        assert ("classification" if found.classes else "regression") == table.task, table.table
