"""masatoi, on learning by backpropagation in Common Lisp."""

from __future__ import annotations

import numpy as np

from zerodl.lab.answers.statistics import side_of
from zerodl.lab.articles.section import Claim, Evidence, Section, find
from zerodl.lab.reporting import curves
from zerodl.lab.reporting.canvas import PALETTE, Drawing, legend, log_scale, name_axes, panels
from zerodl.lab.results.records import Results
from zerodl.specs.metrics import FULL_TRAIN_ACCURACY, TEST_ACCURACY

CREDIT = "masatoi, 「Common Lispでゼロから作るディープラーニング （2）誤差逆伝搬法での学習」 (Qiita)"
EVERY, TOLERANCE, STEPS = 600, 0.006, 10_000
ACCURACY = {
    FULL_TRAIN_ACCURACY: (
        "training",
        [0.9099, 0.9290, 0.9437, 0.9512, 0.9597, 0.9628, 0.9680, 0.9721, 0.9740, 0.9772],
    ),
    TEST_ACCURACY: ("test", [0.9152, 0.9298, 0.9435, 0.9494, 0.9557, 0.9594, 0.9642, 0.9683, 0.9697, 0.9712]),
}
WIDTHS = (50, 256, 512)
# Our backends, each with the article's column that it stands for and that column's seconds.
BACKENDS: dict[str, tuple[dict[str, object], str, tuple[float, ...]]] = {
    "textbook": ({"engine": "textbook"}, "the book's code", (11.773, 42.274, 73.334)),
    "NumPy": ({"device": "cpu", "compile": False}, "Lisp on OpenBLAS", (6.252, 13.12, 27.18)),
    "CuPy": ({"device": "gpu", "compile": False}, "Lisp on cuBLAS", (4.882, 6.709, 8.552)),
    "compiled CPU": ({"device": "cpu", "compile": True}, "", ()),
    "compiled GPU": ({"device": "gpu", "compile": True}, "", ()),
}


def _steps(results: Results) -> int:
    return max((run.history.steps for run in results.runs if run.history), default=0)


def mnist_curve(results: Results) -> Section:
    set_up = (
        f"{CREDIT}. A 784-256-10 ReLU network learns MNIST (LeCun, "
        "Cortes and Burges) by SGD, in batches of 100. Accuracy is "
        f"measured on the whole sets every {EVERY} steps. "
        f"We run {len(results.runs)} seeds for {_steps(results):,} steps."
    )
    (figure, (axes,)), rows, evidence = panels([""]), [], []
    for (metric, (name, published)), colour in zip(ACCURACY.items(), PALETTE, strict=False):
        if (band := curves.band(results, 0, metric)) is None:
            return Section("Article B: learning MNIST", [set_up, "No run ended soundly."])
        steps = np.minimum(EVERY * np.arange(1, band.shape[1] + 1), _steps(results))
        axes.plot(steps, band[1], color=colour, label=f"our {name}")
        axes.fill_between(steps, band[0], band[2], color=colour, alpha=0.2, linewidth=0)
        axes.plot(steps[:10], published, "x", color=colour, label=f"published {name}")
        rows += [
            [name, source, *(f"{value:.4f}" for value in values)]
            for source, values in (("published", published), ("our median", band[1, :10]))
        ]
        gap = abs(band[1, :10] - published).max()
        text = (
            f"Our median {name} accuracy is at most {gap:.4f} from the ten published values, "
            f"and ends at {band[1, -1]:.4f}."
        )
        evidence.append(Evidence(1 if gap <= TOLERANCE else -1, text))
    log_scale(axes, "x", steps)
    name_axes(figure, "step", "accuracy")
    legend(figure, *axes.get_legend_handles_labels())
    return Section(
        "Article B: learning MNIST",
        [set_up],
        [Claim(f"This set-up gives the published accuracies (to within {TOLERANCE}).", evidence)],
        {"b_accuracy": ("Accuracy by step", (["set", "source", *map(str, steps[:10])], rows))},
        [
            Drawing(
                "b_accuracy",
                "Accuracy on the whole training and test sets: our median over seeds, and the published values.",
                figure,
            )
        ],
    )


