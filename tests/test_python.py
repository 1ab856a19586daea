"""`zerodl.sweep`, `zerodl.load` and `execute`, as a script or a notebook calls them."""

import logging
import pickle
import sys
import threading
import warnings
from functools import partial
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from conftest import environment
from matplotlib.figure import Figure
from threadpoolctl import threadpool_info, threadpool_limits

import zerodl
from zerodl import InputError
from zerodl.lab.execution.executor import execute
from zerodl.specs.config import Config, Spec

SHORT = {"steps": 200, "train_rows": 200, "seeds": 3}
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"size": RNG.normal(size=120) + 4 * (np.arange(120) % 2), "skin": RNG.choice(["dull", "shiny"], 120)}
)
FRAME["kind"] = np.where(np.arange(120) % 2, "Pear", "plum")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_dataframe_goes_in_and_labels_come_out_with_nothing_written_or_printed(tmp_path, capfd):
    result = zerodl.sweep(data=FRAME, label="kind", hidden=[8, 32, (16, 16)], optimizer="adam")
    assert set(result.ranking.hidden) == {8, 32, "[16,16]"} and len(result.runs) == 30 and len(result.curves) == 300
    assert "validation loss" in result.answer and repr(result) == result.answer and "120 rows" in result.summary
    new = pd.DataFrame({"skin": ["dull", "shiny"], "size": [4.2, -0.5]})
    assert list(result.model.predict(new)) == ["Pear", "plum"]
    assert not list(tmp_path.iterdir()) and capfd.readouterr().out == ""
    new.to_csv("new.csv", index=False)
    assert list(result.model.predict("new.csv")) == ["Pear", "plum"]


def test_arrays_go_in_and_are_scaled_for_predictions_too():
    x, y = 1000 + 100 * FRAME[["size"]].to_numpy(), np.where(FRAME.kind == "Pear", 7, 3)
    for data in ((x, y), [x, y]):
        assert list(zerodl.sweep(data=data, seeds=2).model.predict(np.array([[1420.0], [950.0]]))) == [7, 3]


def test_the_call_and_the_command_give_the_same_folder(cli, no_figures):
    cli("run", "init=he,normal", "init.std=0.1", "lr=logspace(0.01,0.1,3)", "hidden=[4,4]", "steps=50", "name=a")
    keys = {"init": ["he", "normal"], "init__std": 0.1, "lr": zerodl.logspace(0.01, 0.1, 3), "hidden": (4, 4)}
    result = zerodl.sweep(**keys, steps=50, out="results", name="b")
    assert (
        result.runs.reused.all()
        and Path("results/a/ranking.csv").read_text() == Path("results/b/ranking.csv").read_text()
    )
    loaded = zerodl.load("results/b")
    runs, curves = loaded
    for ours, theirs in ((runs, result.runs), (curves, result.curves), (loaded.ranking, result.ranking)):
        pd.testing.assert_frame_equal(ours, theirs)
    x = zerodl.data.digits(20).x
    assert loaded.answer == result.answer
    np.testing.assert_array_equal(loaded.model.predict_proba(x), result.model.predict_proba(x))


def test_numpys_numbers_and_hydras_grammar_work_as_values():
    runs = zerodl.sweep(
        hidden=np.array([4, 8]), lr="0.01,0.02", seeds=np.int64(1), bias=np.True_, steps=np.float64(5)
    ).runs
    assert runs[["hidden", "lr"]].values.tolist() == [[4, 0.01], [4, 0.02], [8, 0.01], [8, 0.02]]
    assert zerodl.sweep(data=FRAME, label="kind", ignore=["skin"], seeds=1).model.network.architecture.inputs == 1


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"hidden": [64, 64]}, r"twice; .* write the tuple \(64, 64\)"),
        ({"lr": [0.1, 0.1]}, "twice"),
        ({"lr": []}, "no value"),
        ({"lr": (0.1, 0.2)}, "must be a finite number"),
        ({"epoch": 3}, "did you mean epochs"),
        ({"optimizer": "adam", "optimizer__beta1": 1.5}, "beta1=1.5 must be"),
        ({"init": "kaiming"}, "init=kaiming is unknown"),
        ({"init": lambda fan_in: 0}, r"must take \(fan_in, fan_out, rng\)"),
        ({"init": lambda fan_in, fan_out, rng, gain: 0}, "gain"),
        ({"data": np.zeros((5, 2))}, "without labels"),
        ({"data": {"x": np.zeros((5, 2))}}, "is a dict; pass a pair"),
        ({"seeds": [3, 5]}, "one value"),
        ({"save_model": "all"}, "needs out="),
    ],
)
def test_a_mistake_is_named(keys, words):
    with pytest.raises(InputError, match=words):
        zerodl.sweep(**keys)


