"""The same training in JAX, the fastest way it offers: jit, scan over steps and vmap over runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

ACTIVATIONS = {"relu": jax.nn.relu, "leaky_relu": jax.nn.leaky_relu, "sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh}


def _update(name: str, s: dict[str, float], t: Any, w: Any, g: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
    """Written apart from zerodl's rules, so that agreeing losses check both."""
    if name in ("momentum", "nesterov"):
        m = s["momentum"] * m + g
        g = m if name == "momentum" else g + s["momentum"] * m
    elif name in ("adagrad", "rmsprop"):
        v = v + g * g if name == "adagrad" else s["alpha"] * v + (1 - s["alpha"]) * g * g
        g = g / (jnp.sqrt(v) + s["eps"])
    elif name == "adam":
        m, v = s["beta1"] * m + (1 - s["beta1"]) * g, s["beta2"] * v + (1 - s["beta2"]) * g * g
        g = m / (1 - s["beta1"] ** t) / (jnp.sqrt(v / (1 - s["beta2"] ** t)) + s["eps"])
    return w - s["lr"] * g, m, v


def scores(params: dict[str, Any], x: Any, activation: str = "relu", dropout: float = 0.0, key: Any = None) -> Any:
    depth = sum(name.endswith(".w") for name in params)
    for n in range(1, depth + 1):
        x = jnp.dot(x, params[f"affine{n}.w"], precision="highest") + params[f"affine{n}.b"]
        if f"norm{n}.gamma" in params:
            x = (x - x.mean(0)) * jax.lax.rsqrt(x.var(0) + 1e-5) * params[f"norm{n}.gamma"] + params[f"norm{n}.beta"]
        if n < depth:
            x = ACTIVATIONS[activation](x)
            if dropout:
                x = x * jax.random.bernoulli(jax.random.fold_in(key, n), 1 - dropout, x.shape) / (1 - dropout)
    return x


def loss_and_accuracy(z: Any, labels: Any) -> tuple[Any, Any]:
    return -(jax.nn.log_softmax(z) * jax.nn.one_hot(labels, z.shape[1])).sum(1).mean(), (z.argmax(1) == labels).mean()


def trainer(
    settings: dict[str, float],
    optimizer: str = "sgd",
    activation: str = "relu",
    dropout: float = 0.0,
    weight_decay: float = 0.0,
    unroll: int = 1,
) -> Callable[..., Any]:
    """A function of (params, picks, x, labels) that gives the new params, mean loss and mean accuracy."""

    def run(params: dict[str, Any], picks: Any, x: Any, labels: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            state, t, total, hits = carry

            def objective(params: dict[str, Any]) -> Any:
                key = jax.random.fold_in(jax.random.key(0), t) if dropout else None
                return loss_and_accuracy(scores(params, x[rows], activation, dropout, key), labels[rows])

            (loss, hit), grads = jax.value_and_grad(objective, has_aux=True)({k: v[0] for k, v in state.items()})
            if weight_decay:
                grads = {k: g + weight_decay * state[k][0] if k.endswith(".w") else g for k, g in grads.items()}
            state = {k: _update(optimizer, settings, t, w, grads[k], m, v) for k, (w, m, v) in state.items()}
            return (state, t + 1, total + loss, hits + hit), None

        state = {k: (w, jnp.zeros_like(w), jnp.zeros_like(w)) for k, w in params.items()}
        state, _, total, hits = jax.lax.scan(step, (state, 1, 0.0, 0.0), picks, unroll=unroll)[0]
        return {k: v[0] for k, v in state.items()}, total / len(picks), hits / len(picks)

    return run
