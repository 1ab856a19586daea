"""The rows of the benchmark tables, and the data and starting weights that every contender shares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from zerodl import Architecture, Recipe, Rows, Run, activations, data, optimizers


@dataclass(frozen=True)
class Workload:
    source: str
    hidden: tuple[int, ...]
    batch: int
    runs: int = 1
    activation: str = "relu"
    optimizer: str = "sgd"
    batch_norm: bool = False
    dropout: float = 0.0
    weight_decay: float = 0.0

    @property
    def name(self) -> str:
        parts = [
            f"{self.source} {'-'.join(map(str, self.hidden))}",
            f"batch {self.batch}" if self.batch > 1 else "online",
        ]
        parts += [self.activation] * (self.activation != "relu") + [self.optimizer] * (self.optimizer != "sgd")
        parts += [key.replace("_", " ") for key in ("batch_norm", "dropout", "weight_decay") if getattr(self, key)]
        return ", ".join(parts)

    @property
    def plain(self) -> bool:
        return self == Workload(self.source, self.hidden, self.batch)

    @property
    def rows(self) -> Rows:
        return _rows(self.source)

    @property
    def recipe(self) -> Recipe:
        sizes = (self.rows.x.shape[1], *self.hidden, int(self.rows.labels.max()) + 1)
        architecture = Architecture(sizes, activations.BUILT_IN[self.activation], True, self.batch_norm, self.dropout)
        return Recipe(architecture, optimizers.BUILT_IN[self.optimizer], self.batch, decays=bool(self.weight_decay))

    @property
    def settings(self) -> dict[str, float]:
        return optimizers.settings_of(optimizers.BUILT_IN[self.optimizer], {})

    @property
    def members(self) -> list[Run]:
        return [Run(seed, weight_decay=self.weight_decay) for seed in range(self.runs)]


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
TABLES = {
    "cpu": [
        *(replace(workload, runs=runs) for workload in DIGITS for runs in (1, 64)),
        *MNIST,
        Workload("mnist", (100,) * 4, 128),
        Workload("mnist", (300, 77), 8),
        Workload("mnist", (130,), 32),
        Workload("mnist", (200, 200), 256),
        Workload("mnist", (128, 128), 1),
        Workload("dense", (256,), 100),
        Workload("dense", (512, 512), 256),
        Workload("dense", (64,), 1),
        *PIECES,
    ],
    "gpu": [
        *(replace(workload, runs=runs) for workload in DIGITS for runs in (1, 128, 2048)),
        *(replace(workload, runs=runs) for workload in MNIST for runs in (1, 64)),
        replace(BOOK, optimizer="adam"),
        replace(BOOK, batch_norm=True),
    ],
}
