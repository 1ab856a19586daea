"""onnxruntime, reading what `zerodl export` wrote, against our own predictions."""

import json

import numpy as np
import own_pieces
import pandas as pd
import pytest
from scipy import special
from tables import write

import zerodl
from zerodl import data, nets
from zerodl.networks.saved import SavedModel

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
PLAIN = {"compile": False, "workers": 1, "mode": "minibatch", "batch_size": 32, "optimizer": "adam", "lr": 0.02}


def run(path, columns):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    given = {
        own.name: np.asarray(columns[own.name], TYPES[own.type]).reshape(-1, *own.shape[1:])
        for own in session.get_inputs()
    }
    return dict(zip([own.name for own in session.get_outputs()], session.run(None, given), strict=True))


def awkward(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(3)),
            "net income": np.exp(3 * rng.normal(size=rows)).round(3),
            "reading": 1e9 + rng.normal(size=rows).round(3),
            "fixed": 7.0,
            "colour": rng.choice(["Red", "green", "青", None], rows),
            "when": pd.Timestamp("1968-01-01") + pd.to_timedelta(rng.integers(0, 60 * 365 * 24, rows), "h"),
        }
    )
    frame.loc[:3, "when"] = pd.NaT
    signal = frame["size"].fillna(1) + (frame.colour == "Red") + (frame.when.dt.month > 6) + frame.reading - 1e9
    return frame, signal


def as_inputs(frame):
    seconds = (frame.when - pd.Timestamp("1970-01-01")).dt.total_seconds()
    return frame.assign(colour=frame.colour.fillna(""), when=seconds)


def new_rows():
    frame, _ = awkward(400, 1)
    frame.loc[10:13, "colour"] = ["purple", "RED", "NA", "Green"]
    frame.loc[14:15, "size"] = [500, -1e6]
    return frame


@pytest.mark.filterwarnings("ignore:.*(never seen|far outside)")
def test_an_average_of_folds_with_every_kind_of_column(cli, tmp_path, no_figures):
    frame, signal = awkward(150, 0)
    path = write(tmp_path, frame.assign(kind=pd.cut(signal, [-99, 0, 1.5, 99], labels=["low", "mid", "高"])))
    cli("fit", path, "label=kind", "epochs=8", "compile=false", "workers=1", "baselines=false")
    printed = cli("export", "results/rows", "model.onnx")
    assert "Reading dates from text cannot be exported: give when as seconds" in printed
    assert "float64 [n, 1]: reading, when" in printed
    assert "exists already" in cli("export", "results/rows", "model.onnx", status=2)

    model, new = zerodl.load_model("results/rows/model.npz"), new_rows()
    assert len(model.members) == 5 and model.calibration
    found, expected = run("model.onnx", as_inputs(new)), model.predict_proba(new)
    assert expected.std(0).min() > 0.1
    np.testing.assert_allclose(found["probabilities"], expected, atol=2e-5)
    assert found["prediction"].tolist() == model.predict(new).tolist()
    (classes,) = onnx.load("model.onnx").metadata_props
    assert json.loads(classes.value) == model.classes


@pytest.mark.filterwarnings("ignore:.*(never seen|far outside)")
@pytest.mark.parametrize("label", ["y", ("y", "z")])
def test_targets_come_in_their_own_units(tmp_path, label):
    frame, signal = awkward(150, 0)
    frame = frame.assign(y=1e6 + signal, z=-signal).drop(columns=[] if "z" in label else "z")
    model = zerodl.sweep(data=frame, label=label, seeds=2, save_model="average", **PLAIN).model
    zerodl.export_onnx(model, path := tmp_path / "model.onnx")
    found = run(path, as_inputs(new_rows()))
    assert list(found) == ["prediction"]
    np.testing.assert_allclose(found["prediction"], model.predict(new_rows()), rtol=0, atol=1e-4)


def untrained(x, layers):
    """With every weight and running statistic drawn at random."""
    rng, dataset = np.random.default_rng(0), data.load((x, 10 * (np.arange(len(x)) % 3)))
    architecture = zerodl.Architecture.of(dataset.encoder.shape, [layers, nets.Affine(3)])
    drawn = zerodl.Network(architecture).weights
    weights = {name: own + rng.uniform(0.1, 0.3, own.shape) * (len(own) == 1) for name, own in drawn.items()}
    return SavedModel.of(architecture, weights, dataset)


class Padded(nets.Layer):
    def forward(self, x):
        return np.hstack([np.ones_like(x[:, :2]), x * (x > 0), np.where(x != 0, x.max(axis=1)[:, None], 1)])


NETWORKS = {
    "images": ((9, 8), nets.cnn(72, 5, channels=(3, 4), kernel=3, batch_norm=True, dropout=0.2)),
    "channels first": ((3, 11, 9), nets.cnn(297, 5, channels=4, kernel=2, stride=2, pool="mean", activation="gelu")),
    "sequences": ((30,), [nets.Conv(4, 5, stride=2, padding=1), "selu", nets.MaxPool(), nets.Flatten()]),
    "residual": ((6,), nets.residual(6, 5, hidden=(8, 8, 8), layer_norm=True, activation="mish")),
    "own layers": ((6,), [own_pieces.branching(6, 5), own_pieces.Mixed(), own_pieces.Standardize(), Padded()]),
    "own activation": ((6,), [nets.Affine(5), nets.Activate(lambda x: special.erf(x) + np.arctan(x) ** 2)]),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_any_network(tmp_path, name):
    shape, layers = NETWORKS[name]
    x = np.random.default_rng(0).normal(size=(40, *shape)).astype(np.float32)
    model = untrained(x, layers)
    path = tmp_path / "model.onnx"
    assert zerodl.export_onnx(model, path) == []
    assert model.predict_proba(x).std(0).max() > 0.01
    for rows in (x, x[:1]):
        found = run(path, {"x": rows})
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), atol=1e-5)
        assert found["prediction"].tolist() == model.predict(rows).tolist()


def test_a_function_that_onnx_lacks_is_named(tmp_path):
    model = untrained(np.random.default_rng(0).normal(size=(40, 2)), nets.Activate(lambda x: special.j0(x)))
    with pytest.raises(zerodl.InputError, match="the function j0"):
        zerodl.export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_units_and_a_column_named_as_an_output_are_pointed_out(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 2)).round(2)
    frame = pd.DataFrame({"mass": [f"{own} kg" for own in x[:, 0]], "prediction": x[:, 1], "label": x.sum(1) > 0})
    model = zerodl.sweep(data=frame, seeds=1, **PLAIN).model
    units, renamed = zerodl.export_onnx(model, path := tmp_path / "model.onnx")
    assert "give mass in kg as plain numbers" in units and "'prediction (input)'" in renamed
    found = run(path, {"mass": x[:, 0], "prediction (input)": x[:, 1]})
    assert found["prediction"].dtype == bool and (found["prediction"] == model.predict(frame)).all()
