"""How a search spreads its trials and orders them, on made-up curves."""

import numpy as np
import pytest
from scipy.stats import qmc

from zerodl.data.rows import BLOCKS
from zerodl.lab.results.records import DataFacts, RunResult, Status
from zerodl.lab.sweeps.choosing import best_first, steadied
from zerodl.lab.sweeps.search import quasi_random
from zerodl.specs.metrics import VAL_ACCURACY, VAL_LOSS
from zerodl.training.history import History


def run(losses, accuracies=None, rows=320, keep_best=True, diverged=False):
    curves = {"val_loss": np.array(losses, float), "val_accuracy": np.array(accuracies or losses, float)}
    sums = {name: np.outer(curve, np.full(BLOCKS, rows / BLOCKS)) for name, curve in curves.items()}
    history = History(sums, len(losses), len(losses), 0.0, diverged, 1)
    history.update(curves)
    facts = DataFacts("", "", "", "", {"VALIDATION": [rows // BLOCKS] * BLOCKS})
    return RunResult(0, 0, True, Status.OK, "", 1, False, keep_best, 1, facts, history)


def order(metric=VAL_LOSS, **runs):
    class Named(str):
        keep = "auto"

    return best_first({Named(name): steadied([own], metric, "auto") for name, own in runs.items()})


def test_the_points_are_haltons():
    points = [list(point.values()) for point in quasi_random(list("abcdef"), 100)]
    np.testing.assert_allclose(points, qmc.Halton(6, scramble=False).random(100), atol=1e-15)


def test_a_lucky_epoch_loses_to_a_steady_curve():
    jumpy, steady = (
        run([0.6, 0.5, 0.55, 0.38, 0.56, 0.5, 0.6, 0.5], rows=160),
        run([0.8, 0.6, 0.5, 0.45, 0.43, 0.42, 0.41, 0.41]),
    )
    assert steadied([jumpy], VAL_LOSS, "auto").cost == pytest.approx((0.55 + 0.38) / 2)
    assert order(jumpy=jumpy, steady=steady) == ["steady", "jumpy"]


def test_an_early_best_that_is_beyond_luck_still_wins():
    """As a large network's is, which then overfits for the rest of a long run."""
    early, flat = run([0.3, 0.2, *np.linspace(0.5, 3, 38)]), run([0.3] * 40)
    assert steadied([early], VAL_LOSS, "auto").cost == pytest.approx(0.2 + 4 * 0.2 / 320**0.5)
    assert order(flat=flat, early=early) == ["early", "flat"]


def test_where_the_last_epoch_is_kept_it_alone_counts():
    assert steadied([run([0.1, 0.2, 0.3, 0.4] * 2, keep_best=False)], VAL_LOSS, "last").cost == 0.4


def test_a_run_that_ended_early_stays_as_it_ended_and_a_diverged_one_is_infinite():
    runs = [run([0.5] * 6 + [0.3, 0.2]), run([0.5, 0.4]), run([0.1, np.nan], diverged=True)]
    np.testing.assert_allclose(steadied(runs, VAL_LOSS, "auto").costs, [0.25, 0.4, np.inf])


def test_only_accuracies_that_are_close_go_by_their_loss():
    """Half a standard error is 0.011."""
    runs = {"top": run([0.5], [0.8]), "close": run([0.4], [0.79]), "behind": run([0.3], [0.785])}
    assert order(VAL_ACCURACY, **runs) == ["close", "top", "behind"]
