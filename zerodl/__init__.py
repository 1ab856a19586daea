"""A small neural-network engine, built to train many runs fast. See docs/library.md."""

from zerodl import activations, data, initializers, optimizers
from zerodl.activations import Activation
from zerodl.backends import Backend
from zerodl.backends.ops import Immediate
from zerodl.errors import InputError
from zerodl.layers import (
    Activate,
    Add,
    Affine,
    BatchNorm,
    Dropout,
    LeakyReLU,
    Multiply,
    ReLU,
    Sigmoid,
    SoftmaxWithLoss,
    Tanh,
)
from zerodl.model import Architecture
from zerodl.network import Network
from zerodl.optimizers import Optimizer
from zerodl.recipe import Recipe
from zerodl.rows import Rows
from zerodl.saved import load_model
from zerodl.stack import Run, Stack
from zerodl.training import History

__version__ = "0.1.0"
__all__ = [
    "Activate",
    "Activation",
    "Add",
    "Affine",
    "Architecture",
    "Backend",
    "BatchNorm",
    "Dropout",
    "History",
    "Immediate",
    "InputError",
    "LeakyReLU",
    "Multiply",
    "Network",
    "Optimizer",
    "ReLU",
    "Recipe",
    "Rows",
    "Run",
    "Sigmoid",
    "SoftmaxWithLoss",
    "Stack",
    "Tanh",
    "activations",
    "data",
    "initializers",
    "load_model",
    "optimizers",
]
