"""scikit-learn's linear model and gradient boosting, untuned, measured as a run of one epoch is."""

from __future__ import annotations

import hashlib
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from zerodl.backends.engine import is_sparse
from zerodl.backends.layout import divide_up
from zerodl.checks import memory
from zerodl.data.encoding.encoder import Encoder
from zerodl.data.rows import Rows
from zerodl.lab.execution import provenance
from zerodl.lab.execution.datasets import Datasets, Prepared, Splits
from zerodl.lab.execution.job import Finish, Outcome
from zerodl.lab.execution.local import Call, drain
from zerodl.specs.config import ClassWeight
from zerodl.specs.metrics import BY_EPOCH, CLASSIFICATION, Measure, Split
from zerodl.training.history import History
from zerodl.training.scoring import predicted_sums

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

MOST_ITERATIONS = 1000  # Of logistic regression, whose default of 100 often stops short.
BINS = 255  # Of boosting, for each feature. It also takes at most so many categories.
WIDE, WIDE_BINS = 200, 16  # With more features than that, the usual bins would take most of the time.
FEW_CATEGORIES = 16  # Boosting gets a column with more as codes.
SPARSE_SHARE = 0.1  # With fewer non-zeros than this, logistic regression is faster on a sparse matrix.
MOST_TRAINING_ROWS = 10_000  # That the training metrics are measured on.
CELLS_WORTH_THREADS = 1 << 18  # On fewer, threads only wait for each other.
COPIES = 4  # A fit takes about this many times the memory of its float32 rows.
LEAST_PROBABILITY = 1e-7  # Also that of a class which the training rows lack.


@dataclass(frozen=True)
class Baseline:
    """One of `BASELINES` on one split. Of the network's keys, only `class_weight` carries over, and whether
    `balanced` accuracy is measured."""

    name: str
    data: Prepared
    class_weight: ClassWeight
    balanced: bool
    by_loss: bool  # Whether the loss ranks it.

    @property
    def weighing(self) -> str | dict[int, float] | None:
        """`class_weight`, as scikit-learn takes it."""
        return dict(enumerate(self.class_weight)) if isinstance(self.class_weight, tuple) else self.class_weight

    @cached_property
    def key(self) -> str:
        """In the store."""
        facts, versions = self.data.facts, (provenance.engine_fingerprint(), provenance.version("scikit-learn"))
        own = self.name, self.class_weight, self.balanced, self.by_loss
        resolved = repr((own, facts.data_hash, facts.held_out, versions))
        return hashlib.sha256(resolved.encode()).hexdigest()[:32]


def _after(change: Callable[[np.ndarray], object], model: BaseEstimator) -> BaseEstimator:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    return make_pipeline(FunctionTransformer(change), model)


def _linear(baseline: Baseline, train: Rows, encoder: Encoder) -> BaseEstimator:
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression, Ridge

    if train.task != CLASSIFICATION:
        return Ridge()
    model = LogisticRegression(max_iter=MOST_ITERATIONS, class_weight=baseline.weighing)
    return _after(csr_array, model) if is_sparse(train.x, SPARSE_SHARE) else model


def _coded_columns(train: Rows, encoder: Encoder) -> tuple[np.ndarray, list[np.ndarray]]:
    """The features that stay as they are; and for each column of many categories, its features, commonest first."""
    names, owners = encoder.origins()
    plain, coded = np.ones(encoder.width, bool), []
    for name, categories in encoder.categories.items():
        if categories.width > FEW_CATEGORIES:
            features = np.flatnonzero(owners == names.index(name))
            counts = train.x[:, features[0] : features[-1] + 1].sum(0)
            plain[features] = False
            coded.append(features[np.argsort(-counts, kind="stable")])
    return np.flatnonzero(plain), coded


