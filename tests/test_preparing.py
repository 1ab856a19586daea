"""What makes the start of a sweep quick must change nothing else."""

import gc
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import environment

import zerodl
from zerodl import data


def pixels(rows):
    rng = np.random.default_rng(rows)
    return rng.integers(256, size=(rows, 144)) * (rng.random((rows, 144)) < 0.2), rng.integers(3, size=rows)


def numbers(rows):
    rng = np.random.default_rng(rows)
    return rng.normal(size=(rows, 5)), rng.integers(3, size=rows)


@pytest.mark.parametrize("make", [pixels, numbers])
def test_folds_share_their_test_rows_only_if_they_encode_them_alike(make):
    source = data.read(make(200), make(50))
    first = data.prepare_fold(source, 5, 0)
    alone, beside = data.prepare_fold(source, 5, 3), data.prepare_fold(source, 5, 3, sibling=first)
    assert (beside.test is first.test) == (make is pixels) == np.array_equal(alone.test.x, first.test.x)
    assert beside.fingerprint == alone.fingerprint


@pytest.mark.parametrize("make", [pixels, numbers])
def test_folds_that_are_prepared_side_by_side_give_the_same_runs(make, monkeypatch):
    monkeypatch.setattr("zerodl.lab.execution.datasets.LARGE_FOLD", 0)
    one, several = (zerodl.sweep(data=make(200), epochs=2, seeds=50, workers=workers) for workers in (1, 4))
    pd.testing.assert_frame_equal(one.curves, several.curves, check_exact=True)


def test_the_callers_arrays_stay_writable_and_the_folds_are_freed_without_a_search_for_cycles():
    x, y = pixels(200)
    x = (x / 255).astype(np.float32)
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(own, data.Dataset) for own in gc.get_objects())
        zerodl.sweep(data=(x, y), epochs=1)
        assert sum(isinstance(own, data.Dataset) for own in gc.get_objects()) == before and x.flags.writeable
    finally:
        gc.enable()


@pytest.mark.parametrize("freezes", [False, True])
def test_a_sweep_leaves_the_collector_as_the_program_set_it(freezes):
    script = f"""
import gc, zerodl
gc.set_threshold(900, 11, 12)
if {freezes}:
    gc.freeze()
frozen = gc.get_freeze_count()
zerodl.sweep(steps=1, seeds=2).runs
assert gc.get_threshold() == (900, 11, 12) and 0.9 * frozen - 1000 < gc.get_freeze_count() <= frozen
"""
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)