def test_plain_functions_are_pieces():
    def he_again(fan_in, fan_out, rng, gain=2):
        return rng.standard_normal((fan_in, fan_out), dtype=np.float32) * (gain / fan_in) ** 0.5

    ours = zerodl.sweep(init="he", optimizer="momentum", optimizer__momentum=0.5, activation="tanh", **SHORT).runs
    rule = partial(zerodl.optimizers.momentum, momentum=0.5)
    own = zerodl.sweep(
        init=he_again, init__gain=[2, 3], optimizer=rule, activation=[np.tanh, lambda x: x * x], **SHORT
    ).runs
    assert set(own.activation) == {"tanh", "lambda"} and set(own.status) <= {"ok", "diverged"}
    np.testing.assert_allclose(
        own.query("activation == 'tanh' and `init.gain` == 2").val_loss, ours.val_loss, rtol=1e-4
    )


@pytest.mark.parametrize("form", ["ufunc", "untraceable"])
def test_an_activation_that_only_plain_numpy_allows_still_gets_its_report(form):
    value = np.arctan if form == "ufunc" else lambda x: np.arctan(np.asarray(x))
    activation = zerodl.Activation(value, lambda x, y: 1 / (1 + x * x))
    result = zerodl.sweep(activation=activation, compile=False, workers=1, **SHORT, out="results", name="a")
    page, rows = Path("results/a/report.html").read_text("utf-8"), zerodl.data.load("digits").test
    loss = result.runs.set_index("seed").test_loss[result.model.about["seed"]]
    assert result.model.network.loss(rows.x, rows.labels) == pytest.approx(loss, rel=1e-4)
    if form == "ufunc":
        assert zerodl.load("results/a").model.network.loss(rows.x, rows.labels) == pytest.approx(loss, rel=1e-4)
    else:
        assert "There is no model.npz" in page


def test_every_figure_is_a_matplotlib_object():
    figures = zerodl.sweep(init=["he", "xavier"], tune="lr", trials=4, **SHORT).figures
    assert {"final", "tuning_lr", "curves_val_loss", "layers"} <= figures.keys()
    assert all(isinstance(figure, Figure) for figure in figures.values())
    assert [label.get_text() for label in figures["final"].axes[0].get_yticklabels()] in (
        ["he", "xavier"],
        ["xavier", "he"],
    )


def callers_settings():
    loggers = {name: logging.getLogger(name) for name in ("", "zerodl", "hydra.utils", "distributed")}
    return {
        "blas": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "threads": {thread for thread in threading.enumerate() if not thread.daemon},
        "logging": {
            name: (own.level, list(own.handlers), own.propagate, own.disabled) for name, own in loggers.items()
        },
        "plots": dict(mpl.rcParams.copy(), backend=None, blue=mpl.colors.to_hex("b")),
        "rest": (list(sys.path), list(warnings.filters), np.geterr(), np.random.get_state()[1].tolist()),  # noqa: NPY002
    }


@pytest.mark.parametrize("compile", [True, False])
def test_the_callers_settings_are_left_as_they_were(compile):
    zerodl.sweep(**SHORT, out="first")  # Importing a library may add to them.
    with threadpool_limits(2):
        before = callers_settings()
        zerodl.sweep(experiment="initializers", compile=compile, workers=2, **SHORT, out="results", name="é")
        assert callers_settings() == before


def test_execute_takes_specs_and_returns_results_in_silence(tmp_path, capfd):
    specs = [Spec(Config(hidden=[np.int64(8)], lr=lr, steps=100), seed) for lr in (0.01, 0.1) for seed in (0, 1)]
    assert pickle.loads(pickle.dumps(specs)) == specs
    with pytest.raises(AttributeError):
        specs[0].config.lr = 1
    results = execute(specs)
    assert capfd.readouterr().out == "" and not list(tmp_path.iterdir())
    expected = zerodl.sweep(hidden=8, lr=[0.01, 0.1], steps=100, seeds=2).runs.val_loss
    assert [run.history["val_loss"][-1] for run in results.runs] == list(expected)


CELLS = [
    "import numpy as np, zerodl\nSLOPE = 0.1\ndef leaky(x):\n    return np.maximum(x, SLOPE * x)",
    "def run():\n    return zerodl.sweep(activation=['relu', leaky], steps=300, seeds=3, out='results', name='a')",
    "first = run()\nfirst",
    "print(run().runs.reused.sum())",
    "SLOPE = 0.5\nsecond = run().runs\nprint(second.reused.sum(), (second.val_loss != first.runs.val_loss).sum())",
]


def test_in_a_real_kernel_there_is_a_bar_and_the_result_shows_itself(tmp_path):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.NotebookClient(notebook, timeout=200).execute(cwd=tmp_path, env=environment())
    shown = "".join(output.get("data", {}).get("text/html", "") for output in notebook.cells[2].outputs)
    assert '<progress max="6" value="6">' in shown and "validation loss" in shown and shown.count("data:image/png") >= 2
    last_lines = ["".join(own.get("text", "") for own in cell.outputs).splitlines()[-1] for cell in notebook.cells[3:]]
    assert last_lines == ["6", "3 3"]
