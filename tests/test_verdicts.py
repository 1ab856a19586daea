"""Verdicts on made-up scores, and intervals against SciPy's."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

from zerodl import Architecture, Recipe, Rows, Run, Stack, data, initializers
from zerodl.data.rows import BLOCKS
from zerodl.lab.answers import statistics
from zerodl.lab.answers.answer import judge
from zerodl.lab.answers.comparison import Pair
from zerodl.lab.answers.statistics import level_for
from zerodl.lab.reporting import tables, words
from zerodl.lab.results.records import DataFacts, Facts, Results, RunResult, Status
from zerodl.training.history import History


def sweep(values, metric="train_loss", sums=None, rows=100, configs=None, **facts):
    """Results with these (configurations, seeds) scores after one epoch. Infinity is divergence."""
    counts = np.bincount(np.arange(rows) % BLOCKS, minlength=BLOCKS).tolist()
    split = DataFacts("", "", "", "", dict.fromkeys(("TRAIN", "VALIDATION", "TEST"), counts))
    runs = []
    for (config, seed), value in np.ndenumerate(np.asarray(values, float)):
        own_sums = {} if sums is None else {metric: sums[config, seed][None]}
        history = History(own_sums, 1, 1, 0.0, bool(np.isinf(value)), 1)
        history[metric] = np.array([value])
        status = Status.DIVERGED if history.diverged else Status.OK
        runs.append(RunResult(config, seed, False, status, "", 1, False, False, 1, split, history))
    configs = configs or [{"init": f"c{at}"} for at in range(len(values))]
    return Results(Facts(**{"metric": metric, "compare": ["init"], "margin": 0} | facts), configs, runs)


def called(results, verdict="worse"):
    return sorted(
        own.config for contest in judge(results).contests for own in contest.standings if own.verdict == verdict
    )


def said(results):
    return "\n".join(words.answer_lines(judge(results), 9, 4))


NOISES = {
    "log-normal": lambda rng, shape: rng.lognormal(size=shape) * rng.lognormal(size=shape[1]),
    "heavy tails": lambda rng, shape: np.exp(rng.standard_t(2, shape).clip(-20, 20)),
    "ties": lambda rng, shape: 1.0 + rng.poisson(2, shape),
    "some diverge": lambda rng, shape: np.where(rng.random(shape) < 0.2, np.inf, rng.lognormal(size=shape)),
    "unequally noisy": lambda rng, shape: 100 + rng.normal(size=shape) * np.geomspace(0.1, 10, shape[0])[:, None],
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("count", "seeds", "trials"), [(2, 3, 1000), (2, 10, 1000), (2, 30, 1000), (20, 10, 200)])
def test_an_equal_is_called_worse_in_at_most_5_percent(noise, count, seeds, trials):
    rng = np.random.default_rng(0)
    assert np.mean([bool(called(sweep(NOISES[noise](rng, (count, seeds))))) for _ in range(trials)]) <= 0.05


def test_bad_contenders_and_many_conditions_do_not_raise_that_share():
    rng, behind = np.random.default_rng(0), np.tile([0, 0, 0, 20, 20, 20], 4)[:, None]
    configs = [{"init": f"c{at % 6}", "depth": at // 6} for at in range(24)]
    found = [
        called(sweep(50 + behind + rng.normal(size=(24, 10)), configs=configs, conditions=["depth"]))
        for _ in range(200)
    ]
    assert np.mean([own != np.flatnonzero(behind).tolist() for own in found]) <= 0.05


def test_a_gap_as_large_as_the_margin_is_called_the_same_in_at_most_5_percent():
    rng = np.random.default_rng(0)
    draws = 10 + rng.normal(size=(1000, 2, 10))
    assert np.mean([bool(called(sweep(own + [[0], [2]], margin=2), "same")) for own in draws]) <= 0.05
    assert np.mean([bool(called(sweep(own, margin=2), "same")) for own in draws[:100]]) >= 0.9


def test_a_planted_difference_is_found_with_10_seeds_among_12_configurations():
    rng, shift = np.random.default_rng(0), -3.5 * (np.arange(12) == 4)[:, None]
    found = [called(sweep(np.exp(0.2 * (rng.normal(size=(12, 10)) + shift)))) for _ in range(100)]
    assert np.mean([len(beaten) for beaten in found]) >= 0.9 * 11 and not any(4 in beaten for beaten in found)


def test_among_thousands_those_far_behind_are_called_worse():
    rng, factor = np.random.default_rng(0), np.where(np.arange(3000) < 2500, 1, 5)[:, None]
    worse = called(sweep(factor * rng.lognormal(sigma=0.15, size=(3000, 10))))
    assert min(worse) >= 2500 and len(worse) >= 0.9 * 500


@pytest.mark.parametrize("wild", [np.inf, 1000])
def test_one_wild_seed_does_not_hide_a_steady_lead(wild):
    values = np.exp(0.05 * np.random.default_rng(0).normal(size=(2, 30)) + [[0], [1.5]])
    values[1, 3] = wild
    assert called(sweep(values)) == [1]


def test_nothing_is_best_unless_it_is_shown_to_be():
    rng = np.random.default_rng(0)
    close, far = rng.normal(5, 1, (2, 30)), rng.normal(50, 1, (1, 30))
    assert called(sweep(np.r_[close, far]), "best") == [] and len(called(sweep(np.r_[close, far]), "leader")) == 1
    assert called(sweep(np.r_[close[:1], far]), "best") == [0]
    all_diverged = sweep(np.full((2, 5), np.inf))
    assert called(all_diverged, "undecided") == [0, 1] and "nothing to rank" in said(all_diverged)
    assert called(sweep([[np.inf, np.inf, 0.1], [1, 2, 3]]), "leader") == [1]


def test_with_100_validation_rows_a_verdict_rarely_points_the_wrong_way():
    """He truly beats N(0, 1) on fresh digits, but only through rows too rare for a small set."""
    runs = [Run(seed, init) for init in (initializers.he, initializers.normal) for seed in range(30)]
    stack = Stack(Recipe(Architecture((25, 16, 16, 3))), runs, data.digits())
    stack.train(100_000)

    def judged(rows):
        sums = stack.evaluate(rows)[0].reshape(2, 30, BLOCKS)
        losses = sums.sum(2) / len(rows)
        return called(sweep(losses, "val_loss", sums, len(rows))), stats.ttest_rel(
            *np.log(losses), alternative="greater"
        ).pvalue

    fresh = data.digits(100_000, seed=9)
    assert judged(fresh)[0] == [1]
    draws = [judged(Rows(fresh.x[at : at + 100], fresh.labels[at : at + 100])) for at in range(0, 30_000, 100)]
    assert np.mean([with_rows == [0] for with_rows, _ in draws]) <= 0.05
    assert np.mean([seeds_alone < 0.025 for _, seeds_alone in draws]) > 0.2  # The trap is real.


def test_row_noise_finds_the_variance_of_a_mean_and_the_part_that_seeds_cannot_remove():
    rng, blocks = np.random.default_rng(0), np.arange(100) % BLOCKS
    found = []
    for _ in range(1500):
        leads = rng.normal(5, 3, 100) + rng.normal(0, 4, (4, 100))  # The rows' own, and each of four runs' own.
        sums, counts = np.array([np.bincount(blocks, own) for own in leads]), np.tile(np.bincount(blocks), (4, 1))
        found.append(statistics.row_noise(sums, counts, np.arange(4), 0)[:2])
    np.testing.assert_allclose(np.mean(found, 0), [(9 + 16 / 4) / 100, 9 / 100], rtol=0.04)


@pytest.mark.parametrize("count", [6, 10, 30, 101])
def test_intervals_match_scipy(count):
    values = np.random.default_rng(count).normal(10, 0.5, (2, count)) + [[0], [1]]
    assert statistics.median_interval(values[0]) == pytest.approx(
        (np.median(values[0]), *stats.quantile_test(values[0]).confidence_interval())
    )
    row = tables.ranking(judge(sweep(values))).iloc[1]
    truth = stats.ttest_rel(values[1], values[0]).confidence_interval(1 - statistics.LEVEL)
    assert (row.behind_low, row.behind_high) == pytest.approx(tuple(truth)) and row.score == values[1].mean()


def test_a_contender_to_which_a_condition_means_nothing_stands_under_each_of_its_values():
    configs = [{"mode": "online", "batch_size": None}, *({"mode": "minibatch", "batch_size": n} for n in (8, 32))]
    values = np.array([[2], [1], [3]]) + np.random.default_rng(0).normal(0, 0.01, (3, 5))
    ranking = tables.ranking(judge(sweep(values, configs=configs, compare=["mode"], conditions=["batch_size"])))
    assert ranking[["batch_size", "mode", "verdict"]].values.tolist() == [
        [8, "minibatch", "best"],
        [8, "online", "worse"],
        [32, "online", "best"],
        [32, "minibatch", "worse"],
    ]


def test_each_key_is_judged_at_its_best_over_the_others():
    """On average `b` does better than `a`, but only since `a` suffers more from a wrong rate."""
    means = {("a", 1): 1, ("a", 2): 30, ("a", 3): 9, ("b", 1): 4, ("b", 2): 7, ("b", 3): 2}
    values = np.array(list(means.values()))[:, None] + np.random.default_rng(0).normal(0, 0.01, (6, 10))
    results = sweep(values, configs=[{"init": init, "lr": lr} for init, lr in means], compare=["init", "lr"])
    effects = judge(results).contests[0].effects
    assert [(own.key, round(own.size)) for own in effects] == [("lr", 6), ("init", 1)]
    assert "lr matters most" in said(results) and "init: a leads; b is worse by 1" in said(results)


def test_verdicts_in_words():
    assert said(sweep([[1, 1.1, 1.2, 1], [2, 2.1, 2.5, 2]])).splitlines() == [
        "c0 is best, with a training loss of 1.075.",
        "  c1 is worse by 1.1 (0.8 to 1.4), and behind in 4 of 4 seeds.",
    ]
    assert "is undecided" in (unsure := said(sweep([[1, 1, 1, 1], [2, 1.5, 0.9, 1.4]]))) and "seeds would" in unsure
    assert "within the margin of 0.5" in said(sweep([[1, 2, 3, 4], [1.1, 2, 3.1, 4]], margin=0.5))
    assert "c1 is worse: it diverged in 4 of 4 seeds" in said(sweep([[1, 2, 3, 4], [np.inf] * 4]))
    assert "One seed cannot judge" in said(sweep([[1], [2]]))


def test_a_search_that_could_not_choose_is_named_as_the_doubt():
    first, second = (own.scored for own in judge(sweep([[1, 1.1, 1.2, 1], [2, 2.1, 2.5, 2]])).ranked)
    level, close_runner_up = level_for([2]), [(0.1, 0.5)]
    assert Pair(first, second).verdict(level, 0) == "worse"
    tuned = Pair(first, second, ((), close_runner_up))
    assert tuned.verdict(level, 0) == "undecided" and "in the tuning" in words.remedy(tuned.remedy(level, 0))


def test_the_noise_of_rows_takes_memory_in_proportion_to_the_seeds():
    sums, counts = np.random.default_rng(0).random((4000, 32)), np.ones((4000, 32))
    tracemalloc.start()
    statistics.row_noise(sums, counts, np.arange(4000), 0.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * sums.nbytes
