"""CUDA source for recorded ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from zerodl.backends.formulas import Formula, FormulaStep, trace
from zerodl.backends.gpu import tiling
from zerodl.backends.gpu.tiling import WARP, Launch
from zerodl.backends.layout import Layout, round_up
from zerodl.backends.tape import Op, View

HEADER = "".join((Path(__file__).parent / name).read_text("utf-8") for name in ("primitives.cuh", "sparse.cuh"))
ARGUMENTS = (
    "float* arenas, const float* __restrict__ data, const float* __restrict__ labels, "
    "const int* __restrict__ picks, long long run_step, int steps"
)
TYPES = {"f": "float", "u": "unsigned", "b": "bool"}
INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "left_shift": "<<", "right_shift": ">>"}
INFIX |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
INFIX |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
MOST_HELD = 8  # Floats of the next batch that a thread keeps in registers.
MOST_HELD_LABELS = 4  # Columns of labels, for each of those floats.
MOST_BLOCKS, MOST_THREADS = 16, 1024  # That a processor is asked to hold at once.
SKIP_FROM = 4096  # Weights, from which looking for zeros pays.
KEEP, SUBTRACT = trace(lambda total: total, 1), trace(lambda total, scale, w: w - scale * total, 3)


def _expression(step: FormulaStep, inputs: Sequence[str]) -> str:
    operation, kind, arguments = step
    if operation == "input":
        return inputs[arguments[0]]
    if operation == "constant":
        return f"__uint_as_float({np.float32(arguments[0]).view(np.uint32)}u)" if kind == "f" else f"{arguments[0]}u"
    names = [f"t{at}" for at in arguments]
    if operation in INFIX:
        return f" {INFIX[operation]} ".join(names)
    forms = {"where": "{} ? {} : {}", "convert": "{}", "absolute": "fabsf({})"}
    forms["view"] = "__uint_as_float({})" if kind == "f" else "__float_as_uint({})"
    return forms.get(operation, operation + "f({})").format(*names)


def conflict(first: Op, second: Op) -> bool:
    return bool(first.writes & (second.reads | second.writes) or first.reads & second.writes)


def follows(op: Op, then: Op) -> bool:
    """Whether the map `then` can work on the product's sums while they are still in registers."""
    alike = op.kind == "matmul" and then.kind == "map" and then.outputs[0].shape == op.outputs[0].shape
    return alike and op.writes <= then.reads and not op.reads & then.writes


