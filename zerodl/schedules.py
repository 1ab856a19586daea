"""Schedules: formulas of the progress, which runs from 0 to 1, that give a factor for the learning rate.

Keyword-only parameters are settings. A warm-up comes first, and the progress counts the steps after it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from zerodl.backends.operands import FormulaFunction, Operand
from zerodl.checks.values import function_for
from zerodl.specs.settings import settings_for

Schedule = FormulaFunction
NUDGE = 1e-6  # Keeps a step that lies on the border of two stages from being rounded into the earlier one.


def constant(progress: Operand) -> Operand:
    return np.ones_like(progress)


def linear(progress: Operand, *, final: Operand = 0.0) -> Operand:
    """A straight line from 1 to `final`."""
    return 1 - (1 - final) * progress


def cosine(progress: Operand, *, final: Operand = 0.0) -> Operand:
    """Half a wave from 1 to `final`. Loshchilov and Hutter (2017), arXiv:1608.03983."""
    return linear(0.5 - 0.5 * np.cos(np.pi * progress), final=final)


def step(progress: Operand, *, stages: Operand = 3, factor: Operand = 0.1) -> Operand:
    """Equally long `stages`, each at `factor` times the rate of the one before."""
    return factor ** np.minimum(np.floor(progress * stages + NUDGE), stages - 1)


def cycles(progress: Operand, *, cycles: Operand = 4) -> Operand:
    """From 0 to 1 and back, each time taking twice as long. Every trough leaves a finished network, so the best epoch
    can be that of a short training or of a long one. Holzmüller et al. (2024)."""
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.log2(1 + (2**cycles - 1) * progress))


BUILT_IN: dict[str, Schedule] = {schedule.__name__: schedule for schedule in (constant, cosine, linear, step, cycles)}


def chosen(choice: str | Schedule) -> Schedule:
    return function_for("schedule", choice, BUILT_IN)


def settings_of(schedule: Schedule, given: Mapping[str, float]) -> dict[str, float]:
    """Every setting of `schedule`, checked: the given value, else its default."""
    return settings_for("schedule", schedule, given)
