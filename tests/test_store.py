"""What makes a stored run the same run, and what each stored format still gives."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, finish, start

import zerodl
from zerodl.lab.execution import store
from zerodl.lab.execution.digest import Digests

METRICS = ["train_loss", "train_accuracy", "val_loss", "val_accuracy", "test_loss", "test_accuracy"]
SHORT = {"steps": 100, "train_rows": 200, "seeds": 3}
SHORT_OVERRIDES = [f"{key}={value}" for key, value in SHORT.items()]
pytestmark = pytest.mark.usefixtures("no_figures")


def test_the_key_follows_a_yaml_files_target_and_not_its_name(cli):
    Path("mine/init").mkdir(parents=True)
    for target, reused in (("he", 0), ("zero", 0), ("he", 3)):
        Path("mine/init/own.yaml").write_text(f"_target_: zerodl.initializers.{target}")
        assert f"{reused} reused" in cli("run", "--config-dir", "mine", "init=own", *SHORT_OVERRIDES, "name=a")
        assert (zerodl.load("results/a").runs.val_loss.min() > 1.09) == (target == "zero")
    assert "3 reused" in cli("run", "init=he", *SHORT_OVERRIDES)


def test_editing_a_module_that_the_users_file_imports_trains_again(tmp_path):
    (tmp_path / "mine/init").mkdir(parents=True)
    (tmp_path / "mine/init/own.yaml").write_text("_target_: pieces.own")
    (tmp_path / "mine/pieces.py").write_text(
        "import sizes\ndef own(i, o, rng):\n    return sizes.STD * rng.normal(size=(i, o))"
    )
    sweep = ["--config-dir", "mine", "init=own", *SHORT_OVERRIDES]
    (tmp_path / "sizes.py").write_text("STD = 0.1")
    finish(start(*sweep, cwd=tmp_path))
    assert "3 already stored" in finish(start(*sweep, "dry_run=true", cwd=tmp_path))
    (tmp_path / "sizes.py").write_text("STD = 0.25")
    assert "0 already stored" in finish(start(*sweep, "dry_run=true", cwd=tmp_path))


def cell(code, **names):
    """As a notebook runs it: under no file, and with a name of its own each time."""
    names |= {"__name__": "__main__", "np": np, "partial": partial, "lru_cache": lru_cache}
    exec(compile(code, f"cell-{id(names)}", "exec"), names)
    return Digests().of(names["f"])


CELLS = {
    "constant": "def f(x): return x * {}",
    "default": "def f(x, gain={}): return x * gain",
    "keyword": "def f(x, *, gain={}): return x * gain",
    "global": "GAIN = {}\ndef f(x): return x * GAIN",
    "global in a comprehension": "GAIN = {}\ndef f(x): return [own * GAIN for own in x]",
    "helper": "def g(x): return x * {}\ndef f(x): return g(x)",
    "closure": "def make(gain): return lambda x: x * gain\nf = make({})",
    "array": "TABLE = np.zeros(5000); TABLE[2500] = {}\ndef f(x): return x * TABLE",
    "dictionary": "GAINS = dict(a={})\ndef f(x): return x * GAINS['a']",
    "partial": "f = partial(lambda x, gain: x * gain, gain={})",
    "attribute": "def f(x): return x * f.gain\nf.gain = {}",
    "instance": "class G:\n def __init__(s, gain): s.gain = gain\n def __call__(s, x): return x * s.gain\nf = G({})",
    "method": "class G:\n def of(s, x): return x * {}\nf = G().of",
    "class attribute": "class G:\n gain = {}\ndef f(x): return x * G.gain",
    "decorated": "@lru_cache\ndef g(): return {}\ndef f(x): return x * g()",
    "vectorized": "f = np.vectorize(lambda x: x * {})",
    "recursive": "def f(x, n=3): return f(x, n - 1) if n else x * {}",
}


@pytest.mark.parametrize("name", CELLS)
def test_a_functions_hash_follows_all_that_it_reads_and_nothing_else(name):
    code = CELLS[name]
    assert cell(code.format(2)) == cell("UNRELATED = 1\n\n" + code.format(2)) != cell(code.format(3))


def test_a_changed_closure_is_neither_reused_nor_served_by_old_compiled_code(tmp_path):
    gain = [1.0]

    def rule(w, g, *, lr=0.01):
        return w - lr * gain[0] * g

    runs = []
    for gain[0] in (1.0, 4.0, 1.0):
        runs.append(zerodl.sweep(optimizer=rule, **SHORT, out=tmp_path).runs)
    assert [own.reused.sum() for own in runs] == [0, 0, 3]
    np.testing.assert_allclose(runs[1].val_loss, zerodl.sweep(lr=0.04, **SHORT).runs.val_loss, rtol=1e-4)


@pytest.mark.parametrize(
    ("table", "column", "place"), [("parts", "content", 5), ("parts", "content", -5), ("runs", "facts", 22)]
)
def test_a_damaged_run_is_trained_again(tmp_path, table, column, place):
    first = zerodl.sweep(**SHORT, out=tmp_path).runs
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as db, db:
        content = bytearray(db.execute(f"SELECT {column} FROM {table} WHERE seed = 1").fetchone()[0])
        content[place] ^= 1
        db.execute(f"UPDATE {table} SET {column} = ? WHERE seed = 1", [content])
    second = zerodl.sweep(**SHORT, out=tmp_path).runs
    assert list(second.reused) == [True, False, True] and zerodl.sweep(**SHORT, out=tmp_path).runs.reused.all()
    np.testing.assert_array_equal(second[METRICS], first[METRICS])


def test_a_run_larger_than_sqlites_longest_row_is_stored(tmp_path, monkeypatch):
    def limited(*arguments, connect=sqlite3.connect, **options):
        (db := connect(*arguments, **options)).setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 20_000)
        return db

    assert sqlite3.connect(":memory:").getlimit(sqlite3.SQLITE_LIMIT_LENGTH) / 2 > store.PART_BYTES
    monkeypatch.setattr(sqlite3, "connect", limited)
    monkeypatch.setattr(store, "PART_BYTES", 9_999)
    first, second = (zerodl.sweep(hidden=(100, 100), **SHORT, out=tmp_path) for _ in range(2))
    rows = zerodl.data.load("digits").validation
    assert second.runs.reused.all()
    assert second.model.network.loss(rows.x, rows.labels) == pytest.approx(first.runs.val_loss.min(), rel=1e-4)


def test_a_long_run_stores_little_more_than_its_curves(tmp_path):
    table = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 3
    first, second = (zerodl.sweep(data=table, epochs=3000, seeds=2, out=tmp_path, name="a") for _ in range(2))
    for name in ("runs.sqlite", "a/results.npz"):
        assert (tmp_path / name).stat().st_size < 2 * 3000 * 80  # Format 1 took 568 bytes for each epoch.
    assert second.runs.reused.all() and len(first.curves) == 6000
    pd.testing.assert_frame_equal(zerodl.load(tmp_path / "a").curves, first.curves)


def stored_runs(folder):
    with closing(store.Store(Path(folder))) as opened:
        opened.open()
        with closing(sqlite3.connect(opened.path)) as db:
            keys = [key for (key,) in db.execute("SELECT DISTINCT key FROM runs")]
        return [run for key in keys for run in opened.find(key, range(10**7), with_weights=True).values()]


@pytest.mark.parametrize("version", sorted(path.name for path in (ROOT / "tests/fixtures").glob("format?")))
def test_every_format_opens_whole(cli, version):
    """tests/fixtures/README.md says how the files were made."""
    shutil.copytree(ROOT / "tests/fixtures" / version, "old")
    loaded, curves = zerodl.load("old/sweep"), pd.read_csv("old/sweep/curves.csv")
    exported = pd.read_csv("old/sweep/runs.csv").drop(columns="error")
    pd.testing.assert_frame_equal(loaded.runs[list(exported)], exported, check_dtype=False)
    pd.testing.assert_frame_equal(loaded.curves, curves, check_dtype=False)
    assert "Report:" in cli("report", "old/sweep", "--epoch", 1)

    runs = stored_runs("old")
    np.testing.assert_allclose(
        sorted(loss for run in runs for loss in run.history["val_loss"]), sorted(curves.val_loss)
    )
    weights = np.concatenate([own.ravel() for own in loaded.model.network.weights.values()])
    assert any(np.array_equal(weights, np.concatenate([own.ravel() for own in run.weights.values()])) for run in runs)

    expected = pd.read_csv("old/predictions.csv")
    np.testing.assert_allclose(loaded.model.predict_file("old/fruit.csv"), expected.iloc[:, 1:], rtol=1e-5)
    assert list(loaded.model.predict("old/fruit.csv")) == list(expected.prediction)


def test_an_old_store_keeps_its_runs_beside_new_ones_and_a_dry_run_leaves_it_alone(cli):
    shutil.copytree(ROOT / "tests/fixtures/format1", "old")
    before = Path("old/runs.sqlite").read_bytes()
    cli("run", *SHORT_OVERRIDES, "out=old", "dry_run=true")
    assert Path("old/runs.sqlite").read_bytes() == before
    assert "is now in old/sweep.1" in cli("run", *SHORT_OVERRIDES, "out=old", "name=sweep")
    assert len(stored_runs("old")) == 4 + 3
    assert len(zerodl.load("old/sweep", "old/sweep.1").runs) == 4 + 3


def test_newer_formats_are_refused(cli):
    shutil.copytree(ROOT / "tests/fixtures/format1", "new")
    with closing(sqlite3.connect("new/runs.sqlite")) as db:
        db.execute("PRAGMA user_version = 3")
    manifest = Path("new/sweep/sweep.json")
    manifest.write_text(manifest.read_text().replace('"zerodl_format": 1', '"zerodl_format": 3'))
    np.savez("new/model.npz", facts=json.dumps({"format": 3}))
    for command in (["run", "out=new"], ["report", "new/sweep"], ["predict", "new/model.npz", "new/fruit.csv"]):
        assert "has format 3, but this zerodl reads up to 2" in cli(*command, status=2)


@pytest.mark.parametrize("again", ["seeds=2", "seeds=3"], ids=["the same runs", "other runs"])
def test_a_file_that_is_open_in_excel_leaves_the_folder_whole(cli, no_figures, monkeypatch, again):
    """Windows' refusal is played by a mock."""
    cli("run", "steps=5", "seeds=2", "name=a")
    before = {path: path.read_bytes() for path in Path("results/a").iterdir()}

    def refusing(real):
        def move(source, target):
            if Path("results/a/runs.csv") in (Path(source), Path(target)):
                raise PermissionError(13, "The file is being used by another process")
            return real(source, target)

        return move

    with monkeypatch.context() as windows:
        for name in ("rename", "replace"):
            windows.setattr(os, name, refusing(getattr(os, name)))
        assert "runs.csv is open in another program" in cli("run", "steps=5", again, "name=a", status=2)
    assert {path: path.read_bytes() for path in Path("results/a").iterdir()} == before
    assert "0 to train" in cli("run", "steps=5", again, "name=a")
