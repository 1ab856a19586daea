"""The names for values whose class depends on the backend that runs the code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

DeviceArray: TypeAlias = np.ndarray
"""An array where its engine keeps it: NumPy's, or on a GPU CuPy's, which has the same methods."""

Operand: TypeAlias = Any
"""What a formula computes with: a number, an array on any device, or the stand-in on which the formula is traced."""

FormulaFunction: TypeAlias = Callable[..., Operand]
"""A formula as Python code. It takes operands, and gives one or a tuple of them."""
