"""A hash of what a value means. For the user's functions that is their code, and all that the code reads."""

from __future__ import annotations

import dis
import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

import zerodl

ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes)
PICKLE_PROTOCOL = 4
INSTALLED = (
    *(sysconfig.get_path(part) for part in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(zerodl.__file__).parent),
)


def _file_of(module: ModuleType | None) -> str | None:
    """A script has none here: an edit elsewhere in it, such as to the sweep's own call, changes no run."""
    if module is None or module.__name__ == "__main__":
        return None
    return getattr(module, "__file__", None)


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = _file_of(module)
    return file.startswith(INSTALLED) if file else module.__name__ in sys.builtin_module_names


def _content(file: str | None) -> bytes:
    with suppress(OSError):
        return Path(file).read_bytes() if file else b""
    return b""


def _codes(code: CodeType) -> Iterator[CodeType]:
    """This code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _imported_inside(code: CodeType) -> Iterator[ModuleType]:
    """The user's modules that a function imports in its body."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                found = importlib.util.find_spec(instruction.argval)
                if found and found.origin and not found.origin.startswith(INSTALLED):
                    yield importlib.import_module(instruction.argval)


class Digests:
    """Each object is hashed once, as it is when first met. `own_modules` collects the user's modules on the way."""

    def __init__(self) -> None:
        self.own_modules: set[ModuleType] = set()
        self._known: dict[int, tuple[object, str]] = {}  # The object is held, so that its id stays its own.
        self._open: list[int] = []

    def of(self, value: object) -> str:
        if type(value) in ATOMS:
            return repr(value)
        if id(value) in self._open:  # It refers to itself, as a recursive function does.
            return f"{len(self._open) - self._open.index(id(value))} up"
        if id(value) not in self._known:
            self._open.append(id(value))
            parts = [type(value).__name__, *map(self.of, self._parts(value))]
            self._open.pop()
            self._known[id(value)] = value, hashlib.sha256(repr(parts).encode()).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: object) -> Sequence[object]:
        if isinstance(value, tuple | list):
            return list(value)
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            return [value.co_code, value.co_consts, value.co_names, arguments]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        return self._object(value)

    def _function(self, function: FunctionType) -> Sequence[object]:
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # An empty cell.
                cells.append(cell.cell_contents)
        home = sys.modules.get(function.__globals__.get("__name__", ""))
        if _is_library(home):  # Its closure may still hold a function of the user's, as a decorator's does.
            return [home, function.__qualname__, cells]
        codes = list(_codes(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        read = {name: function.__globals__[name] for name in names if name in function.__globals__}
        imported = [module for code in codes for module in _imported_inside(code)]
        attributes = self._attributes([*read.values(), *cells, *imported], names, set())
        defaults = function.__defaults__, function.__kwdefaults__, vars(function)
        return [home, function.__code__, defaults, cells, read, imported, attributes]

    def _attributes(self, values: Sequence[object], names: list[str], seen: set[ModuleType]) -> Sequence[object]:
        """What the code may read from the user's modules, as in `settings.GAIN`, which may differ from their files."""
        found: list[object] = []
        for module in values:
            if isinstance(module, ModuleType) and not _is_library(module) and module not in seen:
                own = [vars(module)[name] for name in names if name in vars(module)]
                found += [own, *self._attributes(own, names, seen | {module})]
        return found

    def _module(self, module: ModuleType) -> Sequence[object]:
        file = _file_of(module)
        if _is_library(module):
            package = sys.modules.get(module.__name__.partition(".")[0])
            source = _content(file) if file and file.endswith(".py") else b""
            return [module.__name__, str(getattr(package, "__version__", "")), source]
        if not file:
            return []
        self.own_modules.add(module)
        homes = [own if inspect.ismodule(own) else inspect.getmodule(own) for own in self._importables(module)]
        return [_content(file), [home for home in dict.fromkeys(homes) if _file_of(home) and not _is_library(home)]]

    @staticmethod
    def _importables(module: ModuleType) -> Sequence[object]:
        return [own for own in vars(module).values() if isinstance(own, ModuleType | FunctionType | type)]

    def _class(self, kind: type) -> Sequence[object]:
        home = sys.modules.get(kind.__module__)
        if _is_library(home):
            return [home, kind.__qualname__]
        members = {
            name: own
            for name, own in vars(kind).items()
            if not name.startswith(("__", "_abc")) or isinstance(own, FunctionType)
            if not inspect.ismemberdescriptor(own)
        }
        return [home, kind.__bases__, members]

    def _object(self, value: object) -> Sequence[object]:
        """As pickle would take it apart. What it cannot is unknown, so no stored run is ever reused for it."""
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, np.ufunc):  # One made by np.frompyfunc hides the function that it calls.
            return [value.__name__ if set(value.types[0]) - set("O->") else uuid.uuid4().hex]
        wrapped = getattr(value, "__wrapped__", None)
        if isinstance(wrapped, FunctionType) and not inspect.ismethod(value):
            return [wrapped]
        try:
            reduced = value.__reduce_ex__(PICKLE_PROTOCOL)
        except Exception:
            return [uuid.uuid4().hex]
        if isinstance(reduced, str):
            return [reduced, getattr(value, "__module__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
