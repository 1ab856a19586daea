"""From a name or a path to rows ready for training: read, split, encode. See docs/data.md."""

from zerodl.data.dataset import Dataset, load, prepare, read
from zerodl.data.digits import digits

__all__ = ["Dataset", "digits", "load", "prepare", "read"]
