"""The compiled CPU path against NumPy, and against itself."""

import os
import platform
import weakref
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, finish, start
from parity import NUMPY, PIECES, assert_matches, outcome, problem

from zerodl import Activation, Architecture, Backend, InputError, Recipe, Rows, Run, Stack
from zerodl.backends import formulas
from zerodl.backends.cpu import engine, multiplying, packing, pixels
from zerodl.backends.fusion import optimize
from zerodl.training.recipe import record

COMPILED = Backend()


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_match_numpy(seed):
    rng = np.random.default_rng(seed)
    sizes = [int(size) for size in rng.choice([1, 15, 16, 17, 130], rng.integers(2, 6))]
    options = {"density": rng.choice([0, 0.15, 1]), "activation": rng.choice(["relu", "sigmoid", "tanh"])}
    assert_matches(
        problem(sizes, int(rng.choice([1, 2, 7, 32, 100])), runs=int(rng.choice([1, 16])), **options), COMPILED
    )


@pytest.mark.parametrize(
    "case",
    [
        problem([784, 50, 10], 1, density=0.2),
        problem([700, 150, 10], 50, density=0.2),
        problem([700, 70, 10], 300, density=0.2, activation="tanh"),
        problem([600, 140, 140, 3], 700, density=1, activation="tanh"),
        problem([9, 40, 1000], 5),
        problem([25, 16, 3], 1, runs=19),
    ],
    ids=["online", "sparse", "sparse, long batch", "dense, long batch", "1000 classes", "spare lanes"],
)
def test_sums_cut_into_parts_match_numpy(case):
    assert_matches(case, COMPILED, steps=3)


@pytest.mark.parametrize("sizes", [[128, 3], [191, 17, 3], [700, 130, 4]], ids=str)
def test_packed_rows_are_evaluated_to_the_same_bits(sizes, monkeypatch):
    recipe, runs, rows = problem(sizes, 10, density=0.15)
    rows.x[3], rows.x[4], rows.x[5, 60:] = 0, 1, -0.0
    stack, packs = Stack(recipe, runs, rows), []
    stack.train(3)
    monkeypatch.setattr(packing, "packed", lambda x, batches, real=packing.packed: packs.append(x) or real(x, batches))
    packed = stack.evaluate([rows, rows.every(2)], balanced=True)
    monkeypatch.setattr(packing, "MOST_NONZEROS", 0)
    np.testing.assert_array_equal(packed, stack.evaluate([rows, rows.every(2)], balanced=True))
    assert len(packs) == 1


@pytest.mark.parametrize("seed", range(6))
def test_packed_rows_in_uneven_blocks_give_what_plain_numpy_does(seed):
    rng = np.random.default_rng(seed)
    sizes, count = [int(rng.integers(128, 400)), int(rng.integers(20, 300)), 4], int(rng.integers(1, 500))
    recipe, runs, _ = problem(sizes, 10)
    x = rng.normal(size=(count, sizes[0])) * (rng.random((count, sizes[0])) < 0.1)
    rows = Rows(x, rng.integers(4, size=count), blocks=rng.choice([3, 4, 31], count))
    each = [rows, Rows(rows.x[:1], rows.labels[:1])]
    found, expected = (Stack(recipe, runs, rows, backend).evaluate(each) for backend in (COMPILED, NUMPY))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("width", [16, 67, 200])
def test_pixels_that_are_kept_as_bytes_give_the_same_bits(width, monkeypatch):
    monkeypatch.setattr(pixels, "LEAST_BYTES", 0)
    recipe, runs, floats = problem([width, 140, 3], 7)
    floats.x.flat = np.random.default_rng(0).permutation(floats.x.size) % 256 / 255
    fixed = Rows(floats.x.copy(), floats.labels)
    fixed.x.flags.writeable = False
    assert pixels.as_bytes(floats.x) is None and pixels.as_bytes(fixed.x) is not None
    found = []
    for rows in (floats, fixed):
        stack = Stack(recipe, runs, rows)
        found.append([stack.train(40), stack.evaluate(rows), stack.weights()])
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("other", [0.5, np.nextafter(np.float32(1), 0), 256 / 255, -1 / 255, 1e38])
def test_one_number_that_is_no_255th_keeps_the_rows_as_floats(other):
    x = np.full((1000, 784), 7 / 255, np.float32)
    x[-1, -1] = other
    x.flags.writeable = False
    assert pixels.as_bytes(x) is None


def test_only_rows_that_cannot_change_stay_packed_and_only_while_they_live():
    x, batches = np.eye(200, dtype=np.float32), np.arange(192).reshape(1, -1)
    assert packing.packed(x, batches).values.sum() == 192
    x *= 2
    assert packing.packed(x, batches).values.sum() == 384
    x.flags.writeable = False
    values = weakref.ref(packing.packed(x, batches).values)
    assert packing.packed(x, batches).values is values()
    assert packing.packed(x, batches[:, :96].copy()).values.sum() == 192
    del x
    assert values() is None


