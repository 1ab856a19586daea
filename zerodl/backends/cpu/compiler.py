"""Compiling kernels on first use, and keeping them in Numba's disk cache."""

from __future__ import annotations

import ctypes
import hashlib
import logging
import threading
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path

from llvmlite import binding
from numba import config, types
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.typing import Signature

from zerodl.backends.cpu.pointers import KernelFactory

FLOATS, INTS, INT32S = (types.CPointer(kind) for kind in (types.float32, types.int64, types.int32))
KERNEL = types.int64(FLOATS, INTS, INTS)  # The signature of a `Kernel`.

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
TARGET = config.CPU_NAME or binding.get_host_cpu_name(), FEATURES
WIDE = "+avx512f" in FEATURES.split(",")  # 32 registers of 16 floats; other CPUs hold a quarter of that.

_lock = threading.RLock()
_compiled: dict[tuple[Hashable, ...], CFunc] = {}


class _KernelCache(FunctionCache):
    """Before Numba loads anything, it imports its versions of all that it can compile, which takes a quarter of a
    second. Finished kernels call none of them."""

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def compiled(factory: KernelFactory, *constants: Hashable, signature: Signature = KERNEL) -> CFunc:
    """The function that `factory(*constants)` returns, as machine code. It may close over plain values only."""
    key = factory.__module__, factory.__name__, *constants
    with _lock:
        if key not in _compiled:
            function = factory(*constants)
            # Numba names cache files after the function. A name for each variant, source and CPU means
            # that an edit in another file is noticed, and that processes never race for one index.
            digest = hashlib.sha256(repr((key, _source_digest(), TARGET)).encode()).hexdigest()
            function.__qualname__ = f"{factory.__name__}_{digest[:20]}"
            options = {"error_model": "numpy", "_nrt": False}
            kernel = CFunc(function, (signature.args, signature.return_type), locals={}, options=options)
            try:
                kernel._cache = _KernelCache(function)
            except RuntimeError:
                logging.getLogger("zerodl").debug("no writable folder for Numba's cache")
            kernel.compile()
            if not kernel.cache_hits:
                logging.getLogger("zerodl").info("Compiling kernels for this CPU; later runs reuse them.")
            _compiled[key] = kernel
        return _compiled[key]


@cache
def entry(factory: KernelFactory, signature: Signature) -> Callable[..., None]:
    """A compiled function for Python to call, with the GIL released. It takes addresses and numbers as integers."""
    address = compiled(factory, signature=signature).address
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(signature.args))(address)
