"""`zerodl fit` as scikit-learn's estimators. See docs/fit.md."""

from __future__ import annotations

import warnings
from dataclasses import make_dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from zerodl.checks.dynamic import Setting, Tabular
from zerodl.checks.errors import InputError
from zerodl.data import names
from zerodl.data.new_rows import read_new
from zerodl.data.readers.objects import is_frame
from zerodl.data.tables.cells import NO_NUMBER
from zerodl.lab import api
from zerodl.lab.config.options import ALL_KEYS
from zerodl.lab.execution.executor import Listener
from zerodl.lab.reporting import notes
from zerodl.specs.metrics import CLASSIFICATION, REGRESSION

SET_BY_FIT = ("data", "test_data", "label", "task", "encoding", "dry_run")
PARAMETERS = [*(name for name in ALL_KEYS if name not in SET_BY_FIT), "settings", "config_dir", "random_state"]
SEEDS_APART = 2520  # Any number of folds up to 10 divides it, so each random_state starts a shuffle of its own.

# scikit-learn finds an estimator's parameters in the signature of its constructor, which this writes from the keys.
_Parameters: Any = make_dataclass(
    "_Parameters", [(name, Any, None) for name in PARAMETERS], kw_only=True, repr=False, eq=False
)


class _Estimator(_Parameters, BaseEstimator):
    TASK: ClassVar[str]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _keys(self) -> dict[str, Setting]:
        keys = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        keys |= keys.pop("settings", {})
        if "random_state" in keys:
            if "seed" in keys:
                raise InputError("random_state takes the place of seed; set only one of them")
            state = keys.pop("random_state")
            number = state if isinstance(state, int | np.integer) else check_random_state(state).randint(1 << 16)
            keys["seed"] = SEEDS_APART * int(number)
        return {"experiment": "fit", "baselines": False, "task": self.TASK} | keys

    def _features(self, x: Tabular, reset: bool) -> Tabular:
        """A DataFrame stays one, for its columns' names and types."""
        if not is_frame(x) and hasattr(x, "to_pandas"):
            x = x.to_pandas()
        if not is_frame(x):
            x = check_array(x, accept_sparse="csr", dtype=None, ensure_all_finite="allow-nan", allow_nd=True)
        validate_data(self, x, reset=reset, skip_check_array=True)
        if is_frame(x) and not hasattr(self, "feature_names_in_"):
            return x.set_axis(range(x.shape[1]), axis=1)
        return x

    def _train(self, x: Tabular, y: np.ndarray, keys: dict[str, Setting]) -> None:
        check_consistent_length(x, y)
        config_dir = keys.pop("config_dir", None)
        grid = api.grid_for(keys | {"data": (x, y)}, config_dir)
        result = api.carry_out(grid, Listener(), writes="out" in keys, with_score="out" in keys)
        results = result.judgement.results
        if results.facts.model is None:
            raise InputError(f"no run ended soundly: {' '.join(notes.problems(results))}")
        for text in dict.fromkeys(text for data in results.data_sets for text in data.warnings):
            warnings.warn(text, stacklevel=3)
        self.model_, self.answer_, self.summary_ = result.model, result.answer, result.summary
        self._in_float64 = self.model_.in_float64()

    def _outputs(self, x: Tabular) -> np.ndarray:
        check_is_fitted(self)
        sheet = read_new(self.model_.encoders, self._features(x, reset=False)).sheet
        model = self.model_ if self.model_.compiles(len(sheet)) else self._in_float64
        return model.outputs(sheet)


def _require_rows(y: Tabular) -> None:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")


def _stay_as_they_are(classes: np.ndarray) -> bool:
    """Reading would take "NA" for a gap, and "Yes" and "yes" for one class. Such classes are trained on by number."""
    spelled = [str(own) for own in classes.tolist()]
    is_plain = all(type(own) in (str, int, bool) for own in classes.tolist())
    return is_plain and len(set(map(names.key, spelled)) - set(map(names.key, NO_NUMBER))) == len(classes)


class Classifier(ClassifierMixin, _Estimator):
    """The networks of `zerodl fit`, for classes. X may be a DataFrame with text, dates and gaps.

    The parameters are the keys of `zerodl.sweep`, and one that is None is left to the recipe. `settings` has those
    of pieces, as in {"net.waves": 8}. After `fit`, `model_` is the saved model, and `answer_` the sweep's answer.
    """

    TASK = CLASSIFICATION

    def fit(self, X: Tabular, y: Tabular) -> Self:
        x = self._features(X, reset=True)
        _require_rows(y)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class; training needs at least two")
        keys, labels = self._keys(), self.classes_
        if isinstance(self.class_weight, dict):
            keys["class_weight"] = tuple(compute_class_weight(self.class_weight, classes=self.classes_, y=y))
        if isinstance(keys.get("class_weight"), tuple) or not _stay_as_they_are(labels):
            labels = np.arange(len(labels))  # Numbers keep their order, and so their weights.
        self._train(x, labels[codes], keys)
        self._places = names.positions(list(map(str, labels)), self.model_.classes)
        return self

    def predict_proba(self, X: Tabular) -> np.ndarray:
        """Each row's probability for each of `classes_`."""
        return self._outputs(X)[:, self._places]

    def predict(self, X: Tabular) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class Regressor(RegressorMixin, _Estimator):
    """As `Classifier`, for one target or several."""

    TASK = REGRESSION

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Tabular, y: Tabular) -> Self:
        x = self._features(X, reset=True)
        _require_rows(y)
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y", ensure_min_samples=2)
        self._train(x, y, self._keys())
        self._target_shape = y.shape[1:]
        return self

    def predict(self, X: Tabular) -> np.ndarray:
        return self._outputs(X).reshape(-1, *self._target_shape)
