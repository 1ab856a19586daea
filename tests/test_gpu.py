"""On a real card."""

import numpy as np
import pandas as pd
import pytest
from own_pieces import CASES
from parity import PIECES, assert_matches, new_problem, outcome, problem

from zerodl import Backend, Network, data

pytestmark = pytest.mark.gpu
GPU, CPU = Backend("gpu"), Backend()
SHAPES = {
    "wide inputs": problem([20_000, 70, 5], 1),
    "1000 classes": problem([40, 64, 1000], 20),
    "1000 classes, resident": problem([6, 5, 1000], 2),
    "mnist": problem([784, 256, 10], 100, runs=3),
    "mnist, one run": problem([784, 50, 10], 100, runs=1),
    "mnist, many runs": problem([784, 50, 10], 100, runs=40),
    "deep adam": problem([300, 130, 131, 10], 64, optimizer="adam", batch_norm=True, dropout=0.1, activation="tanh"),
    "crowded online": problem([25, 16, 16, 3], 1, runs=2100),
    "crowded batch": problem([25, 16, 16, 3], 32, runs=2100, activation="tanh"),
}


@pytest.mark.parametrize("backend", [GPU, Backend("gpu", compile=False)], ids=["compiled", "cupy"])
@pytest.mark.parametrize("name", PIECES)
def test_every_piece_matches_the_cpu(name, backend):
    assert_matches(PIECES[name], backend, steps=20, reference=CPU)


@pytest.mark.parametrize("backend", [GPU, Backend("gpu", compile=False)], ids=["compiled", "cupy"])
@pytest.mark.parametrize("name", CASES)
def test_own_layers_regression_and_training_options_match_the_cpu(name, backend):
    assert_matches(new_problem(name), backend, steps=20, reference=CPU)


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_match_numpy(name):
    assert_matches(SHAPES[name], GPU, steps=3)


@pytest.mark.parametrize("name", ["sigmoid momentum", "batch norm adam", "dropout rmsprop", "online"])
def test_a_card_with_little_shared_memory_uses_graphs(name, monkeypatch):
    from zerodl.backends.gpu import engine

    monkeypatch.setattr(engine, "Card", lambda processors, shared, real=engine.Card: real(14, 0))
    assert_matches(PIECES[name], GPU, steps=51)  # Online, that is graphs of 40, 8 and 1 steps.


def test_float32_is_the_default_and_tf32_a_choice():
    case = problem([784, 512, 10], 100, density=1, activation="tanh")
    exact = outcome(case, CPU, 3)["evaluate"][0]
    errors = [abs(outcome(case, Backend("gpu", tf32=tf32), 3)["evaluate"][0] - exact).max() for tf32 in (False, True)]
    assert errors[0] < 1e-4 and 5 * errors[0] < errors[1] < 0.1


def test_library_fit():
    rows, network = data.digits(2000), Network([25, 16, 3])
    network.fit(rows.x, rows.labels, device="gpu")
    assert network.accuracy(rows.x, rows.labels) > 0.99


def test_main_command_beside_the_cpu(cli):
    cli("run", "-m", "init=xavier,he", "device=cpu,gpu", "lr=0.01,1e30", "epochs=2", "name=both")
    runs = pd.read_csv("results/both/runs.csv")
    assert list(runs.status) == list(np.where(runs.lr > 1, "diverged", "ok"))
    assert set(runs[runs.device == "gpu"].stack_size) == {40}
    medians = runs[runs.lr < 1].groupby(["device", "init"]).val_loss.median()
    np.testing.assert_allclose(medians["gpu"], medians["cpu"], rtol=0.05)


def test_out_of_memory_splits_the_stack(cli, no_figures):
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (400 << 20))
    try:
        cli("run", "device=gpu", "hidden=[1024,1024]", "mode=minibatch", "steps=5", "seeds=64", "name=large")
    finally:
        pool.set_limit(0)
    runs = pd.read_csv("results/large/runs.csv")
    assert set(runs.status) == {"ok"} and runs.stack_size.max() < 64
