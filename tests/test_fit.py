"""`zerodl fit`, and its public pieces: adapted keys, baselines, averaged models and the saved model's score."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import public_data
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from tables import write

import zerodl
from zerodl import data
from zerodl.backends.ops import Immediate
from zerodl.lab import table_recipe
from zerodl.lab.assessment import measures
from zerodl.lab.execution.datasets import Outline
from zerodl.networks import compiled, saved
from zerodl.specs.config import Config

QUICK = {"mode": "minibatch", "batch_size": 32, "optimizer": "adam", "lr": 0.02, "hidden": 8, "compile": False}
QUICK |= {"workers": 1}


def patients(rows, seed=0, offset=0.0):
    """Only dose and ward matter. Also gives each row's true chance of being ill."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)).round(4), columns=["noise", "dose", "more noise"])
    frame["ward"] = rng.choice(["east", "west", "north"], rows)
    chance = 1 / (1 + np.exp(offset - 3 * frame.dose - 2 * (frame.ward == "east")))
    return frame.assign(label=np.where(rng.random(rows) < chance, "ill", "well")), chance.to_numpy()


def test_the_command_from_a_table_to_predictions(cli, tmp_path):
    (train, _), (new, chance) = patients(400), patients(2000, 1)
    printed = cli("fit", write(tmp_path, train, "my ward.csv"), "workers=1")
    ranking = pd.read_csv("results/my_ward/ranking.csv", index_col="model")
    assert sorted(ranking.index) == ["boosting", "linear", "network"] and ranking.verdict.notna().all()
    page = Path("results/my_ward/report.html").read_text("utf-8")
    for text in (printed, page):
        assert "400 rows" in text and "out of fold" in text and "zerodl predict results/my_ward " in text

    cli("predict", "results/my_ward", write(tmp_path, new, "new.csv"), "-o", "out.csv")
    predicted = pd.read_csv("out.csv")
    assert abs(predicted["p(ill)"] - chance).mean() < 0.07
    score = zerodl.load("results/my_ward").score
    assert score.classes.accuracy.low < (predicted.prediction == new.label).mean() < score.classes.accuracy.high
    assert [own.column for own in score.columns] in (["dose"], ["dose", "ward"])

    Path("my ward.csv").rename("moved.csv")
    cli("report", "results/my_ward")
    assert Path("results/my_ward/report.html").read_text("utf-8") == page
    Path("moved.csv").rename("my ward.csv")
    Path("mine/experiment").mkdir(parents=True)
    Path("results/my_ward/config.yaml").rename("mine/experiment/again.yaml")
    assert "5 reused, 0 to train" in cli("run", "--config-dir", "mine", "experiment=again")


def test_a_winning_baseline_is_named_and_a_plain_run_points_to_fit(cli, tmp_path, no_figures):
    path = write(tmp_path, patients(300)[0])
    printed = cli("run", f"data={path.name}", "ignore=noise", "baselines=true", "init=zero", "seeds=5", "compile=false")
    assert "The linear model beats the saved network" in printed
    assert "zerodl fit rows.csv 'ignore=[noise]'" in printed
    assert "zerodl fit" not in cli("run", "seeds=1", "steps=1", "compile=false")
    assert "the table comes first" in cli("fit", "label=price", status=2)


@pytest.mark.parametrize("cells", [1, 1 << 18], ids=["side by side", "in turn"])
def test_baselines_are_scikit_learns_on_the_networks_folds(cells, monkeypatch):
    monkeypatch.setattr("zerodl.lab.execution.baselines.CELLS_WORTH_THREADS", cells)
    frame = patients(200)[0]
    keys = QUICK | {"compile": True, "workers": 2}
    result = zerodl.sweep(data=frame, baselines=True, init=["he", "zero"], folds=3, seeds=3, epochs=1, **keys)
    assert len(result.ranking) == 4 and result.model.about["config"]["init"] == "he"
    linear, source = result.runs[result.runs.model == "linear"], data.read(frame)
    assert linear.fold.tolist() == [0, 1, 2] and linear.init.isna().all()
    for run in linear.itertuples():
        fold = data.prepare_fold(source, 3, run.seed)
        model, rows = LogisticRegression().fit(fold.train.x, fold.train.labels), fold.validation
        assert run.val_loss == pytest.approx(metrics.log_loss(rows.labels, model.predict_proba(rows.x)), rel=1e-4)
        assert run.test_accuracy == pytest.approx(model.score(fold.test.x, fold.test.labels))