def _ratios(seconds: dict[str, np.ndarray], slow: str, fast: str) -> tuple[np.ndarray, str]:
    ratios = seconds[slow] / seconds[fast]
    return (
        np.log(ratios),
        f"{slow} time over {fast} time is {', '.join(f'{r:.2g}' for r in np.median(ratios, 1))} at widths 50, "
        "256 and 512.",
    )


def _gpu_lead(seconds: dict[str, np.ndarray], cpu: str, gpu: str) -> Evidence:
    """The GPU must lead at the largest width, and by more at each width than at the one before."""
    if gpu not in seconds:
        return Evidence(0, f"{gpu} could not be run here.")
    logs, text = _ratios(seconds, cpu, gpu)
    return Evidence(min(side_of(leads) for leads in (logs[-1], *np.diff(logs, axis=0))), text)


def backends(results: Results) -> Section:
    seconds: dict[str, np.ndarray] = {}  # (widths, seeds)
    (figure, (axes,)), rows, missing = panels([""]), [], {}
    for (name, (keys, column, published)), colour in zip(BACKENDS.items(), PALETTE, strict=False):
        runs = [run for width in WIDTHS for run in results.judged[find(results, hidden=width, **keys)]]
        if all(run.history for run in runs):
            scaled = [run.history.seconds * STEPS / run.history.steps for run in runs if run.history]
            seconds[name] = np.reshape(scaled, (len(WIDTHS), -1))
            axes.plot(WIDTHS, np.median(seconds[name], 1), "o-", color=colour, label=name)
        else:
            missing[name] = next(run.error for run in runs if run.error)
        rows.append(
            [
                name,
                "our median",
                *([f"{s:.3g}" for s in np.median(seconds[name], 1)] if name in seconds else ["skipped"] * 3),
            ]
        )
        if column:
            rows.append([column, "published", *(f"{s:g}" for s in published)])
            axes.plot(WIDTHS, published, "x:", color=colour, linewidth=1, label=f"published: {column}")
    log_scale(axes, "y", [line.get_ydata() for line in axes.lines])
    axes.set_xticks(WIDTHS)
    name_axes(figure, "hidden width", f"seconds for {STEPS:,} steps")
    legend(figure, *axes.get_legend_handles_labels())

    steps = _steps(results)
    paragraphs = [
        "The article times its engine on a Core i5 and a GTX 750 Ti, "
        "so only ratios carry over. Our textbook baseline (float64 "
        "NumPy, new arrays at each step) stands for the book's code, NumPy for OpenBLAS, and CuPy for cuBLAS. "
        f"Each run is timed alone, on one core, for {steps:,} steps{f' and scaled to {STEPS:,}' * (steps != STEPS)}. "
        f"Our hardware: {results.facts.provenance and results.facts.provenance.hardware}.",
        *(f"{name} was skipped: {reason}." for name, reason in missing.items()),
    ]
    claims = []
    if {"textbook", "NumPy", "compiled CPU"} <= seconds.keys():
        logs, text = _ratios(seconds, "textbook", "NumPy")
        gpu = [_gpu_lead(seconds, "NumPy", "CuPy"), _gpu_lead(seconds, "compiled CPU", "compiled GPU")]
        claims = [
            Claim(
                "Float32 layers on buffers allocated once beat the book's code, on the same BLAS.",
                [Evidence(min(map(side_of, logs)), text)],
            ),
            Claim("The GPU leads the CPU, and its lead grows with the hidden size.", gpu),
        ]
    table = f"Seconds for {STEPS:,} steps, by hidden width", (["backend", "source", *map(str, WIDTHS)], rows)
    drawing = Drawing(
        "b_backends",
        "Training time by backend. A published column has the colour of the backend that stands for it.",
        figure,
    )
    return Section("Article B: backends", paragraphs, claims, {"b_backends": table}, [drawing])
