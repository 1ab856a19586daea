"""The GPU backends. Only `engine` and `graph` import CuPy; the rest makes CUDA source, and needs no GPU."""

from functools import cache
from types import ModuleType

from zerodl.checks.errors import InputError

CUDA_13 = 13_000  # As CUDA counts its versions.
OLDEST_CARD_OF_CUDA_13 = 75  # Its compute capability. The V100, the P100 and the GTX 10 series are older.
EITHER_EXTRA = (
    "in zerodl's folder, run: pip install '.[gpu]' (for a CUDA 12 driver or a card older than the T4: '.[gpu-cuda12]')"
)


def _is_for_cuda_13(cupy: ModuleType) -> bool:
    return bool(cupy.cuda.driver.get_build_version() >= CUDA_13)


def _install(cupy: ModuleType) -> str:
    """The extra that goes with the CuPy that is there, since two kinds of CuPy break each other."""
    return f"in zerodl's folder, run: pip install '.[{'gpu' if _is_for_cuda_13(cupy) else 'gpu-cuda12'}]'"


def _remedy(cupy: ModuleType, card_is_too_old: bool = False) -> str:
    driver_is_too_old = 0 < cupy.cuda.runtime.driverGetVersion() < CUDA_13
    if _is_for_cuda_13(cupy) and (card_is_too_old or driver_is_too_old):
        return (
            f"this {'card' if card_is_too_old else 'driver'} is too old for CUDA 13, so in zerodl's folder, run: "
            "pip uninstall cupy-cuda13x, and then pip install '.[gpu-cuda12]'"
        )
    return f"check nvidia-smi, and {_install(cupy)}"


@cache
def _try_a_kernel(cupy: ModuleType) -> None:
    """A card that its CUDA has dropped is still listed, and fails only when code is compiled for it."""
    try:
        (cupy.zeros(1, "float32") + 1).get()
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        cause = f"{type(error).__name__}: {first_line}"
        is_too_old = int(cupy.cuda.Device().compute_capability) < OLDEST_CARD_OF_CUDA_13
        raise InputError(f"device=gpu cannot run code on this card ({cause}); {_remedy(cupy, is_too_old)}") from None


def require_gpu(compile: bool = True) -> None:
    """Raise, with the cause and the fix, unless a GPU can be used."""
    try:
        import cupy
    except ImportError as error:
        raise InputError(f"device=gpu needs {error.name or 'CuPy'}, which cannot be imported; {EITHER_EXTRA}") from None
    try:
        if compile:
            import nvmath.bindings.cublas  # noqa: F401
        cupy.cuda.runtime.getDeviceCount()
    except ImportError:
        raise InputError(f"device=gpu needs nvmath, which cannot be imported; {_install(cupy)}") from None
    except RuntimeError as error:
        raise InputError(f"device=gpu found no NVIDIA card or driver ({error}); {_remedy(cupy)}") from None
    _try_a_kernel(cupy)
