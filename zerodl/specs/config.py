"""Every key that can differ between runs, declared once for the command line and the library."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from zerodl.checks import values
from zerodl.checks.values import Whole, flag, one_of, or_auto
from zerodl.specs.keys import Form, Need, key, keys_of
from zerodl.specs.metrics import VAL_LOSS, Metric
from zerodl.specs.pieces import RANGES, InMemory, Piece

NAMED_DATA = ("digits", "mnist", "fashion_mnist")
MOST_LAYERS, LARGEST_BATCH, MOST_FOLDS = 1000, 1 << 24, 1000
ACTIVATIONS = {name: Piece(name, f"zerodl.activations.{name}") for name in ("relu", "leaky_relu", "sigmoid", "tanh")}
HE = Piece("he", "zerodl.initializers.he")
SGD = Piece("sgd", "zerodl.optimizers.sgd")
CROSS_ENTROPY = Piece("cross_entropy", "zerodl.networks.losses.CrossEntropy")


def _piece(value: Any) -> Piece:
    if not isinstance(value, Piece):
        raise ValueError("a name, or a function")
    return value


def _rows(value: Any) -> str | InMemory:
    return value if isinstance(value, InMemory) else values.text(value)


def _data_key(default: Any, check: values.Check, meaning: str, **traits: Any) -> Any:
    return key(default, check, meaning, of_data=True, **traits)


def _has_hidden_layer(config: Config) -> bool:
    return bool(config.hidden)


def _splits_off_validation(config: Config) -> bool:
    has_own = config.data == "digits" and config.validation != 0
    return config.folds in ("auto", 1) and not has_own


HIDDEN_LAYER = Need("a hidden layer", _has_hidden_layer)
OUR_ENGINE = Need("engine=zerodl", lambda config: config.engine == "zerodl")
COMPILED_GPU = Need("device=gpu with compile=true", lambda config: config.device == "gpu" and bool(config.compile))
MINIBATCH = Need("mode=minibatch", lambda config: config.mode == "minibatch")
ONE_WIDTH = Need("a single width in hidden", lambda config: len(set(config.hidden)) == 1)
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

    init: Piece = key(HE, _piece, "How the first weights are drawn", form=Form.PIECE)
    optimizer: Piece = key(SGD, _piece, "The rule that updates them", form=Form.PIECE)
    activation: Piece | None = key(ACTIVATIONS["relu"], _piece, "Of hidden layers", needs=HIDDEN_LAYER, form=Form.PIECE)
    loss: Piece = key(CROSS_ENTROPY, _piece, "What training minimizes", form=Form.PIECE)
    mode: str = key("online", one_of("online", "minibatch"), "online or minibatch")
    engine: str = key("zerodl", one_of("zerodl", "textbook"), "textbook is a float64 NumPy baseline, for benchmarks")
    device: str | None = key("cpu", one_of("cpu", "gpu"), "cpu or gpu", needs=OUR_ENGINE)
    compile: bool | None = key(True, flag, "false is plain NumPy or CuPy", needs=OUR_ENGINE)
    tf32: bool | None = key(False, flag, "Let the GPU round the factors of large products", needs=COMPILED_GPU)
    batch_norm: bool | None = key(False, flag, "Before each activation", needs=HIDDEN_LAYER)
    bias: bool = key(True, flag, "In every affine layer")
    sampling: str = key("replacement", one_of("replacement", "shuffle", "window"), "replacement, shuffle or window")

    data: str | InMemory = _data_key("digits", _rows, f"{', '.join(NAMED_DATA)}, or a path", form=Form.PATH)
    test_data: str | InMemory | None = _data_key(None, _rows, "A file of test rows", form=Form.PATH)
    label: str | int | None = _data_key(None, values.column, "The label's column: name or position", form=Form.COLUMN)
    ignore: tuple[str | int, ...] = _data_key((), values.columns, "Columns to leave out", form=Form.COLUMNS)
    categorical: tuple[str | int, ...] = _data_key((), values.columns, "Columns of categories", form=Form.COLUMNS)
    group: str | int | None = _data_key(None, values.column, "A column whose rows stay together", form=Form.COLUMN)
    time: str | int | None = _data_key(None, values.column, "A column whose latest rows are held out", form=Form.COLUMN)
    encoding: str | None = _data_key(None, values.text, "Of a text file; null guesses")

    hidden: tuple[int, ...] = key((16, 16), values.widths, "50,256 sweeps widths; [16,16],[32] shapes; [] is linear")
    depth: int | None = key(None, Whole(1, MOST_LAYERS), "Repeat a single width this many times", needs=ONE_WIDTH)
    batch_size: int | None = key(100, Whole(1, LARGEST_BATCH), "Rows in a step", needs=MINIBATCH)
    lr: float | None = key(None, RANGES["lr"], "null is the optimizer's customary rate")
    weight_decay: float = key(0.0, values.not_negative, "This multiple of a weight matrix is added to its gradient")
    dropout: float | None = key(0.0, values.share, "Share of hidden units dropped in training", needs=HIDDEN_LAYER)

    test_share: float | None = _data_key(0.2, values.share, "Held out for testing", needs=NO_TEST_ROWS)
    folds: int | str = _data_key("auto", or_auto(Whole(1, MOST_FOLDS)), "auto is 5 for your own small data, else 1")
    validation: float | None = _data_key(None, values.share, "One split, of this share; 0 for none", needs=ONE_SPLIT)
    train_rows: int | None = _data_key(None, Whole(1), "Train on this many rows only")

    epochs: int | None = key(10, Whole(1), "Passes over the training rows", needs=NO_STEPS)
    steps: int | None = key(None, Whole(1), "Replaces epochs")
    patience: int | None = key(None, Whole(1), "End a run after this many epochs without gain")
    keep: str = key("auto", one_of("auto", "best", "last"), "The epoch that is scored and saved: auto, best or last")
    eval_train: bool = key(False, flag, "Also measure accuracy on the whole training set after each epoch")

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
        if self.depth:
            self._set("hidden", self.hidden[:1])

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the hidden layers."""
        return self.hidden * (self.depth or 1)

    @property
    def pieces(self) -> dict[str, Piece]:
        return {name: piece for name in GROUPS if (piece := getattr(self, name))}

    @property
    def obstacle(self) -> str | None:
        """Why these keys cannot be trained together."""
        if self.batch_norm and (self.batch_size or 1) == 1:
            return "batch_norm=true needs at least 2 rows in a batch; use mode=minibatch"
        if self.keep == "best" and self.validation == 0:
            return "keep=best needs validation rows to choose the epoch; leave out validation=0"
        plain_layers = self.bias and not self.batch_norm and not self.dropout
        plain_pieces = self.activation in (ACTIVATIONS["relu"], None) and self.optimizer.target == SGD.target
        if self.engine == "textbook" and not (plain_layers and plain_pieces and not self.weight_decay):
            return "engine=textbook has only ReLU networks with biases under plain SGD"
        return None

    @cached_property
    def shown(self) -> dict[str, Any]:
        """Each key's value as JSON can hold it. A piece is its name, followed by settings such as `init.std`."""
        shown: dict[str, Any] = {}
        for name in KEYS:
            value = getattr(self, name)
            shown[name] = value.name if isinstance(value, Piece | InMemory) else value
            if isinstance(value, Piece):
                shown |= {f"{name}.{setting}": own for setting, own in value.settings}
        return shown

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        """Equal for configurations that are spelled differently but train alike."""
        return self.widths, self.watch, *(getattr(self, name) for name in KEYS if name not in ("hidden", "depth"))

    @cached_property
    def _hash(self) -> int:
        return hash(self._identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._identity == other._identity

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, since another process hashes text differently."""
        return {own.name: getattr(self, own.name) for own in fields(self)}


KEYS = keys_of(Config)
GROUPS = tuple(name for name, own in KEYS.items() if own.form is Form.PIECE)
DATA_KEYS = tuple(name for name, own in KEYS.items() if own.of_data)


def checked(name: str, value: Any) -> Any:
    """One key's value, held to its declaration."""
    return KEYS[name].checked(value)


class Spec(NamedTuple):
    """One run. A run that is `searching` looks for good settings, and so takes no part in judging them."""

    config: Config
    seed: int
    searching: bool = False
