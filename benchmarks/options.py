"""What a workload trains, and how. JAX's scripts read this too, so it imports nothing of zerodl."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

NAMED = ("activation", "optimizer", "net", "loss", "schedule")


@dataclass(frozen=True, kw_only=True)
class Options:
    """`activation`, `net` and `loss` may also name a piece of `own_layers`."""

    activation: str = "relu"
    optimizer: str = "sgd"
    batch_norm: bool = False
    dropout: float = 0.0
    weight_decay: float = 0.0
    layer_norm: bool = False
    net: str = "mlp"
    loss: str = "cross_entropy"
    schedule: str = "constant"
    warmup: float = 0.0
    clip_norm: float | None = None
    label_smoothing: float = 0.0
    label_noise: float = 0.0
    class_weight: str | None = None
    rates: dict[str, float] | None = field(default=None, hash=False)

    @property
    def task(self) -> str:
        return "regression" if self.loss in ("mse", "huber") else "classification"

    @property
    def changes(self) -> list[str]:
        """What is not at its default, in words."""
        changed = [own.name for own in fields(Options) if getattr(self, own.name) != own.default]
        return [getattr(self, name) if name in NAMED else name.replace("_", " ") for name in changed]


PLAIN = Options()
