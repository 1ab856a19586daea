"""Steps too large for shared memory, as CUDA graphs in which independent segments run side by side."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache

import cupy as cp
import numpy as np
from nvmath.bindings import cublas  # CuPy's own cuBLAS calls refuse to be captured.

from zerodl.backends.gpu.plan import Program, Segment
from zerodl.backends.layout import FLOAT_BYTES, Layout
from zerodl.backends.tape import Op, View

LENGTHS = (40, 8, 1)  # Steps in a graph. cp.ndarray number of steps is a sum of these.
STREAMS, WORKSPACE_BYTES = 8, 8 << 20
FLOAT32, DEFAULT_ALGORITHM = 0, -1
# alpha and beta of out = alpha * (a @ b) + beta * out, by the kind of op.
SCALES = {"matmul": np.array([1, 0], np.float32), "matmul_add": np.array([-1, 1], np.float32)}


@cache
def _handle(card: int, thread: int) -> int:
    return cublas.create()


class Graphs:
    """Replays a program. `launch(segment, picks)` starts one of our kernels on the current stream."""

    def __init__(
        self,
        program: Program,
        layout: Layout,
        arena: cp.ndarray,
        launch: Callable[[Segment, cp.ndarray], None],
        tf32: bool,
    ) -> None:
        self.program, self.layout, self.arena, self.launch = program, layout, arena, launch
        self.precision = cublas.ComputeType.COMPUTE_32F_FAST_TF32 if tf32 else cublas.ComputeType.COMPUTE_32F
        self.handle = _handle(arena.device.id, threading.get_ident())
        segments = program.variants[0]
        self.window = cp.zeros((len(arena), LENGTHS[0], segments[0].ops[0].outputs[0].rows), np.int32)
        self.streams = [cp.cuda.Stream(non_blocking=True) for _ in segments[:STREAMS]]
        users = {at % STREAMS for at, segment in enumerate(segments) if not segment.kernel}
        self.workspaces = {at: cp.empty(WORKSPACE_BYTES, np.uint8) for at in users}
        self.graphs = {length: self._capture(length) for length in LENGTHS}

    def _gemm(self, op: Op, lane: int) -> None:
        """cuBLAS is column-major, so it computes out.T = b.T @ a.T."""

        def place(view: View) -> tuple[int, ...]:
            at, _, _, down, _ = self.layout[view.base]
            return self.arena.data.ptr + FLOAT_BYTES * at, FLOAT32, down, self.arena.shape[1]

        (out,), (a, b) = op.outputs, op.inputs[:2]
        alpha = SCALES[op.kind].ctypes.data
        beta = alpha + FLOAT_BYTES
        cublas.set_stream(self.handle, self.streams[lane].ptr)
        cublas.set_workspace(self.handle, self.workspaces[lane].data.ptr, WORKSPACE_BYTES)
        shape = int(b.flipped), int(a.flipped), out.cols, out.rows, a.cols
        operands = alpha, *place(b), *place(a), beta, *place(out)
        cublas.gemm_strided_batched_ex(
            self.handle, *shape, *operands, len(self.arena), self.precision, DEFAULT_ALGORITHM
        )

    def _enqueue(self, steps: int) -> None:
        """Each segment waits only for the last writer of what it touches, and the readers of what it writes."""
        written: dict[View, cp.cuda.Event] = {}
        read: dict[View, list[cp.cuda.Event]] = {}
        for step in range(steps):
            for at, segment in enumerate(self.program.variants[step % 2]):
                reads = {view for op in segment.ops for view in op.reads}
                writes = {view for op in segment.ops for view in op.writes}
                waits = [written[view] for view in reads | writes if view in written]
                waits += [event for view in writes for event in read.pop(view, ())]
                with self.streams[at % STREAMS] as stream:
                    for event in {id(event): event for event in waits}.values():
                        stream.wait_event(event)
                    if segment.kernel:
                        self.launch(segment, self.window[:, step:])
                    else:
                        self._gemm(segment.ops[0], at % STREAMS)
                    done = stream.record()
                written |= dict.fromkeys(writes, done)
                for view in reads - writes:
                    read.setdefault(view, []).append(done)

    def _capture(self, steps: int) -> cp.cuda.Graph:
        main, *others = self.streams
        main.begin_capture()
        try:
            start = main.record()
            for stream in others:
                stream.wait_event(start)
            self._enqueue(steps)
        finally:
            for stream in others:
                main.wait_event(stream.record())
            graph = main.end_capture()
        graph.upload()
        return graph

    def __call__(self, picks: cp.ndarray) -> None:
        done = 0
        for length, graph in self.graphs.items():
            while done + length <= picks.shape[1]:
                self.window[:, :length] = picks[:, done : done + length]
                graph.launch()
                done += length
