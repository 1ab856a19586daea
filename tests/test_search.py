"""Tuning: what is tried, what is chosen, and what then judges it."""

import re

import numpy as np
import pandas as pd
import pytest

import zerodl
from benchmarks import verdicts
from benchmarks.sources import teacher

pytestmark = pytest.mark.usefixtures("no_figures")
SHORT = {"steps": 300, "train_rows": 300, "seeds": 5}
SHORT_OVERRIDES = [f"{key}={value}" for key, value in SHORT.items()]


def tried(result, *keys):
    return result.runs.query("phase == 'search'")[list(keys)].drop_duplicates()


def scaled(factor):
    def sgd(w, g, *, lr=0.01):
        return w - lr * factor * g

    return sgd


def test_tuning_makes_a_comparison_fair():
    """The second rule is the first at a tenth of the rate."""
    rules = [scaled(1), scaled(0.1)]
    untuned = zerodl.sweep(optimizer=rules, **SHORT)
    assert list(untuned.ranking.verdict) == ["best", "worse"] and "tune=lr judges each at its own" in untuned.answer
    ranking = zerodl.sweep(optimizer=rules, tune="lr", **SHORT).ranking.set_index("optimizer")
    assert ranking.lr["sgd-2"] == pytest.approx(10 * ranking.lr["sgd"]) and "worse" not in set(ranking.verdict)


def test_the_search_drops_hopeless_trials_and_fresh_seeds_judge():
    result = zerodl.sweep(optimizer=["momentum", "adam"], tune="lr", **SHORT)
    search, judge = (result.runs.query("phase == @phase") for phase in ("search", "judge"))
    assert not set(search.seed) & set(judge.seed) and set(judge.seed) == set(range(5))
    for name, customary in (("momentum", 0.01), ("adam", 0.001)):
        own = search.query("optimizer == @name").groupby("lr").val_loss.agg(["size", "mean"])
        np.testing.assert_allclose(own.index, customary * 10 ** (np.arange(-8, 8) / 4), rtol=0.005)
        assert sorted(own["size"]) == [1] * 8 + [2] * 4 + [5] * 4
        chosen = result.ranking.set_index("optimizer").loc[name]
        assert chosen.lr == own.query("size == 5")["mean"].idxmin()
        assert chosen.score == pytest.approx(judge.query("optimizer == @name").val_loss.mean())


def test_a_best_rate_at_the_edge_of_the_built_in_range_widens_it():
    result = zerodl.sweep(optimizer=scaled(1e-3), tune="lr", **SHORT)
    assert result.ranking.lr[0] > 10 and "edge" not in result.answer
    assert "at the edge of its range, so a higher" in zerodl.sweep(optimizer=scaled(1e-9), tune="lr", **SHORT).answer


@pytest.mark.parametrize("rates", [zerodl.interval(1e-5, 1e-3, log=True), [1e-5, 1e-4, 1e-3]])
def test_the_users_range_is_kept_and_its_edge_named(rates):
    result = zerodl.sweep(lr=rates, tune="lr", **SHORT)
    assert tried(result, "lr").lr.between(1e-5, 1e-3).all() and result.ranking.lr[0] == result.runs.lr.max()
    assert "is at the edge of its range, so a higher one may do better" in result.answer


def test_any_keys_are_tuned_together_from_lists_and_intervals(cli):
    keys = ["optimizer=adam", "activation=relu,tanh", "tune=activation", "hidden=interval(4,40)", "trials=8"]
    keys += ["optimizer.beta1=interval(0.5,0.95)", "lr=tag(log,interval(0.0001,0.1))"]
    cli("run", *keys, "init=he,xavier", *SHORT_OVERRIDES, "name=a")
    trials = tried(zerodl.load("results/a"), "init", "activation", "hidden", "optimizer.beta1", "lr")
    assert trials.groupby(["init", "activation"]).size().tolist() == [8] * 4 and trials.hidden.dtype.kind == "i"
    assert trials.hidden.between(4, 40).all() and trials["optimizer.beta1"].between(0.5, 0.95).all()
    decades = np.floor(np.log10(trials.lr.unique()) + 1e-9)
    assert sorted(set(decades)) == [-4, -3, -2]
    ranking = pd.read_csv("results/a/ranking.csv")
    assert len(ranking) == 2 and list(ranking)[:7] == [
        "init",
        "optimizer.beta1",
        "activation",
        "hidden",
        "lr",
        "score",
        "verdict",
    ]


