"""Run both articles' experiments, and write one page that sets our numbers beside theirs."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from zerodl.checks.errors import InputError


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("zerodl reproduce", description=__doc__)
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="out=, workers= or rerun=, as for `zerodl run`"
    )
    parser.add_argument("--quick", action="store_true", help="fewer steps and seeds; under a minute on two cores")
    args = parser.parse_intermixed_args(arguments)

    from zerodl.lab.config import grid, overrides
    from zerodl.lab.config.request import request

    typed = overrides.split(args.overrides)
    if others := typed.keys() - {"out", "workers", "rerun"}:
        raise InputError(
            f"{min(others)} cannot be set here, only out, workers and rerun; use `zerodl run experiment=...`"
        )
    out = Path(request(overrides.parse(args.overrides)).options.out).expanduser()
    folder = out / ("reproduction-quick" if args.quick else "reproduction")
    shared = [f"{key}={value}" for key, value in (typed | {"out": str(folder)}).items()]

    from zerodl.lab.articles.reproduction import PARTS, write_page
    from zerodl.lab.commands.sweeping import run_sweep
    from zerodl.lab.reporting.notes import problems
    from zerodl.lab.results.folder import require_own_page

    require_own_page(folder)
    found, missing, failed = {}, [], False
    for part in PARTS:
        own = [f"experiment={part.experiment}", *part.overrides, *(part.quick if args.quick else ()), *shared]
        print(f"\n== {part.experiment} ==")
        try:
            results = run_sweep(grid.expand(request(overrides.parse(own), None, shlex.join(["zerodl", "run", *own]))))
        except InputError as error:  # MNIST cannot be had.
            missing.append(f"The experiment {part.experiment} is missing: {error}")
            continue
        assert results
        if results.has_failures:
            missing.append(f"The experiment {part.experiment} is missing: {' '.join(problems(results))}")
            failed = True
        else:
            found[part] = results
    if not found:
        raise InputError("\n".join(missing))
    print("", *write_page(found, missing, folder), *missing, f"Page: {folder / 'report.html'}", sep="\n")
    return int(failed)
