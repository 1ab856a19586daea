"""Own layers and losses, regression and the training options: against PyTorch, and on every backend."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT
from cuda_on_cpu import Simulated
from own_pieces import CASES
from parity import NUMPY, assert_matches, new_problem, outcome
from test_cuda_source import H100, NO_SHARED_MEMORY, needs_compiler, training_plan

from zerodl import Architecture, Backend, Recipe, Run, Stack
from zerodl.backends.gpu import plan
from zerodl.losses import cross_entropy

TORCH = json.loads((ROOT / "tests/fixtures/torch_pieces.json").read_text())
COMPILED = Backend()
NEW_PRIMITIVES = ["layer norm", "mixed", "huber", "focal", "clipping", "label noise"]  # Between them, these use all.


@pytest.mark.parametrize("backend", [COMPILED, NUMPY], ids=["compiled", "numpy"])
@pytest.mark.parametrize("name", CASES)
def test_twenty_steps_follow_pytorch(name, backend):
    case, (recipe, (run,), rows) = TORCH["cases"][name], new_problem(name, **TORCH["shape"])
    stack = Stack(recipe, [replace(run, weights=case["start"])], rows, backend)
    stack.plan(20)
    np.testing.assert_allclose([stack.train(1)[0, 0] for _ in range(20)], case["losses"], rtol=2e-5)
    weights = stack.weights()
    for key, expected in case["end"].items():
        np.testing.assert_allclose(weights[key][0], expected, atol=5e-6, err_msg=key)
    assert stack.evaluate(rows)[0].sum() / len(rows) == pytest.approx(case["evaluated"], rel=2e-5)


@pytest.mark.parametrize(("name", "width"), [*((name, 5) for name in CASES), ("layer norm", 37), ("clipping", 37)])
def test_a_run_has_the_same_bits_alone_and_in_lanes_with_other_mates(name, width, monkeypatch):
    monkeypatch.setattr("zerodl.backends.cpu.engine._lanes_pay_from", lambda recording: 2)
    recipe, (run,), rows = new_problem(name, (4, width, 3), batch=6, runs=1)
    numbers = {"clip_norm": 9, "label_smoothing": 0.7, "label_noise": 1, "warmup": 0.5, "weight_decay": 3}
    others = {key: value for key, value in numbers.items() if getattr(run, key)}
    others["settings"] = {key: 1e30 for key in run.settings if key in ("lr", "size")}
    mates = [replace(run, seed=seed, **others) for seed in range(1, 6)]
    for backend, steps in ((COMPILED, 300), (NUMPY, 10)):
        alone, stacked = (outcome((recipe, runs, rows), backend, steps) for runs in ([run], [*mates, run]))
        for key, value in alone.items():
            axis = int(key in ("train", "evaluate"))
            np.testing.assert_array_equal(stacked[key].take(5, axis), value.take(0, axis), err_msg=key)


@pytest.mark.parametrize("blank", [False, True], ids=["drawn", "all scores equal"])
def test_a_traced_cross_entropy_trains_and_counts_hits_as_the_primitive_does(blank):
    _, _, rows = new_problem("gelu")
    runs, losses = [Run(init="zero" if blank else "he")], ["cross_entropy", lambda z, t: cross_entropy(z, t)]
    recipes = [Recipe(Architecture((9, 17, 3), loss=loss, task="classification"), batch_size=10) for loss in losses]
    built_in, traced = (outcome((recipe, runs, rows), COMPILED, 1 if blank else 20) for recipe in recipes)
    for key, expected in built_in.items():
        np.testing.assert_allclose(traced[key], expected, rtol=1e-5, atol=1e-6, err_msg=key)


@pytest.mark.parametrize("name", NEW_PRIMITIVES)
@pytest.mark.parametrize(("sizes", "batch"), [((70, 130, 18), 37), ((70, 130, 18), 1), ((1, 1, 2), 3)])
def test_wide_and_narrow_shapes_match_numpy(name, sizes, batch):
    assert_matches(new_problem(name, sizes, batch), COMPILED, steps=3)


@needs_compiler
@pytest.mark.parametrize(
    ("name", "resident"), [*((name, False) for name in CASES), *((name, True) for name in NEW_PRIMITIVES)]
)
def test_cuda_source_matches_numpy(name, resident):
    assert_matches(new_problem(name), Simulated(H100 if resident else NO_SHARED_MEMORY), steps=3)


@needs_compiler
def test_cuda_scales_a_scheduled_update_that_cublas_makes(monkeypatch):
    monkeypatch.setattr(plan, "MOST_SHARED_WORK", 0)
    case = new_problem("rates", (270, 130, 4), batch=35, runs=1)
    segments = training_plan(case[0], NO_SHARED_MEMORY, 1).program(0).variants[0]
    assert "matmul_add" in [segment.ops[0].kind for segment in segments if not segment.kernel]
    assert_matches(case, Simulated(NO_SHARED_MEMORY), steps=2)


@pytest.mark.parametrize("name", ["mixed", "label noise"])
def test_nvrtc_compiles_the_source(name):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    source = training_plan(new_problem(name)[0], H100).program(1 << 20).source
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"step.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 2, [b"-std=c++17", b"-arch=sm_75"])
    nvrtc.nvrtcGetProgramLog(program, log := b" " * nvrtc.nvrtcGetProgramLogSize(program)[1])
    assert status == 0, log.decode()
