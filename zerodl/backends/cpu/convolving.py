"""Finds the convolutions in a recorded step, so that their patches need never be stored."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from zerodl.backends.tape import Op, Step, View
from zerodl.backends.windows import Window


@dataclass(frozen=True)
class Convolve(Op):
    """Its inputs are x, w and perhaps b. Its output is y."""


@dataclass(frozen=True)
class ConvolveBack(Op):
    """Its inputs are x, w, dy, a row of ones if there is a bias, and last the choice if there is a `pooling`.

    Its outputs are dw, db if it is `biased`, and last dx if it `passes_back`. With a `pooling`, dy is the gradient of
    what max pooling made of y.
    """

    biased: bool = False
    passes_back: bool = False
    pooling: Window | None = None


Found = tuple[Op, int]  # An op, and how many it replaces.


def _kinds(ops: Sequence[Op], *kinds: str) -> bool:
    return tuple(op.kind for op in ops[: len(kinds)]) == kinds


def _of_single_pixels(op: Op) -> bool:
    """Whether this fold or unfold merely turns a row for each pixel into a row for each image, or back."""
    return op.window is not None and op.window == Window(op.window.size, op.window.channels)


def _forward(ops: Sequence[Op]) -> Found | None:
    """patches = unfold(x); sums = patches @ w; perhaps sums += b; y = fold(sums)."""
    if not _kinds(ops, "unfold", "matmul") or ops[1].inputs[0] != ops[0].outputs[0]:
        return None
    unfold, product, *rest = ops[:4]
    (sums,) = product.outputs
    biases: tuple[View, ...] = ()
    if rest and rest[0].formula is operator.add and rest[0].inputs[0] == sums and rest[0].outputs == (sums,):
        biases = rest.pop(0).inputs[1:]
    if not _kinds(rest, "fold") or rest[0].inputs != (sums,) or not _of_single_pixels(rest[0]):
        return None
    inputs = *unfold.inputs, product.inputs[1], *biases
    return Convolve("convolve", rest[0].outputs, inputs, window=unfold.window), 3 + len(biases)


def _backward(ops: Sequence[Op], forwards: dict[View, Op]) -> Found | None:
    """d = unfold(dy); dw = patches.T @ d; perhaps db = ones @ d; perhaps dx = fold(d @ w.T).

    `forwards` has each convolution by the patches that it stands for.
    """
    if not _kinds(ops, "unfold", "matmul") or ops[1].inputs[0].base not in forwards:
        return None
    unfold, product, *rest = ops[:5]
    forward, (by_pixel,) = forwards[product.inputs[0].base], unfold.outputs
    x, w, *biases = forward.inputs
    inputs, outputs, count = [x, w, *unfold.inputs], [*product.outputs], 2
    if biases:
        sums = rest.pop(0)
        inputs.append(sums.inputs[0])
        outputs += sums.outputs
        count += 1
    passes_back = _kinds(rest, "matmul", "fold") and rest[0].inputs == (by_pixel, w.T)
    if passes_back:
        outputs += rest[1].outputs
        count += 2
    op = ConvolveBack("convolve_back", tuple(outputs), tuple(inputs), window=forward.window)
    return replace(op, biased=bool(biases), passes_back=passes_back), count


def _take_in_unpooling(ops: list[Op]) -> list[Op]:
    """Behind max pooling, most of a gradient is 0, and the choices say where the rest is."""
    readers = Counter(view for op in ops for view in op.reads)
    joined: list[Op] = []
    for op in ops:
        last = joined[-1] if joined else op
        follows_choices = last.kind == "unpool" and len(last.inputs) == 2 and readers[last.outputs[0]] == 1
        if isinstance(op, ConvolveBack) and follows_choices and op.inputs[2] == last.outputs[0]:
            (x, w, _, *ones), (dy, choice) = op.inputs, last.inputs
            joined[-1] = replace(op, inputs=(x, w, dy, *ones, choice), pooling=last.window)
        else:
            joined.append(op)
    return joined


def with_convolutions(step: Step) -> Step:
    """The step, with the ops that `layers.Convolution` records for each pass made into one."""
    ops: list[Op] = []
    forwards: dict[View, Op] = {}
    at = 0
    while at < len(step):
        next_ops = step[at : at + 5]
        op, count = _forward(next_ops) or _backward(next_ops, forwards) or (step[at], 1)
        if isinstance(op, Convolve):
            forwards[step[at].outputs[0]] = op
        ops.append(op)
        at += count
    return tuple(_take_in_unpooling(ops))
