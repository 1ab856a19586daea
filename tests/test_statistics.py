"""Verdicts, by simulation, and intervals against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from zerodl import Architecture, Recipe, Rows, Run, Stack, data, initializers
from zerodl.lab.reporting import statistics
from zerodl.lab.reporting.ranking import ROW_KEYS, rank
from zerodl.lab.results import Results
from zerodl.training.epochs import METRICS
from zerodl.training.stack import GROUPS


def sweep(values, metric="train_loss", groups=None, rows=0):
    """Results with these (configurations, seeds) scores after one epoch. Infinity is divergence."""
    count, seeds = values.shape
    curves, zeros = np.zeros((values.size, len(METRICS))), np.zeros(values.size, int)
    curves[:, METRICS.index(metric)] = values.ravel()
    sums = np.zeros((values.size, 4, GROUPS)) if groups is None else np.repeat(groups.reshape(-1, 1, GROUPS), 4, 1)
    facts = {"metric": metric, "axes": ["init"], "name": "simulated", "timing": False}
    configs, about = (
        [dict.fromkeys(ROW_KEYS) | {"init": f"c{at}"} for at in range(count)],
        [{"rows": {"val": rows, "test": rows}}] * count,
    )
    status = np.where(np.isinf(values), "diverged", "ok").ravel()
    return Results(
        facts, configs, about, *np.indices((count, seeds)).reshape(2, -1), status, *[zeros] * 5, zeros + 1, curves, sums
    )


def decided(results):
    return [entry.config for entry in rank(results).entries[1:] if entry.verdict.decided]


NOISES = {
    "log-normal": lambda rng, shape: rng.lognormal(size=shape) * rng.lognormal(size=shape[1]),
    "heavy tails": lambda rng, shape: np.exp(rng.standard_t(2, shape).clip(-20, 20)),
    "ties": lambda rng, shape: 1.0 + rng.poisson(2, shape),
    "some diverge": lambda rng, shape: np.where(rng.random(shape) < 0.2, np.inf, rng.lognormal(size=shape)),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("count", "seeds", "trials"), [(2, 3, 1500), (2, 10, 1500), (2, 30, 1500), (20, 10, 400)])
def test_identical_configurations_are_called_different_in_at_most_5_percent(noise, count, seeds, trials):
    rng = np.random.default_rng(0)
    assert np.mean([bool(decided(sweep(NOISES[noise](rng, (count, seeds))))) for _ in range(trials)]) <= 0.05


def test_a_planted_difference_is_found_with_10_seeds_among_12_configurations():
    rng, shift = np.random.default_rng(0), -3.5 * (np.arange(12) == 4)[:, None]
    found = [decided(sweep(np.exp(0.2 * (rng.normal(size=(12, 10)) + shift)))) for _ in range(100)]
    assert np.mean([len(beaten) for beaten in found]) >= 0.9 * 11 and not any(4 in beaten for beaten in found)


def test_one_diverged_seed_does_not_hide_a_steady_lead():
    values = np.exp(0.05 * np.random.default_rng(0).normal(size=(2, 10)) + [[0], [0.5]])
    values[1, 3] = np.inf
    assert decided(sweep(values)) == [1]


def test_with_100_validation_rows_a_verdict_rarely_points_the_wrong_way():
    """He truly beats N(0, 1) on fresh digits, but only through rows too rare for a small set."""
    runs = [Run(seed, init) for init in (initializers.he, initializers.normal) for seed in range(30)]
    stack = Stack(Recipe(Architecture((25, 16, 16, 3))), runs, data.digits())
    stack.train(100_000)

    def judged(rows):
        sums = stack.evaluate(rows)[0].reshape(2, 30, GROUPS)
        losses = sums.sum(2) / len(rows)
        return decided(sweep(losses, "val_loss", sums, len(rows))), decided(sweep(losses))

    fresh = data.digits(100_000, seed=9)
    assert judged(fresh)[0] == [1]
    draws = [judged(Rows(fresh.x[at : at + 100], fresh.labels[at : at + 100])) for at in range(0, 30_000, 100)]
    assert np.mean([with_rows == [0] for with_rows, _ in draws]) <= 0.05
    assert np.mean([seeds_alone == [0] for _, seeds_alone in draws]) > 0.2  # The trap is real.


def test_row_variance_matches_that_of_a_mean():
    rng = np.random.default_rng(0)
    found = [
        statistics.row_variance(np.bincount(np.arange(100) % GROUPS, rng.normal(5, 3, 100)), 100) for _ in range(2000)
    ]
    assert np.mean(found) == pytest.approx(9 / 100, rel=0.03)


@pytest.mark.parametrize("count", [6, 10, 30, 101])
def test_intervals_and_tests_match_scipy(count):
    values = np.random.default_rng(count).uniform(-0.5, 1, count)
    assert statistics.median_interval(values) == pytest.approx(
        (np.median(values), *stats.quantile_test(values).confidence_interval())
    )
    leads = np.linspace(-0.6, 1, count)
    assert statistics.seeds_p(leads) == pytest.approx(stats.ttest_1samp(leads, 0).pvalue)
    for wins in (0, 4, count):
        assert statistics.share_interval(wins, count) == pytest.approx(
            tuple(stats.binomtest(wins, count).proportion_ci())
        )


def test_verdicts_in_words():
    def answer(*rows):
        return rank(results := sweep(np.array(rows, float))).answer(results, 5)[0]

    assert (
        answer([1, 1.1, 1.2, 1], [2, 2.1, 2.5, 2])
        == "c0 has a lower training loss than c1 after epoch 1 in 4 of 4 seeds."
    )
    assert "Inconclusive" in (unsure := answer([1, 1, 1, 1], [2, 1.5, 0.9, 1.4])) and "seeds might settle it" in unsure
    assert "equal in every seed" in answer([1, 2], [1, 2])
    assert "cannot judge" in answer([1], [2])
