"""A network's weights by name, checked on their way in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping

import numpy as np
from numpy.typing import ArrayLike

from zerodl.checks.errors import InputError


def checked_weights(given: Mapping[str, ArrayLike], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Each array in its shape. A single row, such as a bias, may also be given flat."""
    arrays = {}
    for name, values in given.items():
        if name not in shapes:
            raise InputError(f"the network has no weights named {name!r}; it has {', '.join(shapes)}")
        arrays[name] = np.atleast_2d(values)
        if arrays[name].shape != shapes[name] or arrays[name].dtype.kind not in "biuf":
            found = f"{arrays[name].dtype} of shape {np.shape(values)}"
            raise InputError(f"weights[{name!r}] must be numbers of shape {shapes[name]}, but is {found}")
    return arrays


class Weights(MutableMapping[str, np.ndarray]):
    """The arrays that the layers compute with. Assigning to a name copies into its array, so the two never part."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        self.update({name: values})

    def update(self, given: Mapping[str, ArrayLike]) -> None:  # type: ignore[override]
        """All of them, or none if one does not fit."""
        shapes = {name: array.shape for name, array in self.items()}
        for name, values in checked_weights(dict(given), shapes).items():
            self._arrays[name][...] = values

    def __ior__(self, given: Mapping[str, ArrayLike]) -> Weights:
        self.update(given)
        return self

    def __delitem__(self, name: str) -> None:
        raise InputError(f"weights[{name!r}] belongs to a layer, and cannot be removed")

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def copy(self) -> dict[str, np.ndarray]:
        """Copies of the arrays, which later training leaves alone."""
        return {name: array.copy() for name, array in self.items()}

    def __repr__(self) -> str:
        return repr(self._arrays)
