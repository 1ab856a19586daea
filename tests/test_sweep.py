"""Sweeps from the command line to their folders, in this process."""

import json
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zerodl
from zerodl.lab.execution import provenance

METRICS = ["train_loss", "train_accuracy", "val_loss", "val_accuracy", "test_loss", "test_accuracy"]
SMALL = ["epochs=2", "train_rows=200", "seeds=3"]
RELEASED = [
    [0.35415628, 0.23288477, 0.9326],
    [0.40811109, 0.25789599, 0.9947],
    [0.82217272, 0.63075975, 0.8264],
    [0.92132653, 0.45540043, 0.8527],
]
pytestmark = pytest.mark.usefixtures("no_figures")


def table(name, kind="runs", out="results"):
    return pd.read_csv(f"{out}/{name}/{kind}.csv")


def test_the_tables_follow_the_contract(cli):
    cli(
        "run",
        "init=he,normal",
        "-m",
        "mode=online,minibatch",
        "steps=25",
        "train_rows=1050",
        "seeds=2",
        "seed=7",
        "eval_train=true",
        "name=a",
    )
    runs, curves = table("a"), table("a", "curves")
    keys, metrics = ["init", "init.std", "mode", "batch_size"], [*METRICS, "full_train_accuracy"]
    assert list(runs) == [
        *keys,
        "seed",
        "status",
        "steps",
        "train_seconds",
        "stack_size",
        "reused",
        "kept_epoch",
        *metrics,
        "error",
    ]
    assert list(curves) == [*keys, "seed", "epoch", "step", *metrics]
    assert list(runs.seed) == [7, 8] * 4 and set(runs.steps) == {25} and (runs.train_seconds > 0).all()
    assert list(runs["init.std"].isna()) == list(runs["init"] == "he")
    assert list(curves.query("init == 'he' and mode == 'minibatch' and seed == 7").step) == [11, 22, 25]
    last = curves.groupby(["init", "mode", "seed"], sort=False).tail(1)
    np.testing.assert_array_equal(last[metrics], runs[metrics])
    np.testing.assert_allclose(zerodl.load("results/a").runs[metrics], runs[metrics])


@pytest.mark.parametrize("compile", ["true", "false"])
def test_workers_order_and_stack_mates_change_no_number(cli, compile):
    common = ["epochs=2", "train_rows=200", f"compile={compile}", "name=a"]
    cli("run", *common, "init=xavier,he", "seeds=12", "workers=1", "out=one")
    cli("run", *common, "init=he,xavier", "seeds=12", "workers=2", "out=two")
    cli("run", *common, "init=he", "seeds=1", "seed=5", "timing=true", "out=alone")
    one, two = (table("a", "curves", out).set_index(["init", "seed", "epoch"]).sort_index() for out in ("one", "two"))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    np.testing.assert_array_equal(one.loc["he", 5][METRICS], table("a", "curves", "alone")[METRICS])


def test_a_diverged_run_is_a_result_that_ranks_last(cli):
    printed = cli("run", "lr=1e30,0.01", *SMALL, "name=a")
    assert list(table("a").status) == ["diverged"] * 3 + ["ok"] * 3
    assert "3 of 6 runs diverged" in printed and list(table("a", "ranking").verdict) == ["best", "worse"]
    assert "nothing to rank" in cli("run", "lr=1e30", *SMALL)


def test_an_impossible_corner_is_skipped(cli):
    printed = cli("run", "batch_norm=true", "mode=online,minibatch", *SMALL, "name=a")
    assert printed.index("Skipping 3 runs: batch_norm=true needs") < printed.index("to train")
    assert list(table("a").status) == ["skipped"] * 3 + ["ok"] * 3


def test_tables_show_each_optimizers_rate(cli):
    cli("run", "optimizer=sgd,adam", *SMALL, "name=a")
    assert dict(table("a")[["optimizer", "lr"]].values) == {"sgd": 0.01, "adam": 0.001}


def test_without_validation_rows_the_test_loss_ranks(cli):
    assert "test loss" in cli("run", "init=he,zero", "validation=0", *SMALL, "name=a")
    assert table("a").val_loss.isna().all()


def test_only_new_runs_are_trained(cli, monkeypatch):
    common = ["epochs=2", "train_rows=200", "name=a"]
    assert "0 reused, 3 to train" in cli("run", *common, "hidden=[8,8]", "lr=0.01", "seeds=3")
    first = table("a")
    assert "3 already stored, 7 to train" in cli(
        "run", *common, "hidden=8", "depth=2", "lr=0.02,1e-2", "seeds=5", "dry_run=true"
    )
    assert "3 reused, 7 to train" in cli("run", "seeds=5", "lr=0.02,1e-2", "depth=2", "hidden=8", *common)
    reused = table("a").query("reused")
    np.testing.assert_array_equal(reused[[*METRICS, "train_seconds"]], first[[*METRICS, "train_seconds"]])
    for again in ("rerun=true", "timing=true", "sampling=shuffle"):
        assert "0 reused" in cli("run", *common, "hidden=[8,8]", "seeds=3", again)
    monkeypatch.setattr(provenance, "engine_fingerprint", lambda: "an edited engine")
    assert "0 reused" in cli("run", *common, "hidden=[8,8]", "seeds=3")


