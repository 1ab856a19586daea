"""What figures show, read back from their artists."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, environment
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from scipy import stats
from test_verdicts import sweep

import zerodl
from zerodl import Architecture, Rows, activations, initializers
from zerodl.lab.reporting import curves, lines, page
from zerodl.lab.reporting.colours import Colours
from zerodl.networks import diagnostics


def curve_of(result, metric="val_loss"):
    answer = result.judgement
    with page.themed(answer.results):
        return next(own for own in curves.learning_curves(answer, Colours(answer.results)) if metric in own.name)


def test_training_and_validation_share_a_figure_by_step_when_batches_differ():
    result = zerodl.sweep(mode="minibatch", batch_size=[10, 50], train_rows=200, epochs=3, seeds=3, workers=1)
    (axes,) = curve_of(result).figure.axes
    assert axes.get_xlabel() == "step"
    drawn = {(line.is_dashed(), tuple(line.get_xdata())): line.get_ydata() for line in axes.lines}
    assert len(drawn) == 4
    for size, steps in ((10, (20, 40, 60)), (50, (4, 8, 12))):
        medians = result.curves[result.curves.batch_size == size].groupby("epoch")[["val_loss", "train_loss"]].median()
        np.testing.assert_allclose(drawn[False, steps], medians.val_loss, rtol=1e-6)
        np.testing.assert_allclose(drawn[True, steps], medians.train_loss, rtol=1e-6)


def test_a_legend_lists_only_what_is_drawn():
    drawing = curve_of(zerodl.sweep(lr=[0.01, 0.1, 1e6], train_rows=200, epochs=2, seeds=2, workers=1))
    assert [text.get_text() for text in drawing.figure.legends[-1].get_texts()] == ["0.01", "0.1"]
    assert "Diverged runs are left out, and with them all of lr=1000000" in drawing.caption


def test_in_a_large_grid_each_line_of_a_panel_has_its_own_ordered_colour():
    rates = [0.03, 0.0003, 0.003, 0.01, 0.001]
    configs = [{"init": a, "lr": lr, "depth": depth} for a in "abcd" for lr in rates for depth in (1, 2, 3)]
    colours = Colours(sweep(np.ones((60, 1)), configs=configs, compare=["init", "lr", "depth"]))
    layout = colours.arrange(range(60))
    assert len({(id(layout.axes[at]), to_hex(colours(at))) for at in range(60)}) == 60 and not layout.omitted
    lightness = {config["lr"]: np.dot(to_rgb(colours(at)), (0.21, 0.72, 0.07)) for at, config in enumerate(configs)}
    assert sorted(rates, key=lightness.get) == sorted(rates)


def test_what_does_not_fit_is_counted_and_the_leader_is_kept():
    configs = [{"lr": lr / 100, "depth": depth} for lr in range(1, 31) for depth in range(1, 15)]
    colours = Colours(sweep(np.ones((420, 1)), configs=configs, compare=["lr", "depth"]))
    layout = colours.arrange([17, *range(17), *range(18, 420)])
    assert 17 in layout.axes and "10 of the 30 values of lr and 12 of 14 panels" in layout.omitted


def test_keys_that_do_not_apply_give_no_null_title():
    configs = [{"engine": "textbook", "device": None}, {"engine": "zerodl", "device": "cpu"}]
    results = sweep(np.ones((2, 1)), configs=configs, compare=["engine"], conditions=["device"])
    assert [axes.get_title() for axes in Colours(results).arrange([0, 1]).grid] == [
        "where device does not apply",
        "cpu",
    ]


def test_lines_that_coincide_can_all_be_seen():
    x, axes = np.arange(5.0), (figure := Figure()).subplots()
    shades = ["#ff0000", "#00ff00", "#0000ff", "#ff00ff"]
    drawn = lines.draw(axes, [lines.Line(x, y, shade) for y, shade in zip([x, x, x, -x], shades, strict=True)])
    assert lines.uncover(drawn) and drawn[0].get_linewidth() == lines.LINE_WIDTH
    page.Drawing("", "", figure).png()
    pixels = np.asarray(figure.canvas.buffer_rgba())[..., :3] / 255
    assert all((abs(pixels - to_rgb(shade)).max(-1) < 0.1).sum() > 300 for shade in shades)


def test_a_command_imports_seaborn_without_scipys_statistics_and_leaves_them_importable():
    script = """
import sys
from zerodl.lab.commands.plotting import import_seaborn_quickly
import_seaborn_quickly()
assert "seaborn" in sys.modules and "scipy.stats" not in sys.modules
import scipy.cluster
"""
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)


def test_histograms_show_saturation():
    """With N(0, 1) weights and 100 standard inputs, a sigmoid's input is about N(0, 10²)."""
    rng = np.random.default_rng(0)
    rows = Rows(rng.normal(size=(256, 100)).astype(np.float32), rng.integers(0, 2, 256))
    architecture = Architecture((100, 100, 2), activations.BUILT_IN["sigmoid"])
    found = diagnostics.at_start(architecture, initializers.normal, rows, range(3))
    assert found.histogram_range == pytest.approx([0, 1])
    expected = np.diff(stats.norm(0, 10).cdf(stats.logistic.ppf(np.linspace(0, 1, diagnostics.BINS + 1))))
    np.testing.assert_allclose(np.divide(found.histograms[0], sum(found.histograms[0])), expected, atol=0.015)


def test_a_folder_with_only_percentiles_still_draws_them(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format1/sweep", tmp_path / "old")
    answer = zerodl.load(folder).judgement
    with page.themed(answer.results):
        drawing = page.layers.distributions(answer.results, Colours(answer.results))
    low, high = answer.results.diagnoses[0].percentiles[0][1::2]
    box = drawing.figure.axes[0].patches[0]
    assert (box.get_x(), box.get_width()) == pytest.approx((low, high - low)) and "percentile" in drawing.caption