def test_a_key_that_means_nothing_to_a_contender_is_not_searched_for_it():
    result = zerodl.sweep(mode=["online", "minibatch"], batch_size=[4, 16, 64], tune="batch_size", **SHORT)
    assert set(tried(result, "mode")["mode"]) == {"minibatch"} and len(result.ranking) == 2


def test_a_search_is_reproducible_and_more_trials_reuse_the_stored_ones(cli):
    keys = ["lr=tag(log,interval(0.001,1))", "weight_decay=interval(0,0.01)", *SHORT_OVERRIDES]
    cost = cli("run", *keys, "trials=8", "dry_run=true")
    cli("run", *keys, "trials=8", "name=few", "workers=1")
    few = zerodl.load("results/few").runs
    assert f"About {len(few)} runs" in cost and f"about {few.steps.sum():,} training steps" in cost
    cli("run", *keys, "trials=8", "name=again", "out=elsewhere", "workers=2")
    pd.testing.assert_series_equal(zerodl.load("elsewhere/again").runs.val_loss, few.val_loss)
    printed = cli("run", *keys, "trials=20", "name=more")
    assert "20 trials): 8 reused, 12 to train" in printed
    for line in re.findall(r"^\d+ runs \(.*", printed, re.MULTILINE):
        total, *parts = map(int, re.findall(r"\d+", re.sub(r"\(.*\)", "", line)))
        assert total == sum(parts)


def test_on_one_small_split_the_search_does_not_choose_by_the_rows_that_judge():
    runs = zerodl.sweep(data=teacher(np.random.default_rng(0), 200), validation=0.2, tune="lr", trials=4).runs
    assert list(runs.fold.isna()) == list(runs.phase == "judge")


def test_tuning_ends_near_the_best_of_a_full_grid_in_a_third_of_its_steps():
    keys = {"data": teacher(np.random.default_rng(0), 600), "optimizer": "sgd"}
    _, _, verdict, share = verdicts.against_a_grid(keys, 0.01)
    assert verdict != "worse" and share <= 1 / 3


LONG = SHORT | {"steps": 1200}


def test_long_runs_are_screened_and_only_the_best_rates_run_in_full():
    result = zerodl.sweep(tune="lr", **LONG)
    search = result.runs.query("phase == 'search'")
    short, full = (search.query("steps == @steps") for steps in (300, 1200))
    assert len(short) == 16 and len(short) + len(full) == len(search)
    assert set(full.lr) == set(short.nsmallest(8, "val_loss").lr)  # After one epoch, promise and score agree.
    assert sorted(full.groupby("lr").size()) == [1] * 4 + [2] + [5] * 3
    assert set(result.runs.query("phase == 'judge'").steps) == {1200}
    cost = zerodl.sweep(tune="lr", dry_run=True, **LONG)
    assert f"About {len(result.runs)} runs" in str(cost) and f"about {result.runs.steps.sum():,} training" in str(cost)


