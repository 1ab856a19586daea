"""Write a saved model as ONNX, with its preprocessing and the names of its classes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from zerodl.checks.errors import InputError
from zerodl.checks.text import listed, printable
from zerodl.lab.commands.model_files import add_model_argument, model_path, written_whole

if TYPE_CHECKING:
    from onnx import ValueInfoProto

TYPES = {"FLOAT": "float32", "DOUBLE": "float64", "STRING": "text"}


def _by_type(tensors: Sequence[ValueInfoProto]) -> Iterator[str]:
    from onnx import TensorProto

    names: dict[str, list[str]] = {}
    for tensor in tensors:
        kind = TensorProto.DataType.Name(tensor.type.tensor_type.elem_type)
        shape = ", ".join(size.dim_param or str(size.dim_value) for size in tensor.type.tensor_type.shape.dim)
        names.setdefault(f"{TYPES.get(kind, kind.lower())} [{shape}]", []).append(tensor.name)
    return (f"  {kind}: {listed(own, 30)}" for kind, own in names.items())


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("zerodl export", description=__doc__)
    add_model_argument(parser)
    parser.add_argument("out", type=Path, metavar="FILE", help="the new file, such as model.onnx")
    args = parser.parse_args(arguments)
    path = model_path(args.model)
    if args.out.exists():
        raise InputError(f"{args.out} exists already; remove it, or choose another name")

    from zerodl.export import as_onnx
    from zerodl.networks.saved import load_model

    exported, notes = as_onnx(load_model(path))
    with written_whole(args.out) as file:
        file.write(exported.SerializeToString())
    lines = [f"Wrote {args.out}.", "Inputs, in which NaN or empty text is a gap:", *_by_type(exported.graph.input)]
    print(*map(printable, [*lines, "Outputs:", *_by_type(exported.graph.output), *notes]), sep="\n")
    return 0
