"""The same training in JAX, the fastest way it offers: jit, scan over steps and vmap over runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks.options import PLAIN, Options

Params = dict[str, Array]
State = dict[str, tuple[Array, Array, Array]]  # Each parameter with the optimizer's two averages.
Carry = tuple[State, Array, Array, Array]  # With the step, and the sums of loss and accuracy.
ACTIVATIONS = {"relu": jax.nn.relu, "leaky_relu": jax.nn.leaky_relu, "sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh}
ACTIVATIONS |= {"gelu": partial(jax.nn.gelu, approximate=False), "silu": jax.nn.silu}
ACTIVATIONS |= {"selu": jax.nn.selu, "mish": jax.nn.mish}


def update(
    name: str, s: Mapping[str, Array | float], t: Array, w: Array, g: Array, m: Array, v: Array
) -> tuple[Array, Array, Array]:
    """Written apart from zerodl's rules, so that agreeing losses check both."""
    if name in ("momentum", "nesterov"):
        m = s["momentum"] * m + g
        g = m if name == "momentum" else g + s["momentum"] * m
    elif name in ("adagrad", "rmsprop"):
        v = v + g * g if name == "adagrad" else s["alpha"] * v + (1 - s["alpha"]) * g * g
        g = g / (jnp.sqrt(v) + s["eps"])
    elif name in ("adam", "adamw"):
        m, v = s["beta1"] * m + (1 - s["beta1"]) * g, s["beta2"] * v + (1 - s["beta2"]) * g * g
        g = m / (1 - s["beta1"] ** t) / (jnp.sqrt(v / (1 - s["beta2"] ** t)) + s["eps"])
    return w - s["lr"] * g, m, v


def _affine(params: Mapping[str, Array | float], name: str, x: Array) -> Array:
    return jnp.dot(x, params[f"{name}.w"], precision="highest") + params[f"{name}.b"]


def _normalized(params: Mapping[str, Array | float], n: int, x: Array) -> Array:
    for name, axis in ((f"norm{n}", 0), (f"standardize{n}", 0), (f"layer_norm{n}", 1)):
        if f"{name}.gamma" in params:
            unit = (x - x.mean(axis, keepdims=True)) * jax.lax.rsqrt(x.var(axis, keepdims=True) + 1e-5)
            return unit * params[f"{name}.gamma"] + params[f"{name}.beta"]
    return x


def scores(
    params: Mapping[str, Array | float],
    x: Array,
    activation: str = "relu",
    dropout: float = 0.0,
    key: Array | None = None,
    net: str = "mlp",
) -> Array:
    depth = sum(name.endswith(".w") for name in params)
    if net == "own_gate":
        for n in range(1, depth):
            x = jax.nn.glu(_affine(params, f"gated{n}", x))
        return _affine(params, "affine1", x)
    z = _affine(params, "affine1", x)
    for n in range(1, depth):
        x = ACTIVATIONS[activation](_normalized(params, n, z))
        if dropout:
            x = x * jax.random.bernoulli(jax.random.fold_in(key, n), 1 - dropout, x.shape) / (1 - dropout)
        x = _affine(params, f"affine{n + 1}", x)
        z = z + x / (depth - 2) ** 0.5 if net == "residual" and n < depth - 1 else x
    return z


def loss_and_accuracy(
    z: Array, labels: Array, smoothing: float = 0.0, weights: Array | None = None
) -> tuple[Array, Array]:
    targets = jax.nn.one_hot(labels, z.shape[1])
    if smoothing:
        targets = targets * (1 - smoothing) + smoothing / z.shape[1]
    losses = -(jax.nn.log_softmax(z) * targets).sum(1)
    return (losses if weights is None else losses * weights[labels]).mean(), (z.argmax(1) == labels).mean()


def _regression_loss(name: str, error: Array) -> Array:
    return (error**2 if name == "mse" else jnp.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5)).mean()


def _rate_factor(w: Options, t: Array, steps: int) -> Array:
    warm = round(w.warmup * steps)
    progress = jnp.maximum(t - 1 - warm, 0) / (steps - warm)
    shapes = {
        "cosine": (1 + jnp.cos(jnp.pi * progress)) / 2,
        "linear": 1 - progress,
        "step": 0.1 ** (3 * progress // 1),
    }
    return shapes.get(w.schedule, 1.0) * (jnp.minimum(t / warm, 1) if warm else 1.0)


def _updated(w: Options, s: dict[str, float], state: State, grads: Params, t: Array, steps: int) -> State:
    if w.clip_norm:
        norm = jnp.sqrt(sum((g * g).sum() for g in grads.values()))
        grads = {name: g * jnp.minimum(w.clip_norm / (norm + 1e-6), 1) for name, g in grads.items()}
    new = {}
    for name, (value, m, v) in state.items():
        g, kind = grads[name], "weight" if name.endswith(".w") else "bias"
        lr = s["lr"] * _rate_factor(w, t, steps) * (w.rates or {}).get(kind, 1.0)
        if w.weight_decay and kind == "weight" and w.optimizer == "adamw":
            value = value * (1 - lr * w.weight_decay)
        elif w.weight_decay and kind == "weight":
            g = g + w.weight_decay * value
        new[name] = update(w.optimizer, s | {"lr": lr}, t, value, g, m, v)
    return new


def trainer(
    settings: dict[str, float], w: Options = PLAIN, classes: int = 0, unroll: int = 1
) -> Callable[..., tuple[Params, Array, Array]]:
    """A function of (params, picks, x, labels) that gives the new params, mean loss and mean accuracy.

    Only class weights need the number of `classes`.
    """

    def run(params: Mapping[str, Array | float], picks: Array, x: Array, labels: Array) -> tuple[Params, Array, Array]:
        weights = None
        if w.class_weight:
            counts = jnp.bincount(labels, length=classes)
            weights = len(labels) / (len(counts) * counts)

        def step(carry: Carry, rows: Array) -> tuple[Carry, None]:
            state, t, total, hits = carry

            def objective(params: Mapping[str, Array | float]) -> Array:
                key = jax.random.fold_in(jax.random.key(0), t) if w.dropout else None
                z = scores(params, x[rows], w.activation, w.dropout, key, w.net)
                if w.task == "regression":
                    return _regression_loss(w.loss, z - labels[rows]), 0.0
                return loss_and_accuracy(z, labels[rows], w.label_smoothing, weights)

            (loss, hit), grads = jax.value_and_grad(objective, has_aux=True)({k: v[0] for k, v in state.items()})
            return (_updated(w, settings, state, grads, t, len(picks)), t + 1, total + loss, hits + hit), None

        state = {k: (value, jnp.zeros_like(value), jnp.zeros_like(value)) for k, value in params.items()}
        state, _, total, hits = jax.lax.scan(step, (state, 1, 0.0, 0.0), picks, unroll=unroll)[0]
        return {k: v[0] for k, v in state.items()}, total / len(picks), hits / len(picks)

    return run
