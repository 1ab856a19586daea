"""Redraw a report from stored results, without training. Several folders are compared."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from zerodl.checks.errors import InputError
from zerodl.specs.metrics import METRICS


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("zerodl report", description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="a sweep's folder, such as results/initializers"
    )
    parser.add_argument("--metric", choices=METRICS, help="what ranks the configurations (default: the sweep's own)")
    parser.add_argument("--epoch", type=int, help="judge at this epoch (default: the kept one)")
    parser.add_argument(
        "--format",
        choices=("png", "svg", "pdf", "tex", "md"),
        action="append",
        default=[],
        help="also save the figures as svg or pdf, or the tables as tex or md",
    )
    parser.add_argument(
        "--out", type=Path, help="where to write (default: DIR, or for several, comparison/ beside the first)"
    )
    args = parser.parse_intermixed_args(arguments)

    from zerodl.lab.answers.answer import judge
    from zerodl.lab.commands import plotting, terminal
    from zerodl.lab.reporting import exports
    from zerodl.lab.results.files import MANIFEST
    from zerodl.lab.results.folder import require_own_page, updating
    from zerodl.lab.results.merge import read_all
    from zerodl.lab.sweeps.publish import write_report

    answer = judge(read_all(args.folders), METRICS.get(args.metric), args.epoch)
    first, alone = args.folders[0], len(set(args.folders)) == 1
    target = args.out or (first if alone else first.resolve().with_name("comparison"))
    if (target / MANIFEST).exists() and not (alone and target.samefile(first)):
        raise InputError(f"{target} holds another sweep; choose another --out")
    require_own_page(target)
    target.mkdir(parents=True, exist_ok=True)
    plotting.import_seaborn_quickly()
    earlier = exports.earlier_files(target, answer.results)
    with updating(target, earlier) as staging:
        write_report(answer, staging, {*args.format, *exports.formats_of(earlier)})
    terminal.summarize(answer)
    terminal.point_to(target)
    return 0
