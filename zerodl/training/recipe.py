"""What the runs of a stack share, and its training and evaluation steps recorded on a tape."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from zerodl import optimizers
from zerodl.backends.tape import Recording, Tape, View
from zerodl.checks import memory
from zerodl.data.rows import BLOCKS
from zerodl.networks.architecture import Architecture
from zerodl.networks.model import Model
from zerodl.specs.config import checked
from zerodl.specs.pieces import is_built_in

WEIGHT_COPIES = 6  # The weights, their gradient, the optimizer's state, and copies on the way in and out.
SIGNAL_COPIES = 4  # Of each layer's output: before and after the activation, and the gradients of both.


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    rule: optimizers.Rule = optimizers.sgd
    batch_size: int = 1
    sampling: str = "replacement"
    decays: bool = False  # Whether the step has a place for weight decay.

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", optimizers.chosen(self.rule))
        for name in ("batch_size", "sampling"):
            object.__setattr__(self, name, checked(name, getattr(self, name)))

    @property
    def floats(self) -> int:
        """About the memory that one run takes."""
        weights = WEIGHT_COPIES * self.architecture.weight_count
        return weights + SIGNAL_COPIES * max(self.batch_size, BLOCKS) * sum(self.architecture.sizes)

    @property
    def has_own_code(self) -> bool:
        return self.architecture.has_own_code or not is_built_in(self.rule)

    def require_memory(self) -> None:
        hidden = list(self.architecture.sizes[1:-1])
        memory.require(self.floats, f"hidden={hidden[:8]} with batch_size={self.batch_size:,}")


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


def record(recipe: Recipe, evaluation_batch: int) -> Recorded:
    """Engines keep their compiled plans by recording. The user's formulas get a new one each time, since a
    variable that they read may have changed."""
    recorder = _record if recipe.has_own_code else _record_once
    return recorder(recipe, evaluation_batch)


def _record(recipe: Recipe, evaluation_batch: int) -> Recorded:
    tape = Tape()
    model = Model(recipe.architecture, tape)
    # Settings are state, which each run overwrites with its own.
    blank = dict.fromkeys(optimizers.setting_names(recipe.rule), 0.5)
    optimizer = optimizers.Optimizer(recipe.rule, weight_decay=float(recipe.decays), ops=tape, **blank)

    def score(batch: int, training: bool) -> Tally:
        x, labels = tape.buffer((batch, recipe.architecture.inputs)), tape.buffer((batch, 1))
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


_record_once = lru_cache(maxsize=64)(_record)
