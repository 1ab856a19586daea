"""Apply a saved model to the rows of FILE, and write each row's prediction, and any probabilities, as CSV."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from zerodl.checks.errors import InputError
from zerodl.checks.text import printable
from zerodl.lab.commands.model_files import add_model_argument, model_path, written_whole
from zerodl.lab.spreadsheet import as_text

if TYPE_CHECKING:
    import numpy as np
    import pyarrow

    from zerodl.networks.saved import SavedModel


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("zerodl predict", description=__doc__)
    add_model_argument(parser)
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="rows like the training data's; a label column is ignored"
    )
    parser.add_argument("-o", "--out", type=Path, help="write to this new file instead of standard output")
    parser.add_argument(
        "--copy", action="append", default=[], metavar="COLUMNS", help="copy these columns of FILE, such as id,name"
    )
    parser.add_argument("--encoding", help="the encoding of FILE, if it is not UTF-8; encoding=NAME does as well")
    return parser


def _as_options(arguments: Sequence[str]) -> list[str]:
    """encoding=NAME is how `zerodl run` spells it."""
    return [f"--{argument}" if argument.startswith("encoding=") else argument for argument in arguments]


def _output(
    copied: Mapping[str, Sequence[str]], model: SavedModel, outputs: np.ndarray, shown: Callable[[str], str]
) -> pyarrow.Table:
    import pyarrow

    def texts(cells: Sequence[str]) -> pyarrow.Array:
        return pyarrow.array([as_text(shown(cell)) for cell in cells], pyarrow.large_string())

    columns, targets = list(outputs.T.copy()), model.encoder.schema.targets
    if model.classes:
        own = ["prediction", *(f"p({name})" for name in model.classes)]
        columns.insert(0, texts(model.classes).take(outputs.argmax(1)))
    else:
        own = ["prediction"] if len(targets) == 1 else [f"prediction({name})" for name in targets]
    names = [f"{name} (copied)" if name in own else name for name in copied] + own
    return pyarrow.table([*map(texts, copied.values()), *columns], texts(names).to_pylist())


def main(arguments: Sequence[str]) -> int:
    args = _parser().parse_args(_as_options(arguments))
    path = model_path(args.model)
    if args.out and args.out.exists():
        raise InputError(f"{args.out} exists already; remove it, or choose another --out")

    from pyarrow import csv

    from zerodl.data.new_rows import read_new
    from zerodl.networks.saved import load_model

    model = load_model(path)
    copied = [name for option in args.copy for name in option.split(",")]
    new = read_new(model.encoders, args.file, args.encoding, copied)
    for note in new.notes:
        print(note, file=sys.stderr)
    outputs = model.outputs(new.sheet)
    if args.out:
        with written_whole(args.out) as file:
            csv.write_csv(_output(new.sheet.copied, model, outputs, shown=str), file)
    else:
        csv.write_csv(_output(new.sheet.copied, model, outputs, shown=printable), sys.stdout.buffer)
    return 0
