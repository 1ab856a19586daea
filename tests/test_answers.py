"""Folds, kept epochs, added seeds and findings, through the real engine.

The simulations are the quick, seeded part of `python -m benchmarks.verdicts`.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import public_data

import zerodl
from benchmarks import verdicts
from benchmarks.sources import noise, teacher
from zerodl import InputError

pytestmark = pytest.mark.usefixtures("no_figures")
TABLE = teacher(np.random.default_rng(0), 300)
RANDOM = noise(np.random.default_rng(0), 200)
OVERFIT = {"data": TABLE, "hidden": 64, "optimizer": "adam", "lr": 0.003, "epochs": 40}
METRICS = ["train_loss", "train_accuracy", "val_loss", "val_accuracy", "test_loss", "test_accuracy"]


def test_folds_are_the_default_on_a_users_small_data_alone():
    assert list(zerodl.sweep(data=TABLE, epochs=1, seed=3, seeds=7).runs.fold) == [3, 4, 0, 1, 2, 3, 4]
    assert list(zerodl.sweep(data=TABLE, epochs=1, folds=3, seeds=4).runs.fold) == [0, 1, 2, 0]
    large = teacher(np.random.default_rng(0), 20_000)
    for keys in ({"data": TABLE, "validation": 0.2}, {"data": TABLE, "folds": 1}, {"data": large}, {}):
        assert "fold" not in zerodl.sweep(steps=1, seeds=2, **keys).runs
    with pytest.raises(InputError, match="validation applies to none"):
        zerodl.sweep(data=TABLE, folds=3, validation=0.2)


def test_a_run_on_a_fold_has_the_same_bits_alone_and_beside_other_folds():
    keys = {"data": teacher(np.random.default_rng(1), 203), "epochs": 3, "sampling": "shuffle"}
    together = zerodl.sweep(lr=[0.01, 0.02, 0.03], workers=1, **keys)
    assert together.runs.stack_size.max() >= 16
    for seed in (1, 9):
        alone = zerodl.sweep(lr=0.02, seed=seed, seeds=1, **keys).curves
        np.testing.assert_array_equal(together.curves.query("lr == 0.02 and seed == @seed")[METRICS], alone[METRICS])
    plain = zerodl.sweep(lr=[0.01, 0.02, 0.03], workers=1, compile=False, **keys)
    np.testing.assert_allclose(plain.curves[METRICS[::2]], together.curves[METRICS[::2]], rtol=1e-4)


def test_a_folds_score_is_that_of_its_model_on_its_own_rows():
    result = zerodl.sweep(data=TABLE, seed=7, seeds=1, keep="last", epochs=2)
    fold = zerodl.data.prepare_fold(zerodl.data.read(TABLE), 5, 7)
    for rows, name in ((fold.validation, "val_loss"), (fold.test, "test_loss")):
        assert result.model.network.loss(rows.x, rows.labels) == pytest.approx(result.runs[name][0], rel=1e-5)


def test_each_fold_is_scored_at_the_epoch_that_the_other_folds_choose():
    result = zerodl.sweep(**OVERFIT)
    losses = result.curves.pivot(index="seed", columns="epoch", values="val_loss")
    expected = [losses[(losses.index // 5 == seed // 5) & (losses.index != seed)].mean().idxmin() for seed in range(10)]
    assert list(result.runs.kept_epoch) == expected and max(expected) < 20
    at_kept = result.runs[["seed", "kept_epoch"]].merge(
        result.curves, left_on=["seed", "kept_epoch"], right_on=["seed", "epoch"]
    )
    np.testing.assert_array_equal(at_kept[METRICS], result.runs[METRICS])
    assert result.ranking.score[0] == pytest.approx(result.runs.val_loss.mean())
    assert "overfits" in result.answer and set(result.runs.steps) == {40 * 192}


def test_the_last_epoch_is_kept_for_built_in_data_training_metrics_and_timing():
    for keys in ({"keep": "last"}, {"metric": "train_loss"}, {"timing": True}, {"validation": 0}):
        assert set(zerodl.sweep(**OVERFIT, seeds=2, **keys).runs.kept_epoch) == {40}
    digits = {"train_rows": 100, "optimizer": "adam", "lr": 0.05, "seeds": 5}
    assert (
        set(zerodl.sweep(**digits).runs.kept_epoch) == {10} != set(zerodl.sweep(**digits, keep="best").runs.kept_epoch)
    )


@pytest.mark.parametrize("keys", [{}, {"validation": 0.2}, {"engine": "textbook", "optimizer": "sgd", "lr": 0.05}])
def test_the_saved_model_has_the_weights_of_its_best_epoch(keys):
    result = zerodl.sweep(**OVERFIT | keys, seeds=2, seed=4)
    saved = result.judgement.results.facts.model
    own = result.curves.query("seed == @saved.seed")
    best = own.loc[own.val_loss.idxmin()]
    source = zerodl.data.read(TABLE)
    rows = zerodl.data.prepare(source, 0.2) if "validation" in keys else zerodl.data.prepare_fold(source, 5, saved.seed)
    assert saved.epoch == best.epoch < 40
    assert result.model.network.loss(rows.test.x, rows.test.labels) == pytest.approx(best.test_loss, rel=1e-4)


def test_the_german_credit_model_beats_guessing():
    tables = public_data("tables")
    model = zerodl.sweep(data=tables / "german.csv", hidden=[8, 32, 128], epochs=100).model
    new = pd.read_csv(tables / "german.test.csv")
    truth = new.target.to_numpy() - 1
    loss = -np.log(model.predict_proba(new)[np.arange(len(new)), truth]).mean()
    shares = np.bincount(truth) / len(truth)
    assert loss < -(shares * np.log(shares)).sum()


@pytest.mark.parametrize("keep", ["best", "last"])
def test_patience_ends_each_run_on_its_own_and_changes_nothing_before(keep):
    whole, cut = zerodl.sweep(**OVERFIT, keep=keep), zerodl.sweep(**OVERFIT, keep=keep, patience=3)
    for seed, curve in whole.curves.groupby("seed"):
        losses = curve.val_loss.to_numpy()
        end = next(epoch for epoch in range(1, 41) if epoch - 1 - losses[:epoch].argmin() >= 3)
        np.testing.assert_array_equal(cut.curves.query("seed == @seed")[METRICS], curve[METRICS][:end])
        assert cut.runs.steps[seed] == end * 192 and cut.runs.kept_epoch[seed] <= end
    saved = cut.judgement.results.facts.model
    rows = zerodl.data.prepare_fold(zerodl.data.read(TABLE), 5, saved.seed).test
    expected = cut.curves.query("seed == @saved.seed and epoch == @saved.epoch").test_loss.item()
    assert cut.model.network.loss(rows.x, rows.labels) == pytest.approx(expected, rel=1e-4)


def test_an_epoch_that_is_asked_for_overrides_the_kept_one(cli):
    curves = zerodl.sweep(**OVERFIT | {"epochs": 130}, out="results", name="a").curves
    for epoch in (2, 120):  # The second has no sums of its own.
        assert f"after epoch {epoch}," in cli("report", "results/a", "--epoch", epoch)
        expected = curves.query("epoch == @epoch").val_loss.mean()
        assert pd.read_csv("results/a/ranking.csv").score[0] == pytest.approx(expected)


def test_the_test_rows_choose_nothing():
    x, y = teacher(np.random.default_rng(5), 100)
    keys = {"data": TABLE, "hidden": [4, 32], "tune": "lr", "metric": "test_loss", "trials": 4, "seeds": 5}
    first, second = (zerodl.sweep(test_data=(x, labels), **keys) for labels in (y, (y + 1) % 3))
    columns = ["hidden", "lr", "seed", "kept_epoch", "val_loss"]
    pd.testing.assert_frame_equal(first.runs[columns], second.runs[columns])
    np.testing.assert_array_equal(first.model.predict_proba(x), second.model.predict_proba(x))


def test_without_validation_rows_a_model_that_is_not_the_leader_is_said_to_be_so(cli):
    pd.DataFrame(TABLE[0]).add_prefix("x").assign(label=TABLE[1]).to_csv("a.csv", index=False)
    printed = cli("run", "data=a.csv", "validation=0", "hidden=[],64", "epochs=150", "lr=0.03", "name=a")
    assert pd.read_csv("results/a/ranking.csv").verdict.tolist() == ["best", "worse"]
    assert "The saved model, hidden=64, is not the leader: the ranking by test loss calls it worse" in printed


def test_seeds_are_added_only_to_contenders_that_are_still_open():
    result = zerodl.sweep(
        init=verdicts.twin,
        init__number=[-1, 0, 1],
        steps=300,
        metric="train_loss",
        seeds="auto",
        max_seeds=70,
        margin=0.01,
    )
    assert result.runs.groupby("init.number").seed.agg(list).tolist() == [[*range(10)], [*range(70)], [*range(70)]]


def test_added_seeds_settle_what_ten_leave_open_and_the_folder_gives_the_same_answer(tmp_path):
    keys = {"init": verdicts.twin, "init__number": [0, 1], "steps": 300, "metric": "train_loss", "margin": 0.04}
    assert list(zerodl.sweep(**keys).ranking.verdict) == ["leader", "undecided"]
    result = zerodl.sweep(**keys, seeds="auto", out=tmp_path)
    assert list(result.ranking.verdict) == ["leader", "same"] and result.ranking.seeds[0] in (20, 40, 80, 160)
    pd.testing.assert_frame_equal(zerodl.load(result.folder).ranking, result.ranking)


def test_no_seeds_are_added_where_the_rows_are_the_limit():
    """Two linear models that end where they end, whatever the seed."""
    keys = {"hidden": (), "init": "zero", "mode": "minibatch", "batch_size": 2000, "lr": 0.5, "epochs": 200}
    result = zerodl.sweep(data=teacher(np.random.default_rng(2), 150), weight_decay=[0.01, 0.05], seeds="auto", **keys)
    assert result.ranking.verdict[1] == "undecided" and result.ranking.seeds[1] <= 20
    assert "times the rows" in result.answer


def test_the_score_of_guessing_is_known():
    labels = (np.arange(500) % 10 == 0).astype(int)
    keys = {"data": (np.random.default_rng(0).normal(size=(500, 3)), labels), "epochs": 3}
    by_accuracy, by_loss = zerodl.sweep(metric="val_accuracy", **keys), zerodl.sweep(**keys)
    assert by_accuracy.ranking.guessing[0] == pytest.approx(0.9)
    assert by_loss.ranking.guessing[0] == pytest.approx(-0.9 * np.log(0.9) - 0.1 * np.log(0.1))
    assert "Nothing has learned" in by_accuracy.answer and "Nothing has learned" in by_loss.answer


def test_findings_come_only_when_they_are_true():
    def found(**keys):
        return {finding.kind.name for finding in zerodl.sweep(**keys).judgement.contests[0].findings}

    assert found(train_rows=300, epochs=3) == {"STILL_IMPROVING"}
    assert found() == set()
    assert found(**OVERFIT, keep="last") >= {"OVERFITS"}
    assert found(data=RANDOM, lr=0.001) >= {"NOT_LEARNED"}


def test_data_sets_are_conditions_and_are_never_ranked_against_each_other(cli):
    for name, (x, y) in (("easy", TABLE), ("hard", RANDOM)):
        pd.DataFrame(x).add_prefix("x").assign(label=y).to_csv(f"{name}.csv", index=False)
        cli("run", f"data={name}.csv", "epochs=2", f"name={name}")
    cli("run", "data=easy.csv,hard.csv", "lr=1e-6,0.01", "name=both")
    ranking = pd.read_csv("results/both/ranking.csv")
    assert (
        list(ranking.data) == ["easy.csv"] * 2 + ["hard.csv"] * 2 and list(ranking.behind.isna()) == [True, False] * 2
    )
    assert "cannot be ranked" in cli("run", "data=easy.csv,hard.csv", "compare=data", status=2)

    Path("easy.csv").write_text(Path("hard.csv").read_text())  # The same name, and other rows.
    cli("run", "data=easy.csv", "epochs=2", "name=edited")
    for other in ("hard", "edited"):
        assert "are not ranked together" in cli("report", "results/easy", f"results/{other}")
        assert list(pd.read_csv("results/comparison/ranking.csv").verdict) == ["leader", "leader"]


def test_compare_answers_for_each_value_of_the_other_keys():
    result = zerodl.sweep(init=["zero", "he"], hidden=8, depth=[1, 2], compare="init", steps=2000)
    assert result.ranking[["depth", "init", "verdict"]].values.tolist() == [
        [depth, *own] for depth in (1, 2) for own in (("he", "best"), ("zero", "worse"))
    ]
    assert "With depth=2: he is best" in result.answer


def share(measure, case, draws):
    return verdicts.over_draws(partial(measure, case), range(draws), workers=1).mean()


@pytest.mark.parametrize(("case", "draws"), [(1, 100), (3, 100), (5, 40), (7, 20), (12, 10), (14, 100)])
def test_an_equal_is_rarely_called_worse(case, draws):
    assert share(verdicts.an_equal_is_called_worse, verdicts.EQUALS[case], draws) <= 0.05


@pytest.mark.parametrize("case", verdicts.RANDOM_LABELS[:2], ids=lambda case: case.words)
def test_choosing_the_epoch_does_not_flatter_random_labels(case):
    assert share(verdicts.score, case, 100) == pytest.approx(0.5, abs=0.015)  # Each run's own best gives 0.58.


def test_folds_find_twice_as_many_true_differences_as_one_split():
    folds, _ = verdicts.found_and_wrong("teacher", {}, range(8), workers=1)
    single, _ = verdicts.found_and_wrong("teacher", {"validation": 0.1}, range(8), workers=1)
    assert folds >= 2 * single > 0
