"""tky823 (2019), on online learning and initial weights."""

from __future__ import annotations

import numpy as np
from matplotlib.lines import Line2D

from zerodl.lab.answers import statistics
from zerodl.lab.answers.answer import judge, scores
from zerodl.lab.answers.comparison import Pair
from zerodl.lab.articles.section import Claim, Evidence, Section, find
from zerodl.lab.reporting import curves, words
from zerodl.lab.reporting.canvas import Colours
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import TEST_ACCURACY, TRAIN_ACCURACY, TRAIN_LOSS, VAL_LOSS, Measure

EPOCHS = 10
CREDIT = "tky823, 「C言語でニューラルネットワークの実装（７）〜オンライン学習と重みの初期値〜」 (Qiita, 2019)"
# One seed for each initializer, epochs 1 to 10.
PUBLISHED = {
    TRAIN_LOSS: {
        "zero": "1.098632 " * 10,
        "normal": ".079727 .005166 .002577 .001700 .001214 .000913 .001176 .000569 .000585 .000389",
        "xavier": ".218468 .010028 .004400 .003137 .002299 .001913 .001511 .001390 .001580 .001376",
        "he": ".133434 .006149 .003145 .002188 .001735 .001430 .001162 .001124 .000976 .000909",
    },
    TRAIN_ACCURACY: {
        "zero": ".3270",
        "normal": ".9804 .9987 .9992 .9996 .9996 .9998 .9996 1 .9999 1",
        "xavier": ".9298 1 1 .9998 .9999 1 1 1 .9997 1",
        "he": ".9627" + " 1" * 9,
    },
    VAL_LOSS: {
        "zero": "1.098612 " * 10,
        "normal": ".008549 .003296 .020563 .004929 .007826 .003033 .014369 .001654 .002254 .023113",
        "xavier": ".022734 .008422 .009911 .005245 .008034 .010766 .006474 .006924 .025030 .011759",
        "he": ".017629 .008206 .009696 .004760 .004867 .007516 .004260 .003675 .006329 .004800",
    },
}
PUBLISHED_TEST_ACCURACY = {"zero": 0.33, "normal": 1.0, "xavier": 1.0, "he": 1.0}
WHY_HIGHER = (
    "Why the article's losses are higher: its C program truncates pixels to integers in the first layer's gradient, "
    "so that layer barely learns. It also draws biases like weights, never updates them, and adds the output bias "
    "twice. zerodl copies none of these faults. The article's 1.098632 for zero weights is ln 3 summed in float32; "
    "ours is a little above ln 3 because our biases are trained, and follow the noise of single rows."
)


def _test_accuracies(results: Results, init: str) -> np.ndarray:
    histories = [run.history for run in results.judged[find(results, init=init)] if run.history]
    return np.array([0.0 if history.diverged else history[TEST_ACCURACY.name][-1] for history in histories])


def _accuracy(results: Results, init: str, low: float, high: float) -> Evidence:
    """Whether the median test accuracy is shown to lie between `low` and `high`."""
    median, least, most = statistics.median_interval(_test_accuracies(results, init))
    verdict = 1 if low <= least and most <= high else -1 if most < low or least > high else 0
    return Evidence(verdict, f"{init}: median test accuracy {median:.4f} (95% interval {least:.4f} to {most:.4f}).")


def _epochs_until_perfect(results: Results, config: int) -> np.ndarray:
    perfect = np.array([run.history[TRAIN_ACCURACY.name] == 1 for run in results.judged[config] if run.history])
    return np.where(perfect.any(1), perfect.argmax(1), EPOCHS) + 1.0


