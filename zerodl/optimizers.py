"""Update rules, each one formula, and the `Optimizer` that applies one to a network's parameters.

A rule takes the weights, their gradient and its own state (which starts at 0), and returns the new
weights and state. Keyword-only parameters are its settings, whose defaults are the customary values.
One named `step` is handed the number of the update, from 1. A rule with one named `weight_decay`
applies the decay itself, and is handed 0 for parameters that do not decay.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable, Mapping

import numpy as np

from zerodl.backends.operands import FormulaFunction, Operand
from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.checks.errors import InputError
from zerodl.checks.values import function_for
from zerodl.layers.base import WEIGHT, Parameter
from zerodl.layers.counting import StepCounter
from zerodl.specs.config import checked
from zerodl.specs.pieces import name_of
from zerodl.specs.settings import defaults, settings_for

Rule = FormulaFunction
HANDED = ("step", "weight_decay")  # Keywords of a rule that are not its settings.


def sgd(w: Operand, g: Operand, *, lr: Operand = 0.01) -> Operand:
    """Plain gradient descent."""
    return w - lr * g


def momentum(w: Operand, g: Operand, velocity: Operand, *, lr: Operand = 0.01, momentum: Operand = 0.9) -> Operand:
    """Descent along a decaying sum of gradients (Polyak, 1964), which holds no `lr`, as in PyTorch."""
    velocity = momentum * velocity + g
    return w - lr * velocity, velocity


def nesterov(w: Operand, g: Operand, velocity: Operand, *, lr: Operand = 0.01, momentum: Operand = 0.9) -> Operand:
    """Momentum that looks one step ahead, in the form of Sutskever et al. (2013)."""
    velocity = momentum * velocity + g
    return w - lr * (g + momentum * velocity), velocity


def adagrad(w: Operand, g: Operand, squares: Operand, *, lr: Operand = 0.01, eps: Operand = 1e-10) -> Operand:
    """Each weight's rate falls with its summed squared gradients (Duchi et al., 2011)."""
    squares = squares + g * g
    return w - lr * g / (np.sqrt(squares) + eps), squares


def rmsprop(
    w: Operand, g: Operand, squares: Operand, *, lr: Operand = 0.001, alpha: Operand = 0.99, eps: Operand = 1e-8
) -> Operand:
    """AdaGrad with a moving average, so that rates can recover (Tieleman and Hinton, 2012)."""
    squares = alpha * squares + (1 - alpha) * g * g
    return w - lr * g / (np.sqrt(squares) + eps), squares


def adam(
    w: Operand,
    g: Operand,
    m: Operand,
    v: Operand,
    *,
    step: Operand,
    lr: Operand = 0.001,
    beta1: Operand = 0.9,
    beta2: Operand = 0.999,
    eps: Operand = 1e-8,
) -> Operand:
    """Moving averages of the gradient and its square, corrected for starting at 0.

    Kingma and Ba (2015), arXiv:1412.6980. `eps` is added after the root and the correction.
    """
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    root = np.sqrt(1 - beta2**step)  # Moved out of the denominator: one division per weight, not three.
    return w - lr * root / (1 - beta1**step) * m / (np.sqrt(v) + eps * root), m, v


def adamw(
    w: Operand,
    g: Operand,
    m: Operand,
    v: Operand,
    *,
    step: Operand,
    weight_decay: Operand = 0.01,
    lr: Operand = 0.001,
    beta1: Operand = 0.9,
    beta2: Operand = 0.999,
    eps: Operand = 1e-8,
) -> Operand:
    """Adam, with the decay kept out of the moving averages. Loshchilov and Hutter (2019), arXiv:1711.05101."""
    return adam(w * (1 - lr * weight_decay), g, m, v, step=step, lr=lr, beta1=beta1, beta2=beta2, eps=eps)


BUILT_IN: dict[str, Rule] = {rule.__name__: rule for rule in (sgd, momentum, nesterov, adagrad, rmsprop, adam, adamw)}


def chosen(choice: str | Rule) -> Rule:
    return function_for("optimizer", choice, BUILT_IN)


def setting_names(rule: Rule) -> list[str]:
    return [name for name in defaults(rule) if name not in HANDED]


def settings_of(rule: Rule, given: Mapping[str, float]) -> dict[str, float]:
    """Every setting of `rule`, checked: the given value, else its default."""
    return settings_for("optimizer", rule, given, HANDED)


