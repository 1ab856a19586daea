"""The GPU backend's plans and source, checked with no GPU."""

import shutil
import sys

import pytest
from cuda_on_cpu import Simulated
from parity import PIECES, assert_matches, problem

from zerodl.backends.gpu import plan
from zerodl.backends.gpu.tiling import Card
from zerodl.training.recipe import record

H100, SMALL_CARD, NO_SHARED_MEMORY = Card(132, 232_448), Card(14, 49_152), Card(2, 0)
needs_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("c++"), reason="needs Linux and a C++ compiler"
)


@needs_compiler
@pytest.mark.parametrize("card", [H100, NO_SHARED_MEMORY], ids=["resident", "segments"])
@pytest.mark.parametrize("name", PIECES)
def test_source_matches_numpy(name, card):
    assert_matches(PIECES[name], Simulated(card), steps=3)


@needs_compiler
@pytest.mark.parametrize(
    ("case", "card"),
    [
        (problem([6, 5, 1000], 2), H100),
        (problem([25, 16, 16, 3], 1, runs=20), Card(1, 49_152)),
        (problem([25, 16, 16, 3], 32, runs=20), Card(1, 49_152)),
    ],
    ids=["1000 classes", "crowded online", "crowded batch"],
)
def test_large_shapes_and_crowded_cards(case, card):
    assert_matches(case, Simulated(card), steps=3)


def training_plan(recipe, card, runs=2, sparse=False):
    recording = record(recipe, 32).recording
    return plan.Plan(recording.state, recording.train, runs, card, sparse)


@needs_compiler
@pytest.mark.parametrize(("sizes", "optimizer"), [([270, 130, 4], "sgd"), ([610, 50, 4], "adam")])
@pytest.mark.parametrize("kernel", ["row_product<", "panel_product<", "cublas"])
def test_each_route_for_large_products(kernel, sizes, optimizer, monkeypatch):
    monkeypatch.setattr(plan, "MOST_SHARED_WORK", 0)
    monkeypatch.setattr(plan, "LEAST_PANEL_WORK", 0)
    case, card = problem(sizes, 35, runs=1, optimizer=optimizer, density=0.1), Card(132 if "row" in kernel else 2, 0)
    program = training_plan(case[0], card, 1, sparse=kernel != "cublas").program(0)
    assert kernel in program.source or (kernel == "cublas" and not program.variants[0][1].kernel)
    assert_matches(case, Simulated(card, sparse=kernel != "cublas"), steps=2)


def test_a_small_card_is_not_asked_for_more_shared_memory_than_it_has():
    recipe = problem([784, 50, 10], 1)[0]
    assert training_plan(recipe, H100).resident
    assert not training_plan(recipe, SMALL_CARD).resident


def assert_nvrtc_compiles(source, architecture="sm_90"):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"step.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 2, [b"-std=c++17", f"-arch={architecture}".encode()])
    nvrtc.nvrtcGetProgramLog(program, log := b" " * nvrtc.nvrtcGetProgramLogSize(program)[1])
    assert status == 0, log.decode()
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0


@pytest.mark.parametrize("architecture", ["sm_75", "sm_120"])
@pytest.mark.parametrize(("features", "batch", "runs"), [(10, 9, 2), (784, 100, 1), (784, 100, 64)])
def test_nvrtc_compiles_the_source(features, batch, runs, architecture):
    recipe = problem([features, 50, 7], batch, activation="tanh", optimizer="adam", batch_norm=True, dropout=0.1)[0]
    assert_nvrtc_compiles(training_plan(recipe, H100, runs, sparse=True).program(1 << 20).source, architecture)
