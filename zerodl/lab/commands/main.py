"""The `zerodl` command."""

import sys
from importlib import import_module

from zerodl.lab.commands.guard import guarded

COMMANDS = {
    "run": "train a sweep and report on it",
    "fit": "train the best model for a table, beside the baselines",
    "report": "redraw a report from stored results",
    "predict": "predict new rows with a sweep's saved model",
    "export": "write a saved model as ONNX",
    "reproduce": "rerun a published study, and judge its claims",
}


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in COMMANDS:
        command = import_module(f"zerodl.lab.commands.{name}").main
        return guarded(lambda _: command(arguments))
    if name == "--version":
        print(import_module("zerodl").__version__)
        return 0
    lines = ["usage: zerodl COMMAND [--help]", *(f"  {command:10} {job}" for command, job in COMMANDS.items())]
    if name in ("-h", "--help"):
        print(*lines, sep="\n")
        return 0
    print(f"error: {name} is not a command", *lines, sep="\n", file=sys.stderr)
    return 2
