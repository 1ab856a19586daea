"""A tile: a few rows by a few vectors of a product's sums, held in registers as a tuple of vectors."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from zerodl.backends.cpu.vectors import (
    INT64,
    LANES,
    VECTOR,
    call_llvm,
    emits,
    read,
    returns,
    spread,
    stride,
    vector,
    write,
)

same_tile = emits(lambda tile, *_: tile)


def _cells(b: Any, tile: Any, vectors: int, corner: Any, down: Any) -> list[Any]:
    spots = (divmod(at, vectors) for at in range(tile.type.count))
    return [b.gep(stride(b, corner, down, row), [INT64(column * LANES)]) for row, column in spots]


@emits(lambda rows, vectors: types.UniTuple(vector, rows * vectors))
def zero_tile(b: Any, rows: int, vectors: int) -> list[Any]:
    return [ir.Constant(VECTOR, None)] * (rows * vectors)


@same_tile
def load_tile(b: Any, like: Any, vectors: int, corner: Any, down: Any) -> list[Any]:
    return [read(b, cell) for cell in _cells(b, like, vectors, corner, down)]


@returns(types.void)
def store_tile(b: Any, tile: Any, vectors: int, corner: Any, down: Any) -> None:
    for cell, value in zip(_cells(b, tile, vectors, corner, down), cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, value)


@returns(types.void)
def subtract_tile(b: Any, tile: Any, vectors: int, corner: Any, down: Any, scale: Any) -> None:
    """memory -= scale * tile"""
    factor = b.fneg(spread(b, scale))
    for cell, value in zip(_cells(b, tile, vectors, corner, down), cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, call_llvm(b, "fmuladd", factor, value, read(b, cell)))


@same_tile
def add_outer(b: Any, tile: Any, vectors: int, lanes: bool, column: Any, down: Any, row: Any, right: Any) -> list[Any]:
    """tile += a column of the left factor times a row of the right one."""
    rights = [read(b, stride(b, row, right if lanes else INT64(LANES), at)) for at in range(vectors)]
    sums = cgutils.unpack_tuple(b, tile)
    for i in range(len(sums) // vectors):
        left = spread(b, read(b, stride(b, column, down, i), lanes))
        for j in range(vectors):
            sums[i * vectors + j] = call_llvm(b, "fmuladd", left, rights[j], sums[i * vectors + j])
    return sums
