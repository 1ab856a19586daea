"""The GPU backend's plans and source, checked with no GPU."""

import shutil
import sys

import pytest
from cuda_on_cpu import Simulated
from parity import PIECES, assert_matches, problem

from zerodl.backends.gpu.plan import plan
from zerodl.backends.gpu.tiling import Card
from zerodl.recipe import record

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
        (problem([260, 130, 10], 33), SMALL_CARD),
        (problem([260, 130, 10], 33, optimizer="adam"), SMALL_CARD),
        (problem([6, 5, 1000], 2), H100),
        (problem([25, 16, 16, 3], 1, runs=20), Card(1, 49_152)),
        (problem([25, 16, 16, 3], 32, runs=20), Card(1, 49_152)),
    ],
    ids=["cublas sgd", "cublas adam", "1000 classes", "crowded online", "crowded batch"],
)
def test_large_shapes_and_crowded_cards(case, card):
    assert_matches(case, Simulated(card), steps=3)


def test_a_small_card_is_not_asked_for_more_shared_memory_than_it_has():
    recording = record(problem([784, 50, 10], 1)[0], 32).recording
    assert plan(recording, 1, H100)[1].resident
    assert not plan(recording, 1, SMALL_CARD)[1].resident


@pytest.mark.parametrize("architecture", ["sm_75", "sm_120"])
@pytest.mark.parametrize("card", [H100, NO_SHARED_MEMORY], ids=["resident", "segments"])
def test_nvrtc_compiles_the_source(card, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    recipe = problem([10, 13, 7], 9, activation="tanh", optimizer="adam", batch_norm=True, dropout=0.1)[0]
    _, program = nvrtc.nvrtcCreateProgram(
        plan(record(recipe, 32).recording, 2, card)[1].source.encode(), b"step.cu", 0, [], []
    )
    (status,) = nvrtc.nvrtcCompileProgram(program, 2, [b"-std=c++17", f"-arch={architecture}".encode()])
    nvrtc.nvrtcGetProgramLog(program, log := b" " * nvrtc.nvrtcGetProgramLogSize(program)[1])
    assert status == 0, log.decode()
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
