"""Train the best model for a table: networks on folds of all its rows, averaged, and judged beside a linear model and
gradient boosting."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from zerodl.checks.errors import InputError
from zerodl.lab.commands import run

EXAMPLES = """examples:
  zerodl fit houses.csv label=price
  zerodl fit train.csv test_data=test.csv ignore=[id,notes]
  zerodl fit visits.csv group=patient class_weight=balanced metric=val_balanced_accuracy

This is `zerodl run experiment=fit data=FILE`, and takes the keys that `zerodl run --help` lists.
"""
ENDING = re.compile(r"(\.[A-Za-z]\w*)?(\.(gz|bz2|xz|zst|zip))?$")


def _name(file: str) -> str:
    """Of the results' folder."""
    from zerodl.lab.config.naming import slug

    stem = ENDING.sub("", os.path.basename(os.path.abspath(file)), count=1)
    return slug(stem.replace(" ", "_")).strip(".") or "fit"


def main(arguments: Sequence[str]) -> int:
    parser = run.parser_for("fit", __doc__, EXAMPLES)
    parser.add_argument("file", metavar="FILE", help="the table, in any format that data= takes")
    run.add_sweep_arguments(parser)
    args = parser.parse_intermixed_args(arguments)
    if "=" in args.file and not os.path.exists(args.file):
        raise InputError(f"{args.file} is no file; the table comes first, as in: zerodl fit my.csv label=price")
    for override in args.overrides:
        if override.startswith(("data=", "experiment=")):
            raise InputError(f"zerodl fit sets {override.partition('=')[0]} itself; for {override}, use zerodl run")
    return run.carry_out(args, ["fit", *arguments], {"experiment": "fit", "data": args.file, "name": _name(args.file)})
