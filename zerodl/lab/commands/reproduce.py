"""Run a published study's experiments, and write one page that sets our numbers beside its own."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from zerodl.checks.errors import InputError

DEFAULT_STUDY = "articles"
SHORTENED = "This is the quick form, with fewer seeds, steps or sizes. Run it without --quick for all the verdicts."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("zerodl reproduce", description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="STUDY | KEY=VALUE",
        help="articles (the default), mnist1d or convnets; and out=, workers= or rerun=, as for `zerodl run`",
    )
    parser.add_argument("--quick", action="store_true", help="fewer steps and seeds; about a minute on two cores")
    return parser


def main(arguments: Sequence[str]) -> int:
    args = _parser().parse_intermixed_args(arguments)

    from zerodl.lab.config import grid, overrides
    from zerodl.lab.config.request import request
    from zerodl.lab.studies.study import load

    names, keys = [word for word in args.words if "=" not in word], [word for word in args.words if "=" in word]
    if len(names) > 1:
        raise InputError(f"name one study, not {' and '.join(names)}")
    study, typed = load(names[0] if names else DEFAULT_STUDY), overrides.split(keys)
    if others := typed.keys() - {"out", "workers", "rerun"}:
        raise InputError(
            f"{min(others)} cannot be set here, only out, workers and rerun; use `zerodl run experiment=...`"
        )
    out = Path(request(overrides.parse(keys)).options.out).expanduser()
    folder = out / (f"{study.folder}-quick" if args.quick else study.folder)
    shared = [f"{key}={value}" for key, value in (typed | {"out": str(folder)}).items()]

    from zerodl.lab.commands.illustrator import Illustrator
    from zerodl.lab.commands.sweeping import run_sweep
    from zerodl.lab.reporting.notes import problems
    from zerodl.lab.results.folder import require_own_page
    from zerodl.lab.studies.writing import write_page

    require_own_page(folder)
    found, missing, failed = [], [], False
    for part in study.parts:
        own = [f"experiment={part.experiment}", *part.overrides, *(part.quick if args.quick else ()), *shared]
        print(f"\n== {part.experiment} ==")
        try:
            planned = grid.expand(request(overrides.parse(own), None, shlex.join(["zerodl", "run", *own])))
            results = run_sweep(planned, Illustrator())
        except InputError as error:  # MNIST cannot be had.
            missing.append(f"The experiment {part.experiment} is missing: {error}")
            continue
        assert results
        if results.has_failures:
            missing.append(f"The experiment {part.experiment} is missing: {' '.join(problems(results))}")
            failed = True
        else:
            found.append((part, results))
    if not found:
        raise InputError("\n".join(missing))
    notices = [*missing, SHORTENED] if args.quick else missing
    claims = write_page(study, found, notices, folder)
    verdicts = [f"{claim.verdict.capitalize()}: {claim.text}" for claim in claims]
    print("", *verdicts, *notices, f"Page: {folder / 'report.html'}", sep="\n")
    return int(failed)
