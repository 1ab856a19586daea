"""A tile: a few rows by a few vectors of a product's sums, held in registers as a tuple of vectors."""

from __future__ import annotations

from llvmlite import ir
from numba import types
from numba.core import cgutils

from zerodl.backends.cpu.vectors import FLOAT, INT64, Vector, call_llvm, emits, read, returns, spread, stride, write

same_tile = emits(lambda tile, *_: tile)


def _lanes(tile: ir.Value) -> int:
    return tile.type.element.count


def _along(b: ir.IRBuilder, tile: ir.Value, vectors: int, starts: list[ir.Value]) -> list[ir.Value]:
    """The addresses of a tile's vectors, from those at which its rows start."""
    return [b.gep(start, [INT64(column * _lanes(tile))]) for start in starts for column in range(vectors)]


def _cells(b: ir.IRBuilder, tile: ir.Value, vectors: int, corner: ir.Value, down: ir.Value) -> list[ir.Value]:
    return _along(b, tile, vectors, [stride(b, corner, down, row) for row in range(tile.type.count // vectors)])


def _listed_rows(b: ir.IRBuilder, tile: ir.Value, vectors: int, matrix: ir.Value, table: ir.Value) -> list[ir.Value]:
    return [b.gep(matrix, [b.load(b.gep(table, [INT64(row)]))]) for row in range(tile.type.count // vectors)]


def _vector(b: ir.IRBuilder, tile: ir.Value, cell: ir.Value) -> ir.Value:
    return read(b, cell, lanes=_lanes(tile))


def _outer(
    b: ir.IRBuilder, tile: ir.Value, column: list[ir.Value], row: list[ir.Value], in_lanes: bool
) -> list[ir.Value]:
    """tile + column * row, from their addresses. The column holds single floats, unless runs are `in_lanes`."""
    sums, rights = cgutils.unpack_tuple(b, tile), [_vector(b, tile, cell) for cell in row]
    for i, cell in enumerate(column):
        left = spread(b, read(b, cell, in_lanes), _lanes(tile))
        for j, right in enumerate(rights, i * len(rights)):
            sums[j] = call_llvm(b, "fmuladd", left, right, sums[j])
    return sums


@emits(lambda rows, vectors, lanes: types.UniTuple(Vector(lanes), rows * vectors))
def zero_tile(b: ir.IRBuilder, rows: int, vectors: int, lanes: int) -> list[ir.Value]:
    return [ir.Constant(ir.VectorType(FLOAT, lanes), None)] * (rows * vectors)


@same_tile
def load_tile(b: ir.IRBuilder, like: ir.Value, vectors: int, corner: ir.Value, down: ir.Value) -> list[ir.Value]:
    return [_vector(b, like, cell) for cell in _cells(b, like, vectors, corner, down)]


@returns(types.void)
def store_tile(b: ir.IRBuilder, tile: ir.Value, vectors: int, corner: ir.Value, down: ir.Value) -> None:
    for cell, value in zip(_cells(b, tile, vectors, corner, down), cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, value)


@returns(types.void)
def store_listed(b: ir.IRBuilder, tile: ir.Value, vectors: int, adds: bool, matrix: ir.Value, table: ir.Value) -> None:
    """Store the tile, or add it, to the rows whose offsets are in the table."""
    cells = _along(b, tile, vectors, _listed_rows(b, tile, vectors, matrix, table))
    for cell, value in zip(cells, cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, b.fadd(_vector(b, tile, cell), value) if adds else value)


@returns(types.void)
def subtract_tile(
    b: ir.IRBuilder, tile: ir.Value, vectors: int, corner: ir.Value, down: ir.Value, scale: ir.Value
) -> None:
    """memory -= scale * tile"""
    factor = b.fneg(spread(b, scale, _lanes(tile)))
    for cell, value in zip(_cells(b, tile, vectors, corner, down), cgutils.unpack_tuple(b, tile), strict=True):
        write(b, cell, call_llvm(b, "fmuladd", factor, value, _vector(b, tile, cell)))


@same_tile
def add_multiple(
    b: ir.IRBuilder, tile: ir.Value, vectors: int, corner: ir.Value, down: ir.Value, scale: ir.Value
) -> list[ir.Value]:
    """tile += scale * memory"""
    factor, cells = spread(b, scale, _lanes(tile)), _cells(b, tile, vectors, corner, down)
    pairs = zip(cells, cgutils.unpack_tuple(b, tile), strict=True)
    return [call_llvm(b, "fmuladd", factor, _vector(b, tile, cell), total) for cell, total in pairs]


@same_tile
def add_outer(
    b: ir.IRBuilder,
    tile: ir.Value,
    vectors: int,
    lanes: bool,
    column: ir.Value,
    down: ir.Value,
    row: ir.Value,
    right: ir.Value,
) -> list[ir.Value]:
    """tile += a column of the left factor times a row of the right one."""
    lefts = [stride(b, column, down, at) for at in range(tile.type.count // vectors)]
    rights = [stride(b, row, right, at) for at in range(vectors)] if lanes else _along(b, tile, vectors, [row])
    return _outer(b, tile, lefts, rights, lanes)


@same_tile
def add_listed_outer(
    b: ir.IRBuilder, tile: ir.Value, vectors: int, left: ir.Value, table: ir.Value, column: ir.Value, row: ir.Value
) -> list[ir.Value]:
    """As `add_outer`, where the offsets of the left factor's rows are in a table, and `column` is an offset too."""
    lefts = [b.gep(start, [column]) for start in _listed_rows(b, tile, vectors, left, table)]
    return _outer(b, tile, lefts, _along(b, tile, vectors, [row]), False)
