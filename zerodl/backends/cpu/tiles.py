"""A tile: a few rows by a few vectors of a product's sums, held in registers as a tuple of vectors."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from zerodl.backends.cpu.vectors import FLOAT, INT64, Vector, call_llvm, emits, read, returns, spread, stride, write

same_tile = emits(lambda tile, *_: tile)


def _lanes(tile: Any) -> int:
    return tile.type.element.count


def _along(b: Any, tile: Any, vectors: int, starts: list[Any]) -> list[Any]:
    """The addresses of a tile's vectors, from those at which its rows start."""
    return [b.gep(start, [INT64(column * _lanes(tile))]) for start in starts for column in range(vectors)]


def _cells(b: Any, tile: Any, vectors: int, corner: Any, down: Any) -> list[Any]:
    return _along(b, tile, vectors, [stride(b, corner, down, row) for row in range(tile.type.count // vectors)])


def _listed_rows(b: Any, tile: Any, vectors: int, matrix: Any, table: Any) -> list[Any]:
    return [b.gep(matrix, [b.load(b.gep(table, [INT64(row)]))]) for row in range(tile.type.count // vectors)]


def _vector(b: Any, tile: Any, cell: Any) -> Any:
    return read(b, cell, lanes=_lanes(tile))


def _outer(b: Any, tile: Any, column: list[Any], row: list[Any], in_lanes: bool) -> list[Any]:
    """tile + column * row, from their addresses. The column holds single floats, unless runs are `in_lanes`."""
    sums, rights = cgutils.unpack_tuple(b, tile), [_vector(b, tile, cell) for cell in row]
    for i, cell in enumerate(column):
        left = spread(b, read(b, cell, in_lanes), _lanes(tile))
        for j, right in enumerate(rights, i * len(rights)):
            sums[j] = call_llvm(b, "fmuladd", left, right, sums[j])
    return sums


@emits(lambda rows, vectors, lanes: types.UniTuple(Vector(lanes), rows * vectors))
def zero_tile(b: Any, rows: int, vectors: int, lanes: int) -> list[Any]:
    return [ir.Constant(ir.VectorType(FLOAT, lanes), None)] * (rows * vectors)


@same_tile
def load_tile(b: Any, like: Any, vectors: int, corner: Any, down: Any) -> list[Any]:
    return [_vector(b, like, cell) for cell in _cells(b, like, vectors, corner, down)]


@returns(types.void)
def store_tile(b: Any, tile: Any, vectors: int, corner: Any, down: Any) -> None:
    for cell, value in zip(_cells(b, tile, vectors, corner, down), cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, value)


@returns(types.void)
def store_listed(b: Any, tile: Any, vectors: int, adds: bool, matrix: Any, table: Any) -> None:
    """Store the tile, or add it, to the rows whose offsets are in the table."""
    cells = _along(b, tile, vectors, _listed_rows(b, tile, vectors, matrix, table))
    for cell, value in zip(cells, cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, b.fadd(_vector(b, tile, cell), value) if adds else value)


@returns(types.void)
def subtract_tile(b: Any, tile: Any, vectors: int, corner: Any, down: Any, scale: Any) -> None:
    """memory -= scale * tile"""
    factor = b.fneg(spread(b, scale, _lanes(tile)))
    for cell, value in zip(_cells(b, tile, vectors, corner, down), cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, call_llvm(b, "fmuladd", factor, value, _vector(b, tile, cell)))


@same_tile
def add_multiple(b: Any, tile: Any, vectors: int, corner: Any, down: Any, scale: Any) -> list[Any]:
    """tile += scale * memory"""
    factor, cells = spread(b, scale, _lanes(tile)), _cells(b, tile, vectors, corner, down)
    pairs = zip(cells, cgutils.unpack_tuple(b, tile), strict=True)
    return [call_llvm(b, "fmuladd", factor, _vector(b, tile, cell), total) for cell, total in pairs]


@same_tile
def add_outer(b: Any, tile: Any, vectors: int, lanes: bool, column: Any, down: Any, row: Any, right: Any) -> list[Any]:
    """tile += a column of the left factor times a row of the right one."""
    lefts = [stride(b, column, down, at) for at in range(tile.type.count // vectors)]
    rights = [stride(b, row, right, at) for at in range(vectors)] if lanes else _along(b, tile, vectors, [row])
    return _outer(b, tile, lefts, rights, lanes)


@same_tile
def add_listed_outer(b: Any, tile: Any, vectors: int, left: Any, table: Any, column: Any, row: Any) -> list[Any]:
    """As `add_outer`, where the offsets of the left factor's rows are in a table, and `column` is an offset too."""
    lefts = [b.gep(start, [column]) for start in _listed_rows(b, tile, vectors, left, table)]
    return _outer(b, tile, lefts, _along(b, tile, vectors, [row]), False)
