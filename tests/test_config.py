"""Overrides, grids and the errors that stop a sweep before it trains."""

import subprocess
import sys

import pytest
import yaml
from conftest import ROOT, environment

from zerodl.lab.config import grid
from zerodl.lab.config.overrides import parse
from zerodl.lab.config.request import request


def expand(*overrides, config_dir=None):
    return grid.expand(request(parse(overrides), config_dir))


def configs(*overrides, config_dir=None):
    planned = expand(*overrides, config_dir=config_dir)
    return list(map(planned.config, planned.contenders))


def column(key, *overrides):
    return [config.shown.get(key) for config in configs(*overrides)]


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
        ("learning_rate=0.1", "learning_rate is not a key; here it is lr"),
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
        ("tune=hidden", "tune=hidden needs values to try"),
        ("tune=rate", "rate is not a key"),
        ("tune=lr validation=0", "tuning needs validation rows"),
        ("tune=data data=digits,mnist", "cannot be tuned"),
        ("lr=interval(0.1,0.01)", "must be below its high end"),
        ("lr=interval(0,1)", "lr=0 must be"),
        ("dropout=tag(log,interval(0,0.5))", "must be a finite number above 0"),
        ("init=interval(0,1)", "is unknown"),
        ("seeds=interval(1,5)", "seeds takes one value"),
        ("trials=8", "it needs tune=lr"),
        ("max_seeds=20", "it needs seeds=auto"),
        ("compare=init", "init is not swept"),
        ("lr=logspace(0,1,3)", "logspace's low=0 must be"),
        ("keep=best validation=0", "keep=best needs validation rows"),
        ("folds=0", "folds=0 must be a whole number from 1, or auto"),
        ("test_share=0.1", "it needs data without test rows of its own"),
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
    assert column("lr", "lr=logspace(0.001,0.1,3)") == [0.001, 0.01, 0.1]
    assert column("hidden", "hidden=logspace(2,300,4)") == [(2,), (11,), (56,), (300,)]
    assert column("init", "init=glob(he*)") == ["he", "he_uniform"]
    assert expand("seed=5,100", "seeds=2").seeds(2) == [5, 6, 100, 101]


def test_spellings_of_one_configuration_collapse():
    assert column("hidden", "hidden=50,[50],50.0", "lr=1,1.0") == [(50,)]
    assert [config.widths for config in configs("hidden=8,[8,8],[]", "depth=2,3")] == [(8, 8), (8, 8, 8), ()]
    assert expand("lr=1", "init=he,zero").name == expand("init=he,zero", "lr=1.0", "workers=1").name


def test_a_key_is_blank_where_it_means_nothing():
    assert column("init.std", "init=he,normal", "init.std=0.1,1") == [None, 0.1, 1]
    assert column("batch_size", "mode=online,minibatch", "batch_size=8,32") == [None, 8, 32]
    assert column("lr", "optimizer=sgd,adam") == [0.01, 0.001]


def test_the_command_line_overrides_an_experiment():
    config = configs("experiment=mnist_curve", "epochs=2")[0].shown
    assert expand("experiment=modes").tuned == ["lr"] and expand("experiment=modes", "lr=0.1").tuned == []
    assert expand("experiment=deep_relu", "init=he").compare == ["depth"]
    assert (config["init"], config["init.std"], config["steps"], config["epochs"]) == ("normal", 0.01, None, 2)
    assert column("init", "experiment=initializers", "init=he") == ["he"]
    assert column("init.std", "experiment=mnist_curve", "init=he") == [None]


@pytest.mark.parametrize("path", sorted((ROOT / "conf/experiment").iterdir()), ids=lambda path: path.stem)
def test_every_experiment_states_a_question(path):
    planned = expand(f"experiment={path.stem}")
    assert planned.options.question.endswith("?") and planned.name == path.stem


def test_the_resolved_configuration_is_an_experiment_file_for_the_same_grid(cli, tmp_path):
    overrides = ["init=he,normal", "init.std=0.5", "hidden=[4,4],8", "optimizer=adam", "seeds=3"]
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/again.yaml").write_text(printed := cli("run", *overrides, "--cfg", "job"))
    assert yaml.safe_load(printed)["seeds"] == 3
    assert configs("experiment=again", config_dir=tmp_path) == configs(*overrides)


@pytest.mark.parametrize("argument", ["--help", "lr=abc", "batch_size=3"])
def test_help_and_errors_import_nothing_heavy(argument):
    command = [sys.executable, "-X", "importtime", "-m", "experiments.run", argument]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"numpy", "numba", "pandas"}
    assert argument != "--help" or all(word in done.stdout for word in ("batch_size", "xavier", "deep_relu"))


OWN_FILES = {
    "pieces_of_mine.py": "def own(i, o, rng, data_gain):\n    return data_gain * rng.normal(size=(i, o))",
    "init/own.yaml": "_target_: pieces_of_mine.own\ndata_gain: 0.5",
    "init/misspelt.yaml": "_target_: zerodl.initializers.normal\nsdt: 0.5",
    "init/aimless.yaml": "_targt_: zerodl.initializers.normal",
    "optimizer/misspelt.yaml": "_target_: zerodl.optimizers.adam\nlr: 0.1\nbeta_1: 0.5",
    "activation/misspelt.yaml": "value: numpy.tanh\nslop: numpy.cos",
    "experiment/good.yaml": "# @package _global_\nsteps: 5\nseeds: 2",
    "experiment/key.yaml": "# @package _global_\nepoch: 5",
    "experiment/setting.yaml": "# @package _global_\ndefaults: [{override /init: normal}, _self_]\ninit: {stdd: 0.5}",
    "experiment/idle.yaml": "# @package _global_\ninit: {std: 0.5}",
    "experiment/group.yaml": "# @package _global_\noptimiser: {beta1: 0.5}",
}


@pytest.fixture
def own_folder(tmp_path):
    for name, content in OWN_FILES.items():
        (tmp_path / "Ann's (é), v=2" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "Ann's (é), v=2" / name).write_text(content)
    return "--config-dir", "Ann's (é), v=2"


def test_a_folder_and_a_setting_may_have_any_name(cli, no_figures, own_folder):
    printed = cli("run", *own_folder, "experiment=good", "init=own", "init.data_gain=0.1,0.2")
    assert "init.data_gain=0.1" in printed and "init.data_gain=0.2" in printed
    assert "0 reused" not in cli("run", *own_folder, "steps=5", "seeds=2", "init=own", "init.data_gain=0.1")


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("init=misspelt", "the settings of init=misspelt: got an unexpected keyword argument 'sdt'"),
        ("init=aimless", "is it misspelt as _targt_?"),
        ("optimizer=misspelt", "adam has no setting beta_1; it has lr, beta1"),
        ("activation=misspelt", "has the line slop"),
        ("experiment=key", "key.yaml: epoch is not a key; did you mean epochs?"),
        (
            "experiment=setting",
            "experiment=setting: init.stdd is not a key: no init has a setting stdd; did you mean std?",
        ),
        ("experiment=idle", "experiment=idle: init.std applies to none of these configurations; it needs init=normal"),
        ("experiment=group", "group.yaml: optimiser is not a key; did you mean optimizer?"),
    ],
)
def test_a_misspelling_in_the_users_yaml_is_named(cli, own_folder, override, words):
    assert words in cli("run", *own_folder, override, status=2)