def test_baselines_stand_under_each_condition_and_beside_a_search():
    frame = patients(60)[0]
    keys = {"epochs": [1, 2], "compare": "init", "init": ["he", "zero"], "dropout": [0, 0.2], "tune": "dropout"}
    result = zerodl.sweep(data=frame, baselines=True, folds=2, seeds="auto", max_seeds=2, **QUICK | keys)
    models = result.ranking.groupby("epochs").model.agg(sorted).tolist()
    assert models == [["boosting", "linear", "network", "network"]] * 2


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_an_average_is_the_mean_of_its_runs_and_is_scored_as_it_predicts(tmp_path, no_figures):
    (train, _), (test, _) = patients(150), patients(300, 1)
    train, test = (own.drop(columns="label").assign(cost=100 + 5 * own.dose + own.noise**2) for own in (train, test))
    keys = {"data": train, "test_data": test, "label": "cost", "seeds": 3, "out": str(tmp_path), **QUICK}
    result = zerodl.sweep(save_model="average", name="one", **keys)
    zerodl.sweep(save_model="all", name="each", **keys)
    each = [zerodl.load_model(path).predict(test) for path in (tmp_path / "each/models").iterdir()]
    predicted = zerodl.load(tmp_path / "one").model.predict(test)
    assert len(each) == 3 and np.std(each, axis=0).mean() > 0.1
    np.testing.assert_allclose(predicted, np.mean(each, axis=0), rtol=1e-6)

    (target,) = result.score.targets
    assert (result.score.split, result.score.rows) == ("TEST", 300)
    assert target.rmse.value == pytest.approx(metrics.root_mean_squared_error(test.cost, predicted), rel=1e-4)
    assert target.mae.value == pytest.approx(metrics.mean_absolute_error(test.cost, predicted), rel=1e-4)
    assert target.r2.value == pytest.approx(metrics.r2_score(test.cost, predicted), rel=1e-4)
    assert target.rmse.guessing == pytest.approx(np.sqrt(np.mean((test.cost - train.cost.mean()) ** 2)), rel=0.01)


def test_a_model_that_never_predicts_the_rare_class_says_so(cli, tmp_path):
    frame = patients(500)[0].assign(label=["<b>rare"] * 15 + ["usual"] * 485)
    printed = cli("run", f"data={write(tmp_path, frame)}", "init=zero", "seeds=1", "mode=minibatch", "name=rare")
    assert "accuracy is 97%" in printed and "guessing gives 97%" in printed and "never predicts <b>rare" in printed
    assert "class_weight=balanced finds more" in printed
    page = Path("results/rare/report.html").read_text("utf-8")
    assert "never predicts &lt;b&gt;rare" in page and "<b>rare" not in page
    assert zerodl.load("results/rare").score.classes.tallies == [("<b>rare", 3, 0, 0), ("usual", 97, 100, 97)]
    weighed = cli("run", f"data={write(tmp_path, frame)}", "class_weight=balanced", "seeds=1", "mode=minibatch")
    assert "Its balanced accuracy is" in weighed and "finds more" not in weighed


def test_rows_do_not_score_the_epoch_that_they_chose():
    """On random labels, each fold's own best epoch looks far better than chance."""
    found, flattered = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(100, 10)), rng.permutation(100) % 2
        keys = {"metric": "val_accuracy", "save_model": "average", "test_share": 0, "epochs": 20, "lr": 0.1}
        result = zerodl.sweep(data=rows, seeds=5, **QUICK | keys)
        found.append(result.score.classes.accuracy.value)
        flattered.append(result.curves.groupby("seed").val_accuracy.max().mean())
    assert result.score.rows == 100 and np.mean(found) < 0.54 and np.mean(flattered) > 0.58


