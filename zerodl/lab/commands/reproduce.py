"""Run both articles' experiments, and write one page that sets our numbers beside theirs."""

from __future__ import annotations

import argparse
import csv
import shlex
from collections.abc import Sequence
from pathlib import Path

from zerodl.checks.errors import InputError

# Each experiment's overrides, and its further ones for --quick.
EXPERIMENTS = {
    "initializers": ("seeds=256", ""),  # He and N(0, 1) differ too little in training loss for 30 seeds to tell.
    "modes": ("timing=true", "seeds=10"),
    "mnist_curve": ("", "steps=6000"),
    "backends": ("", "steps=200"),
}


def _write_page(found: dict, missing: list[str], folder: Path) -> list[str]:
    """Returns each claim with its verdict."""
    from zerodl.lab.articles import article_a, article_b
    from zerodl.lab.execution.folder import updating
    from zerodl.lab.reporting import canvas, page

    builders = article_a.initializers, article_a.modes, article_b.mnist_curve, article_b.backends
    with updating(folder) as staging, canvas.theme():
        sections = [build(found[name]) for name, build in zip(EXPERIMENTS, builders, strict=True) if name in found]
        (staging / "tables").mkdir()
        for name, (_, (header, rows)) in (table for section in sections for table in section.tables.items()):
            with (staging / "tables" / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows([header, *rows])
        page.render(
            "reproduction.html",
            staging / "report.html",
            title="Two articles, reproduced",
            sections=[(section, page.embed(section.drawings, staging)) for section in sections],
            missing=missing,
            commands=[results.facts["command"] for results in found.values()],
            made=list(found.values())[-1].facts["provenance"],
        )
    return [f"{claim.verdict.capitalize()}: {claim.text}" for section in sections for claim in section.claims]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("zerodl reproduce", description=__doc__)
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="out=, workers= or rerun=, as for `zerodl run`"
    )
    parser.add_argument("--quick", action="store_true", help="fewer steps and seeds; under a minute on two cores")
    args = parser.parse_intermixed_args(arguments)

    from zerodl.lab.config import compose, grid, overrides

    typed = overrides.split(args.overrides)
    if others := typed.keys() - {"out", "workers", "rerun"}:
        raise InputError(
            f"{min(others)} cannot be set here, only out, workers and rerun; use `zerodl run experiment=...`"
        )
    folder = Path(compose.request(args.overrides).options["out"]).expanduser() / (
        "reproduction" + "-quick" * args.quick
    )
    shared = [f"{key}={value}" for key, value in (typed | {"out": str(folder)}).items()]

    from zerodl.lab.execution.driver import run_sweep
    from zerodl.lab.execution.folder import require_own_page
    from zerodl.lab.reporting.summary import problems

    require_own_page(folder)
    found, missing, failed = {}, [], False
    for name, (always, quick) in EXPERIMENTS.items():
        own = [f"experiment={name}", *always.split(), *(quick.split() if args.quick else ()), *shared]
        print(f"\n== {name} ==")
        try:
            results = run_sweep(grid.expand(compose.request(own)), shlex.join(["zerodl", "run", *own]))
        except InputError as error:  # MNIST cannot be had.
            missing.append(f"The experiment {name} is missing: {error}")
            continue
        if results and "failed" in results.status:
            missing, failed = [*missing, f"The experiment {name} is missing: {' '.join(problems(results))}"], True
        else:
            found[name] = results
    if not found:
        raise InputError("\n".join(missing))
    print("", *_write_page(found, missing, folder), *missing, f"Page: {folder / 'report.html'}", sep="\n")
    return int(failed)