@pytest.mark.parametrize("seed", range(12))
def test_narrow_products_have_the_same_bits_as_their_transposes(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    sizes = [int(rng.choice([16, 37, 600])), int(rng.choice([3, 31, 64])), int(rng.choice([2, 5, 16]))]
    case = problem(sizes, int(rng.choice([16, 23, 100])), optimizer=["sgd", "adam"][seed % 2])
    monkeypatch.setattr(engine, "_plan", engine._plan.__wrapped__)  # Without its cache.
    found = []
    for is_narrow in (lambda p, cols: p.n == 1 and p.k > 1, lambda p, cols: False):
        monkeypatch.setattr(multiplying, "_is_narrow", is_narrow)
        found.append(outcome(case, COMPILED, 3))
    for key, value in found[0].items():
        np.testing.assert_array_equal(found[1][key], value, err_msg=key)


@pytest.mark.parametrize("name", PIECES)
def test_every_piece_matches_numpy(name):
    assert_matches(PIECES[name], COMPILED, steps=20)


@pytest.mark.parametrize("backend", [COMPILED, NUMPY], ids=["compiled", "numpy"])
@pytest.mark.parametrize("name", [name for name in PIECES if name != "sparse online"])
def test_a_run_has_the_same_bits_alone_and_in_a_stack_with_a_diverging_mate(name, backend, monkeypatch):
    monkeypatch.setattr("zerodl.backends.cpu.engine._lanes_pay_from", lambda recording: 2)
    recipe, (run, _), rows = PIECES[name]
    mates = [replace(run, seed=seed, settings={"lr": 1e30}) for seed in range(1, 16)]
    steps = 2000 if backend.compile else 100
    alone, stacked = (outcome((recipe, runs, rows), backend, steps) for runs in ([run], [*mates[:5], run, *mates[5:]]))
    for key, value in alone.items():
        axis = int(key in ("train", "evaluate"))
        np.testing.assert_array_equal(stacked[key].take(5, axis), value.take(0, axis), err_msg=key)


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="these are x86 targets")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma,+bmi,+bmi2"), ("generic", "")])
def test_parity_on_cpus_without_avx512(name, features):
    chosen = "(random_networks and 1) or cut_into_parts or (same_bits and compiled and batch)"
    target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    assert "passed" in finish(start(__file__, "-q", "-k", chosen, module="pytest", cwd=ROOT, **target))


FORMULAS = {
    "exp": (np.exp, np.linspace(-86, 88, 4000)),
    "log": (np.log, np.geomspace(1e-37, 1e38, 4000)),
    "log near 1": (np.log, np.linspace(0.5, 2, 4000)),
    "tanh": (np.tanh, np.r_[np.linspace(-12, 12, 3000), np.geomspace(1e-20, 1, 1000)]),
    "log1p": (np.log1p, np.geomspace(1e-20, 1e20, 4000)),
    "expm1": (np.expm1, np.r_[np.linspace(-20, 20, 3000), np.geomspace(1e-20, 1, 1000)]),
    "the rest": (
        lambda x: np.logaddexp(x, 1) + np.sign(x) ** 3 * np.clip(x, -1, 2) + abs(np.sin(x)) + np.where(~(x > 0), -x, 0),
        np.linspace(-9, 9, 4000),
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_compiled_formulas_are_accurate_to_float32(name):
    function, x = FORMULAS[name]
    x = x.astype(np.float32)[None]
    recipe = Recipe(Architecture((1, 4000), bias=False), rule=lambda w, g: function(w))
    stack = Stack(recipe, [Run(weights={"affine1.w": x})], Rows([[0]], [0]))
    stack.train(1)
    truth = function(x.astype(float))
    np.testing.assert_allclose(stack.weights()["affine1.w"][0], truth, rtol=6e-7)
    np.testing.assert_allclose(formulas.evaluate(formulas.trace(function, 1), x)[0], truth, rtol=6e-7)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (np.arctan, "np.arctan"),
        (lambda x: x if x > 0 else 0, "np.where"),
        (lambda x: x - x.mean(), ".mean"),
        (np.sort, "np.sort"),
    ],
)
def test_a_formula_that_cannot_be_compiled_names_the_operation(value, named):
    with pytest.raises(InputError, match=named):
        Stack(*problem([3, 4, 2], 2, activation=Activation(value, lambda x, y: 1)))


def test_given_weights_must_have_the_networks_shapes():
    recipe, _, rows = problem([3, 2], 1)
    with pytest.raises(InputError, match=r"affine1\.w"):
        Stack(recipe, [Run(weights={"affine1.w": np.zeros((2, 3))})], rows)


def test_plain_sgd_never_stores_a_gradient():
    recorded = record(PIECES["batch"][0], 32)
    gradients = {parameter.gradient for parameter in recorded.model.parameters.values()}
    assert gradients <= {view for op in recorded.recording.train for view in op.writes}
    assert not gradients & {view for op in optimize(recorded.recording.train) for view in op.writes}


def test_several_processes_fill_one_cache_and_the_next_compiles_nothing(tmp_path):
    (tmp_path / "fit.py").write_text(
        "import logging, zerodl\nlogging.basicConfig(level='INFO')\n"
        "print(zerodl.Network([2, 2]).fit([[0, 1], [1, 0]], [0, 1])['train_loss'][-1])"
    )
    cache = {"NUMBA_CACHE_DIR": os.fspath(tmp_path / "cache")}
    together = [finish(process) for process in [start(module="fit", cwd=tmp_path, **cache) for _ in range(2)]]
    later = finish(start(module="fit", cwd=tmp_path, **cache))
    assert "Compiling" in "".join(together) and "Compiling" not in later
    assert all(printed.endswith(later) for printed in together)