def decay_of(rule: Rule, given: float | None) -> float:
    """The given weight decay. None stands for the rule's customary one, which is 0 unless it applies the decay."""
    if given is None:
        given = defaults(rule).get("weight_decay", 0.0)
    return checked("weight_decay", 0.0 if given is inspect.Parameter.empty else given)


class Optimizer:
    """Applies a rule to parameters whose gradients `backward` has filled.

    `weight_decay` adds that multiple of each weight matrix to its gradient, before the rule, unless the rule applies
    the decay itself. Biases and scales do not decay.
    """

    def __init__(
        self, rule: str | Rule = sgd, *, weight_decay: float | None = None, ops: Ops | None = None, **settings: float
    ) -> None:
        self.rule, self.ops = chosen(rule), ops or Immediate()
        signature = inspect.signature(self.rule).parameters
        positional = [p for p in signature.values() if p.kind is not p.KEYWORD_ONLY]
        self.slots = len(positional) - 2  # The parts of its state, which follow the weights and their gradient.
        start = settings_of(self.rule, settings) | dict.fromkeys(HANDED, 0.0)
        self.settings = {name: self.ops.buffer((1, 1), start[name]) for name in defaults(self.rule)}
        weight_decay = decay_of(self.rule, weight_decay)
        self.weight_decay = self.ops.buffer((1, 1), weight_decay) if weight_decay else None
        self.state: dict[int, list[Buffer]] = {}
        # Adam does without the exact counter: by step 2**24 its corrections are 1, for any beta up to 0.999999.
        counts_on = "step" in self.settings and self.rule not in (adam, adamw)
        self.counter = StepCounter(self.ops) if counts_on else None

    def _count(self) -> None:
        if self.counter:
            self.counter.advance(out=self.settings["step"])
        elif "step" in self.settings:
            self.ops.map(lambda step: step + 1, self.settings["step"], out=self.settings["step"])

    def _formula(self, stretches: bool) -> FormulaFunction:
        """The rule, with every value given by position. One that `stretches` takes a factor for its change, last."""

        def formula(*values: Operand) -> Operand:
            arrays, settings = values[: 2 + self.slots], values[2 + self.slots :]
            result = self.rule(*arrays, **dict(zip(self.settings, settings, strict=False)))
            w, *state = result if isinstance(result, tuple) else (result,)
            if len(state) != self.slots:
                raise InputError(f"{name_of(self.rule)} must return the new weights, then each part of its state")
            if stretches:
                w = arrays[0] + values[-1] * (w - arrays[0])
            return w, *state

        formula.__name__ = name_of(self.rule)
        return formula

    def _settings_for(self, kind: str, factor: Buffer | None) -> list[Buffer]:
        settings = dict(self.settings)
        if kind == WEIGHT and "weight_decay" in settings and self.weight_decay is not None:
            settings["weight_decay"] = self.weight_decay
        if factor is None:
            return list(settings.values())
        if "lr" not in settings:
            return [*settings.values(), factor]
        settings["lr"] = self.ops.map(operator.mul, settings["lr"], factor, out=self.ops.buffer((1, 1)))
        return list(settings.values())

    def update(
        self,
        parameters: Iterable[Parameter],
        factors: Mapping[str, Buffer] | None = None,
        shrink: Buffer | None = None,
    ) -> None:
        """`factors` multiply the rate, by kind of parameter; for a rule with no `lr`, they multiply its change.
        `shrink` multiplies every gradient first. All are (1, 1)."""
        parameters, factors = list(parameters), factors or {}
        self._count()
        kinds = dict.fromkeys(parameter.kind for parameter in parameters)
        settings = {kind: self._settings_for(kind, factors.get(kind)) for kind in kinds}
        for w, g, kind in parameters:
            if id(w) not in self.state:
                self.state[id(w)] = [self.ops.buffer(w.shape, 0) for _ in range(self.slots)]
            state = self.state[id(w)]
            if shrink is not None:
                self.ops.map(operator.mul, g, shrink, out=g)
            if kind == WEIGHT and self.weight_decay is not None and "weight_decay" not in self.settings:
                self.ops.map(lambda g, w, decay: g + decay * w, g, w, self.weight_decay, out=g)
            formula = self._formula(stretches=len(settings[kind]) > len(self.settings))
            self.ops.map(formula, w, g, *state, *settings[kind], out=(w, *state) if state else w)
