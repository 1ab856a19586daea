"""Published studies: their files, the tests of their claims, and the page."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_report import readable  # noqa: F401 - a fixture

from zerodl.data import named
from zerodl.lab.config import grid, overrides
from zerodl.lab.config.request import request
from zerodl.lab.results.files import read
from zerodl.lab.results.records import Status
from zerodl.lab.studies import study
from zerodl.lab.studies.writing import write_page

pytestmark = pytest.mark.usefixtures("readable")


def page(folder):
    return Path(folder, "report.html").read_text("utf-8")


def test_quick_reproduction_judges_the_articles(cli, no_figures, mnist):
    printed = cli("reproduce", "--quick")
    for line in (
        "Confirmed: Zero weights",
        "Confirmed: Each random",
        "Dependent on the metric: He converges",
        "Confirmed: This set-up",
    ):
        assert line in printed
    text = page("results/reproduction-quick")
    assert "truncates pixels" in text and "Published: 1.9, 3.2 and 2.7." in text and "(article B, by masatoi)" in text
    seconds = pd.read_csv("results/reproduction-quick/tables/b_backends.csv").set_index("backend")["512"]
    assert float(seconds["Lisp on cuBLAS"]) == 8.552 and float(seconds["compiled CPU"]) > 0


def test_without_mnist_the_rest_is_reproduced(cli, no_figures, monkeypatch, tmp_path, dead_address):
    monkeypatch.setenv("ZERODL_DATA", str(tmp_path / "data"))
    monkeypatch.setitem(named.SETS, "mnist", named.SETS["mnist"]._replace(mirrors=(f"http://{dead_address}/",)))
    assert "Confirmed: Zero weights" in cli("reproduce", "--quick")
    assert "The experiment mnist_curve is missing" in page("results/reproduction-quick")
    assert "could not be downloaded" in cli("reproduce", "convnets", status=2)


def test_an_unknown_study_is_named(cli):
    assert "did you mean mnist1d?" in cli("reproduce", "mnist2d", status=2)


@pytest.mark.parametrize("name", study.names())
def test_every_experiment_of_a_study_expands_in_both_forms(name):
    for part in study.load(name).parts:
        for more in ((), part.quick):
            assert grid.expand(request(overrides.parse([f"experiment={part.experiment}", *part.overrides, *more])))


def judged(part, results, folder):
    claims = write_page(study.Study("A study", "", [], [part]), [(part, results)], [], folder)
    return [claim.verdict for claim in claims]


@pytest.mark.parametrize(
    ("cupy", "gpu", "verdict"),
    [
        ((5, 7, 9), (5, 7, 9), "confirmed"),
        ((50, 70, 90), (5, 7, 9), "partly confirmed"),
        ((1, 9, 90), (1, 9, 90), "refuted"),
        (None, None, "not run"),
    ],
)
def test_the_gpu_claim_follows_the_times(cli, no_figures, tmp_path, cupy, gpu, verdict):
    """Made-up times in a real sweep's results, since CI has no GPU."""
    keys = ["hidden=50,256,512", "engine=textbook,zerodl", "device=cpu,gpu", "compile=false,true"]
    cli("run", *keys, "skip_missing=true", "steps=1", "seeds=5", "workers=1", "name=a")
    results, rng = read(Path("results/a")), np.random.default_rng(0)
    for at, run in enumerate(results.runs):
        config, history = results.configs[run.config], None
        times = (gpu if config["compile"] else cupy) if config["device"] == "gpu" else (6, 13, 27)
        if times:
            seconds = times[[50, 256, 512].index(config["hidden"][0])] * rng.normal(1, 0.01)
            history = replace(results.runs[0].history, seconds=seconds, steps=10_000)
            history.update(results.runs[0].history)
        results.runs[at] = replace(run, history=history, status=Status.OK if history else Status.SKIPPED)
    assert judged(study.load("articles").parts[-1], results, tmp_path)[1] == verdict
    text = page(tmp_path)
    assert (">not run</td>" in text) == (cupy is None) and "cupy" not in text.split("<h1>")[1].split("<img")[0]
    if verdict == "confirmed":
        assert "CuPy is 1.2, 1.9 and 3.0 times as fast as NumPy" in text and "Published: 1.3, 2.0 and 3.2." in text


def test_mnist1ds_table_is_reproduced(cli, no_figures, tmp_path):
    cli("run", "experiment=mnist1d", "data=mnist1d", "seeds=3")
    verdicts = judged(study.load("mnist1d").parts[0], read(Path("results/mnist1d")), tmp_path)
    medians = pd.read_csv(tmp_path / "tables" / "accuracy.csv").set_index(["rows", "source"]).loc["plain", "our median"]
    medians = medians.to_numpy(float)
    pytorchs = np.array([[0.313, 0.634, 0.921], [0.314, 0.667, 0.940]])
    assert (pytorchs[0] - 0.015 <= medians).all() and (medians <= pytorchs[1] + 0.015).all()
    assert "refuted" not in verdicts


@pytest.mark.parametrize(("peak", "verdicts"), [(0.07, ["confirmed", "refuted"]), (0, ["inconclusive", "confirmed"])])
def test_double_descent_follows_the_errors(cli, no_figures, tmp_path, peak, verdicts):
    """Made-up errors in a real sweep's results: a fall up to width 16, and then a peak at 47, or none."""
    cli("run", "experiment=double_descent", "data=digits", "train_rows=10", "epochs=1", "workers=1")
    results, rng = read(Path("results/double_descent")), np.random.default_rng(0)
    for run in results.runs:
        width, counts = results.configs[run.config]["hidden"][0], np.array(run.data.counts["TEST"])
        accuracy = 0.53 - 0.2 * (width < 16) - peak * (width == 47) + rng.normal(0, 0.002)
        run.history["test_accuracy"], run.history.sums["test_accuracy"] = np.array([accuracy]), accuracy * counts[None]
    assert judged(study.load("mnist1d").parts[1], results, tmp_path)[::2] == verdicts
    assert (tmp_path / "figures" / "double_descent.png").exists()


@pytest.mark.parametrize("number", [0, 1])
def test_a_shortened_run_is_not_judged_by_the_full_ones_numbers(cli, no_figures, tmp_path, number):
    part = study.load("convnets").parts[number]
    cli("run", f"experiment={part.experiment}", "data=mnist1d", "steps=2", "seeds=1", "workers=1")
    assert set(judged(part, read(Path("results", part.experiment)), tmp_path)) == {"not run"}