def test_a_fold_that_is_one_group_is_scored_at_its_last_epoch():
    frame = patients(300)[0].assign(site=np.arange(300) % 3)
    keys = {"group": "site", "folds": 3, "seeds": 3, "save_model": "average", "test_share": 0, "lr": 0.005}
    result = zerodl.sweep(data=frame, **QUICK | keys)
    last = result.curves.query("epoch == 10").val_accuracy.mean()
    assert result.score.classes.accuracy.value == pytest.approx(last)


def test_smoothing_is_taken_out_of_the_probabilities():
    (train, _), (new, chance) = patients(3000, offset=5), patients(2000, 1, offset=5)
    model = zerodl.sweep(data=train, label_smoothing=0.2, seeds=1, schedule="cosine", **QUICK).model
    calibrated = model.predict_proba(new)[:, 0]
    raw = model.network.predict(model.encoder.encode(data.read(new).train, np.arange(2000)))[:, 0]
    assert abs(raw - chance).mean() > 0.08 and abs(calibrated - chance).mean() < 0.03
    assert ((raw > 0.5) == (calibrated > 0.5)).all()


def test_class_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    labels = (rng.random(500) < 0.2).astype(int)
    second = (0.3 * labels + 0.7 * rng.random(500)).round(1)
    score = measures.of_classes(["a", "b"], np.column_stack([1 - second, second]), labels, np.arange(500), guess=0)
    predicted = second > 0.5
    assert [cell.rows for cell in score.confusion] == metrics.confusion_matrix(labels, predicted).ravel().tolist()
    assert score.auc.value == pytest.approx(metrics.roc_auc_score(labels, second))
    assert score.balanced_accuracy.value == pytest.approx(metrics.balanced_accuracy_score(labels, predicted))
    wilson = stats.binomtest(int((predicted == labels).sum()), 500).proportion_ci(method="wilson")
    assert score.accuracy[1:3] == pytest.approx(wilson, abs=5e-4)


@pytest.mark.parametrize("copies", [1, 5])
def test_intervals_hold_the_truth_even_where_rows_are_copies(copies):
    rng, units, held = np.random.default_rng(0), np.arange(150).repeat(copies), []
    for _ in range(300):
        labels, noise, truth = rng.integers(2, size=150), rng.normal(size=150), rng.normal(0, 2, 150)
        second = stats.norm.cdf(labels - 0.5 + noise)[units]
        classes = measures.of_classes(["a", "b"], np.column_stack([1 - second, second]), labels[units], units, 0)
        target = measures.of_target("y", (truth + noise)[units], truth[units], units, 0)
        truths = stats.norm.cdf(0.5), stats.norm.cdf(0.5**0.5), 1, (2 / np.pi) ** 0.5, 0.75
        scores = classes.accuracy, classes.auc, target.rmse, target.mae, target.r2
        held.append([own.low < value < own.high for own, value in zip(scores, truths, strict=True)])
    assert np.mean(held, axis=0) == pytest.approx([0.95] * 5, abs=0.035)


def test_the_columns_that_matter_are_found_among_many():
    x = np.random.default_rng(0).normal(size=(1500, 80))
    result = zerodl.sweep(data=(x, 2 * x[:, 70] + x[:, 33]), seeds=1, **QUICK | {"hidden": ()})
    assert [own.column for own in result.score.columns[:2]] == ["70", "33"]


def test_the_callers_keys_outrank_the_recipe():
    frame = patients(100)[0]
    result = zerodl.sweep(experiment="fit", data=frame, baselines=False, folds=3, steps=4, hidden=5, compile=False)
    assert result.runs.steps.tolist() == [4] * 3 and result.model.about["config"]["hidden"] == (5,)


