"""A run: the numbers in which it may differ from its stack-mates."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from zerodl import initializers
from zerodl.checks.errors import InputError
from zerodl.checks.values import Whole, as_tuple, not_negative, require
from zerodl.specs.config import ClassWeight, checked

ANY_SEED = Whole(0, math.inf)


@dataclass(frozen=True)
class Run:
    """`settings` are the optimizer's, such as `lr`. Given `weights` replace the initializer's, name by name.

    A `weight_decay` of None is the optimizer's customary one. `dropout` replaces the architecture's rates: one for
    all dropout layers, or one for each. `rates` multiply `lr` by kind of parameter, as in {"bias": 0.1}.
    The recipe must have a place for each number that is set; `setup` sees to that.
    """

    seed: int = 0
    init: initializers.Initializer = initializers.he
    settings: Mapping[str, float] = field(default_factory=dict)
    weight_decay: float | None = None
    weights: Mapping[str, ArrayLike] | None = None
    dropout: float | tuple[float, ...] | None = None
    schedule_settings: Mapping[str, float] | None = None
    warmup: float = 0.0
    rates: Mapping[str, float] | None = None
    clip_norm: float | None = None
    label_smoothing: float = 0.0
    label_noise: float = 0.0
    class_weight: ClassWeight = None

    def __post_init__(self) -> None:
        own = vars(self)
        own.update(seed=require("seed", self.seed, ANY_SEED), init=initializers.chosen(self.init))
        for name in ("warmup", "clip_norm", "label_smoothing", "label_noise", "class_weight"):
            if own[name] is not getattr(Run, name):  # A default needs no check.
                own[name] = checked(name, own[name])
        if self.weight_decay is not None:
            own["weight_decay"] = checked("weight_decay", self.weight_decay)
        if self.dropout is not None:
            own["dropout"] = tuple(checked("dropout", rate) for rate in as_tuple(self.dropout))
        if self.rates is not None:
            if not isinstance(self.rates, Mapping):
                raise InputError(f"rates={self.rates} must map kinds of parameter to factors, as in {{'bias': 0.1}}")
            own["rates"] = {kind: require(f"rates.{kind}", rate, not_negative) for kind, rate in self.rates.items()}

    def with_seed(self, seed: int) -> Run:
        """A sweep makes thousands of these, so the other fields are not checked again."""
        run = copy.copy(self)
        vars(run)["seed"] = require("seed", seed, ANY_SEED)
        return run
