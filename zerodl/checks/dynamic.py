"""The names for values from outside, whose type is known only when the program runs."""

from typing import Any, TypeAlias

Setting: TypeAlias = Any
"""The value of a key or of a piece's setting. Its name decides whether it is a number, text, a list or a piece."""

Json: TypeAlias = Any
"""Plain values in lists and dicts, as a JSON or YAML file holds them."""

Tabular: TypeAlias = Any
"""Rows or one column as a caller has them: an array, a list, a DataFrame, a Series or a sparse matrix."""