def _he_against_normal(results: Results) -> list[Evidence]:
    he, normal, evidence = find(results, init="he"), find(results, init="normal"), []
    measures = [(TRAIN_LOSS, 1), (TRAIN_LOSS, EPOCHS), (VAL_LOSS, EPOCHS)]
    tests = len(measures) + 1
    for metric, epoch in measures:
        by_config = scores(results, metric, epoch)
        ours, theirs = by_config[he], by_config[normal]
        assert ours and theirs
        pair = Pair(ours, theirs)
        low, high = pair.interval(statistics.level_for([2] * tests))
        text = (
            f"He has the lower {metric.words} after epoch {epoch} in {pair.wins} of {pair.seeds} seeds: "
            f"a mean of {ours.score:.2g} against {theirs.score:.2g}."
        )
        evidence.append(Evidence(int(low > 0) - int(high < 0), text))
    leads = _epochs_until_perfect(results, normal) - _epochs_until_perfect(results, he)
    text = (
        f"He reaches full training accuracy sooner in {(leads > 0).sum()} of {len(leads)} seeds, "
        f"and later in {(leads < 0).sum()}."
    )
    return [*evidence, Evidence(statistics.side_of(leads, tests), text)]


def initializers(results: Results) -> Section:
    seeds, answer, colours = len(results.judged[0]), judge(results), Colours(results)
    set_up = (
        f"{CREDIT}. A 25-16-16-3 ReLU network learns noisy digits online, "
        "from four kinds of initial weights; normal is "
        f"N(0, 1). The article ran one seed with 100 validation rows. We run {seeds} seeds with 10,000."
    )
    section = Section("Article A: initial weights", [set_up, WHY_HIGHER])
    section.claims = [
        Claim("Zero weights do not learn (accuracy stays below 0.4).", [_accuracy(results, "zero", 0, 0.4)]),
        Claim(
            "Each random initializer learns the task (to 0.99).",
            [_accuracy(results, init, 0.99, 1) for init in ("normal", "xavier", "he")],
        ),
        Claim("He converges faster than N(0, 1).", _he_against_normal(results)),
    ]
    crosses = Line2D([], [], color="black", marker="x", linestyle=":", label="published")
    for metric, by_init in PUBLISHED.items():
        rows = []
        drawing = (
            curves.learning_curve(answer, colours, metric, extra=[crosses]) if metric.measure is Measure.LOSS else None
        )
        for init, text in by_init.items():
            at, published = find(results, init=init), np.array(text.split(), float)
            ours = curves.band(results, at, metric)
            rows.append([init, "published", *map(words.number, published), *[""] * (10 - len(published))])
            rows.append([init, "our median", *map(words.number, () if ours is None else ours[1, :10])])
            if drawing:
                drawing.figure.axes[0].plot(range(1, 11), published, "x:", color=colours(at), linewidth=1)
        section.tables[f"a_{metric}"] = (
            f"{metric.words.capitalize()} by epoch",
            (["init", "source", *map(str, range(1, 11))], rows),
        )
        if drawing:
            drawing.name = f"a_{metric}"
            section.drawings.append(drawing)
    rows = [
        [init, f"{theirs:g}", words.number(np.median(_test_accuracies(results, init)))]
        for init, theirs in PUBLISHED_TEST_ACCURACY.items()
    ]
    section.tables["a_test_accuracy"] = "Test accuracy", (["init", "published", "our median"], rows)
    return section


def modes(results: Results) -> Section:
    answer, colours = judge(results), Colours(results)
    intro = (
        "The same series also trains on mini-batches of 32 rows. At one learning rate they make "
        "32 times fewer updates in an epoch, but an epoch takes less time. One rate for both, as here, favours online "
        "training; `zerodl run experiment=modes` gives each its own."
    )
    headline, details = words.paragraph(answer.contests[0], answer, most=1)
    section = Section("Article A: online against mini-batch", [intro, headline, *details])
    section.drawings = [curves.learning_curve(answer, colours, VAL_LOSS, by_time) for by_time in (False, True)]
    for drawing in filter(None, section.drawings):
        drawing.name = drawing.name.replace("curves", "modes")
    return section
