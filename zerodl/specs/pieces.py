"""A piece: a named function with its settings, such as an initializer or an optimizer, ours or the user's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from zerodl.checks import values
from zerodl.checks.dynamic import Setting, Tabular

NET_KEYS = ("hidden", "activation", "bias", "batch_norm", "layer_norm", "dropout")  # What a net may be handed.
KEYS_OF_FIXED_NETS = ("activation", "batch_norm", "dropout")  # Published networks, whose layers are given.
BUILT_IN_NETS: dict[str, tuple[str, ...]] = {
    "zerodl.nets.mlp": NET_KEYS,
    "zerodl.nets.residual": NET_KEYS,
    "zerodl.nets.cnn": NET_KEYS,
    "zerodl.nets.lenet5": KEYS_OF_FIXED_NETS,
    "zerodl.nets.simple_convnet": KEYS_OF_FIXED_NETS,
    "zerodl.nets.deep_convnet": KEYS_OF_FIXED_NETS,
    "zerodl.nets.mnist1d_mlp": KEYS_OF_FIXED_NETS,
    "zerodl.nets.mnist1d_cnn": KEYS_OF_FIXED_NETS,
    "zerodl.nets.table": tuple(key for key in NET_KEYS if key != "bias"),
}
ALL_DENSE_NETS = ("zerodl.nets.mlp", "zerodl.nets.residual")  # With hidden=[], they are linear.
Target = str | Callable[..., object]  # A dotted path, or the function itself.
# The ranges of the built-in pieces' settings. Those of a user's own piece are checked by type alone.
RANGES: dict[str, values.Check] = {
    "lr": values.positive,
    "std": values.positive,
    "gain": values.positive,
    "eps": values.positive,
    "momentum": values.share,
    "alpha": values.share,
    "beta1": values.share,
    "beta2": values.share,
    "delta": values.positive,
    "factor": values.positive,
    "stages": values.Whole(1),
    "final": values.share,
    "waves": values.Whole(0, 64),
    "cycles": values.Whole(1, 20),
}


def unwrapped(function: object) -> object:
    """The function inside a `functools.partial`."""
    return function.func if isinstance(function, partial) else function


def name_of(function: object) -> str:
    return getattr(unwrapped(function), "__name__", type(function).__name__)


def is_built_in(target: Target) -> bool:
    home = target if isinstance(target, str) else getattr(unwrapped(target), "__module__", None)
    return str(home).startswith("zerodl.")


def range_of(setting: str, target: Target) -> values.Check:
    """The check for a numeric setting of this function."""
    if setting in RANGES and (setting == "lr" or is_built_in(target)):
        return RANGES[setting]
    return values.any_number


@dataclass(frozen=True)
class Piece:
    """`slope` is an activation's derivative, where one is written, and `rate` and `decay` are an optimizer's
    customary `lr` and `weight_decay`. `takes` are the keys that a net is handed.
    """

    name: str
    target: Target
    settings: tuple[tuple[str, Setting], ...] = ()
    slope: Target | None = None
    rate: float | None = None
    decay: float = 0.0
    takes: tuple[str, ...] = NET_KEYS

    @property
    def is_own(self) -> bool:
        return not all(is_built_in(target) for target in (self.target, self.slope) if target)

    def with_settings(self, changes: dict[str, Setting]) -> Piece:
        return replace(self, settings=tuple((dict(self.settings) | changes).items()))

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class InMemory:
    """Rows that came from Python, a DataFrame or a pair of arrays, under a name for the tables."""

    name: str
    rows: Tabular

    def __str__(self) -> str:
        return self.name
