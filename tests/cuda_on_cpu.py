"""A stand-in for a GPU: the generated CUDA source, built by a C++ compiler, with coroutines for threads."""

import ctypes
import subprocess
import tempfile
from dataclasses import dataclass

import numpy as np

from zerodl.backends.engine import Engine
from zerodl.backends.gpu.plan import Plan, arena_floats
from zerodl.backends.gpu.tiling import Card

# Threads run in turn, each until it reaches a barrier or a shuffle, so a missing barrier gives a wrong result.
SHIM = r"""
#include <cmath>
#include <cstddef>
#include <cstring>
#include <ucontext.h>
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(n)
static struct { unsigned x, y; } threadIdx, blockIdx;
namespace resident_ { extern "C" { alignas(16) float m[1 << 16]; } }
static ucontext_t scheduler, fibers[1024];
static int count, finished, arrived[33], round_of[33];
static bool over[1024];
static void meet(int group, int members) {
  int now = round_of[group];
  if (++arrived[group] == members) arrived[group] = 0, round_of[group]++;
  while (round_of[group] == now) swapcontext(&fibers[threadIdx.x], &scheduler);
}
static void __syncthreads() { meet(32, count); }
static void __syncwarp() { meet(threadIdx.x / 32, 32); }
template <class T> static T __shfl_sync(unsigned, T value, int lane) {
  static T slots[1024];
  slots[threadIdx.x] = value;
  __syncwarp();
  value = slots[threadIdx.x / 32 * 32 + lane];
  __syncwarp();
  return value;
}
template <class T> static T __shfl_xor_sync(unsigned all, T value, int distance) {
  return __shfl_sync(all, value, threadIdx.x % 32 ^ distance);
}
static unsigned __ballot_sync(unsigned all, bool yes) {
  unsigned vote = yes << threadIdx.x % 32;
  for (int distance = 1; distance < 32; distance *= 2) vote |= __shfl_xor_sync(all, vote, distance);
  return vote;
}
#define __clz __builtin_clz
#define __popc __builtin_popcount
#define PREFETCH(address)
static float __uint_as_float(unsigned u) { float f; memcpy(&f, &u, 4); return f; }
static unsigned __float_as_uint(float f) { unsigned u; memcpy(&u, &f, 4); return u; }
static size_t* call;
static void enter() {
  auto kernel = (void (*)(size_t, size_t, size_t, size_t, size_t, int))call[0];
  kernel(call[1], call[2], call[3], call[4], call[5], call[6]);
  over[threadIdx.x] = true, finished++;
}
extern "C" void launch(size_t* arguments, int blocks, int runs, int threads) {
  static char stacks[1024][1 << 14];
  call = arguments, count = threads;
  for (blockIdx.y = 0; blockIdx.y < runs; blockIdx.y++)
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
      for (int t = 0; t < threads; t++) {
        getcontext(&fibers[t]);
        fibers[t].uc_stack.ss_sp = stacks[t], fibers[t].uc_stack.ss_size = sizeof stacks[t];
        fibers[t].uc_link = &scheduler, over[t] = false;
        makecontext(&fibers[t], enter, 0);
      }
      for (finished = 0; finished < threads;)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
          if (!over[threadIdx.x]) swapcontext(&scheduler, &fibers[threadIdx.x]);
    }
}
"""


def build(source):
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        flags = ["-std=c++17", "-w", "-fno-strict-aliasing", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique"]
        subprocess.run(
            ["c++", *flags, "-xc++", "-", "-o", library.name],
            input=SHIM + source.replace("extern __shared__", "extern"),
            text=True,
            check=True,
        )
        return ctypes.CDLL(library.name)


@dataclass(frozen=True)
class Simulated:
    """Takes the place of a `Backend`."""

    card: Card
    sparse: bool = False

    def engine(self):
        return type("OnThisCard", (SimulatedEngine,), vars(self))


class SimulatedEngine(Engine):
    def __init__(self, recording, runs, cores):
        super().__init__(recording, runs)
        steps = recording.train, recording.evaluate
        self.plans = [Plan(recording.state, step, runs, self.card, self.sparse) for step in steps]
        self.layout, size = self.plans[0].layout, arena_floats(self.plans)
        self.arena = np.full((runs, size), np.nan, np.float32)  # Reading what nothing wrote then shows.
        self.arena[:, : self.layout.state_size] = 0

    @staticmethod
    def evaluation_batch(sizes):
        return 32

    @classmethod
    def stack_size(cls, recording):
        return 1

    def bind(self, step, x, labels):
        plan = self.plans[step is self.recording.evaluate]
        program = plan.program(self.arena.shape[1])
        library = build(program.source)

        def run(segment, picks):
            if not segment.kernel:  # What cuBLAS is asked to do.
                (op,) = segment.ops
                out, a, b = (plan.layout.window(self.arena, view) for view in op.outputs + op.inputs[:2])
                out[...] = out - a @ b if op.kind == "matmul_add" else a @ b
                return
            kernel = ctypes.cast(getattr(library, segment.kernel), ctypes.c_void_p).value
            pointers = [array.ctypes.data for array in (self.arena, x, labels, picks)]
            arguments = np.array(
                [kernel, *pointers, picks.strides[0] // 4 * (len(picks) > 1), picks.shape[1]], np.uint64
            )
            library.launch(arguments.ctypes, segment.launch.blocks, self.runs, segment.launch.threads)

        def replay(picks):
            if plan.resident:
                return run(program.variants[0][0], picks)
            for now in range(picks.shape[1]):
                for segment in program.variants[now % 2]:
                    run(segment, picks[:, now:])

        return replay
