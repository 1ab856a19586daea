"""Classify the rows of FILE with a saved model, and write each row's class and probabilities as CSV."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from zerodl.checks.errors import InputError


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("zerodl predict", description=__doc__)
    parser.add_argument("model", type=Path, metavar="DIR", help="a sweep's folder, or one model's .npz file")
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="rows like the training data's; a label column is ignored"
    )
    parser.add_argument("-o", "--out", type=Path, help="write to this new file instead of standard output")
    args = parser.parse_args(arguments)
    path = args.model / "model.npz" if args.model.is_dir() else args.model
    if not path.is_file():
        raise InputError(f"{path} does not exist; give the folder of a sweep in which some run ended soundly")
    if args.out and args.out.exists():
        raise InputError(f"{args.out} exists already; remove it, or choose another --out")

    import numpy as np
    import pyarrow
    from pyarrow import csv

    from zerodl.lab.spreadsheet import as_text
    from zerodl.networks.saved import load_model

    model = load_model(path)
    probabilities = model.predict_file(args.file, note=lambda text: print(text, file=sys.stderr))
    names = pyarrow.array(list(map(as_text, model.classes))).take(probabilities.argmax(1))
    columns = {
        f"p({name})": np.ascontiguousarray(column) for name, column in zip(model.classes, probabilities.T, strict=True)
    }
    csv.write_csv(pyarrow.table({"prediction": names, **columns}), args.out or sys.stdout.buffer)
    return 0
