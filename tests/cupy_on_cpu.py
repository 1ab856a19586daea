"""A stand-in for CuPy and cuBLAS, so that the GPU engines' host code runs without a card.

Its arrays refuse to mix with NumPy's, as CuPy's do. Kernels are built by `cuda_on_cpu`. A graph runs its nodes in the
latest order that their events allow, so a missing dependency gives a wrong result.
"""

import ctypes
import threading
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np
from cuda_on_cpu import build


def _inside(value, host_arrays=False):
    if isinstance(value, list | tuple):
        return type(value)(_inside(item, host_arrays) for item in value)
    if isinstance(value, dict):
        return {key: _inside(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.ndim and not host_arrays:
        raise TypeError("a NumPy array was handed to CuPy")
    return value.held if isinstance(value, Array) else value


def _outside(value):
    return Array(value) if isinstance(value, np.ndarray) else value


def _wrapped(function):
    return lambda *arguments, **options: _outside(function(*_inside(arguments), **_inside(options)))


class Array(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, held):
        self.held, self.device = held, SimpleNamespace(id=0)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.held.ctypes.data)

    def get(self):
        return self.held.copy()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.held, name)
        return _wrapped(found) if callable(found) else _outside(found)

    def __array__(self, *arguments, **options):
        raise TypeError("a CuPy array was taken for NumPy's")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _wrapped(getattr(ufunc, method))(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        return _wrapped(function)(*arguments, **options)

    def __len__(self):
        return len(self.held)

    def __getitem__(self, index):
        return _outside(self.held[_inside(index, host_arrays=True)])

    def __setitem__(self, index, value):
        self.held[_inside(index, host_arrays=True)] = _inside(value)


class Graph:
    """Each node is an action, and the numbers of the nodes that it waits for."""

    def __init__(self):
        self.nodes = []

    def upload(self):
        left, self.order = dict(enumerate(self.nodes)), []
        while left:
            ready = max(number for number, (_, waits) in left.items() if not waits & left.keys())
            self.order.append(left.pop(ready)[0])

    def launch(self):
        for action in self.order:
            action()


class Card:
    """The state behind the modules. `calls` counts launches, graphs and products."""

    def __init__(self, processors=132, shared_bytes=232_448, cuda=13_000, driver=13_000, capability="90", count=1):
        self.calls, self.streams, self.capture, self.taken = {"kernel": 0, "graph": 0, "cublas": 0}, {}, None, []
        self.limits = {"MultiProcessorCount": processors, "MaxSharedMemoryPerBlockOptin": shared_bytes}
        self.cuda, self.driver, self.capability, self.count = cuda, driver, capability, count
        self.current = self.blas_stream = self.default = Stream(self)
        self.lock = threading.Lock()  # The coroutines of `cuda_on_cpu` are global.

    def modules(self):
        cupy, cublas = ModuleType("cupy"), ModuleType("nvmath.bindings.cublas")
        cupy.__getattr__ = lambda name: _wrapped(getattr(np, name)) if name[0] != "_" else getattr(object, name)
        cupy.__version__, cupy.fuse, cupy.zeros = "0", lambda: lambda function: function, self.zeros
        cupy.asarray = lambda value, dtype=None: Array(np.array(_inside(value, host_arrays=True), dtype, order="C"))
        cupy.RawModule = lambda code, options: self.module(code)
        runtime = SimpleNamespace(getDeviceCount=self.device_count, driverGetVersion=lambda: self.driver)
        runtime.getDeviceProperties = lambda card: {"name": b"Stand-in"}
        cupy.cuda = SimpleNamespace(runtime=runtime, driver=SimpleNamespace(get_build_version=lambda: self.cuda))
        cupy.cuda.Device, cupy.cuda.Stream = lambda number=0: Device(self, number), lambda non_blocking: Stream(self)
        cupy.cuda.get_current_stream = lambda: self.current
        cublas.create, cublas.set_workspace, cublas.gemm_strided_batched_ex = lambda: 1, lambda *_: None, self.gemm
        cublas.set_stream = lambda handle, stream: setattr(self, "blas_stream", self.streams[stream])
        cublas.ComputeType = SimpleNamespace(COMPUTE_32F=68, COMPUTE_32F_FAST_TF32=77)
        bindings = SimpleNamespace(cublas=cublas)
        nvmath = {"nvmath": SimpleNamespace(bindings=bindings), "nvmath.bindings": bindings, cublas.__name__: cublas}
        return {"cupy": cupy, **nvmath}

    def device_count(self):
        if self.driver < self.cuda:
            raise RuntimeError("cudaErrorInsufficientDriver")
        return self.count

    def zeros(self, *arguments):
        if self.cuda >= 13_000 and int(self.capability) < 75:
            raise RuntimeError("nvrtc: error: invalid value for --gpu-architecture (-arch)\nmore lines")
        return Array(np.zeros(*arguments))

    def module(self, code):
        library = build(code)

        def get_function(name):
            def launch(grid, block, arguments, shared_mem):
                assert shared_mem <= max(48 << 10, launch.max_dynamic_shared_size_bytes)
                assert shared_mem <= self.limits["MaxSharedMemoryPerBlockOptin"] and block[0] <= 1024
                *arrays, run_step, steps = arguments
                assert (type(run_step), type(steps), arrays[-1].dtype) == (np.int64, np.int32, np.int32)
                kernel = ctypes.cast(getattr(library, name), ctypes.c_void_p).value
                words = np.array([kernel, *(array.data.ptr for array in arrays), run_step, steps], np.uint64)
                self.calls["kernel"] += 1
                self.current.enqueue(lambda: library.launch(words.ctypes, *grid, *block))

            launch.max_dynamic_shared_size_bytes = 0
            return launch

        return SimpleNamespace(get_function=get_function)

    def gemm(self, handle, turn_a, turn_b, m, n, k, alpha, *rest):
        """As cuBLAS documents it: C = alpha * op(A) @ op(B) + beta * C, with matrices stored column by column."""
        a, b, beta, c, runs = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13]
        alpha, beta = (ctypes.c_float.from_address(address).value for address in (alpha, beta))

        def matrices(place, rows, cols, turned):
            address, _, leading, step = place
            assert leading >= (cols if turned else rows)
            first = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), (1,))
            strides = (4 * leading, 4) if turned else (4, 4 * leading)
            return np.lib.stride_tricks.as_strided(first, (runs, rows, cols), (4 * step, *strides))

        def multiply():
            out, product = matrices(c, m, n, False), matrices(a, m, k, turn_a) @ matrices(b, k, n, turn_b)
            out[...] = alpha * product + beta * out if beta else alpha * product

        self.calls["cublas"] += 1
        self.blas_stream.enqueue(multiply)


