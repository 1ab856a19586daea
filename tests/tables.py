"""What the tests of data share: writing a file, and looking at what was read."""

from pathlib import Path

import numpy as np
import pandas as pd

from zerodl import data


def write(folder, content, name="rows.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, lineterminator="\n")
    path = Path(folder) / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def labels(source):
    return [source.train.labels.names[code] for code in source.train.labels.codes]


def noise(rows, columns=2, seed=0):
    """Features that say nothing of a label that is sorted."""
    x = np.random.default_rng(seed).normal(size=(rows, columns)).round(4)
    return pd.DataFrame(x).add_prefix("x").assign(label=np.where(np.arange(rows) < rows // 2, "cat", "dog"))


def rows_of(dataset, source):
    """The numbers of the source's rows in each split, found by their encoded values. These must differ."""
    every = dataset.encoder.encode(source.train, np.arange(source.rows))
    number = {row.tobytes(): at for at, row in enumerate(every)}
    assert len(number) == source.rows
    parts = (dataset.train, dataset.validation, dataset.test)
    return [np.array([number[row.tobytes()] for row in part.x] if part else [], int) for part in parts]


def features(table, **options):
    return data.read(table, **options).train.schema.features
