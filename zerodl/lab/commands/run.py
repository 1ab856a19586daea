"""Train every combination of the given values over several seeds, and report which is better."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from zerodl.checks.errors import InputError
from zerodl.checks.values import show
from zerodl.lab.config import CONF
from zerodl.lab.config.options import OPTIONS
from zerodl.specs.config import ACTIVATIONS, GROUPS, KEYS
from zerodl.specs.keys import Key

EXAMPLES = """examples:
  zerodl run -m init=xavier,he
  zerodl run -m data=mnist mode=minibatch hidden=50,256,512 lr=0.1
  zerodl run -m data=my.csv label=species "lr=range(0.01,0.05,0.01)"
  zerodl run -m optimizer=momentum,adam tune=lr seeds=auto
  zerodl run experiment=initializers
"""


def _key_lines(keys: dict[str, Key]) -> list[str]:
    return [f"  {f'{name}={show(key.default)}':24} {key.meaning}" for name, key in keys.items()]


def _help() -> str:
    choices = {group: sorted(path.stem for path in (CONF / group).glob("*.yaml")) for group in (*GROUPS, "experiment")}
    choices["activation"] = list(ACTIVATIONS)
    lines = [EXAMPLES, "groups (their settings are keys such as init.std):"]
    lines += [f"  {group}: {', '.join(names)}" for group, names in choices.items()]
    lines += ["", "keys that can be swept, with their defaults:", *_key_lines(KEYS)]
    return "\n".join([*lines, "", "keys for the whole sweep:", *_key_lines(OPTIONS)])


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
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="a value, a comma list, range(start,stop,step), logspace(low,high,count) or interval(low,high)",
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="optional, since lists always sweep")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the resolved configuration and stop")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "-cd", "--config-dir", type=Path, help="a folder with your own init/, optimizer/, activation/ or experiment/"
    )
    args = parser.parse_intermixed_args(arguments)

    from zerodl.lab.config import grid, overrides, request

    command = shlex.join(["zerodl", "run", *arguments])
    planned = grid.expand(request.request(overrides.parse(args.overrides), args.config_dir, command))
    if args.cfg:
        print(planned.request.as_yaml(), end="")
        return 0

    from zerodl.lab.commands.sweeping import run_sweep

    results = run_sweep(planned)
    return int(results is not None and results.has_failures)
