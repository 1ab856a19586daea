"""A chain of zerodl's layers in PyTorch and in JAX, trained by Adam from the same weights on the same rows.

Each function gives an action that takes a step for each row of `picks`, and returns the steps' losses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from zerodl import Architecture, Rows, activations
from zerodl.layers import BatchNorm
from zerodl.layers.sliding_specs import ConvSpec, PoolSpec
from zerodl.layers.specs import ActivationSpec, AffineSpec, BatchNormSpec

if TYPE_CHECKING:
    from jax import Array
    from torch.nn import Module

    from benchmarks.jax_peer import Params

    AdamState = tuple[Params, Params, Params, Array]  # The weights, their two averages, and the step.

Weights = dict[str, np.ndarray]
Action = Callable[[], np.ndarray]
RATE, BETA1, BETA2, EPS = 0.001, 0.9, 0.999, 1e-8


def _name(spec: ActivationSpec) -> str:
    return next(name for name, own in activations.BUILT_IN.items() if own == spec.activation)


def _torch_network(architecture: Architecture, weights: Weights) -> Module:
    """Its channels come first, so the weights are turned to match."""
    import torch
    from torch import nn

    axes, modules = len(architecture.shape) - 1, []
    before_flattening = architecture.shape
    for name, (spec, _, shape) in architecture.placed.items():
        w = None
        if isinstance(spec, ConvSpec):
            kernel = spec.window(shape).kernel[-axes:]
            module = getattr(nn, f"Conv{axes}d")(
                shape[-1], spec.channels, kernel, spec.stride, spec.padding, bias=spec.bias
            )
            w = np.moveaxis(weights[f"{name}.w"].reshape(*kernel, shape[-1], -1), (-1, -2), (0, 1))
        elif isinstance(spec, PoolSpec):
            module = getattr(nn, f"{'Max' if spec.largest else 'Avg'}Pool{axes}d")(spec.size, spec.stride)
        elif isinstance(spec, BatchNormSpec):
            module = getattr(nn, f"BatchNorm{max(1, len(shape) - 1)}d")(shape[-1])
        elif isinstance(spec, ActivationSpec):
            module = {"relu": nn.ReLU(inplace=True), "tanh": nn.Tanh(), "gelu": nn.GELU()}[_name(spec)]
        elif isinstance(spec, AffineSpec):
            module = nn.Linear(shape[0], spec.width, spec.bias)
            w = np.moveaxis(weights[f"{name}.w"].reshape(*before_flattening, -1), -2, 0).reshape(shape[0], -1).T
        else:
            module = nn.Flatten()
        if w is not None:
            module.weight.data.copy_(torch.tensor(w))
            if module.bias is not None:
                module.bias.data = torch.tensor(weights[f"{name}.b"][0])
        if spec.kind != "flatten":
            before_flattening = spec.shape_after(shape)
        modules.append(module)
    return nn.Sequential(*modules)


def torch(architecture: Architecture, weights: Weights, rows: Rows, picks: np.ndarray, channels_last: bool) -> Action:
    import torch

    torch.set_num_threads(1)
    network = _torch_network(architecture, weights)
    x = torch.tensor(rows.x).reshape(-1, *architecture.shape).movedim(-1, 1)
    x = x.clone(memory_format=torch.contiguous_format)
    if channels_last and x.ndim == 4:
        network, x = network.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    labels, order = torch.tensor(rows.labels).long(), torch.tensor(picks).long()
    adam = torch.optim.Adam(network.parameters(), RATE, (BETA1, BETA2), EPS, fused=True)

    def train() -> np.ndarray:
        torch.set_flush_denormal(True)
        losses = []
        for now in order:
            adam.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(x[now]), labels[now])
            loss.backward()
            adam.step()
            losses.append(loss.item())
        torch.set_flush_denormal(False)
        return np.array(losses)

    return train


def _jax_pool(x: Array, spec: PoolSpec) -> Array:
    """By reshaping, which on a CPU is much faster than `reduce_window`."""
    assert isinstance(spec.size, int) and spec.size == spec.stride
    steps = [side // spec.size for side in x.shape[1:-1]]
    x = x[(slice(None), *(slice(count * spec.size) for count in steps))]
    x = x.reshape(len(x), *(side for count in steps for side in (count, spec.size)), -1)
    return (x.max if spec.largest else x.mean)(tuple(range(2, x.ndim - 1, 2)))


def _jax_scores(architecture: Architecture, weights: Params, x: Array) -> Array:
    import jax

    axes = len(architecture.shape) - 1
    names = ("NWC", "WIO", "NWC") if axes == 1 else ("NHWC", "HWIO", "NHWC")
    x = x.reshape(len(x), *architecture.shape)
    for name, (spec, _, shape) in architecture.placed.items():
        if isinstance(spec, ConvSpec):
            window = spec.window(shape)
            w = weights[f"{name}.w"].reshape(*window.kernel[-axes:], shape[-1], -1)
            padding = [(side, side) for side in window.padding[-axes:]]
            x = jax.lax.conv_general_dilated(x, w, window.stride[-axes:], padding, dimension_numbers=names)
        elif isinstance(spec, PoolSpec):
            x = _jax_pool(x, spec)
        elif isinstance(spec, BatchNormSpec):
            over = tuple(range(x.ndim - 1))
            unit = (x - x.mean(over)) * jax.lax.rsqrt(x.var(over) + BatchNorm.EPS)
            x = unit * weights[f"{name}.gamma"][0] + weights[f"{name}.beta"][0]
        elif isinstance(spec, ActivationSpec):
            x = getattr(jax.nn, _name(spec))(x)
        elif isinstance(spec, AffineSpec):
            x = x @ weights[f"{name}.w"]
        else:
            x = x.reshape(len(x), -1)
        if f"{name}.b" in weights:
            x = x + weights[f"{name}.b"][0]
    return x


def jax(architecture: Architecture, weights: Weights, rows: Rows, picks: np.ndarray, scan: bool) -> Action:
    """A Python loop around one jitted step, or all the steps in one `scan`."""
    import jax
    import jax.numpy as jnp

    def loss(weights: Params, x: Array, labels: Array) -> Array:
        return -jax.nn.log_softmax(_jax_scores(architecture, weights, x))[jnp.arange(len(x)), labels].mean()

    def step(data: tuple[Array, Array], state: AdamState, now: Array) -> tuple[AdamState, Array]:
        w, m, v, count = state
        value, g = jax.value_and_grad(loss)(w, data[0][now], data[1][now])
        m = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, m, g)
        v = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, v, g)
        root = jnp.sqrt(1 - BETA2**count)
        rate = RATE * root / (1 - BETA1**count)
        w = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + EPS * root), w, m, v)
        return (w, m, v, count + 1), value

    one = jax.jit(step, donate_argnums=1)
    whole = jax.jit(lambda data, state, order: jax.lax.scan(lambda *own: step(data, *own), state, order))
    data, order = jax.device_put((rows.x, rows.labels)), jax.device_put(picks if scan else list(picks))
    moments = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state = jax.tree.map(jnp.array, weights), *moments, jnp.float32(1)

    def train() -> np.ndarray:
        nonlocal state
        if scan:
            state, losses = whole(data, state, order)
            return np.asarray(losses)
        losses = []
        for now in order:
            state, value = one(data, state, now)
            losses.append(value)
        return np.array(jax.block_until_ready((losses, state))[0])

    return train
