"""The GPU engines' host code, against a stand-in for CuPy: plans, launches, graphs and cuBLAS calls."""

import sys
from contextlib import ExitStack

import cupy_on_cpu
import numpy as np
import pandas as pd
import pytest
from own_pieces import CASES
from parity import PIECES, assert_matches, new_problem, problem
from sliding_cases import SLIDING
from test_cuda_source import needs_compiler

from zerodl import Backend, InputError
from zerodl.backends.gpu import plan
from zerodl.lab.execution import cards

pytestmark = needs_compiler
GPU, CUPY = Backend("gpu"), Backend("gpu", compile=False)


@pytest.fixture
def card(monkeypatch):
    with ExitStack() as opened:
        yield lambda **traits: opened.enter_context(cupy_on_cpu.installed(monkeypatch, **traits))


def test_plain_cupy_matches_numpy_on_every_piece(card):
    card()
    for case in [*PIECES.values(), *SLIDING.values(), *map(new_problem, CASES), new_problem("mse", rows=30)]:
        assert_matches(case, CUPY, steps=3)


def test_a_resident_kernel_takes_many_steps_in_one_launch(card):
    calls = card().calls
    assert_matches(PIECES["online"], GPU, steps=20)
    assert calls == {"kernel": 2, "graph": 0, "cublas": 0}


@pytest.mark.parametrize(
    ("case", "steps"),
    [(problem([9, 20, 18, 3], 1, runs=2), 49), (PIECES["batch norm adam"], 9), (SLIDING["image"], 2)],
    ids=["graphs of 40, 8 and 1", "batch norm", "convolutions"],
)
def test_graphs_wait_for_what_they_need(card, monkeypatch, case, steps):
    monkeypatch.setattr(plan.Plan, "_route", lambda self, op: "cublas" if op.kind.startswith("matmul") else "shared")
    calls = card(processors=1, shared_bytes=0).calls
    assert_matches(case, GPU, steps=steps)
    assert all(calls.values())


@pytest.mark.parametrize("compile", ["true", "false"])
def test_a_sweep_on_folds_gives_the_cpus_numbers(cli, no_figures, card, compile):
    card()
    rng = np.random.default_rng(0)
    table = pd.DataFrame(x := rng.normal(size=(75, 3))).add_prefix("x").assign(label=x[:, 0] > 0.5)
    table.to_csv("a.csv", index=False)
    keys = "data=a.csv", "mode=minibatch", "batch_size=16", "sampling=shuffle", "hidden=4", "epochs=3", "patience=2"
    cli("run", *keys, "device=cpu,gpu", f"compile={compile}", "lr=0.1,1e30", "seeds=2", "workers=1", "name=a")
    runs = pd.read_csv("results/a/runs.csv").set_index("device")
    assert list(runs.status) == ["ok", "ok", "diverged", "diverged"] * 2
    for column in ("val_loss", "test_balanced_accuracy", "kept_epoch"):
        np.testing.assert_allclose(runs[column]["gpu"][:2], runs[column]["cpu"][:2], rtol=1e-4)


@pytest.mark.parametrize(
    ("traits", "words"),
    [
        ({"capability": "70"}, r"\(-arch\)\); this card is too old for CUDA 13.*uninstall cupy-cuda13x.*gpu-cuda12"),
        ({"driver": 12_040}, r"this driver is too old for CUDA 13.*gpu-cuda12"),
        ({"driver": 0}, r"no NVIDIA card or driver.*nvidia-smi.*'\.\[gpu\]'"),
    ],
)
def test_a_card_that_cannot_be_used_names_the_extra_that_can(card, traits, words):
    card(**traits)
    with pytest.raises(InputError, match=words):
        GPU.engine()


def test_cupy_for_cuda_12_is_not_told_to_install_another(card, monkeypatch):
    card(cuda=12_060, capability="70")
    monkeypatch.setitem(sys.modules, "nvmath.bindings.cublas", None)
    assert CUPY.engine()
    with pytest.raises(InputError, match=r"needs nvmath.*pip install '\.\[gpu-cuda12\]'$"):
        GPU.engine()


def test_workers_of_one_machine_start_from_different_cards(card, monkeypatch):
    taken = card(count=3).taken
    monkeypatch.setattr(cards, "CARDS", cards.Cards())
    cards.start_from(5)
    with cards.CARDS.one(), cards.CARDS.one():
        assert taken == [2, 0]
