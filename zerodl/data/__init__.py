"""From a name, a path or an object in memory to rows ready for training: read, split, encode. See docs/data.md."""

from zerodl.data.dataset import Dataset, load, most_folds, prepare, prepare_fold
from zerodl.data.digits import digits
from zerodl.data.source import Source, read

__all__ = ["Dataset", "Source", "digits", "load", "most_folds", "prepare", "prepare_fold", "read"]
