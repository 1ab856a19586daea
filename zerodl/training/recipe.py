"""What the runs of a stack share, and its training and evaluation steps recorded on a tape."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

from zerodl import optimizers
from zerodl.backends.tape import Recording, Tape, View
from zerodl.checks.errors import InputError
from zerodl.networks.model import Architecture, Model
from zerodl.training import sampling


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    rule: optimizers.Rule = optimizers.sgd
    batch_size: int = 1
    sampling: str = "replacement"
    decays: bool = False  # Whether the step has a place for weight decay.

    def __post_init__(self) -> None:
        if self.sampling not in sampling.KINDS:
            raise InputError(f"sampling={self.sampling} is unknown; use {', '.join(sampling.KINDS)}")
        if not isinstance(self.batch_size, Integral) or self.batch_size < 1:
            raise InputError(f"batch_size={self.batch_size} must be a whole number, at least 1")


class Tally(NamedTuple):
    """Sums over steps, one for each row of the batch. The loss's true sum is `loss - error`."""

    loss: View
    error: View
    hits: View


def _add_up(total: Any, error: Any, hits: Any, loss: Any, hit: Any) -> Any:
    """Kahan's sum: a plain float32 sum of an epoch's losses is wrong in the fifth digit."""
    term = loss - error
    new_total = total + term
    return new_total, (new_total - total) - term, hits + hit


@dataclass(frozen=True)
class Recorded:
    recording: Recording
    model: Model
    optimizer: optimizers.Optimizer
    train_tally: Tally
    evaluation_tally: Tally


@lru_cache(maxsize=64)
def record(recipe: Recipe, evaluation_batch: int) -> Recorded:
    tape = Tape()
    model = Model(recipe.architecture, tape)
    # Settings are state, which each run overwrites with its own.
    blank = dict.fromkeys(optimizers.setting_names(recipe.rule), 0.0)
    optimizer = optimizers.Optimizer(recipe.rule, weight_decay=float(recipe.decays), ops=tape, **blank)

    def score(batch: int, training: bool) -> Tally:
        x, labels = tape.buffer((batch, recipe.architecture.sizes[0])), tape.buffer((batch, 1))
        tally = Tally(*(tape.buffer((batch, 1), 0) for _ in Tally._fields))
        tape.gather(x, labels)
        losses = model.head.forward(model.forward(x, training), labels)
        return tape.map(_add_up, *tally, losses, model.head.hits, out=tally)

    train_tally = score(recipe.batch_size, training=True)
    model.backward()
    optimizer.update(model.parameters.values())
    train = tape.cut()
    evaluation_tally = score(evaluation_batch, training=False)
    state = tuple(view for view in tape.views if view.fill is not None)
    return Recorded(Recording(state, train, tape.cut()), model, optimizer, train_tally, evaluation_tally)
