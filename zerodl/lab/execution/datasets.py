"""The rows of each run: its data read once, then split or folded as its keys and seed say."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import joblib
import numpy as np

from zerodl import data
from zerodl.backends import counter
from zerodl.checks import memory
from zerodl.checks.dynamic import Tabular
from zerodl.data.encoding.encoder import fit
from zerodl.data.rows import BLOCKS, Rows
from zerodl.lab.execution.functions import Shape
from zerodl.lab.results.records import DataFacts
from zerodl.specs.config import KEYS, Config, Spec
from zerodl.specs.metrics import CLASSIFICATION, REGRESSION, Split
from zerodl.specs.pieces import InMemory
from zerodl.training.scoring import guessed_sums

FOLDS, SMALL_DATA, VALIDATION_SHARE = 5, 20_000, 0.1  # What folds=auto and validation=null come to.
OUTLINED_ROWS = 20  # An encoder is equally wide whichever rows it is fitted on.
HELD_SHARE = 1 / 6  # Of the memory, for prepared splits. Beyond it they are made again when needed.
LARGE_FOLD = 1 << 23  # Bytes.


class Reading(NamedTuple):
    """The keys that say how the data is read."""

    data: str | InMemory
    test_data: str | InMemory | None
    label: str | int | tuple[str | int, ...] | None
    task: str
    ignore: tuple[str | int, ...]
    categorical: tuple[str | int, ...]
    group: str | int | None
    time: str | int | None
    encoding: str | None


class Cut(NamedTuple):
    """One way to split it. With several `folds`, `number` counts them on through the shuffles."""

    reading: Reading
    test_share: float
    validation: float
    train_rows: int | None
    folds: int
    number: int


class Outline(NamedTuple):
    """A data set before it is split, as a function of `adapt` is told of it.

    `rows` are those that training and validation share. `outputs` counts the classes or the targets, and `commonest`
    is the share of the rows in the largest class, or 0 in regression.
    """

    task: str
    rows: int
    features: int
    outputs: int
    commonest: float
    most_folds: int


class Splits(NamedTuple):
    train: Rows
    validation: Rows | None
    test: Rows | None


@dataclass(frozen=True)
class Prepared:
    """What is known of a cut without holding its rows."""

    cut: Cut
    facts: DataFacts
    shape: Shape
    built_in: bool


def _reading(config: Config) -> Reading:
    return Reading(*(getattr(config, name) for name in Reading._fields))


def _test_share(config: Config) -> float:
    return KEYS["test_share"].default if config.test_share is None else config.test_share


def _rows(given: str | InMemory | None) -> Tabular:
    return given.rows if isinstance(given, InMemory) else given


def _with_blocks(rows: Rows | None, units: np.ndarray | None, across_folds: bool) -> Rows | None:
    """Rows that stay together in a split are not independent of each other, so they share a block too."""
    if rows is None or units is None:
        return rows
    if across_folds:  # A row must be in the same block whichever fold holds it.
        blocks = counter.draw(np.uint64(0), units.astype(np.uint64) + np.uint64(1), np.uint64(BLOCKS))
    else:  # Dealing the units out in turn makes even blocks, which take less time to evaluate.
        distinct, positions = np.unique(units, return_inverse=True)
        blocks = np.random.default_rng(0).permutation(len(distinct))[positions] % BLOCKS
    return replace(rows, blocks=blocks.astype(int))


def _hash(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"none" if array is None else repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()


def _held_out(dataset: data.Dataset, splits: list[Rows]) -> str:
    """Equal where the same rows are held out. Standardized targets would also depend on the training rows."""
    labels = [rows.labels for rows in splits if dataset.classes]
    return _hash(*labels, *(rows.blocks for rows in splits), dataset.validation_units, dataset.test_units)


def _by_split(splits: Splits) -> dict[Split, Rows]:
    every = {Split.TRAIN: splits.train, Split.FULL_TRAIN: splits.train}
    every |= {split: rows for split, rows in ((Split.VALIDATION, splits.validation), (Split.TEST, splits.test)) if rows}
    return every


class Datasets:
    def __init__(self) -> None:
        self._sources: dict[Reading, data.Source] = {}
        self._first_cuts: dict[tuple[Hashable, ...], Cut] = {}
        self._prepared: dict[Cut, Prepared] = {}
        self._held: OrderedDict[Cut, tuple[data.Dataset, Splits]] = OrderedDict()
        self._held_bytes = 0
        self._lock = threading.Lock()  # Jobs are handed out from several threads.

    def _source(self, reading: Reading) -> data.Source:
        if reading not in self._sources:
            keys = reading._asdict() | {"data": _rows(reading.data), "test_data": _rows(reading.test_data)}
            self._sources[reading] = data.read(**keys)
        return self._sources[reading]

    def _folds(self, config: Config, source: data.Source, test_share: float, searching: bool) -> int:
        asked = config.folds
        if isinstance(asked, int) and asked > 1:
            return asked
        # A search on a single small split would fit its choice to the very rows that then judge it.
        wants_folds = searching or (asked == "auto" and config.validation is None)
        if wants_folds and not source.built_in and source.rows < SMALL_DATA:
            return min(FOLDS, data.most_folds(source, test_share))
        return 1

    def _first_cut(self, config: Config, searching: bool) -> Cut:
        reading = _reading(config)
        asked = reading, config.test_share, config.validation, config.train_rows, config.folds, searching
        if asked not in self._first_cuts:
            test_share = _test_share(config)
            folds = self._folds(config, self._source(reading), test_share, searching)
            validation = VALIDATION_SHARE if config.validation is None or folds > 1 else config.validation
            self._first_cuts[asked] = Cut(reading, test_share, validation, config.train_rows, folds, 0)
        return self._first_cuts[asked]

    def outline(self, config: Config) -> Outline:
        source, test_share = self._source(_reading(config)), _test_share(config)
        pool, schema = source.pool(test_share), source.train.schema
        return Outline(
            task=CLASSIFICATION if source.classes else REGRESSION,
            rows=min(len(pool.rows), config.train_rows or len(pool.rows)),
            features=fit(source.train, pool.rows[:OUTLINED_ROWS], pool.layout)[0].width,
            outputs=len(source.classes or schema.targets),
            commonest=np.bincount(source.labels[pool.rows]).max() / len(pool.rows) if source.classes else 0.0,
            most_folds=data.most_folds(source, test_share),
        )

    def _cut(self, spec: Spec) -> Cut:
        cut = self._first_cut(spec.config, spec.searching)
        return cut._replace(number=spec.seed) if cut.folds > 1 else cut

    def of(self, spec: Spec) -> Prepared:
        return self._describe(self._cut(spec))

    def prepare_folds(self, specs: Iterable[Spec], workers: int) -> None:
        """Ahead of `of`, several at a time, where they are so large that NumPy and hashing release the GIL."""
        folds: dict[Cut, list[Cut]] = {}
        for cut in dict.fromkeys(map(self._cut, specs)):
            if cut.number and cut not in self._prepared:
                folds.setdefault(cut._replace(number=0), []).append(cut)
        for first, others in folds.items():
            self._describe(first)
            size = _bytes(self.splits(first))
            threads = min(workers, len(others), int(HELD_SHARE * memory.total_bytes()) // size)
            if size >= LARGE_FOLD and threads > 1:
                joblib.Parallel(threads, backend="threading")(map(joblib.delayed(self._describe), others))

    def _describe(self, cut: Cut) -> Prepared:
        if cut not in self._prepared:
            first = self._describe(cut._replace(number=0)) if cut.number else None
            dataset, splits = self.load(cut)
            fingerprint = dataset.fingerprint
            held_out = [rows for rows in (splits.validation, splits.test) if rows]
            by_split = _by_split(splits).items()
            facts = DataFacts(
                summary=dataset.summary,
                data_hash=fingerprint,
                identity=first.facts.identity if first else fingerprint,
                held_out=_held_out(dataset, held_out),
                counts={split.name: np.bincount(rows.block_of_each, None, BLOCKS).tolist() for split, rows in by_split},
                guess={name: sums.tolist() for name, sums in guessed_sums(*splits, dataset.outputs).items()},
                task=splits.train.task,
                warnings=list(dataset.warnings),
                folds=cut.folds,
                fold=cut.number % cut.folds,
                shuffle=cut.number // cut.folds,
            )
            built_in = self._source(cut.reading).built_in
            self._prepared[cut] = Prepared(
                cut, facts, Shape(dataset.encoder.shape, dataset.outputs, facts.task), built_in
            )
        return self._prepared[cut]

    def _prepare(self, cut: Cut) -> tuple[data.Dataset, Splits]:
        source = self._source(cut.reading)
        if cut.folds > 1:
            first, _ = self._held.get(cut._replace(number=0), (None, None))
            dataset = data.prepare_fold(source, cut.folds, cut.number, cut.train_rows, cut.test_share, first)
        else:
            dataset = data.prepare(source, cut.validation, cut.train_rows, cut.test_share)
        validation = _with_blocks(dataset.validation, dataset.validation_units, across_folds=cut.folds > 1)
        test = _with_blocks(dataset.test, dataset.test_units, across_folds=False)
        splits = Splits(dataset.train, validation, test)
        for rows in filter(None, splits):
            rows.x.flags.writeable = False
        return dataset, splits

    def load(self, cut: Cut) -> tuple[data.Dataset, Splits]:
        loaded = self._held.get(cut) or self._prepare(cut)
        with self._lock:
            if cut not in self._held:
                self._held[cut] = loaded
                self._held_bytes += _bytes(loaded[1])
            self._held.move_to_end(cut)
            while len(self._held) > 1 and self._held_bytes > HELD_SHARE * memory.total_bytes():
                _, (_, oldest) = self._held.popitem(last=False)
                self._held_bytes -= _bytes(oldest)
            return self._held[cut]

    def splits(self, cut: Cut) -> Splits:
        return self.load(cut)[1]


def _bytes(splits: Splits) -> int:
    return sum(rows.x.nbytes for rows in splits if rows)
