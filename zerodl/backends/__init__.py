"""The primitives, the tape that records them, and the engines that replay it."""

from __future__ import annotations

from dataclasses import dataclass

from zerodl.backends.engine import Engine
from zerodl.specs.config import checked


@dataclass(frozen=True)
class Backend:
    """Where and how steps run. `tf32` lets a compiled GPU round the factors of large products."""

    device: str = "cpu"
    compile: bool = True
    tf32: bool = False

    def __post_init__(self) -> None:
        for name in ("device", "compile", "tf32"):
            object.__setattr__(self, name, checked(name, getattr(self, name)))

    def engine(self) -> type[Engine]:
        """Import the engine, and with it Numba or CuPy. Raises `InputError` if its device is missing."""
        if self.device == "gpu":
            from zerodl.backends.gpu import require_gpu

            require_gpu(self.compile)
            from zerodl.backends.gpu.engine import CupyEngine, GpuEngine, Tf32Engine

            if not self.compile:
                return CupyEngine
            return Tf32Engine if self.tf32 else GpuEngine
        if self.compile:
            from zerodl.backends.cpu.engine import CpuEngine

            return CpuEngine
        from zerodl.backends.arrays import ArrayEngine

        return ArrayEngine
