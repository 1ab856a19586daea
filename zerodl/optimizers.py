"""Update rules, each one formula, and the `Optimizer` that applies one to a network's parameters.

A rule takes the weights, their gradient and its own state (which starts at 0), and returns the new
weights and state. Keyword-only parameters are its settings, whose defaults are the customary values.
One named `step` is handed the number of the update, from 1.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from zerodl.backends.ops import Buffer, Immediate, Ops
from zerodl.checks.errors import InputError
from zerodl.checks.values import require
from zerodl.layers import Parameter
from zerodl.specs.config import checked
from zerodl.specs.pieces import name_of, range_of

Rule = Callable[..., Any]


def sgd(w: Any, g: Any, *, lr: Any = 0.01) -> Any:
    """Plain gradient descent."""
    return w - lr * g


def momentum(w: Any, g: Any, velocity: Any, *, lr: Any = 0.01, momentum: Any = 0.9) -> Any:
    """Descent along a decaying sum of gradients (Polyak, 1964), which holds no `lr`, as in PyTorch."""
    velocity = momentum * velocity + g
    return w - lr * velocity, velocity


def nesterov(w: Any, g: Any, velocity: Any, *, lr: Any = 0.01, momentum: Any = 0.9) -> Any:
    """Momentum that looks one step ahead, in the form of Sutskever et al. (2013)."""
    velocity = momentum * velocity + g
    return w - lr * (g + momentum * velocity), velocity


def adagrad(w: Any, g: Any, squares: Any, *, lr: Any = 0.01, eps: Any = 1e-10) -> Any:
    """Each weight's rate falls with its summed squared gradients (Duchi et al., 2011)."""
    squares = squares + g * g
    return w - lr * g / (np.sqrt(squares) + eps), squares


def rmsprop(w: Any, g: Any, squares: Any, *, lr: Any = 0.001, alpha: Any = 0.99, eps: Any = 1e-8) -> Any:
    """AdaGrad with a moving average, so that rates can recover (Tieleman and Hinton, 2012)."""
    squares = alpha * squares + (1 - alpha) * g * g
    return w - lr * g / (np.sqrt(squares) + eps), squares


def adam(
    w: Any, g: Any, m: Any, v: Any, *, step: Any, lr: Any = 0.001, beta1: Any = 0.9, beta2: Any = 0.999, eps: Any = 1e-8
) -> Any:
    """Moving averages of the gradient and its square, corrected for starting at 0.

    Kingma and Ba (2015), arXiv:1412.6980. `eps` is added after the root and the correction.
    """
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    root = np.sqrt(1 - beta2**step)  # Moved out of the denominator: one division per weight, not three.
    return w - lr * root / (1 - beta1**step) * m / (np.sqrt(v) + eps * root), m, v


BUILT_IN: dict[str, Rule] = {rule.__name__: rule for rule in (sgd, momentum, nesterov, adagrad, rmsprop, adam)}


def chosen(choice: str | Rule) -> Rule:
    if callable(choice):
        return choice
    if not isinstance(choice, str) or choice not in BUILT_IN:
        raise InputError(f"optimizer={choice} is unknown; use {', '.join(BUILT_IN)}, or a function")
    return BUILT_IN[choice]


@lru_cache(maxsize=64)
def _defaults(rule: Rule) -> dict[str, Any]:
    parameters = inspect.signature(rule).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.name != "step"}


def setting_names(rule: Rule) -> list[str]:
    return list(_defaults(rule))


def settings_of(rule: Rule, given: Mapping[str, float]) -> dict[str, float]:
    """Every setting of `rule`, checked: the given value, else its default."""
    known = _defaults(rule)
    for name in given.keys() - known.keys():
        raise InputError(f"the optimizer {name_of(rule)} has no setting {name}; it has {', '.join(known) or 'none'}")
    settings = {}
    for name, value in (known | dict(given)).items():
        if value is inspect.Parameter.empty:
            raise InputError(f"the optimizer {name_of(rule)} needs a value for {name}")
        settings[name] = require(name, value, range_of(name, rule))
    return settings


class Optimizer:
    """Applies a rule to parameters whose gradients `backward` has filled.

    `weight_decay` adds that multiple of each weight matrix to its gradient, before the rule.
    Biases and batch norm's scales do not decay.
    """

    def __init__(
        self, rule: str | Rule = sgd, *, weight_decay: float = 0.0, ops: Ops | None = None, **settings: float
    ) -> None:
        rule, weight_decay = chosen(rule), checked("weight_decay", weight_decay)
        self.rule, self.ops = rule, ops or Immediate()
        signature = inspect.signature(rule).parameters
        self.slots = sum(p.kind is not p.KEYWORD_ONLY for p in signature.values()) - 2
        names = [name for name, p in signature.items() if p.kind is p.KEYWORD_ONLY]
        start = settings_of(rule, settings) | {"step": 0.0}
        self.settings = {name: self.ops.buffer((1, 1), start[name]) for name in names}
        self.weight_decay = self.ops.buffer((1, 1), weight_decay) if weight_decay else None
        self.state: dict[int, list[Buffer]] = {}

    def update(self, parameters: Iterable[Parameter]) -> None:
        def formula(*values: Any) -> Any:
            arrays, settings = values[: 2 + self.slots], values[2 + self.slots :]
            result = self.rule(*arrays, **dict(zip(self.settings, settings, strict=True)))
            if (len(result) if isinstance(result, tuple) else 1) != 1 + self.slots:
                raise InputError(f"{name_of(self.rule)} must return the new weights, then each part of its state")
            return result

        formula.__name__ = name_of(self.rule)
        if "step" in self.settings:
            self.ops.map(lambda step: step + 1, self.settings["step"], out=self.settings["step"])
        for w, g, decays in parameters:
            if id(w) not in self.state:
                self.state[id(w)] = [self.ops.buffer(w.shape, 0) for _ in range(self.slots)]
            state = self.state[id(w)]
            if decays and self.weight_decay is not None:
                self.ops.map(lambda g, w, decay: g + decay * w, g, w, self.weight_decay, out=g)
            self.ops.map(formula, w, g, *state, *self.settings.values(), out=(w, *state) if state else w)
