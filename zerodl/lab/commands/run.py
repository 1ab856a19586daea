"""Train every combination of the given values over several seeds, and report which is better."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from zerodl.checks.errors import InputError
from zerodl.lab.config import CONF

EXAMPLES = """examples:
  zerodl run -m init=xavier,he
  zerodl run -m data=mnist mode=minibatch hidden=50,256,512 lr=0.1
  zerodl run -m data=my.csv label=species "lr=range(0.01,0.05,0.01)"
  zerodl run experiment=initializers
"""


def _help() -> str:
    groups = (
        f"  {group}: {', '.join(sorted(p.stem for p in (CONF / group).glob('*.yaml')))}\n"
        for group in ("init", "optimizer", "experiment")
    )
    keys = (CONF / "config.yaml").read_text("utf-8").partition("\n\n")[2]
    return (
        f"{EXAMPLES}\ngroups (by default he and sgd; settings are keys such as "
        f"init.std):\n{''.join(groups)}\nkeys and defaults:\n{keys}"
    )


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]
        raise InputError(f"{message}; see --help")


def main(arguments: Sequence[str]) -> int:
    parser = _Parser(
        "zerodl run",
        description=__doc__,
        epilog=_help().replace("%", "%%"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="a value, a comma list or range(start,stop,step)"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="optional, since lists always sweep")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the resolved configuration and stop")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "-cd", "--config-dir", type=Path, help="a folder with your own init/, optimizer/, activation/ or experiment/"
    )
    args = parser.parse_intermixed_args(arguments)

    from zerodl.lab.config import compose, grid

    planned = grid.expand(compose.request(args.overrides, args.config_dir))
    if args.cfg:
        print(planned.request.as_yaml(), end="")
        return 0

    from zerodl.lab.execution.driver import run_sweep

    results = run_sweep(planned, shlex.join(["zerodl", "run", *arguments]))
    return int(results is not None and "failed" in results.status)
