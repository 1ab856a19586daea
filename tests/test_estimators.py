import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import zerodl

SMALL = {"epochs": 12, "hidden": 16, "folds": 2, "workers": 1}


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.uniform(20, 80, rows), "town": rng.choice(["Oslo", "Lima", "Pune"], rows)})
    worth = frame.age / 20 + 2 * (frame.town == "Lima")
    frame.loc[::17, "age"] = np.nan
    frame.loc[::19, "town"] = None
    return frame, worth


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_scikit_learns_own_checks(kind):
    check_estimator(getattr(zerodl, kind)(**SMALL))


def test_the_recipe_is_that_of_the_command():
    frame, worth = people(80)
    swept = zerodl.sweep(experiment="fit", data=(frame, worth), baselines=False, workers=1)
    predicted = zerodl.Regressor().fit(frame, worth).predict(frame[1:])
    np.testing.assert_allclose(predicted, swept.model.predict(frame[1:]), rtol=1e-5)


@pytest.mark.parametrize(
    "classes", [("rich", "poor"), ("NA", "na"), ("Yes", "yes"), (10, 9), (True, False), (2.0, -1.0)]
)
def test_classes_come_back_as_they_were_given(classes):
    (frame, worth), (new, truth) = people(300), people(100, 1)
    model = pickle.loads(pickle.dumps(zerodl.Classifier(**SMALL).fit(frame, np.where(worth > 3.2, *classes))))
    assert model.classes_.tolist() == sorted(classes) and model.feature_names_in_.tolist() == ["age", "town"]
    assert model.score(new, np.where(truth > 3.2, *classes)) > 0.85
    assert model.predict_proba(new)[truth > 4.5, model.classes_.tolist().index(classes[0])].mean() > 0.8


def test_in_scikit_learns_tools():
    frame, worth = people(600)
    assert cross_val_score(zerodl.Regressor(**SMALL), frame, worth, cv=2).min() > 0.7
    pipeline = make_pipeline(StandardScaler(), zerodl.Classifier(**SMALL))
    search = GridSearchCV(pipeline, {"classifier__label_noise": [1, 0]}, cv=2, scoring="neg_log_loss")
    search.fit(frame[["age"]], frame.age + np.random.default_rng(1).normal(0, 5, 600) > 50)
    assert search.best_params_ == {"classifier__label_noise": 0} and search.best_score_ > -0.4


def test_parameters_are_the_sweeps_keys():
    frame, worth = people(60)
    model = zerodl.Regressor(**SMALL | {"hidden": (5, 3)}, ignore=["town"], settings={"net.waves": 0}, baselines=True)
    fitted = clone(model).fit(frame, worth)
    assert fitted.model_.network.weights["scaled_affine1.w"].shape == (2, 5)  # The age, and its flag for gaps.
    assert "boosting" in fitted.answer_
    first, again, other = (clone(model).set_params(random_state=n, baselines=None).fit(frame, worth) for n in (1, 1, 2))
    assert (first.predict(frame) == again.predict(frame)).all() and (first.predict(frame) != other.predict(frame)).all()
    with pytest.raises(ValueError, match="epochs=0"):
        zerodl.Regressor(epochs=0).fit(frame, worth)
