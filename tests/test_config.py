"""Overrides, grids and the errors that stop a sweep before it trains."""

import subprocess
import sys

import pytest
import yaml
from conftest import ROOT, environment

from zerodl.lab.config import compose, grid


def expand(*overrides):
    return grid.expand(compose.request(overrides))


def column(key, *overrides):
    return [config.get(key) for config in expand(*overrides).configs]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("init=hee", "init=hee is unknown; did you mean he?"),
        ("init=xavier,he lr=abc", "lr=abc must be a finite number above 0"),
        ("lr=nan", "lr=nan must be"),
        ("lr=1e39", "lr=1e+39 must be"),
        ("hidden=0", "hidden=0 must be a width from 1"),
        ("hidden=[4,1.5]", "hidden=[4,1.5] must be"),
        ("hidden=[4,", "hidden=[4, cannot be read"),
        ("epochs=-1", "epochs=-1 must be a whole number from 1"),
        ("epochs=true", "epochs=true must be"),
        ("dropout=1", "dropout=1 must be"),
        ("bias=maybe", "true or false"),
        ("workers=0", "workers=0 must be"),
        ("workers=1,2", "workers takes one value"),
        ("data=missing.csv", "data=missing.csv: no such file"),
        ("test_data=missing.csv", "test_data=missing.csv: no such file"),
        ("epoch=3", "epoch is not a key; did you mean epochs?"),
        ("lr=0.1 lr=0.2", "lr is given twice; to sweep it, write lr=0.1,0.2"),
        ("hydra/launcher=joblib", "hydra/launcher would be ignored"),
        ("init=xavier, he", "he is not KEY=VALUE"),
        ("batch_size=32", "batch_size applies to none of these configurations; it needs mode=minibatch"),
        ("init.std=2", "it needs init=normal"),
        ("init=normal init.std=-1", "init.std=-1 must be"),
        ("init.sd=2", "no init has a setting sd"),
        ("optimizer=adam optimizer.beta1=1", "optimizer.beta1=1 must be"),
        ("optimizer.lr=1", "use lr="),
        ("hidden=[4,8] depth=3", "a single width"),
        ("epochs=2 steps=5", "epochs applies to none"),
        ("batch_norm=true", "use mode=minibatch"),
        ("metric=train_seconds", "needs timing=true"),
        ("name=../x", "name=../x must be"),
        ("experiment=none_such", "experiment=none_such is unknown"),
        ("lr=range(1,1)", "has 0 values"),
        ("lr=range(1,1000000000000)", "from 1 to 1,000,000"),
        ("lr=range(1,2000) hidden=range(1,2000)", "39,960,010 runs, and the limit is 1,000,000"),
        ("hidden=[1000000,1000000]", "the limit is a third of this machine's memory"),
        ("epochs=1000000000", "the limit is a third of this machine's memory"),
        ("train_rows=20000", "train_rows=20000 must be from 3"),
        ("label=0", "no named columns"),
        ("--verbose", "unrecognized arguments"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, tmp_path, overrides, words):
    printed = cli("run", "-m", *overrides.split(), status=2)
    assert words in printed and printed.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_missing_gpu_stops_the_sweep_with_the_install_command(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "pip install '.[gpu]'" in cli("run", "device=cpu,gpu", status=2)
    assert not list(tmp_path.iterdir())


def test_ranges_are_exact_and_exclude_their_end():
    assert column("lr", "lr=range(0.1,0.4,0.1)") == [0.1, 0.2, 0.3]
    assert column("hidden", "hidden=range(8,25,8)") == [(8,), (16,), (24,)]
    assert column("init", "init=glob(he*)") == ["he", "he_uniform"]
    assert expand("seed=5,100", "seeds=2").seeds == [5, 6, 100, 101]


def test_spellings_of_one_configuration_collapse():
    assert column("hidden", "hidden=50,[50],50.0", "lr=1,1.0") == [(50,)]
    assert [grid.layers(c) for c in expand("hidden=8,[8,8],[]", "depth=2,3").configs] == [(8, 8), (8, 8, 8), ()]
    assert expand("lr=1", "init=he,zero").name == expand("init=he,zero", "lr=1.0", "workers=1").name


def test_a_key_is_blank_where_it_means_nothing():
    assert column("init.std", "init=he,normal", "init.std=0.1,1") == [None, 0.1, 1]
    assert column("batch_size", "mode=online,minibatch", "batch_size=8,32") == [None, 8, 32]
    assert column("lr", "optimizer=sgd,adam") == [0.01, 0.001]


def test_the_command_line_overrides_an_experiment():
    (config,) = expand("experiment=mnist_curve", "epochs=2").configs
    assert (config["init"], config["init.std"], config["steps"], config["epochs"]) == ("normal", 0.01, None, 2)
    assert column("init", "experiment=initializers", "init=he") == ["he"]
    assert column("init.std", "experiment=mnist_curve", "init=he") == [None]


@pytest.mark.parametrize("path", sorted((ROOT / "conf/experiment").iterdir()), ids=lambda path: path.stem)
def test_every_experiment_states_a_question(path):
    planned = expand(f"experiment={path.stem}")
    assert planned.options["question"].endswith("?") and planned.name == path.stem


def test_the_resolved_configuration_is_an_experiment_file_for_the_same_grid(cli, tmp_path):
    overrides = ["init=he,normal", "init.std=0.5", "hidden=[4,4],8", "optimizer=adam", "seeds=3"]
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/again.yaml").write_text(printed := cli("run", *overrides, "--cfg", "job"))
    assert yaml.safe_load(printed)["seeds"] == 3
    assert grid.expand(compose.request(["experiment=again"], tmp_path)).configs == expand(*overrides).configs


@pytest.mark.parametrize("argument", ["--help", "lr=abc", "batch_size=3"])
def test_help_and_errors_import_nothing_heavy(argument):
    command = [sys.executable, "-X", "importtime", "-m", "experiments.run", argument]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"numpy", "numba", "pandas"}
    assert argument != "--help" or all(word in done.stdout for word in ("batch_size", "xavier", "deep_relu"))