def _with_codes(plain: np.ndarray, coded: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """The codes come first. A row in none of the categories gets NaN, which boosting takes as one more."""
    codes = []
    for features in coded:
        numbers = np.zeros(x.shape[1], np.float32)
        numbers[features] = np.arange(1, len(features) + 1)
        own = x @ numbers
        codes.append(np.where(own > 0, own - 1, np.nan))
    return np.column_stack([*codes, x[:, plain]])


def _early_stopping(baseline: Baseline, train: Rows) -> bool | str:
    """It holds out a tenth of the rows, among which it wants every class. By default it does so only on large data,
    and on small data grows so sure of itself that ranking it by the loss would be unfair."""
    counts = np.unique_counts(train.labels).counts
    if counts.min() < 2 or len(train) < 10 * len(counts):
        return False
    return True if baseline.by_loss else "auto"


def _boosting(baseline: Baseline, train: Rows, encoder: Encoder) -> BaseEstimator:
    """Trees split on a column of codes at once, where they would have to search each of its one-hot columns."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.multioutput import MultiOutputRegressor

    plain, coded = _coded_columns(train, encoder)
    bins = WIDE_BINS if len(plain) > WIDE else BINS
    coded = [features[:bins] for features in coded]
    shared = {"random_state": 0, "max_bins": bins, "categorical_features": list(range(len(coded))) or None}
    if train.task == CLASSIFICATION:
        stopping = _early_stopping(baseline, train)
        model = HistGradientBoostingClassifier(class_weight=baseline.weighing, early_stopping=stopping, **shared)
    else:
        model = MultiOutputRegressor(HistGradientBoostingRegressor(**shared))
    return _after(partial(_with_codes, plain, coded), model) if coded else model


def _outputs(model: BaseEstimator, rows: Rows, outputs: int) -> np.ndarray:
    if rows.task != CLASSIFICATION:
        return model.predict(rows.x).reshape(len(rows), outputs)
    probabilities = np.zeros((len(rows), outputs))
    probabilities[:, model.classes_] = model.predict_proba(rows.x)
    return np.maximum(probabilities, LEAST_PROBABILITY)


def _history(baseline: Baseline, model: BaseEstimator, splits: Splits) -> History:
    train, began = splits.train, time.perf_counter()
    model.fit(train.x, train.labels)
    history = History({}, epochs=1, steps=0, seconds=time.perf_counter() - began, diverged=False, weights_epoch=1)
    sample = train.every(divide_up(len(train), MOST_TRAINING_ROWS))
    for split, rows in {Split.TRAIN: sample, Split.VALIDATION: splits.validation, Split.TEST: splits.test}.items():
        if rows is None:
            continue
        sums = predicted_sums(rows, _outputs(model, rows, baseline.data.shape.outputs))
        if not baseline.balanced:
            sums.pop(Measure.BALANCED_ACCURACY, None)
        for metric in BY_EPOCH:
            if metric.split is split and metric.measure in sums:
                history[metric.name] = np.array([sums[metric.measure].sum() / len(rows)])
                if split.held_out:
                    history.sums[metric.name] = sums[metric.measure][None].astype(np.float32)
    return history


def _fit(number: int, baseline: Baseline, model: BaseEstimator, splits: Splits, threads: int) -> list[Outcome]:
    try:
        with threadpool_limits(threads, "openmp"):  # This limit holds for the present thread alone.
            return [Outcome(number, _history(baseline, model, splits), 1)]
    except ValueError as error:  # As when a fold's training rows have a single class.
        return [Outcome(number, error=f"{type(error).__name__}: {error}")]


def _at_once_and_threads(wanted: Sequence[Baseline], workers: int) -> tuple[int, int]:
    """Fits side by side use the cores better than one fit's threads do, as far as the memory allows."""
    cells = max(own.data.facts.rows(Split.TRAIN) * math.prod(own.data.shape.row) for own in wanted)
    if cells < CELLS_WORTH_THREADS:
        return 1, 1
    fitting = memory.limit_bytes() // (COPIES * memory.FLOAT_BYTES * cells)
    at_once = max(1, min(workers, len(wanted), fitting))
    return at_once, workers // at_once


def fit_all(wanted: Sequence[Baseline], datasets: Datasets, workers: int, finish: Finish) -> None:
    """Each outcome has its baseline's place in `wanted` as its number."""
    import scipy.linalg  # noqa: F401 - loads its BLAS, which only then can be limited

    at_once, threads = _at_once_and_threads(wanted, workers)

    def calls() -> Iterator[Call]:
        for number, baseline in enumerate(wanted):
            dataset, splits = datasets.load(baseline.data.cut)
            model = {"linear": _linear, "boosting": _boosting}[baseline.name](baseline, splits.train, dataset.encoder)
            yield joblib.delayed(_fit)(number, baseline, model, splits, threads)

    with warnings.catch_warnings(action="ignore"), threadpool_limits(threads, "blas"):
        drain(calls(), finish, n_jobs=at_once, pre_dispatch=at_once, backend="threading")
