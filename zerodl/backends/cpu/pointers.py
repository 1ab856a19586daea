"""The types in which kernels are annotated. They are for the reader and for mypy; Numba goes by its signatures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar

Number = TypeVar("Number")


class Pointer(Protocol[Number]):
    """A C pointer. It has no length, and no index is checked."""

    def __getitem__(self, index: int, /) -> Number: ...

    def __setitem__(self, index: int, value: Number, /) -> None: ...


Floats: TypeAlias = Pointer[float]
Ints: TypeAlias = Pointer[int]

Kernel: TypeAlias = Callable[[Floats, Ints, Ints], int]
"""It takes the arena, its own arguments and the feed, and returns how many words of the program to skip."""

KernelFactory: TypeAlias = Callable[..., Callable[..., int | None]]
"""Given its compile-time constants, it returns a function for Numba to compile."""

Intrinsic: TypeAlias = Callable[..., Any]
"""A function that only kernels can call. Numba works out the type of its result at each call."""
