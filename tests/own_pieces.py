"""Layers, networks, losses and schedules as a user would write them."""

import numpy as np

from zerodl import losses, nets


class Gated(nets.Layer):
    """Half of a product's columns gate the other half."""

    def __init__(self, units):
        self.units = units

    def parameters(self, width):
        return {"w": nets.weight(width, 2 * self.units), "b": nets.bias(2 * self.units)}

    def forward(self, x, w, b):
        z = x @ w + b
        return z[:, : self.units] / (1 + np.exp(-z[:, self.units :]))


class Dense(nets.Layer):
    def __init__(self, units):
        self.units = units

    def parameters(self, width):
        return {"w": nets.weight(width, self.units), "b": nets.bias(self.units)}

    def forward(self, x, w, b):
        return x @ w + b


class WrittenDense(Dense):
    def backward(self, dy, x, w, b):
        return dy @ w.T, x.T @ dy, dy.sum(axis=0)


class Standardize(nets.Layer):
    """Batch norm, from its forward pass."""

    def parameters(self, width):
        return {"gamma": nets.scale(width), "beta": nets.bias(width)}

    def forward(self, x, gamma, beta):
        return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5) * gamma + beta


class Mixed(nets.Layer):
    """A tied and a factored matrix, a softmax along each row, and a join."""

    def parameters(self, width):
        return {"u": nets.weight(width, 3), "v": nets.weight(3, width), "heat": nets.scale(1)}

    def forward(self, x, u, v, heat):
        attention = np.exp(losses.log_softmax(heat * (x @ (u @ v))))
        return np.hstack([x * attention, np.tanh(x @ u) @ u.T, x.mean(axis=1)[:, None]])


def branching(inputs, outputs, *, hidden=(6,), activation="tanh"):
    wide = nets.Join([], [nets.Affine(hidden[0]), activation], Gated(3))
    return [wide, nets.Add(nets.Affine(outputs), [Dense(4), activation, nets.Affine(outputs, bias=False)])]


def gated(inputs, outputs):
    return [Gated(5), nets.Affine(outputs)]


def standardized(inputs, outputs):
    return [nets.Affine(5, bias=False), Standardize(), "tanh", nets.Affine(outputs)]


def mixed(inputs, outputs):
    return [nets.Affine(5), Mixed(), nets.Affine(outputs)]


def focal(scores, targets, *, gamma=2):
    log_p = losses.log_softmax(scores)
    return -(targets * (1 - np.exp(log_p)) ** gamma * log_p).sum(axis=1)


def root_of_mean(outputs, targets):
    return np.sqrt(np.mean((outputs - targets) ** 2))


def waves(progress):
    return 0.5 - np.cos(2 * np.pi * np.log2(1 + 15 * progress)) / 2


def halving(w, g, last, *, size=0.02):
    """A rule with no `lr`."""
    return w - size * (g + last) / 2, g


# For each new piece: what `Architecture.of_net` is given, and what `setup` is.
REGRESSION = {"task": "regression"}
CASES = {
    **{name: ({"activation": name}, {}) for name in ("gelu", "silu", "selu", "mish")},
    "layer norm": ({"layer_norm": True}, {}),
    "residual": ({"net": "residual", "hidden": (5, 5, 5)}, {}),
    "gated": ({"net": gated}, {}),
    "branching": ({"net": branching, "hidden": (6,)}, {}),
    "batch statistics": ({"net": standardized}, {}),
    "mixed": ({"net": mixed}, {}),
    "mse": ({"loss": "mse"}, {}),
    "huber": ({"loss": "huber"}, {}),
    "loss of the batch": ({"loss": root_of_mean, **REGRESSION}, {}),
    "focal": ({"loss": focal, "task": "classification"}, {"label_smoothing": 0.1, "class_weight": "balanced"}),
    "adamw": ({}, {"optimizer": "adamw", "weight_decay": 0.5}),
    "cosine": ({}, {"schedule": "cosine", "optimizer": "momentum"}),
    "linear": ({}, {"schedule": "linear", "warmup": 0.25, "optimizer": "adamw"}),
    "step": ({}, {"schedule": "step", "schedule_settings": {"stages": 4, "factor": 0.5}}),
    "own schedule and rule": ({}, {"schedule": waves, "optimizer": halving}),
    "clipping": ({}, {"clip_norm": 0.9, "weight_decay": 0.1}),
    "rates": ({"layer_norm": True}, {"rates": {"scale": 6, "bias": 0.1}, "schedule": "cosine"}),
    "label smoothing": ({}, {"label_smoothing": 0.2}),
    "class weights": ({}, {"class_weight": "balanced"}),
    "label noise": ({}, {"label_noise": 0.5}),
}