def test_effort_grows_far_slower_than_the_rows():
    def work(rows, features=20):
        keys = table_recipe.keys_for(Outline("classification", rows, features, 2, 0.5, rows), Config())
        return rows * keys["epochs"] * (1 + keys["net.waves"])

    assert work(1_000_000) < 30 * work(2000) and work(2000, features=1000) < work(2000)


def test_weights_for_each_class():
    frame = patients(300)[0]
    for weights, favoured in (((50, 1), "ill"), ((1, 50), "well")):
        model = zerodl.sweep(data=frame, class_weight=weights, keep="last", seeds=1, epochs=3, **QUICK).model
        assert (model.predict(frame) == favoured).mean() > 0.75
    with pytest.raises(zerodl.InputError, match="3 numbers, but there are 2 classes"):
        zerodl.sweep(data=frame, class_weight=(1, 2, 3), **QUICK)


@pytest.mark.parametrize("name", ["vowel", "airfoil"])
def test_the_recipe_beats_the_recorded_boosting(name):
    folder = public_data("tables")
    peers = pd.read_csv(folder / "peers.csv", index_col="table").loc[name]
    files = {"data": str(folder / f"{name}.csv"), "test_data": str(folder / f"{name}.test.csv")}
    score = zerodl.sweep(experiment="fit", baselines=False, task=peers.task, workers=1, **files).score
    error = 1 - score.classes.accuracy.value if score.classes else (1 - score.targets[0].r2.value) ** 0.5
    assert error < 0.8 * peers.boosting


def towns(rows, count=60):
    """The town alone decides, and a third of the towns are ill."""
    rng = np.random.default_rng(0)
    numbers = rng.integers(count, size=rows)
    frame = pd.DataFrame({"noise": rng.normal(size=rows), "town": [f"town {number}" for number in numbers]})
    return frame.assign(label=np.where(numbers % 3 == 0, "ill", "well"))


@pytest.mark.parametrize("rows, count", [(1500, 60), (6000, 300)])
def test_baselines_learn_a_column_of_many_categories(rows, count):
    result = zerodl.sweep(data=towns(rows, count), baselines=True, metric="val_accuracy", seeds=2, epochs=1, **QUICK)
    scores = result.ranking.set_index("model").score
    assert scores["linear"] > 0.97 and scores["boosting"] > 0.93  # Boosting lumps the rarest of 300 together.


@pytest.mark.filterwarnings("ignore:column town alone")
def test_many_rows_are_predicted_in_pieces_by_compiled_code_as_few_are_by_numpy(monkeypatch):
    frame = towns(1000)
    estimator = zerodl.Classifier(epochs=3).fit(frame[["noise", "town"]], frame.label)
    by_numpy = estimator.predict_proba(frame[["noise", "town"]])
    monkeypatch.setattr(compiled, "WORTH_LOADING", 0)
    monkeypatch.setattr(saved, "ENCODED_AT_ONCE", 20_000)
    monkeypatch.setattr(Immediate, "matmul", None)
    np.testing.assert_allclose(estimator.predict_proba(frame[["noise", "town"]]), by_numpy, atol=1e-5)


def test_a_layer_that_no_kernel_can_do_is_predicted_by_numpy(monkeypatch):
    class Bend(zerodl.nets.Layer):
        def forward(self, x):
            return np.arctan(x)

        def backward(self, dy, x):
            return dy / (1 + x * x)

    def net(inputs, outputs):
        return [zerodl.nets.Affine(4), Bend(), zerodl.nets.Affine(outputs)]

    frame = patients(100)[0]
    model = zerodl.sweep(data=frame, net=net, compile=False, seeds=1, epochs=1, workers=1).model
    few = model.predict_proba(frame)
    monkeypatch.setattr(compiled, "WORTH_LOADING", 0)
    np.testing.assert_array_equal(model.predict_proba(frame), few)
