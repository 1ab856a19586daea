"""Which choice is better for a small neural network, and how sure is that? See docs/library.md.

Names are imported on first use, so that a mistake on the command line is reported before NumPy has loaded.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from zerodl.checks.collecting import seldom_collecting

__version__ = "0.1.0"

_MODULES = ("activations", "data", "initializers", "losses", "nets", "optimizers", "schedules")
_NAMES_BY_HOME = {
    "activations": ("Activation",),
    "backends": ("Backend",),
    "backends.ops": ("Immediate",),
    "checks.errors": ("InputError",),
    "data.rows": ("Rows",),
    "export": ("export_onnx",),
    "lab.api": ("interval", "load", "logspace", "sweep"),
    "lab.estimators": ("Classifier", "Regressor"),
    "layers": (
        *("Activate", "Add", "Affine", "BatchNorm", "Dropout", "LeakyReLU"),
        *("Multiply", "ReLU", "Sigmoid", "SoftmaxWithLoss", "Tanh"),
    ),
    "networks.architecture": ("Architecture",),
    "networks.checking": ("check_gradients",),
    "networks.network": ("Network",),
    "networks.saved": ("load_model",),
    "optimizers": ("Optimizer",),
    "training.epochs": ("Budget", "train"),
    "training.history": ("History",),
    "training.preparing": ("setup",),
    "training.recipe": ("Recipe",),
    "training.run": ("Run",),
    "training.stack": ("Stack",),
}
_HOMES = {name: home for home, names in _NAMES_BY_HOME.items() for name in names}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    with seldom_collecting():
        if name in _MODULES:
            return import_module(f"zerodl.{name}")
        if name in _HOMES:
            return getattr(import_module(f"zerodl.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'zerodl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
