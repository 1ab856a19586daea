"""Pointers and 16-float vectors for Numba, which has neither. LLVM splits a vector on narrower CPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

from zerodl.backends.cpu.compiler import FLOATS, INT32S, INTS
from zerodl.backends.cpu.pointers import Intrinsic
from zerodl.backends.layout import FLOAT_BYTES

LANES = 16
FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, LANES)


class Vector(types.Type):
    def __init__(self, lanes: int = LANES) -> None:
        self.lanes = lanes
        super().__init__(f"zerodl_vector{lanes}")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(FLOAT, kind.lanes))


vector = Vector()
Emitter = Callable[..., ir.Value | list[ir.Value] | None]
"""Given a builder and values, it writes instructions. A list that it returns becomes a tuple."""


def emits(result: Callable[..., types.Type]) -> Callable[[Emitter], Intrinsic]:
    """Make `emit(builder, *values)` callable from Numba. `result` gives its type from the arguments' types.

    An argument annotated `int`, `bool` or `str` must be a compile-time constant, and arrives as such.
    """

    def decorate(emit: Emitter) -> Intrinsic:
        notes = list(emit.__annotations__.values())[1 : emit.__code__.co_argcount]
        constant_at = [at for at, note in enumerate(notes) if note in ("int", "bool", "str")]

        def typer(context: object, *kinds: types.Type) -> tuple[Signature, Callable[..., ir.Value]] | None:
            if not all(isinstance(kinds[at], types.Literal) for at in constant_at):
                return None  # Numba then tries again, with the constants' values in their types.
            constants = {at: kinds[at].literal_value for at in constant_at}

            def with_constants(arguments: Iterable[object]) -> list[object]:
                return [constants.get(at, argument) for at, argument in enumerate(arguments)]

            def generate(
                context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
            ) -> ir.Value:
                value = emit(builder, *with_constants(cgutils.unpack_tuple(builder, arguments[0])))
                return context.make_tuple(builder, signature.return_type, value) if isinstance(value, list) else value

            result_type = result(*with_constants(map(types.unliteral, kinds)))
            return result_type(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__ = emit.__name__
        return intrinsic(prefer_literal=True)(typer)

    return decorate


def returns(kind: types.Type) -> Callable[[Emitter], Intrinsic]:
    return emits(lambda *_: kind)


# Builders, for use inside emitters.


def call_llvm(b: ir.IRBuilder, name: str, *values: ir.Value) -> ir.Value:
    """An overloaded LLVM intrinsic whose result is of its first argument's type."""
    kind = values[0].type
    signature = ir.FunctionType(kind, [value.type for value in values])
    return b.call(cgutils.get_or_insert_function(b.module, signature, f"llvm.{name}.v{kind.count}f32"), values)


def spread(b: ir.IRBuilder, value: ir.Value, lanes: int = LANES) -> ir.Value:
    if isinstance(value.type, ir.VectorType):
        return value
    first = b.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, INT32(0))
    return b.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, lanes), None))


def read(b: ir.IRBuilder, pointer: ir.Value, whole: bool = True, lanes: int = LANES) -> ir.Value:
    if not whole:
        return b.load(pointer)
    return b.load(b.bitcast(pointer, ir.VectorType(FLOAT, lanes).as_pointer()), align=FLOAT_BYTES)


def write(b: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> None:
    b.store(value, b.bitcast(pointer, value.type.as_pointer()), align=FLOAT_BYTES)


def stride(b: ir.IRBuilder, pointer: ir.Value, step: ir.Value, count: int) -> ir.Value:
    return b.gep(pointer, [b.mul(step, INT64(count))])


def nonzero(b: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return b.fcmp_unordered("!=", read(b, pointer), ir.Constant(VECTOR, None))


# Functions for kernels.


@emits(lambda pointer, count: pointer)
def advance(b: ir.IRBuilder, pointer: ir.Value, count: ir.Value) -> ir.Value:
    return b.gep(pointer, [count])


@returns(FLOATS)
def floats_at(b: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return b.inttoptr(address, FLOAT.as_pointer())


@returns(INT32S)
def int32s_at(b: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return b.inttoptr(address, INT32.as_pointer())


@returns(INTS)
def ints_at(b: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return b.inttoptr(address, INT64.as_pointer())


@returns(INT32S)
def as_int32s(b: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return b.bitcast(pointer, INT32.as_pointer())


@returns(INTS)
def as_ints(b: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return b.bitcast(pointer, INT64.as_pointer())


@emits(lambda pointer, whole: vector if whole else types.float32)
def load(b: ir.IRBuilder, pointer: ir.Value, whole: bool) -> ir.Value:
    """A vector if `whole`, else one float."""
    return read(b, pointer, whole)


@returns(types.void)
def store(b: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> None:
    write(b, pointer, value)


@returns(vector)
def everywhere(b: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return spread(b, value)


@returns(vector)
def lane_numbers(b: ir.IRBuilder) -> ir.Value:
    return ir.Constant(VECTOR, [float(lane) for lane in range(LANES)])


@returns(types.void)
def prefetch(b: ir.IRBuilder, pointer: ir.Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(b.module, signature, "llvm.prefetch.p0")
    for_reading, into_every_cache, as_data = INT32(0), INT32(3), INT32(1)
    b.call(function, [b.bitcast(pointer, cgutils.voidptr_t), for_reading, into_every_cache, as_data])


@returns(types.int64)
def nonzero_bits(b: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """Bit i is set if float i of 16 is not zero."""
    return b.zext(b.bitcast(nonzero(b, pointer), ir.IntType(LANES)), INT64)


@returns(types.int64)
def lowest_bit(b: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return b.cttz(bits, cgutils.true_bit)


@returns(types.int64)
def low_bits(b: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """A word with its lowest `count` bits set, for 1 to 64. It shifts a 2, since a shift by 64 is undefined."""
    return b.sub(b.shl(INT64(2), b.sub(count, INT64(1))), INT64(1))


@returns(types.int64)
def count_bits(b: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return b.ctpop(bits)


def turn(b: ir.IRBuilder, rows: list[ir.Value], target: ir.Value, down: ir.Value) -> None:
    """Store 16 vectors transposed, by four rounds of interleaving."""
    half = LANES // 2
    orders = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]
    zips = [ir.Constant(ir.VectorType(INT32, LANES), order) for order in orders]
    for _ in range(4):
        rows = [b.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in zips]
    for at, row in enumerate(rows):
        write(b, stride(b, target, down, at), row)


@returns(types.int32)
def swap_float_mode(b: ir.IRBuilder, mode: ir.Value) -> ir.Value:
    """Set x86's floating-point control word and return the old one. Other CPUs are left alone."""
    if not binding.get_process_triple().startswith("x86_64"):
        return mode
    old, new = cgutils.alloca_once(b, INT32), cgutils.alloca_once_value(b, mode)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    for name, slot in (("stmxcsr", old), ("ldmxcsr", new)):
        function = cgutils.get_or_insert_function(b.module, signature, f"llvm.x86.sse.{name}")
        b.call(function, [b.bitcast(slot, cgutils.voidptr_t)])
    return b.load(old)
