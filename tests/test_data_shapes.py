"""Data keeps its shape, from the file to the saved model."""

import random

import numpy as np
import pandas as pd
import pytest

import zerodl
from zerodl import InputError, data
from zerodl.data import sequences

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 2
FAST = {"optimizer": "adam", "lr": 0.01, "mode": "minibatch", "batch_size": 10, "seeds": 1, "folds": 1, "workers": 1}


def pixels(*axes):
    return RNG.integers(256, size=(60, *axes)).astype(np.uint8)


def noise(*axes):
    return RNG.normal(size=(60, *axes))


@pytest.mark.parametrize(
    ("x", "shape"),
    [
        (pixels(7, 9), (7, 9, 1)),
        (pixels(6, 40), (6, 40, 1)),
        (pixels(7, 9, 3), (7, 9, 3)),
        (pixels(3, 7, 9), (7, 9, 3)),
        (pixels(1, 8, 8), (8, 8, 1)),
        (pixels(36), (6, 6, 1)),
        (pixels(40), (40, 1)),
        (noise(36), (36, 1)),
        (noise(8, 8), (8, 8, 1)),
        (noise(6, 8, 8), (8, 8, 6)),
        (noise(8, 8, 6), (8, 8, 6)),
        (noise(30, 3), (30, 3)),
        (noise(3, 30), (30, 3)),
        (noise(50, 9), (50, 9)),
        (noise(12, 1, 10), (12, 10)),
        (noise(12, 10) * np.logspace(0, 4, 10), (12, 10)),
        (noise(2, 3, 4, 5), (120,)),
    ],
    ids=lambda value: str(getattr(value, "shape", value)),
)
def test_the_shape_of_arrays(x, shape):
    assert data.load((x, LABELS)).encoder.shape == shape


def test_files_keep_their_shape(tmp_path, mnist):
    assert data.load(mnist, train_rows=100).encoder.shape == (28, 28, 1)
    x = pixels(5, 6, 3)
    np.savez(tmp_path / "a.npz", x_train=x, y_train=LABELS)
    assert "read as images of 5 x 6 with 3 channels" in data.load(tmp_path / "a.npz").summary
    table = pd.DataFrame(pixels(49)).add_prefix("pixel").assign(label=LABELS)
    table.to_csv(tmp_path / "a.csv", index=False)
    assert data.load(tmp_path / "a.csv").encoder.shape == (7, 7, 1)


@pytest.mark.parametrize("x", [pixels(5, 6, 3), noise(6, 6, 2) * [1, 1000], noise(30, 2)], ids=["rgb", "units", "1-D"])
def test_channels_first_gives_the_rows_of_channels_last(x):
    last, first = (data.load((own, LABELS)).train.x for own in (x, np.moveaxis(x, -1, 1)))
    np.testing.assert_allclose(first, last, rtol=1e-6)


def test_an_images_pixels_share_their_channels_scale():
    """Normalized as PyTorch's tutorials do it. Column by column, a pixel that is rarely lit would be blown up."""
    x = (pixels(8, 8) * (RNG.random((60, 8, 8)) < np.linspace(0.03, 0.9, 8)) / 255 - 0.13) / 0.31
    encoded = data.load((x, LABELS)).train.x
    assert np.ptp(encoded.min(0)) < 0.2 and 0.7 < encoded.std() < 1.5


def bars(count):
    """A bar that lies, or stands, anywhere in the green channel. Channels come first."""
    x, labels = RNG.integers(60, size=(count, 3, 8, 9)).astype(np.uint8), np.arange(count) % 2
    for image, label, (top, left) in zip(x, labels, RNG.integers(5, size=(count, 2)), strict=True):
        image[1, top : top + (4 if label else 1), left : left + (1 if label else 4)] = 255
    return x, np.array(["lying", "standing"])[labels]


def test_a_saved_cnn_predicts_images_as_they_came(tmp_path, no_figures):
    zerodl.sweep(data=bars(300), net="cnn", hidden=(), batch_norm=True, dropout=0.1, out=tmp_path, name="a", **FAST)
    model, (x, labels) = zerodl.load(tmp_path / "a").model, bars(100)
    assert (model.predict(x) == labels).mean() > 0.97
    np.testing.assert_array_equal(model.predict_proba(x.reshape(100, -1)), model.predict_proba(x))
    with pytest.raises(InputError, match=r"shape \(8, 9, 3\), but those of the training data had \(3, 8, 9\)"):
        model.predict(np.moveaxis(x, 1, -1))


def test_a_net_that_does_not_fit_is_refused_before_anything_is_written(cli, tmp_path):
    assert "the net lenet5: pooling of size 2 does not fit on images of 1 x 1" in cli("run", "net=mlp,lenet5", status=2)
    pd.DataFrame(noise(5)).add_prefix("x").assign(label=LABELS).to_csv("table.csv", index=False)
    assert "is given 5 plain columns" in cli("run", "data=table.csv", "net=cnn", status=2)
    assert "pool=least must be max, mean or none" in cli("run", "net=cnn", "net.pool=least", status=2)
    assert not list(tmp_path.glob("results/*/"))


def test_cnns_settings_sweep(cli, no_figures):
    keys = "net.channels=4,[3,5]", "net.pool=mean,none", "hidden=[]", "activation=tanh", "train_rows=50", "epochs=1"
    cli("run", "net=cnn", *keys, "seeds=1", "workers=1", "save_model=all", "name=a")
    runs = pd.read_csv("results/a/runs.csv")
    assert len(runs) == 4 and set(runs.status) == {"ok"} and runs.val_loss.nunique() == 4


def test_mnist1d_is_its_authors_and_leaves_the_global_generators_alone(tmp_path, monkeypatch):
    from mnist1d.data import make_dataset

    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    truth = make_dataset()
    random.seed(1), np.random.seed(1)  # noqa: NPY002
    made = data.load("mnist1d", validation=0)
    assert (random.random(), np.random.random()) == (0.13436424411240122, 0.417022004702574)  # noqa: NPY002
    assert made.encoder.shape == (40, 1) and len(made.train) == 4000
    np.testing.assert_array_equal(made.train.x, truth["x"].astype(np.float32))
    np.testing.assert_array_equal(made.test.labels, truth["y_test"])
    monkeypatch.setattr(sequences, "_generated", None)  # It is in the cache now.
    assert data.load("mnist1d", validation=0).fingerprint == made.fingerprint
