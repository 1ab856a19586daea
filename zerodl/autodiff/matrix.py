"""The stand-in that a layer's or a loss's code is called on. It follows NumPy's rules for shapes, or refuses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

import numpy as np
from numpy.typing import DTypeLike

from zerodl.autodiff import structure
from zerodl.autodiff.structure import BATCH, COLUMNS, ROWS, Extent, shown
from zerodl.backends.formulas import Unsupported, Value, as_float, require_plain_call
from zerodl.backends.operands import FormulaFunction, Operand
from zerodl.checks.errors import InputError

Shape = tuple[int, ...]
KEEP_DIMS = "keepdims=True keeps a sum or a mean as a column"


class _BatchSize(np.lib.mixins.NDArrayOperatorsMixin):
    """What `x.shape[0]` gives. A result that used it would change with the number of rows evaluated at once."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Unsupported("the batch's size, which differs in evaluation; take a mean with axis=0")

    __array_ufunc__ = __index__ = __int__ = __float__ = _refuse


class Matrix(np.lib.mixins.NDArrayOperatorsMixin):
    """`dims` is the shape that NumPy would give. In `value`, (n,) lies as a row, and (BATCH,) as a column."""

    def __init__(self, value: Value, dims: Shape | None = None) -> None:
        self.value, self.dims = value, value.extent if dims is None else dims

    @property
    def shape(self) -> tuple[int | _BatchSize, ...]:
        return tuple(_BatchSize() if size == BATCH else size for size in self.dims)

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def T(self) -> Matrix:
        return Matrix(structure.transpose(self.value)) if self.ndim == 2 else self

    @property
    def upright(self) -> Value:
        """The value, for any step but a product."""
        if self.value.operation == "transpose":
            raise Unsupported(".T other than as a factor of @")
        return self.value

    def dot(self, other: object) -> Matrix:
        return _product(self, other)

    def astype(self, dtype: DTypeLike) -> Matrix:
        return Matrix(self.upright.astype(dtype), self.dims)

    def _axes(self, axis: int | None) -> list[int]:
        """The axes of `value` that NumPy's `axis` stands for."""
        if self.ndim == 2:
            own = [ROWS, COLUMNS]
        elif self.ndim == 1:
            own = [ROWS] if self.dims == (BATCH,) else [COLUMNS]
        else:
            own = []
        if axis is None:
            return own[::-1]
        if not isinstance(axis, int) or not -self.ndim <= axis < self.ndim:
            raise Unsupported(f"axis={axis} on the shape {shown(self.dims)}")
        return [own[axis]]

    def _reduced(self, reduce: Callable[[Value, int], Value], axis: int | None, keepdims: bool) -> Matrix:
        value = self.upright
        for own in self._axes(axis):
            over_batch = value.extent[own] == BATCH
            value = structure.statistic(reduce(value, own)) if over_batch else reduce(value, own)
        gone = range(self.ndim) if axis is None else [axis % self.ndim]
        if keepdims:
            return Matrix(value, tuple(1 if at in gone else size for at, size in enumerate(self.dims)))
        dims = tuple(size for at, size in enumerate(self.dims) if at not in gone)
        if value.extent[0] not in (1, BATCH):
            raise Unsupported(f"one number for each row of a parameter, as a flat array; {KEEP_DIMS}")
        return Matrix(value, dims)

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
        return self._reduced(structure.total, axis, keepdims)

    def mean(self, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
        return self._reduced(_mean, axis, keepdims)

    def max(self, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
        return self._reduced(_largest, axis, keepdims)

    def min(self, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
        return -(-self).max(axis, keepdims=keepdims)

    def var(self, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
        return ((self - self.mean(axis, keepdims=True)) ** 2).mean(axis, keepdims=keepdims)

    def std(self, axis: int | None = None, *, keepdims: bool = False) -> Matrix:
        return self.var(axis, keepdims=keepdims) ** 0.5

    def __getitem__(self, index: object) -> Matrix:
        rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (None, None)
        if rows is Ellipsis or (isinstance(rows, slice) and rows == slice(None)):
            width = self.value.extent[1]
            if columns is None and self.dims == (BATCH,):
                return Matrix(self.value)
            if self.ndim == 2 and isinstance(columns, slice) and columns.step in (None, 1):
                return Matrix(structure.cut(self.upright, *columns.indices(width)[:2]))
            if self.ndim == 2 and isinstance(columns, int) and self.dims[0] in (1, BATCH):
                first = columns + width if columns < 0 else columns
                return Matrix(structure.cut(self.upright, first, first + 1), self.dims[:1])
        raise Unsupported("an index other than a stretch of columns, as in x[:, 2:5]")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Operand, **options: object) -> Matrix:
        require_plain_call(ufunc, method, options)
        return _product(*inputs) if ufunc is np.matmul else _elementwise(ufunc, inputs)

    def __array_function__(
        self, function: FormulaFunction, types: object, arguments: Sequence[Operand], options: Mapping[str, object]
    ) -> Matrix | list[Matrix]:
        name = function.__name__
        if name in FUNCTIONS:
            return FUNCTIONS[name](*arguments, **options)
        if options:
            raise Unsupported(f"np.{name} with keyword arguments")
        return _elementwise(function, arguments)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __bool__(self) -> bool:
        return bool(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise Unsupported("conversion to an array")

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise Unsupported("assignment to part of an array; use np.where or np.hstack")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f".{name}")


def _mean(x: Value, axis: int) -> Value:
    size = x.extent[axis]
    if size == 1:
        return as_float(x)
    return structure.total(x, axis) * (structure.batch_share() if size == BATCH else structure.number(1 / size))


def _largest(x: Value, axis: int) -> Value:
    if x.extent[axis] == 1:
        return x
    if axis == ROWS:
        raise Unsupported("a maximum or a minimum down the columns; only axis=1 has one")
    return structure.row_max(x)


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    length = max(map(len, shapes))
    padded = [(1,) * (length - len(shape)) + shape for shape in shapes]
    sizes = [set(own) - {1} or {1} for own in zip(*padded, strict=True)]
    if any(len(own) > 1 for own in sizes) or (length == 2 and BATCH in sizes[1]):
        hint = f"; {KEEP_DIMS}" if (BATCH,) in shapes else ""
        raise Unsupported(f"the shapes {' and '.join(map(shown, shapes))} together, which do not broadcast{hint}")
    return tuple(own.pop() for own in sizes)


def _extent_of(dims: Shape) -> Extent:
    """The rows and columns in which an array of this shape lies."""
    if len(dims) == 2:
        return dims[0], dims[1]
    if dims == (BATCH,):
        return BATCH, 1
    return 1, dims[0] if dims else 1


def _elementwise(function: FormulaFunction, inputs: Sequence[Operand]) -> Matrix:
    matrices = [x for x in inputs if isinstance(x, Matrix)]
    if not matrices:  # They are inside a list, as np.stack takes them.
        raise Unsupported(f"np.{function.__name__}")
    values = [x.upright if isinstance(x, Matrix) else x for x in inputs]
    result = function(*values)
    dims = _broadcast([x.dims for x in matrices])
    if function is np.divide and isinstance(values[1], Value) and values[1].extent != result.extent:
        result = values[0] * (1 / values[1])  # One division for a whole row or column.
    extent = _extent_of(dims)
    return Matrix(result if result.extent == extent else structure.spread(result, *extent), dims)


def _product(a: object, b: object) -> Matrix:
    if not isinstance(a, Matrix) or not isinstance(b, Matrix):
        raise Unsupported("an array constant")
    if b.ndim != 2 or a.dims in ((), (BATCH,)):
        raise Unsupported(f"@ on the shapes {shown(a.dims)} and {shown(b.dims)}; {KEEP_DIMS}")
    value = structure.product(a.value, b.value)
    dims = value.extent if a.ndim == 2 else value.extent[1:]
    return Matrix(structure.statistic(value) if b.dims[0] == BATCH else value, dims)


def _concatenate(parts: Sequence[Operand], axis: int = 0) -> Matrix:
    if axis not in (1, -1) or not all(isinstance(part, Matrix) and part.ndim == 2 for part in parts):
        raise Unsupported("a join other than of matrices side by side, with axis=1")
    return Matrix(structure.join(*(part.upright for part in parts)))


def _split(x: Matrix, parts: int | Sequence[int], axis: int = 0) -> list[Matrix]:
    if axis not in (1, -1):
        raise Unsupported("np.split other than with axis=1")
    return [x[:, int(own[0]) : int(own[-1]) + 1] for own in np.split(np.arange(x.dims[-1]), parts)]


def _norm(x: Matrix, *, axis: int | None = None, keepdims: bool = False) -> Matrix:
    return (x * x).sum(axis, keepdims=keepdims) ** 0.5


FUNCTIONS: dict[str, Callable[..., Matrix | list[Matrix]]] = {
    **{name: getattr(Matrix, name) for name in ("sum", "mean", "max", "min", "var", "std")},
    "norm": _norm,
    "dot": _product,
    "concatenate": _concatenate,
    "hstack": lambda parts: _concatenate(parts, axis=1),
    "split": _split,
}


def no_gradient(x: Operand) -> Operand:
    """x, which the derived backward pass takes for a constant. For a layer's or a loss's code."""
    return Matrix(structure.held(x.upright), x.dims) if isinstance(x, Matrix) else x


def stand_ins(extents: Sequence[Extent]) -> list[Matrix]:
    return [Matrix(structure.given(at, extent)) for at, extent in enumerate(extents)]


@contextmanager
def tracing(what: str) -> Iterator[None]:
    """Whatever goes wrong in the user's code is told under its name."""
    try:
        yield
    except Unsupported as error:
        raise InputError(f"{what} cannot be traced: it uses {error}. See docs/extending.md") from None
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    except Exception as error:
        raise InputError(f"{what} raised {type(error).__name__}: {error}") from error
