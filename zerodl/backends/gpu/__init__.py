"""The GPU backends. Only `engine` and `graph` import CuPy; the rest makes CUDA source, and needs no GPU."""

from zerodl.checks.errors import InputError

INSTALL = "in zerodl's folder, run: pip install '.[gpu]' (for a CUDA 12 driver: '.[gpu-cuda12]')"


def require_gpu(compile: bool = True) -> None:
    """Raise, with the cause and the fix, unless a GPU can be used."""
    try:
        import cupy

        if compile:
            import nvmath.bindings.cublas  # noqa: F401
    except ImportError as error:
        raise InputError(f"device=gpu needs {error.name or 'CuPy'}, which cannot be imported; {INSTALL}") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise InputError(
            f"device=gpu found no NVIDIA card or driver ({error}); check nvidia-smi, and {INSTALL}"
        ) from None
