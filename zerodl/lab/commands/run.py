"""Train every combination of the given values over several seeds, and report which is better."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing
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


def parser_for(command: str, description: str | None, epilog: str) -> argparse.ArgumentParser:
    return _Parser(
        f"zerodl {command}",
        description=description,
        epilog=epilog.replace("%", "%%"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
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


def carry_out(args: argparse.Namespace, command: Sequence[str], implied: Mapping[str, object]) -> int:
    """`implied` has a value for each key that the command sets unless an override does."""
    from zerodl.lab.config import grid, overrides, request

    given = {name: [value] for name, value in implied.items()} | overrides.parse(args.overrides)
    planned = grid.expand(request.request(given, args.config_dir, shlex.join(["zerodl", *command])))
    if args.cfg:
        print(planned.request.as_yaml(), end="")
        return 0

    from zerodl.lab.commands.illustrator import Illustrator

    with closing(Illustrator()) as illustrator:
        illustrator.prepare(planned.options)
        from zerodl.lab.commands.sweeping import run_sweep

        results = run_sweep(planned, illustrator)
    return int(results is not None and results.has_failures)


def main(arguments: Sequence[str]) -> int:
    parser = parser_for("run", __doc__, _help())
    add_sweep_arguments(parser)
    return carry_out(parser.parse_intermixed_args(arguments), ["run", *arguments], implied={})
