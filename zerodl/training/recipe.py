"""What the runs of a stack share, and its training and evaluation steps recorded on a tape."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from zerodl import optimizers, schedules
from zerodl.backends.operands import Operand
from zerodl.backends.ops import COUNT
from zerodl.backends.tape import Recording, Tape, View
from zerodl.checks import memory
from zerodl.checks.errors import InputError
from zerodl.checks.values import joined
from zerodl.data.rows import BLOCKS
from zerodl.layers.base import BIAS, SCALE, WEIGHT
from zerodl.networks.architecture import Architecture
from zerodl.networks.heads import Labelling
from zerodl.networks.model import Model
from zerodl.specs.config import checked
from zerodl.specs.metrics import REGRESSION
from zerodl.specs.pieces import is_built_in
from zerodl.specs.settings import defaults
from zerodl.training.pacing import Clipping, Pace

WEIGHT_COPIES = 6  # The weights, their gradient, the optimizer's state, and copies on the way in and out.
SIGNAL_COPIES = 4  # Of each layer's output: before and after the activation, and the gradients of both.


@dataclass(frozen=True)
class Recipe:
    """The fields from `decays` on say which of a run's numbers the step has a place for."""

    architecture: Architecture
    rule: optimizers.Rule = optimizers.sgd
    batch_size: int = 1
    sampling: str = "replacement"
    decays: bool = False  # weight_decay
    schedule: schedules.Schedule | None = None  # schedule_settings and warmup
    rate_kinds: tuple[str, ...] = ()  # rates
    clips: bool = False  # clip_norm
    smooths: bool = False  # label_smoothing
    redraws: bool = False  # label_noise
    weighs: bool = False  # class_weight

    def __post_init__(self) -> None:
        own = vars(self)
        own.update(rule=optimizers.chosen(self.rule), rate_kinds=tuple(sorted(self.rate_kinds)))
        for name in ("batch_size", "sampling"):
            own[name] = checked(name, own[name])
        if self.schedule is not None:
            own["schedule"] = schedules.chosen(self.schedule)
        if self.architecture.task == REGRESSION and any(self.labelling):
            raise InputError("label_smoothing, label_noise and class_weight are for classes, not for regression")

    @property
    def labelling(self) -> Labelling:
        return Labelling(self.smooths, self.redraws, self.weighs)

    @property
    def floats(self) -> int:
        """About the memory that one run takes."""
        weights = WEIGHT_COPIES * self.architecture.weight_count
        return weights + SIGNAL_COPIES * max(self.batch_size, BLOCKS) * self.architecture.row_floats

    @property
    def has_own_code(self) -> bool:
        formulas = [self.rule, self.schedule] if self.schedule else [self.rule]
        return self.architecture.has_own_code or not all(map(is_built_in, formulas))

    def require_memory(self) -> None:
        hidden = list(self.architecture.sizes[1:-1])
        layers = (
            f"hidden={hidden[:8]}" if len(self.architecture.shape) == 1 else f"layers that give {hidden[:8]} numbers,"
        )
        memory.require(self.floats, f"{layers} with batch_size={self.batch_size:,}")


class Tally(NamedTuple):
    """Sums over steps, one for each row of the batch. The loss's true sum is `loss - error`.

    In a regression's evaluation they have a column for each target, and `hits` sums the absolute errors.
    """

    loss: View
    error: View
    hits: View


def _add_up(total: Operand, error: Operand, hits: Operand, loss: Operand, hit: Operand) -> Operand:
    """Kahan's sum: a plain float32 sum of an epoch's losses is wrong in the fifth digit."""
    term = loss - error
    new_total = total + term
    return new_total, (new_total - total) - term, hits + hit


def _add_to_own_class(class_hits: Operand, hit: Operand, label: Operand, class_number: Operand) -> Operand:
    return class_hits + hit * (label == class_number)


@dataclass(frozen=True)
class Recorded:
    """`class_hits` counts evaluation's hits once more, in a column for each class. Regression has none."""

    recording: Recording
    model: Model
    optimizer: optimizers.Optimizer
    pace: Pace
    clipping: Clipping | None
    train_tally: Tally
    evaluation_tally: Tally
    class_hits: View | None


def record(recipe: Recipe, evaluation_batch: int) -> Recorded:
    """Engines keep their compiled plans by recording. The user's formulas get a new one each time, since a
    variable that they read may have changed."""
    recorder = _record if recipe.has_own_code else _record_once
    return recorder(recipe, evaluation_batch)


def _kinds(recipe: Recipe, model: Model) -> list[str]:
    if not model.parameters:
        raise InputError("the network has no parameters to train")
    kinds = list(dict.fromkeys([WEIGHT, BIAS, SCALE, *(parameter.kind for parameter in model.parameters.values())]))
    for kind in set(recipe.rate_kinds) - set(kinds):
        raise InputError(f"rates has the kind {kind}, but parameters are of the kinds {joined(kinds)}")
    return kinds


def _record(recipe: Recipe, evaluation_batch: int) -> Recorded:
    tape = Tape()
    model = Model(recipe.architecture, tape, recipe.labelling)
    kinds, head = _kinds(recipe, model), model.head
    # Settings are state, which each run overwrites with its own.
    blank = dict.fromkeys(optimizers.setting_names(recipe.rule), 0.5)
    decays = recipe.decays or "weight_decay" in defaults(recipe.rule)
    optimizer = optimizers.Optimizer(recipe.rule, weight_decay=float(decays), ops=tape, **blank)
    pace, clipping = Pace(recipe.schedule, recipe.rate_kinds, tape), Clipping(tape) if recipe.clips else None

    def score(batch: int, training: bool) -> tuple[Tally, View | None]:
        x, table = tape.buffer((batch, recipe.architecture.inputs)), tape.buffer((batch, head.table_width(training)))
        tally = Tally(*(tape.buffer((batch, 1 if training else head.score_width), 0) for _ in Tally._fields))
        tape.gather(x, table)
        outputs = model.forward(x, training)
        scores = head.forward(outputs, table) if training else head.score(outputs, table)
        tape.map(_add_up, *tally, *scores, out=tally)
        if training or recipe.architecture.task == REGRESSION:
            return tally, None
        classes = recipe.architecture.outputs
        class_hits, numbers = tape.buffer((batch, classes), 0), tape.buffer((1, classes), COUNT)
        return tally, tape.map(_add_to_own_class, class_hits, scores[1], table, numbers, out=class_hits)

    train_tally, _ = score(recipe.batch_size, training=True)
    model.backward()
    parameters = model.parameters.values()
    optimizer.update(parameters, pace.factors(kinds), clipping.shrink(parameters) if clipping else None)
    train = tape.cut()
    evaluation_tally, class_hits = score(evaluation_batch, training=False)
    recording = Recording(tuple(view for view in tape.views if view.fill is not None), train, tape.cut())
    return Recorded(recording, model, optimizer, pace, clipping, train_tally, evaluation_tally, class_hits)


_record_once = lru_cache(maxsize=64)(_record)