class Writer:
    """Writes one kernel. `needed` are the views that anything after these ops may read."""

    def __init__(self, layout: Layout, launch: Launch, needed: set[View]) -> None:
        self.layout, self.launch, self.needed, self.formulas = layout, launch, needed, list[str]()

    def view(self, view: View, broadcast: bool = False) -> str:
        at, rows, cols, down, right = self.layout[view]
        return f"View<{at}, {rows}, {cols}, {0 if broadcast and rows == 1 else down}, {right}>"

    def _formula(
        self, formula: Formula, inputs: Sequence[View | None], outputs: Sequence[View], also: View | None = None
    ) -> str:
        """A functor for W neighbouring elements. An input of None is the product's sum, which `also` stores."""
        names, lines = [], []
        if also:
            lines.append(f"{self.view(also)}::run<W>(m, i, j) = sums;")
        for at, view in enumerate(inputs):
            if view and view.cols == 1:
                lines.append(f"float x{at} = {self.view(view, broadcast=True)}::at(m, i, 0);")
                names.append(f"x{at}")
            else:
                floats = f"{self.view(view, broadcast=True)}::run<W>(m, i, j)" if view else "sums"
                lines.append(f"Floats<W> x{at} = {floats};")
                names.append(f"x{at}.v[w]")
        lines += [f"Floats<W> y[{len(outputs)}];", "UNROLLED for (int w = 0; w < W; w++) {"]
        lines += [f"  {TYPES[step.kind]} t{at} = {_expression(step, names)};" for at, step in enumerate(formula.steps)]
        lines += [*(f"  y[{at}].v[w] = t{source};" for at, source in enumerate(formula.outputs)), "}"]
        lines += [f"{self.view(view)}::run<W>(m, i, j) = y[{at}];" for at, view in enumerate(outputs)]
        name, body = f"Formula{len(self.formulas)}", "\n    ".join(lines)
        self.formulas.append(
            f"struct {name} {{\n  static constexpr bool ignores_zero = {int(formula is SUBTRACT)};\n"
            f"  template <int W> INLINE void apply(float* m, int i, int j, Floats<W> sums) {{\n    {body}\n  }}\n}};"
        )
        return name

    def _product(self, op: Op, then: Op | None, later: set[View], team: str) -> tuple[str, int]:
        (a, b), (out,) = op.inputs[:2], op.outputs
        if then:
            assert isinstance(then.formula, Formula)
            inputs = [None if view == out else view for view in then.inputs]
            store = self._formula(then.formula, inputs, then.outputs, out if out in later - then.writes else None)
        else:
            store = self._formula(SUBTRACT if op.kind == "matmul_add" else KEEP, [None, *op.inputs[2:]], op.outputs)
        launch, width = self.launch, tiling.lane_width(op)
        factors = f"{self.view(a)}, {self.view(b)}"
        if launch.panel:
            constants = ", ".join(map(str, [launch.threads, self.view(out), factors, width, launch.panel, store]))
            return f"panel_product<{constants}>(m)", 0
        if tiling.suits_rows(op) and launch.share(op) == 1:
            return f"row_product<{launch.threads}, {factors}, {width}, {store}>(m)", 0
        tile, skip = tiling.tile(op, launch), a.cols == 1 and op.work >= SKIP_FROM
        constants = ", ".join(map(str, [factors, *tile, int(skip), store]))
        return f"{team}product<{constants}>(m)", tile.threads(launch.share(op), b.cols)

    def _call(self, op: Op, then: Op | None, later: set[View], team: str) -> tuple[str, int]:
        """The call of a primitive, and how many threads it can keep busy."""
        share, (rows, cols) = self.launch.share(op), op.outputs[0].shape
        views, width = ", ".join(map(self.view, op.outputs + op.inputs)), tiling.map_width(op, self.launch)
        if op.kind == "gather":
            return f"{team}gather<{views}, {width}>(m, data, labels, rows)", share * cols
        if op.kind == "columns":
            out = self.view(op.outputs[0])
            copies = [f"{out}, {self.view(view)}, {first}, {count}, {to}" for view, first, count, to in op.copies]
            return "; ".join(f"{team}copy<{constants}>(m)" for constants in copies), share * cols
        if window := op.window:
            sizes = *window.size, window.channels, *window.kernel, *window.stride, *window.padding
            return f"{team}{op.kind}<Window<{', '.join(map(str, sizes))}>, {views}>(m)", share * cols
        if op.kind in ("softmax_loss", "row_sums", "row_max"):
            split = tiling.row_split(op, self.launch)
            return f"{team}{op.kind}<{views}, {split}>(m)", share * split
        if isinstance(op.formula, Formula):
            return (
                f"{team}map<{rows}, {cols}, {width}, {self._formula(op.formula, op.inputs, op.outputs)}>(m)",
                share * cols,
            )
        return self._product(op, then, later, team)

    @property
    def barrier(self) -> str:
        return "__syncwarp();" if self.launch.threads == WARP else "__syncthreads();"

    def statements(self, ops: Sequence[Op]) -> Iterator[str]:
        """A map joins the product before it, and a barrier stands only where one op waits for another."""
        rest, phase, first, threads = list(ops), list[Op](), 0, self.launch.threads
        while rest:
            op = rest.pop(0)
            then = rest.pop(0) if rest and follows(op, rest[0]) else None
            together = [op, then] if then else [op]
            if any(conflict(earlier, now) for earlier in phase for now in together):
                yield self.barrier
                phase, first = [], 0
            team = f"Team<{threads}, {self.launch.share(op)}, {first}>::"
            call, busy = self._call(op, then, self.needed.union(*(later.reads for later in rest)), team)
            yield f"{call};"
            phase, first = phase + together, (first + round_up(busy, WARP)) % threads

    def kernel(self, name: str, lines: Sequence[str]) -> str:
        formulas, body = "\n".join(self.formulas), "\n  ".join(lines)
        threads = self.launch.threads
        together = min(int(self.launch.crowd), MOST_BLOCKS, MOST_THREADS // threads)  # Caps the registers.
        bounds = f"__launch_bounds__({threads}, {together})" if together > 1 else f"__launch_bounds__({threads})"
        return (
            f"namespace {name}_ "
            f'{{\n{formulas}\nextern "C" __global__ void {bounds} {name}({ARGUMENTS}) {{\n  {body}\n}}\n}}\n'
        )


def _spread(op: Op, ops: Sequence[Op]) -> Op:
    """One row is one block's work. A lone update of one row is transposed, so that all blocks share it."""
    if op.kind != "matmul_add" or op.outputs[0].rows > 1 or sum(conflict(op, other) for other in ops) > 1:
        return op
    a, b, *rest, out = op.inputs
    return Op(op.kind, (out.T,), (b.T, a.T, *rest, out.T))


def segment_kernel(name: str, ops: Sequence[Op], layout: Layout, launch: Launch, needed: set[View], arena: int) -> str:
    """Consecutive ops of one step, on the arena in global memory."""
    writer = Writer(layout, launch, needed)
    start = [f"float* m = arenas + (size_t)blockIdx.y * {arena};", "const int* rows = picks + blockIdx.y * run_step;"]
    if launch.blocks > 1:
        ops = [_spread(op, ops) for op in ops]
    return writer.kernel(name, [*start, *writer.statements(ops)])


def resident_kernel(name: str, step: Sequence[Op], layout: Layout, launch: Launch, arena: int) -> str:
    """One block for each run takes `steps` steps, with the run's whole arena in shared memory."""
    writer, (x, labels) = Writer(layout, launch, set()), step[0].outputs
    copy = f"for (int e = threadIdx.x; e < {layout.state_size}; e += {launch.threads})"
    before = ["extern __shared__ __align__(16) float m[];", f"float* home = arenas + (size_t)blockIdx.y * {arena};"]
    before += [f"{copy} m[e] = home[e];", "const int* rows = picks + blockIdx.y * run_step;"]
    if x.rows * x.cols <= MOST_HELD * launch.threads and labels.cols <= MOST_HELD_LABELS:

        def ahead(next_step: str, batches: int) -> str:
            return f"feed.fetch(data, labels); feed.ask(rows + ({next_step} < steps ? {batches} : 0) * {x.rows});"

        before += [
            f"Feed<{launch.threads}, {writer.view(x)}, {writer.view(labels)}> feed;",
            "feed.ask(rows);",
            ahead("1", 1),
        ]
        loop = ["feed.deliver(m);", ahead("step + 2", 2), writer.barrier, *writer.statements(step[1:])]
    else:
        loop = list(writer.statements(step))
    each = [
        f"for (int step = 0; step < steps; step++, rows += {x.rows}) {{",
        *(f"  {line}" for line in [*loop, writer.barrier]),
        "}",
    ]
    return writer.kernel(name, [*before, writer.barrier, *each, f"{copy} home[e] = m[e];"])
