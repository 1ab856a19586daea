"""Layers, each written once over the primitives in `Ops`.

Given no `ops`, a layer works on NumPy arrays at once. Each pass returns a buffer that the layer
owns and that its next call overwrites. A layer keeps its input for `backward` without a copy.
"""

from zerodl.layers.base import Layer, Parameter
from zerodl.layers.basic import Activate, Add, Affine, LeakyReLU, Multiply, ReLU, Sigmoid, SoftmaxWithLoss, Tanh
from zerodl.layers.batch_norm import BatchNorm
from zerodl.layers.dropout import Dropout
from zerodl.layers.sliding import Convolution, Flatten, Pooling

__all__ = [
    "Activate",
    "Add",
    "Affine",
    "BatchNorm",
    "Convolution",
    "Dropout",
    "Flatten",
    "Layer",
    "LeakyReLU",
    "Multiply",
    "Parameter",
    "Pooling",
    "ReLU",
    "Sigmoid",
    "SoftmaxWithLoss",
    "Tanh",
]
