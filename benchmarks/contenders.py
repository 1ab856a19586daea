"""Each contender, ready to time: a function that trains on the given rows and returns run 0's mean loss."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np

from benchmarks.workloads import Workload
from zerodl import Backend, Stack
from zerodl.networks.heads import ClassHead
from zerodl.training.starting import noise_key

Action = Callable[[], float]
Weights = dict[str, np.ndarray]


def ours(workload: Workload, backend: Backend, steps: int) -> Action:
    """Unlike the peers, it draws its row numbers on the clock."""
    stack = Stack(workload.recipe, workload.members, workload.rows, backend)
    stack.plan(steps)
    return lambda: float(stack.train(steps)[0, 0])


def start(workload: Workload, steps: int) -> tuple[Weights, np.ndarray]:
    """The parameters that zerodl starts from, and the rows (runs, steps, batch) that it will draw."""
    stack = Stack(workload.recipe, workload.members, workload.rows, Backend(compile=False))
    weights = {name: w for name, w in stack.weights().items() if name in stack.recorded.model.parameters}
    return weights, stack.sampler.picks(0, steps)


def jax(workload: Workload, weights: Weights, picks: np.ndarray, unroll: int) -> Action:
    import jax

    from benchmarks.jax_peer import trainer

    w = workload
    run, labels = trainer(w.settings, w, w.recipe.architecture.outputs, unroll), w.rows.labels
    if w.label_noise:  # JAX gets the first run's noisy labels ready-made.
        head = Stack(w.recipe, w.members[:1], w.rows, Backend(compile=False)).recorded.model.head
        assert isinstance(head, ClassHead)
        labels = head.noise(w.rows, noise_key(0), w.label_noise)[1].astype(np.int32)
    own = (weights, picks) if w.runs > 1 else jax.tree.map(lambda array: array[0], (weights, picks))
    arguments = jax.device_put((*own, w.rows.x, labels))
    compiled = jax.jit(jax.vmap(run, (0, 0, None, None)) if w.runs > 1 else run)
    return lambda: float(np.ravel(jax.block_until_ready(compiled(*arguments))[1])[0])


def torch(workload: Workload, weights: Weights, picks: np.ndarray, device: str, graph: bool) -> Action:
    """Eager, or with the step captured in a CUDA graph."""
    import torch

    params = [torch.tensor(w[0], device=device, requires_grad=True) for w in weights.values()]
    sgd = torch.optim.SGD(params, workload.settings["lr"], fused=True)
    x, labels = torch.tensor(workload.rows.x, device=device), torch.tensor(workload.rows.labels, device=device).long()
    order = torch.tensor(picks[0], device=device).long()
    rows, total = order[0].clone(), torch.zeros((), device=device)

    def step() -> None:
        sgd.zero_grad()
        z = x[rows]
        for at in range(0, len(params), 2):
            z = torch.addmm(params[at + 1], z.relu() if at else z, params[at])
        loss = torch.nn.functional.cross_entropy(z, labels[rows])
        loss.backward()
        sgd.step()
        total.add_(loss.detach())

    if graph:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            step()
        torch.cuda.synchronize()
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            step()
        for param, w in zip(params, weights.values(), strict=True):
            param.data.copy_(torch.tensor(w[0]))

    def train() -> float:
        total.zero_()
        for now in order:
            rows.copy_(now)
            (captured.replay if graph else step)()  # Naming `step` also keeps alive the tensors that the graph uses.
        return float(total) / len(order)

    return train


def sklearn(workload: Workload, picks: np.ndarray) -> Action:
    """It draws its own weights, so its loss is not comparable."""
    from sklearn.neural_network import MLPClassifier

    x, labels = workload.rows.x[picks[0].ravel()], workload.rows.labels[picks[0].ravel()]
    options = {"solver": "sgd", "alpha": 0, "momentum": 0, "shuffle": False, "max_iter": 1}
    model = MLPClassifier(
        workload.hidden, batch_size=workload.batch, learning_rate_init=workload.settings["lr"], **options
    )

    def train() -> float:
        with warnings.catch_warnings(action="ignore"):
            model.fit(x, labels)
        return np.nan

    return train


def textbook(workload: Workload, steps: int) -> Action:
    from zerodl.training.textbook import Textbook

    network = Textbook(workload.recipe, workload.members, workload.rows)
    return lambda: float(network.train(steps)[0, 0])
