"""Pointers and 16-float vectors for Numba, which has neither. LLVM splits a vector on narrower CPUs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from zerodl.backends.cpu.compiler import FLOATS, INT32S, INTS

LANES = 16
FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, LANES)


class Vector(types.Type):
    def __init__(self, lanes: int = LANES) -> None:
        self.lanes = lanes
        super().__init__(f"zerodl_vector{lanes}")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(FLOAT, kind.lanes))


vector = Vector()


def emits(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from Numba. `result` gives its type from the arguments' types.

    An argument annotated `int`, `bool` or `str` must be a compile-time constant, and arrives as such.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        notes = list(emit.__annotations__.values())[1 : emit.__code__.co_argcount]

        def typer(context: Any, *kinds: Any) -> Any:
            fixed = [note in ("int", "bool", "str") for note in notes]
            if not all(isinstance(kind, types.Literal) for kind, need in zip(kinds, fixed, strict=False) if need):
                return None
            fixed += [False] * (len(kinds) - len(fixed))
            known = [k.literal_value if need else types.unliteral(k) for k, need in zip(kinds, fixed, strict=True)]

            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                values = cgutils.unpack_tuple(builder, arguments[0])
                value = emit(builder, *(k if need else v for k, v, need in zip(known, values, fixed, strict=True)))
                return context.make_tuple(builder, signature.return_type, value) if isinstance(value, list) else value

            return result(*known)(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__ = emit.__name__
        return intrinsic(prefer_literal=True)(typer)

    return decorate


def returns(kind: Any) -> Callable[[Callable[..., Any]], Any]:
    return emits(lambda *_: kind)


# Builders, for use inside emitters.


def call_llvm(b: Any, name: str, *values: Any) -> Any:
    """An overloaded LLVM intrinsic whose result is of its first argument's type."""
    kind = values[0].type
    signature = ir.FunctionType(kind, [value.type for value in values])
    return b.call(cgutils.get_or_insert_function(b.module, signature, f"llvm.{name}.v{kind.count}f32"), values)


def spread(b: Any, value: Any, lanes: int = LANES) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = b.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, INT32(0))
    return b.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, lanes), None))


def read(b: Any, pointer: Any, whole: bool = True, lanes: int = LANES) -> Any:
    return b.load(b.bitcast(pointer, ir.VectorType(FLOAT, lanes).as_pointer()), align=4) if whole else b.load(pointer)


def write(b: Any, pointer: Any, value: Any) -> None:
    b.store(value, b.bitcast(pointer, value.type.as_pointer()), align=4)


def stride(b: Any, pointer: Any, step: Any, count: int) -> Any:
    return b.gep(pointer, [b.mul(step, INT64(count))])


def nonzero(b: Any, pointer: Any) -> Any:
    return b.fcmp_unordered("!=", read(b, pointer), ir.Constant(VECTOR, None))


# Functions for kernels.


@emits(lambda pointer, count: pointer)
def advance(b: Any, pointer: Any, count: Any) -> Any:
    return b.gep(pointer, [count])


@returns(FLOATS)
def floats_at(b: Any, address: Any) -> Any:
    return b.inttoptr(address, FLOAT.as_pointer())


@returns(INT32S)
def int32s_at(b: Any, address: Any) -> Any:
    return b.inttoptr(address, INT32.as_pointer())


@returns(INTS)
def ints_at(b: Any, address: Any) -> Any:
    return b.inttoptr(address, INT64.as_pointer())


@returns(INT32S)
def as_int32s(b: Any, pointer: Any) -> Any:
    return b.bitcast(pointer, INT32.as_pointer())


@returns(INTS)
def as_ints(b: Any, pointer: Any) -> Any:
    return b.bitcast(pointer, INT64.as_pointer())


@emits(lambda pointer, whole: vector if whole else types.float32)
def load(b: Any, pointer: Any, whole: bool) -> Any:
    """A vector if `whole`, else one float."""
    return read(b, pointer, whole)


@returns(types.void)
def store(b: Any, pointer: Any, value: Any) -> None:
    write(b, pointer, value)


@returns(vector)
def everywhere(b: Any, value: Any) -> Any:
    return spread(b, value)


@returns(vector)
def lane_numbers(b: Any) -> Any:
    return ir.Constant(VECTOR, [float(lane) for lane in range(LANES)])


@returns(types.void)
def prefetch(b: Any, pointer: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(b.module, signature, "llvm.prefetch.p0")
    b.call(function, [b.bitcast(pointer, cgutils.voidptr_t), INT32(0), INT32(3), INT32(1)])


@returns(types.int64)
def nonzero_bits(b: Any, pointer: Any) -> Any:
    """Bit i is set if float i of 16 is not zero."""
    return b.zext(b.bitcast(nonzero(b, pointer), ir.IntType(LANES)), INT64)


@returns(types.int64)
def lowest_bit(b: Any, bits: Any) -> Any:
    return b.cttz(bits, cgutils.true_bit)


@returns(types.int64)
def count_bits(b: Any, bits: Any) -> Any:
    return b.ctpop(bits)


def turn(b: Any, rows: list[Any], target: Any, down: Any) -> None:
    """Store 16 vectors transposed, by four rounds of interleaving."""
    half = LANES // 2
    orders = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]
    zips = [ir.Constant(ir.VectorType(INT32, LANES), order) for order in orders]
    for _ in range(4):
        rows = [b.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in zips]
    for at, row in enumerate(rows):
        write(b, stride(b, target, down, at), row)


@returns(types.int32)
def swap_float_mode(b: Any, mode: Any) -> Any:
    """Set x86's floating-point control word and return the old one. Other CPUs are left alone."""
    if not binding.get_process_triple().startswith("x86_64"):
        return mode
    old, new = cgutils.alloca_once(b, INT32), cgutils.alloca_once_value(b, mode)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    for name, slot in (("stmxcsr", old), ("ldmxcsr", new)):
        function = cgutils.get_or_insert_function(b.module, signature, f"llvm.x86.sse.{name}")
        b.call(function, [b.bitcast(slot, cgutils.voidptr_t)])
    return b.load(old)