def test_a_dry_run_lists_the_grid_and_writes_nothing(cli, tmp_path):
    printed = cli("run", "init=he,zero", "hidden=4,8", "dry_run=true")
    assert "init=zero hidden=[8]" in printed and "40 runs" in printed and not list(tmp_path.iterdir())


def test_changed_data_is_never_served_from_the_store(cli):
    rows = [f"{n % 7},{n % 2},{'ab'[n % 2]}" for n in range(40)]
    for first, expected in (("1", "0 reused"), ("1.0", "2 reused"), ("2", "0 reused")):
        Path("my data (é), v=2.csv").write_text("\n".join(["p,q,label", f"{first},0,a", *rows]))
        assert expected in cli("run", "data=my data (é), v=2.csv", "seeds=2")


def test_an_earlier_sweep_is_moved_aside_and_users_files_stay(cli):
    cli("run", *SMALL, "name=a")
    Path("results/a/notes.txt").write_text("mine")
    cli("run", *SMALL, "name=a")
    assert Path("results/a/notes.txt").exists() and not Path("results/a.1").exists()
    for lr in (0.1, 0.2):
        cli("run", *SMALL, f"lr={lr}", "name=a")
    assert Path("results/a.1/notes.txt").read_text() == "mine"
    assert [
        json.loads(Path(f"results/{name}/sweep.json").read_text())["configs"][0]["lr"] for name in ("a.1", "a.2", "a")
    ] == [0.01, 0.1, 0.2]


def test_a_folder_that_we_did_not_make_is_left_alone(cli):
    Path("results/a").mkdir(parents=True)
    Path("results/a/runs.csv").write_text("mine")
    assert "left alone" in cli("run", *SMALL, "name=a", status=2)
    assert [path.read_text() for path in Path("results").rglob("*.*")] == ["mine"]


def test_a_full_disk_loses_no_finished_run(cli, monkeypatch):
    def small(*arguments, connect=sqlite3.connect, **options):
        (db := connect(*arguments, **options)).execute("PRAGMA max_page_count = 30")
        return db

    sweep = ["hidden=range(4,20)", *SMALL, "name=a"]
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", small)
        assert "disk is full" in cli("run", *sweep, status=2)
    cli("run", *sweep)
    cli("run", *sweep, "out=unbroken")
    assert 0 < table("a").reused.sum() < 48
    np.testing.assert_array_equal(table("a")[METRICS], table("a", out="unbroken")[METRICS])


def test_provenance_is_recorded(cli):
    cli("run", *SMALL, "name=a")
    manifest = json.loads(Path("results/a/sweep.json").read_text())
    assert manifest["facts"]["provenance"]["versions"]["numpy"] == np.__version__
    assert "usable cores" in manifest["facts"]["provenance"]["hardware"] and len(manifest["data"][0]["data_hash"]) == 64
    assert f"# zerodl run {' '.join(SMALL)} name=a\n" in Path("results/a/config.yaml").read_text()


def test_ten_thousand_runs_complete_and_are_all_reused(cli):
    sweep = ["init=he,xavier", "seeds=5000", "steps=5", "hidden=2", "name=a"]
    assert "0 reused, 10,000 to train" in cli("run", *sweep)
    assert "10,000 reused, 0 to train" in cli("run", *sweep)
    assert len(runs := table("a")) == 10_000 and set(runs.status) == {"ok"}


def test_the_saved_configuration_repeats_the_sweep(cli):
    Path("it's, é.csv").write_text(
        "\n".join(["true,b c,label", *(f"{n % 7}.5,{n * n % 31},{'ab'[n % 2]}" for n in range(60))]), "utf-8"
    )
    sweep = ["data=it's, é.csv", "ignore=[b c]", "init=he,normal", "init.std=0.123456789012345", "hidden=[4,4],8"]
    sweep += ["optimizer=adam", "lr=tag(log,interval(0.001,0.1))", "trials=3", "compare=init", "folds=3", "steps=20"]
    cli("run", *sweep, "seeds=auto", "max_seeds=12", "patience=2", "margin=0.5", "name=a")
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/again.yaml").write_text(Path("results/a/config.yaml").read_text("utf-8"), "utf-8")
    cli("run", "--config-dir", "mine", "experiment=again", "name=b")
    assert table("b").reused.all()
    pd.testing.assert_frame_equal(table("b", "ranking"), table("a", "ranking"))


def test_every_metric_of_the_built_in_data_is_as_it_was_released():
    """The figures are 0.1.0's, for `init=he,normal hidden=[16,16] optimizer=adam train_rows=500 epochs=2 seeds=2`."""
    runs = zerodl.sweep(init=["he", "normal"], optimizer="adam", train_rows=500, epochs=2, seeds=2).runs
    np.testing.assert_allclose(runs[["train_loss", "val_loss", "test_accuracy"]], RELEASED, rtol=1e-5)


def test_an_answer_that_wants_seeds_says_how_to_get_them():
    keys = {"lr": [0.01, 0.012], "steps": 200, "train_rows": 200, "margin": 0}
    assert "seeds=auto adds them" in zerodl.sweep(seeds=2, **keys).answer
    assert "seeds=auto" not in zerodl.sweep(seeds="auto", max_seeds=20, **keys).answer
