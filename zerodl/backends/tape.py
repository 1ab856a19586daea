"""Recording: a `Tape` offers the primitives, and notes each call instead of computing it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from zerodl.backends.operands import FormulaFunction
from zerodl.backends.windows import Window


@dataclass(frozen=True)
class View:
    """A matrix that every run has, or its transpose. Backends decide where it lives.

    A view with a `fill` is state: it starts at that value and lasts from step to step.
    Any other is written before it is read within one step.
    """

    number: int
    rows: int
    cols: int
    fill: float | None = None
    flipped: bool = False

    def __hash__(self) -> int:
        return self.number

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def T(self) -> View:
        return replace(self, rows=self.cols, cols=self.rows, flipped=not self.flipped)

    @property
    def base(self) -> View:
        return self.T if self.flipped else self


Outputs = TypeVar("Outputs", bound=View | tuple[View, ...])


class Copy(NamedTuple):
    """`width` columns of `source`, from its column `first` on, go to the output's column `target`."""

    source: View
    first: int
    width: int
    target: int


@dataclass(frozen=True)
class Op:
    """One call of `gather`, or of a primitive of `Ops`. A `choice` is the second output or input, where there is one.

    `spans` has, for each input of `columns`, the first column that it gives and the one after its last.
    Fusion adds `matmul_add`, whose inputs (a, b, scale, out) mean out -= scale * (a @ b).
    """

    kind: str
    outputs: tuple[View, ...]
    inputs: tuple[View, ...] = ()
    formula: FormulaFunction | None = None
    spans: tuple[tuple[int, int], ...] = ()
    window: Window | None = None

    @cached_property
    def reads(self) -> set[View]:
        return {view.base for view in self.inputs}

    @cached_property
    def writes(self) -> set[View]:
        return set(self.outputs)

    @property
    def is_product(self) -> bool:
        return self.kind in ("matmul", "matmul_add")

    @property
    def work(self) -> int:
        """Multiply-adds for a product, else elements written."""
        rows, cols = self.outputs[0].shape
        terms = self.inputs[0].cols if self.is_product else 1
        return rows * cols * terms

    @property
    def copies(self) -> list[Copy]:
        """What a `columns` op comes to."""
        copies, target = [], 0
        for source, (first, end) in zip(self.inputs, self.spans, strict=True):
            copies.append(Copy(source, first, end - first, target))
            target += end - first
        return copies

    def renamed(self, names: dict[View, View]) -> Op:
        def rename(view: View) -> View:
            new = names.get(view.base, view.base)
            return new.T if view.flipped else new

        return replace(self, outputs=tuple(map(rename, self.outputs)), inputs=tuple(map(rename, self.inputs)))


Step = tuple[Op, ...]


@dataclass(frozen=True, eq=False)
class Recording:
    """A training step and an evaluation step over the same state."""

    state: tuple[View, ...]
    train: Step
    evaluate: Step


def _pooled(images: View, window: Window, pooled: View, choice: View | None) -> tuple[View, ...]:
    views = (pooled, choice) if choice else (pooled,)
    assert images.cols == window.width and window.padding == (0, 0)
    assert all(view.shape == (images.rows, window.places * window.channels) for view in views)
    return views


@dataclass
class Tape:
    """The recording form of `Ops`."""

    views: list[View] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)

    def cut(self) -> Step:
        """Hand over what was recorded so far, and start a new step."""
        step, self.ops = tuple(self.ops), []
        return step

    def accept(self, value: View) -> View:
        return value

    def buffer(self, shape: Sequence[int], fill: float | None = None) -> View:
        rows, cols = shape
        self.views.append(View(len(self.views), rows, cols, fill))
        return self.views[-1]

    def gather(self, x: View, labels: View) -> None:
        self.ops.append(Op("gather", (x, labels)))

    def matmul(self, a: View, b: View, out: View) -> View:
        assert a.cols == b.rows and out.shape == (a.rows, b.cols), "compiled code checks no bounds"
        self.ops.append(Op("matmul", (out,), (a, b)))
        return out

    def map(self, formula: FormulaFunction, *inputs: View, out: Outputs) -> Outputs:
        outputs = out if isinstance(out, tuple) else (out,)
        shape = outputs[0].shape
        assert all(view.shape == shape for view in outputs)
        assert all(view.rows in (1, shape[0]) and view.cols in (1, shape[1]) and not view.flipped for view in inputs)
        self.ops.append(Op("map", outputs, inputs, formula))
        return out

    def columns(self, parts: Sequence[View], spans: Sequence[tuple[int, int]], out: View) -> View:
        assert sum(end - first for first, end in spans) == out.cols
        for part, (first, end) in zip(parts, spans, strict=True):
            assert part.rows == out.rows and 0 <= first < end <= part.cols and not part.flipped
        self.ops.append(Op("columns", (out,), tuple(parts), spans=tuple(spans)))
        return out

    def _along_rows(self, kind: str, x: View, out: View) -> View:
        assert out.shape == (x.rows, 1) and not x.flipped
        self.ops.append(Op(kind, (out,), (x,)))
        return out

    def row_sums(self, x: View, out: View) -> View:
        return self._along_rows("row_sums", x, out)

    def row_max(self, x: View, out: View) -> View:
        return self._along_rows("row_max", x, out)

    def unfold(self, x: View, window: Window, out: View) -> View:
        assert x.cols == window.width and out.shape == (x.rows * window.places, window.patch)
        self.ops.append(Op("unfold", (out,), (x,), window=window))
        return out

    def fold(self, patches: View, window: Window, out: View) -> View:
        assert out.cols == window.width and patches.shape == (out.rows * window.places, window.patch)
        self.ops.append(Op("fold", (out,), (patches,), window=window))
        return out

    def pool(self, x: View, window: Window, out: View, choice: View | None) -> View:
        self.ops.append(Op("pool", _pooled(x, window, out, choice), (x,), window=window))
        return out

    def unpool(self, dy: View, choice: View | None, window: Window, out: View) -> View:
        self.ops.append(Op("unpool", (out,), _pooled(out, window, dy, choice), window=window))
        return out

    def softmax_loss(self, z: View, labels: View, dz: View, loss: View, hit: View) -> None:
        self.ops.append(Op("softmax_loss", (dz, loss, hit), (z, labels)))