def test_where_the_best_of_many_epochs_is_kept_screening_is_shorter_and_finalists_run_on_three_seeds():
    keys = {"data": teacher(np.random.default_rng(0), 1000), "mode": "minibatch", "batch_size": 16, "epochs": 32}
    keys |= {"tune": "lr", "optimizer": "adam"}
    for more, short, seeds in (({}, 4, 3), ({"keep": "last"}, 8, 5), ({"seeds": 20}, 8, 5)):
        result = zerodl.sweep(**keys, **more)
        runs = result.runs.query("phase == 'search'").groupby(["epochs", "lr"]).size()
        assert len(runs[short]) == 16 and runs[32].nlargest(3).min() >= seeds
        if not more:
            assert sorted(runs[32]) == [1] * 4 + [2] + [3] * 3
            assert f"about {result.runs.steps.sum():,} training" in str(zerodl.sweep(**keys, dry_run=True))


def test_screening_keeps_entrants_for_a_listed_value_that_starts_slowly():
    result = zerodl.sweep(activation=["relu", "sigmoid"], tune=["activation", "lr"], **LONG)
    full = result.runs.query("phase == 'search' and steps == 1200")
    assert full.groupby("activation").lr.nunique().min() >= 8


def test_screening_finds_the_low_rate_that_only_a_long_run_wants(monkeypatch):
    keys = {"data": "mnist1d", "hidden": (64, 64), "train_rows": 1000, "epochs": 160, "mode": "minibatch", "seeds": 2}
    keys |= {"optimizer": "adam", "tune": "lr", "trials": 32}
    screened = zerodl.sweep(**keys)
    short = screened.runs.query("steps == 400")
    assert screened.ranking.lr[0] < short.nsmallest(4, "val_loss").lr.min()
    monkeypatch.setattr("zerodl.lab.sweeps.search.FEWEST_STEPS_TO_SCREEN", np.inf)
    assert screened.ranking.lr[0] == zerodl.sweep(**keys).ranking.lr[0]


def test_the_trials_beyond_the_best_entrant_enter_after_all(monkeypatch):
    wanted = zerodl.sweep(tune="lr", **LONG).ranking.lr[0]
    monkeypatch.setattr("zerodl.lab.sweeps.search.Search._screen", only_the_lowest_rates)
    assert zerodl.sweep(tune="lr", **LONG).ranking.lr[0] == pytest.approx(wanted, rel=0.8)


def test_the_choice_has_run_in_full_beside_its_neighbours(monkeypatch):
    def only_every_other_rate(search, runs, metric):
        search.alive = search.entrants = sorted(search.alive, key=lambda trial: trial.config.lr)[::2]
        search.screening = False

    monkeypatch.setattr("zerodl.lab.sweeps.search.Search._screen", only_every_other_rate)
    result = zerodl.sweep(tune="lr", **LONG)
    full = np.log10(result.runs.query("phase == 'search' and steps == 1200").lr.unique() / result.ranking.lr[0])
    assert {-0.25, 0.25} <= set(full.round(2)) and len(full) < 16


def only_the_lowest_rates(search, runs, metric):
    search.alive = search.entrants = sorted(search.alive, key=lambda trial: trial.config.lr)[:3]
    search.screening = False


def test_with_many_judging_seeds_fewer_trials_drop_out_early():
    search = zerodl.sweep(tune="lr", **LONG | {"seeds": 20}).runs.query("phase == 'search' and steps == 1200")
    seeds = search.groupby("lr").size()
    assert (seeds >= 2).sum() >= 8 and (seeds >= 5).sum() >= 6


def test_on_few_validation_rows_every_trial_runs_in_full():
    runs = zerodl.sweep(data=teacher(np.random.default_rng(0), 300), tune="lr", steps=1200, seeds=2).runs
    assert set(runs.steps) == {1200}


def test_without_a_range_of_rates_every_trial_runs_in_full():
    assert set(zerodl.sweep(dropout=zerodl.interval(0, 0.5), **LONG).runs.steps) == {1200}


def test_a_screened_search_still_widens_its_range():
    result = zerodl.sweep(optimizer=scaled(1e-3), tune="lr", **LONG)
    assert result.ranking.lr[0] > 10 and "edge" not in result.answer
