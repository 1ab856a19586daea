"""Pages and figures: what they hold, and that they are readable."""

import shutil
from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest
from browsing import chromium
from matplotlib.backends.backend_agg import FigureCanvasAgg

import zerodl
from zerodl.lab.reporting.canvas import Drawing

SMALL = ["epochs=3", "train_rows=300"]


def page(folder):
    return Path(folder, "report.html").read_text("utf-8")


def figures(folder):
    return {path.name for path in Path(folder, "figures").iterdir()}


def visible_texts(figure):
    for axes in figure.axes:
        yield axes.title
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            yield axis.label
            yield from (
                label
                for tick in axis.get_major_ticks()
                if low <= tick.get_loc() <= high
                for label in (tick.label1, tick.label2)
            )
    yield from (text for legend in figure.legends for text in legend.get_texts())


@pytest.fixture
def readable(monkeypatch):
    """Fails on any figure with an unnamed axis, a missing glyph, or text that overlaps or is cut off."""

    def save(drawing, folder, formats, real=Drawing.save):
        png, figure = real(drawing, folder, formats), drawing.figure
        FigureCanvasAgg(figure).draw()
        boxes = [
            (t.get_text(), t.get_window_extent().padded(-1))
            for t in visible_texts(figure)
            if t.get_visible() and t.get_text()
        ]
        for text, box in boxes:
            assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), (drawing.name, text)
        for (first, a), (second, b) in combinations(boxes, 2):
            assert not a.overlaps(b), (drawing.name, first, second)
        assert any(axes.get_xlabel() for axes in figure.axes) and figure.axes[0].get_ylabel(), drawing.name
        return png

    monkeypatch.setattr(Drawing, "save", save)


@pytest.mark.parametrize(
    ("overrides", "expected", "words"),
    [
        ("seeds=1 lr=0.01,0.02", "", "cannot judge"),
        (
            "experiment=initializers",
            "layers activations",
            "zero does no better than chance: at the start, every activation and weight gradient is exactly 0",
        ),
        (
            "init=xavier,he hidden=4,8 lr=range(0.1,4.1,0.2) seeds=2",
            "effects trend heat_map layers activations",
            "Use timing=true",
        ),
        ("init=xavier,he hidden=32 depth=1,3,12 seeds=3", "effects activations layers trend", "depth: "),
        (
            "experiment=modes timing=true seeds=3 trials=4",
            "curves_val_loss_by_time time_per_step tuning_lr",
            "timed alone",
        ),
    ],
)
def test_figures_follow_what_was_swept(cli, readable, overrides, expected, words):
    cli("run", *overrides.split(), *SMALL, "name=a")
    names = ["final", "curves_val_loss", "curves_train_loss", "curves_val_accuracy", *expected.split()]
    assert figures("results/a") == {f"{name}.png" for name in names}
    assert words in page("results/a") and page("results/a").count('src="data:image/png') == len(names)


def test_redrawing_needs_only_the_folder(cli):
    cli("run", "init=xavier,he", "epochs=2", "seeds=30", "name=a")
    shutil.move("results/a", "moved")
    shutil.rmtree("results")
    verdict = "behind in 30 of 30 seeds"
    assert verdict in cli(
        "report", "moved", "--metric", "train_loss", "--epoch", "1", "--format", "pdf", "--format", "svg"
    )
    assert "he is best, with a training loss of" in page("moved")
    assert verdict in page("moved") and {"final.pdf", "final.svg"} <= figures("moved")
    assert "from 1 to 2" in cli("report", "moved", "--epoch", "3", status=2)
    assert "did not measure" in cli("report", "moved", "--metric", "full_train_accuracy", status=2)
    assert "try moved" in cli("report", ".", status=2)


def test_a_repeated_sweep_leaves_no_older_figure_or_table(cli):
    sweep = ["run", "lr=0.01,0.1", "seeds=2", *SMALL, "name=a"]
    cli(*sweep)
    cli("report", "results/a", "--metric", "test_loss", "--format", "svg", "--format", "tex", "--format", "md")
    folder = Path("results/a")
    assert "curves_test_loss.svg" in figures(folder) and "test\\_loss" in (folder / "tables/ranking.md").read_text()
    (folder / "figures/final_of_mine.svg").write_text("mine")
    cli(*sweep)
    assert not list(folder.glob("*/*test_loss*")) and "final_of_mine.svg" in figures(folder)
    assert "validation loss" in (folder / "figures/final.svg").read_text()
    assert all("val\\_loss" in (folder / f"tables/ranking.{suffix}").read_text() for suffix in ("tex", "md"))


def test_several_folders_are_compared(cli):
    cli("run", "init=zero", "hidden=4", *SMALL, "name=poor")
    cli("run", "hidden=16", *SMALL, "name=good")
    assert "good is best" in cli("report", "results/poor", "results/good")
    assert "final.png" in figures("results/comparison")
    assert zerodl.load("results/poor", "results/good").runs.groupby("sweep").size().to_dict() == {
        "good": 10,
        "poor": 10,
    }


def test_users_text_stays_text_in_a_real_browser(cli, readable):
    names = ["=1+1 $x^_$.csv", "_<img src=x onerror=alert(1)>日本語.csv"]
    for name in names:
        Path(name).write_text(
            "a,@b,<i>label</i>\n" + "".join(f"{n % 5},{n % 3},{['=cmd()', '<b>'][n % 2]}\n" for n in range(60)), "utf-8"
        )
    cli(
        "run",
        f"data={','.join(names)}",
        "label=2",
        "hidden=4,8",
        "seeds=3",
        "name=a",
        "question=<script>alert(1)</script>",
    )
    assert set(pd.read_csv("results/a/runs.csv").data) == {"'" + names[0], names[1]}
    assert set(zerodl.load("results/a").runs.data) == set(names)
    assert '"\'=cmd()"' in cli("predict", "results/a", names[0])

    with chromium() as browser:
        tab = browser.new_page()
        events = []
        tab.on("dialog", lambda dialog: events.append(dialog.dismiss()))
        tab.on("request", lambda request: request.url.endswith("report.html") or events.append(request.url))
        for width in (1280, 375):
            tab.set_viewport_size({"width": width, "height": 800})
            tab.goto(Path("results/a/report.html").resolve().as_uri())
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.width > 300)")
        assert tab.inner_text("h1").startswith("<script>alert(1)</script> (=1+1 $x^_$.csv and _<img")
        assert names[1] in tab.inner_text("table") and not events
