"""The rows of the benchmark tables, and the data and starting weights that every contender shares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks.options import Options
from benchmarks.own_layers import BY_NAME
from zerodl import Architecture, Recipe, Rows, Run, data, optimizers, setup
from zerodl.checks.dynamic import Setting

NETWORK = ("batch_norm", "layer_norm", "dropout")
TRAINING = (
    "weight_decay",
    "schedule",
    "warmup",
    "clip_norm",
    "label_smoothing",
    "label_noise",
    "class_weight",
    "rates",
)


@dataclass(frozen=True)
class Workload(Options):
    source: str
    hidden: tuple[int, ...]
    batch: int
    runs: int = 1

    @property
    def name(self) -> str:
        parts = [
            f"{self.source} {'-'.join(map(str, self.hidden)) or 'linear'}",
            f"batch {self.batch}" if self.batch > 1 else "online",
        ]
        return ", ".join(parts + self.changes)

    @property
    def plain(self) -> bool:
        return self == Workload(self.source, self.hidden, self.batch)

    @property
    def rows(self) -> Rows:
        return _numbers(self.source) if self.task == "regression" else _rows(self.source)

    def _setup(self) -> tuple[Recipe, Run]:
        net, activation, loss = (BY_NAME.get(name, name) for name in (self.net, self.activation, self.loss))
        pieces: dict[str, Setting] = {"net": net, "activation": activation, "loss": loss, "task": self.task}
        pieces |= {key: getattr(self, key) for key in NETWORK}
        outputs = 1 if self.task == "regression" else int(self.rows.labels.max()) + 1
        architecture = Architecture.of_net(inputs=self.rows.x.shape[1], outputs=outputs, hidden=self.hidden, **pieces)
        training = {key: getattr(self, key) for key in TRAINING}
        return setup(architecture, optimizer=self.optimizer, batch_size=self.batch, **training)

    @property
    def recipe(self) -> Recipe:
        return self._setup()[0]

    @property
    def settings(self) -> dict[str, float]:
        return optimizers.settings_of(optimizers.BUILT_IN[self.optimizer], {})

    @property
    def members(self) -> list[Run]:
        run = self._setup()[1]
        return [replace(run, seed=seed) for seed in range(self.runs)]


@cache
def _numbers(source: str) -> Rows:
    """The class's number, standardized, as a target."""
    rows = _rows(source)
    return Rows.of_targets(rows.x, (rows.labels - rows.labels.mean()) / rows.labels.std())


@cache
def _rows(source: str) -> Rows:
    if source == "dense":
        rng = np.random.default_rng(0)
        x = rng.standard_normal((20_000, 300), np.float32)
        return Rows(x, (x @ rng.standard_normal((300, 10))).argmax(1))
    return data.load(source, validation=0).train


DIGITS = [Workload("digits", (16, 16), batch) for batch in (1, 32)]
MNIST = [Workload("mnist", (50,), 1), *(Workload("mnist", (width,), 100) for width in (50, 256, 512))]
BOOK = Workload("mnist", (100, 100), 128)
PIECES = [
    *(replace(BOOK, activation=name) for name in ("sigmoid", "tanh", "leaky_relu")),
    *(replace(BOOK, optimizer=name) for name in ("momentum", "nesterov", "adagrad", "rmsprop", "adam")),
    replace(BOOK, batch_norm=True),
    replace(BOOK, dropout=0.2),
    replace(BOOK, weight_decay=0.01),
]
OPTIONS: list[dict[str, Setting]] = [
    *({"activation": name} for name in ("gelu", "silu", "selu", "mish")),
    {"layer_norm": True},
    *({"net": name} for name in ("residual", "own_gate", "own_batch_norm")),
    *({"loss": name} for name in ("mse", "huber", "own_cross_entropy")),
    {"optimizer": "adamw", "weight_decay": 0.01},
    {"schedule": "cosine", "warmup": 0.1},
    *({"schedule": name} for name in ("linear", "step")),
    {"clip_norm": 1.0},
    {"label_smoothing": 0.1},
    {"label_noise": 0.2},
    {"class_weight": "balanced"},
    {"rates": {"bias": 0.1}},
]
EXTRAS = [replace(workload, **options) for workload in (BOOK, DIGITS[1]) for options in OPTIONS]
# Each network with a derived backward pass, and the same with a written one.
PAIRS: list[tuple[dict[str, Setting], dict[str, Setting]]] = [
    ({"net": "own_affine"}, {}),
    ({"activation": "own_silu"}, {"activation": "silu"}),
    ({"net": "own_batch_norm"}, {"batch_norm": True}),
    ({"layer_norm": True}, {"net": "written_layer_norm"}),
    ({"loss": "own_cross_entropy"}, {}),
]
DERIVED = [
    (replace(workload, **derived), replace(workload, **written))
    for workload in (BOOK, DIGITS[1], replace(DIGITS[1], runs=64))
    for derived, written in PAIRS
]
TABLES = {
    "cpu": [
        *(replace(workload, runs=runs) for workload in DIGITS for runs in (1, 64)),
        *MNIST,
        Workload("mnist", (), 100),
        Workload("mnist", (100,) * 4, 128),
        Workload("mnist", (300, 77), 8),
        Workload("mnist", (130,), 32),
        Workload("mnist", (200, 200), 256),
        Workload("mnist", (128, 128), 1),
        Workload("dense", (256,), 100),
        Workload("dense", (512, 512), 256),
        Workload("dense", (64,), 1),
        *PIECES,
        *EXTRAS,
    ],
    "gpu": [
        *(replace(workload, runs=runs) for workload in DIGITS for runs in (1, 128, 2048)),
        *(replace(workload, runs=runs) for workload in MNIST for runs in (1, 64)),
        replace(BOOK, optimizer="adam"),
        replace(BOOK, batch_norm=True),
    ],
}
