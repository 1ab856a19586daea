"""Random row numbers from a counter, so that every device draws the same ones, in any order."""

import numpy as np

from zerodl.backends.operands import Operand

GAMMA, MIX_1, MIX_2 = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
BY_27, BY_30, BY_31, BY_32 = map(np.uint64, (27, 30, 31, 32))


def draw(key: Operand, position: Operand, bound: Operand) -> Operand:
    """The number at `position` of the stream `key`, uniform below `bound` (at most 2**31). All are uint64.

    SplitMix64: Steele, Lea and Flood (2014), "Fast Splittable Pseudorandom Number Generators".
    """
    z = key + position * GAMMA
    z = (z ^ (z >> BY_30)) * MIX_1
    z = (z ^ (z >> BY_27)) * MIX_2
    return (((z ^ (z >> BY_31)) >> BY_32) * bound) >> BY_32
