"""Every key that can differ between runs, declared once for the command line and the library."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

from zerodl.checks import values
from zerodl.checks.dynamic import Setting
from zerodl.checks.values import Whole, flag, one_of, or_auto
from zerodl.specs.keys import Form, Need, key, keys_of
from zerodl.specs.metrics import TASKS, VAL_LOSS, Metric
from zerodl.specs.pieces import ALL_DENSE_NETS, RANGES, InMemory, Piece

ClassWeight = str | tuple[float, ...] | None
NAMED_DATA = ("digits", "mnist", "fashion_mnist", "mnist1d", "mnist1d_shuffled", "mnist1d_16k")
SAMPLINGS = ("replacement", "shuffle", "window", "fixed")
KEEPS, CHOSEN_EPOCHS = ("auto", "best", "lowest_loss", "last"), ("best", "lowest_loss")
MOST_LAYERS, LARGEST_BATCH, MOST_FOLDS = 1000, 1 << 24, 1000
ACTIVATIONS = {
    name: Piece(name, f"zerodl.activations.{name}")
    for name in ("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "selu", "mish")
}
HE = Piece("he", "zerodl.initializers.he")
SGD = Piece("sgd", "zerodl.optimizers.sgd")
MLP = Piece("mlp", "zerodl.nets.mlp")
CONSTANT = Piece("constant", "zerodl.schedules.constant")
# The keys that engine=textbook knows at their defaults alone.
NOT_IN_TEXTBOOK = (
    *("net", "activation", "bias", "batch_norm", "layer_norm", "dropout", "loss", "schedule", "warmup", "clip_norm"),
    *("label_smoothing", "label_noise", "class_weight", "bias_rate", "scale_rate"),
)


def _piece(value: object) -> Piece:
    if not isinstance(value, Piece):
        raise ValueError("a name, or a function")
    return value


def _rows(value: object) -> str | InMemory:
    return value if isinstance(value, InMemory) else values.text(value)


def _data_key(
    default: Setting, check: values.Check, meaning: str, *, needs: Need | None = None, form: Form = Form.PLAIN
) -> Setting:
    return key(default, check, meaning, needs=needs, form=form, of_data=True)


def _taken_by_the_net(name: str) -> Need:
    return Need(f"a net that takes {name}", lambda config: name in config.net.takes)


def _of_hidden_layers(name: str) -> Need:
    """Other nets than the plain ones may have hidden layers that `hidden` does not count, such as convolutions."""

    def holds(config: Config) -> bool:
        return name in config.net.takes and (bool(config.hidden) or config.net.target not in ALL_DENSE_NETS)

    return Need(f"a hidden layer, in a net that takes {name}", holds)


def _labels(value: object) -> str | int | tuple[str | int, ...]:
    """One column, or several targets."""
    columns = tuple(dict.fromkeys(map(values.column, values.as_tuple(value))))
    if not columns:
        raise ValueError("a column, or a list of columns")
    return columns if len(columns) > 1 else columns[0]


def _class_weight(value: object) -> ClassWeight:
    weights = values.as_tuple(value)
    if weights == ("balanced",):
        return "balanced"
    if len(weights) < 2 or not all(values.is_number(own) and 0 < own < math.inf for own in weights):
        raise ValueError("balanced, or a number above 0 for each class, as in [1,5]")
    return tuple(map(float, weights))


def _splits_off_validation(config: Config) -> bool:
    has_own = config.data == "digits" and config.validation != 0
    return config.folds in ("auto", 1) and not has_own


OUR_ENGINE = Need("engine=zerodl", lambda config: config.engine == "zerodl")
COMPILED_GPU = Need("device=gpu with compile=true", lambda config: config.device == "gpu" and bool(config.compile))
MINIBATCH = Need("mode=minibatch", lambda config: config.mode == "minibatch")
ONE_WIDTH = Need("a single width in hidden", lambda config: len(set(config.hidden or ())) == 1)
NO_STEPS = Need("steps to be unset", lambda config: config.steps is None)
NO_TEST_ROWS = Need(
    "data without test rows of its own", lambda config: config.test_data is None and config.data not in NAMED_DATA
)
ONE_SPLIT = Need(
    "folds=1, and data without a validation set of its own (digits has one, which 0 turns off)", _splits_off_validation
)


@dataclass(frozen=True, eq=False)
class Config:
    """All that decides a run's numbers, but for its seed. Fields stand in the order of the tables' columns.

    Making one checks every key, and sets to None those that mean nothing here, so that equal runs compare equal.
    """

    net: Piece = key(MLP, _piece, "The network's form", form=Form.PIECE)
    init: Piece = key(HE, _piece, "How the first weights are drawn", form=Form.PIECE)
    optimizer: Piece = key(SGD, _piece, "The rule that updates them", form=Form.PIECE)
    activation: Piece | None = key(
        ACTIVATIONS["relu"], _piece, "Of hidden layers", needs=_of_hidden_layers("activation"), form=Form.PIECE
    )
    loss: Piece | None = key(None, _piece, "What training minimizes; null goes by the task", form=Form.PIECE)
    schedule: Piece = key(CONSTANT, _piece, "How the rate changes over the run", form=Form.PIECE)
    mode: str = key("online", one_of("online", "minibatch"), "online or minibatch")
    engine: str = key("zerodl", one_of("zerodl", "textbook"), "textbook is a float64 NumPy baseline, for benchmarks")
    device: str | None = key("cpu", one_of("cpu", "gpu"), "cpu or gpu", needs=OUR_ENGINE)
    compile: bool | None = key(True, flag, "false is plain NumPy or CuPy", needs=OUR_ENGINE)
    tf32: bool | None = key(False, flag, "Let the GPU round the factors of large products", needs=COMPILED_GPU)
    batch_norm: bool | None = key(False, flag, "Before each activation", needs=_of_hidden_layers("batch_norm"))
    layer_norm: bool | None = key(False, flag, "In batch norm's place", needs=_of_hidden_layers("layer_norm"))
    bias: bool | None = key(True, flag, "In every affine layer", needs=_taken_by_the_net("bias"))
    sampling: str = key("replacement", one_of(*SAMPLINGS), values.joined(SAMPLINGS, "or"))

    data: str | InMemory = _data_key("digits", _rows, f"{', '.join(NAMED_DATA)}, or a path", form=Form.PATH)
    test_data: str | InMemory | None = _data_key(None, _rows, "A file of test rows", form=Form.PATH)
    label: str | int | tuple[str | int, ...] | None = _data_key(
        None, _labels, "Its column, or several targets", form=Form.COLUMN
    )
    task: str = _data_key("auto", one_of("auto", *TASKS), "auto, classification or regression")
    ignore: tuple[str | int, ...] = _data_key((), values.columns, "Columns to leave out", form=Form.COLUMNS)
    categorical: tuple[str | int, ...] = _data_key((), values.columns, "Columns of categories", form=Form.COLUMNS)
    group: str | int | None = _data_key(None, values.column, "A column whose rows stay together", form=Form.COLUMN)
    time: str | int | None = _data_key(None, values.column, "A column whose latest rows are held out", form=Form.COLUMN)
    encoding: str | None = _data_key(None, values.text, "Of a text file; null guesses")

    hidden: tuple[int, ...] | None = key(
        (16, 16),
        values.widths,
        "50,256 sweeps widths; [16,16],[32] shapes; [] is linear",
        needs=_taken_by_the_net("hidden"),
    )
    depth: int | None = key(None, Whole(1, MOST_LAYERS), "Repeat a single width this many times", needs=ONE_WIDTH)
    batch_size: int | None = key(100, Whole(1, LARGEST_BATCH), "Rows in a step", needs=MINIBATCH)
    lr: float | None = key(None, RANGES["lr"], "null is the optimizer's customary rate")
    bias_rate: float = key(1.0, values.not_negative, "Biases learn at this multiple of lr")
    scale_rate: float = key(1.0, values.not_negative, "Scales, as in a norm, learn at this multiple of lr")
    weight_decay: float | None = key(None, values.not_negative, "Of the weight matrices; null is 0, or 0.01 for adamw")
    dropout: float | None = key(
        0.0, values.share, "Share of hidden units dropped in training", needs=_of_hidden_layers("dropout")
    )
    warmup: float = key(0.0, values.share, "Share of the steps in which the rate rises to lr")
    clip_norm: float | None = key(None, values.positive, "Shorten the whole gradient to at most this length")
    label_smoothing: float = key(0.0, values.share, "Share of each label that is spread over all classes")
    label_noise: float = key(0.0, values.Number("from 0 to 1", lambda x: 0 <= x <= 1), "Share of labels drawn anew")
    class_weight: ClassWeight = key(None, _class_weight, "In the loss: balanced, or a list with one for each class")

    test_share: float | None = _data_key(0.2, values.share, "Held out for testing", needs=NO_TEST_ROWS)
    folds: int | str = _data_key("auto", or_auto(Whole(1, MOST_FOLDS)), "auto is 5 for your own small data, else 1")
    validation: float | None = _data_key(None, values.share, "One split, of this share; 0 for none", needs=ONE_SPLIT)
    train_rows: int | None = _data_key(None, Whole(1), "Train on this many rows only")

    epochs: int | None = key(10, Whole(1), "Passes over the training rows", needs=NO_STEPS)
    steps: int | None = key(None, Whole(1), "Replaces epochs")
    patience: int | None = key(None, Whole(1), "End a run after this many epochs without gain")
    keep: str = key("auto", one_of(*KEEPS), f"The epoch that is scored and saved: {values.joined(KEEPS, 'or')}")
    eval_train: bool = key(False, flag, "Also measure accuracy on the whole training set after each epoch")
    eval_balanced: bool | None = key(None, flag, "Also measure balanced accuracy; null does so on your own data")

    watch: Metric = VAL_LOSS  # What `patience` and `keep=best` go by. A sweep derives it from its `metric`.

    def __post_init__(self) -> None:
        for name, own in KEYS.items():
            given = getattr(self, name)
            if given is None:
                self._set(name, own.default)
            elif given is not own.default:
                self._set(name, own.checked(given))
        for name, own in KEYS.items():
            if own.needs and not own.needs.holds(self):
                self._set(name, None)
        if self.depth and self.hidden:
            self._set("hidden", self.hidden[:1])

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the hidden layers."""
        return (self.hidden or ()) * (self.depth or 1)

    @property
    def pieces(self) -> dict[str, Piece]:
        return {name: piece for name in GROUPS if (piece := getattr(self, name))}

    @property
    def obstacle(self) -> str | None:
        """Why these keys cannot be trained together."""
        if self.batch_norm and (self.batch_size or 1) == 1:
            return "batch_norm=true needs at least 2 rows in a batch; use mode=minibatch"
        if self.keep in CHOSEN_EPOCHS and self.validation == 0:
            return f"keep={self.keep} needs validation rows to choose the epoch; leave out validation=0"
        if self.batch_norm and self.layer_norm:
            return "layer_norm takes batch_norm's place; set only one of them"
        if self.engine == "textbook" and not self._is_in_the_textbook():
            return "engine=textbook has only ReLU networks with biases under plain SGD"
        return None

    def _is_in_the_textbook(self) -> bool:
        is_plain = all(getattr(self, name) in (KEYS[name].default, None) for name in NOT_IN_TEXTBOOK)
        return is_plain and self.optimizer.target == SGD.target and not self.weight_decay

    @cached_property
    def shown(self) -> dict[str, Setting]:
        """Each key's value as JSON can hold it. A piece is its name, followed by settings such as `init.std`."""
        shown: dict[str, Setting] = {}
        for name in KEYS:
            value = getattr(self, name)
            shown[name] = value.name if isinstance(value, Piece | InMemory) else value
            if isinstance(value, Piece):
                shown |= {f"{name}.{setting}": own for setting, own in value.settings}
        return shown

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        """Equal for configurations that are spelled differently but train alike."""
        return self.widths, self.watch, *(getattr(self, name) for name in KEYS if name not in ("hidden", "depth"))

    @cached_property
    def _hash(self) -> int:
        return hash(self._identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._identity == other._identity

    def __getstate__(self) -> dict[str, Setting]:
        """The fields alone, since another process hashes text differently."""
        return {own.name: getattr(self, own.name) for own in fields(self)}


KEYS = keys_of(Config)
GROUPS = tuple(name for name, own in KEYS.items() if own.form is Form.PIECE)
DATA_KEYS = tuple(name for name, own in KEYS.items() if own.of_data)


def checked(name: str, value: object) -> Setting:
    """One key's value, held to its declaration."""
    return KEYS[name].checked(value)


class Spec(NamedTuple):
    """One run. A run that is `searching` looks for good settings, and so takes no part in judging them."""

    config: Config
    seed: int
    searching: bool = False