class Device:
    def __init__(self, card, number):
        self.card, self.id, self.attributes, self.compute_capability = card, number, card.limits, card.capability
        self.mem_info = 1 << 30, 1 << 30

    def __enter__(self):
        self.card.taken.append(self.id)

    def __exit__(self, *error):
        pass


class Stream:
    """While a graph is captured, `last` has the nodes that its next one waits for. That is what an event is, too."""

    def __init__(self, card):
        self.card, self.ptr, self.last = card, len(card.streams), frozenset()
        card.streams[self.ptr] = self

    def __enter__(self):
        self.card.current = self
        return self

    def __exit__(self, *error):
        self.card.current = self.card.default

    def enqueue(self, action):
        if self.card.capture is None:
            with self.card.lock:
                return action()
        self.card.capture.nodes.append((action, self.last))
        self.last = frozenset([len(self.card.capture.nodes) - 1])

    def record(self):
        return self.last

    def wait_event(self, event):
        self.last |= event

    def begin_capture(self):
        self.card.capture = Graph()

    def end_capture(self):
        graph, self.card.capture = self.card.capture, None
        for stream in self.card.streams.values():
            assert stream.last <= self.last, "a stream was not joined"
        for stream in self.card.streams.values():
            stream.last = frozenset()
        self.card.calls["graph"] += 1
        return graph

    def synchronize(self):
        pass


@contextmanager
def installed(monkeypatch, **traits):
    import sys

    from zerodl.lab.execution import provenance

    card, ours = Card(**traits), ("zerodl.backends.gpu.engine", "zerodl.backends.gpu.graph")
    for name, module in card.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    real = {name: sys.modules.pop(name) for name in ours if name in sys.modules}
    try:
        yield card
    finally:
        for name in ours:
            sys.modules.pop(name, None)
        sys.modules.update(real)
        provenance.version.cache_clear()
