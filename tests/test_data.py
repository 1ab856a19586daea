"""Every format and its awkward forms, on small files made here, and real files where they are to be had."""

import bz2
import gzip
import hashlib
import http.server
import io
import lzma
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from zerodl import InputError, data
from zerodl.data import named
from zerodl.networks.saved import load_model

RNG = np.random.default_rng(0)
KINDS = np.repeat(["café", "pear, ripe", "plum"], 20)  # Sorted by class, as real files often are.
FRUIT = pd.DataFrame(
    {
        "weight": (1500 + 200 * np.arange(60) // 20 + RNG.normal(0, 50, 60)).round(1),
        "size": (np.arange(60) // 20 + RNG.normal(0, 0.2, 60)).round(2),
        "skin": RNG.choice(["dull", "shiny"], 60),
        "label": KINDS,
    }
)
FRUIT.loc[[3, 30], "size"] = np.nan
CLEAN = FRUIT.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def file(tmp_path):
    def write(content, name="rows é.dat"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def csv(frame=FRUIT, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def lines(change):
    return "\n".join(change(CLEAN.splitlines())) + "\n"


FORMS = {
    "clean": CLEAN,
    "tabs": csv(sep="\t"),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "grouped thousands": csv(FRUIT.assign(weight=FRUIT.weight.map("{:,.1f}".format))),
    "everything quoted": csv(quoting=1),
    "question marks": csv(na_rep="?"),
    "NA": csv(na_rep="NA"),
    "padded cells": csv(sep=";").replace(";", " ; "),
    "BOM and CRLF": "\ufeff" + csv(lineterminator="\r\n"),
    "CR": csv(lineterminator="\r"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "title": "Fruit of 2024\n\n" + CLEAN,
    "padded title": "Fruit of 2024,,,\n,,,\n" + CLEAN,
    "empty rows": lines(lambda rows: [*rows[:9], "", ",,,", "  ", *rows[9:], ",,,", ""]),
    "trailing commas": lines(lambda rows: [f"{row}," for row in rows]),
    "index column": csv(index=True),
    "identifier": csv(FRUIT.assign(FruitId=RNG.permutation(60) * 7)),
    "free text": csv(FRUIT.assign(note=[f"seen\non day {n}" for n in range(60)])),
    "label in the middle": csv(FRUIT[["weight", "label", "size", "skin"]].rename(columns={"label": "Class"})),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "parquet": FRUIT.to_parquet(),
    "parquet with categories": FRUIT.astype({"skin": "category", "label": "category"}).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_reads_the_same(file, form):
    sheet = data.read(file(FORMS[form])).train
    np.testing.assert_array_equal(sheet.numbers, FRUIT[["weight", "size"]])
    assert [sheet.labels.names[code] for code in sheet.labels.codes] == list(KINDS)
    assert data.load(file(FORMS[form])).fingerprint == data.load(file(CLEAN, "clean.csv")).fingerprint


def test_a_file_without_a_header_keeps_its_first_row(file):
    plain = FRUIT.drop(columns="skin")
    assert data.load(file(csv(plain, header=False))).fingerprint == data.load(file(csv(plain), "b")).fingerprint
    numbered = pd.DataFrame(RNG.normal(size=(30, 3))).assign(c=np.arange(30) % 2).set_axis(range(4), axis=1)
    assert len(data.read(file(csv(numbered))).train.numbers) == 30


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8", "Nuë Täsä-Diçtäsö"),
        ("utf-8", "ok 👨‍💻 ✅"),
        ("cp1252", "São João"),
        ("cp1252", "don’t"),
        ("cp1251", "яблоко"),
    ],
)
def test_names_survive_their_encoding(file, encoding, name):
    found = data.load(file(CLEAN.replace("café", name).encode(encoding)))
    assert name in found.classes and (encoding in found.summary) == (encoding != "utf-8")


def test_spellings_of_one_name_are_one_value(file):
    odd = (
        CLEAN.replace("dull", "Dull", 1)
        .replace("shiny", "ｓｈｉｎｙ", 1)
        .replace("café", "cafe\u0301", 1)
        .replace("plum", "plum.", 1)
    )
    assert data.load(file(odd)).classes == data.load(file(CLEAN)).classes
    assert "plum. = plum" in data.load(file(odd)).summary
    assert data.load(file(odd)).fingerprint == data.load(file(CLEAN)).fingerprint
    assert data.load(file("x,label\n1.5,A\n2.5,a\n")).classes == ["A", "a"]


def test_a_table_of_words_alone(file):
    rows = "".join(f"{['low', 'high'][n % 2]},{'abc'[n % 3]},{['bad', 'good'][n % 2]}\n" for n in range(30))
    assert data.load(file(rows), label=-1).summary.startswith("rows é.dat: 30 rows, 5 features")
    assert data.load(file("price,doors,rating\n" + rows), label=-1).summary.startswith(
        "rows é.dat: 30 rows, 5 features"
    )


def test_japanese_windows_text(file):
    frame = FRUIT.assign(label=np.repeat(["りんご", "みかん", "ぶどう"], 20)).rename(
        columns={"label": "種類", "weight": "重さ"}
    )
    assert data.load(file(csv(frame).encode("cp932")), label="種類").classes == ["ぶどう", "みかん", "りんご"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b,label\n", "no rows"),
        (gzip.compress(CLEAN.encode())[:-20], "cut off"),
        ("<!DOCTYPE html><html>Not found</html>", "HTML page"),
        (bytes(range(256)) * 4, "not text"),
        (FRUIT.to_parquet()[:-30], "cut off"),
        (lines(lambda rows: [*rows[:7], "", "1,2", *rows[7:]]), "line 9, has 2 cells where the table has 4"),
        (lines(lambda rows: [*rows[:7], "1,2,dull,plum,5", *rows[7:]]), "line 8, has 5 cells"),
        (CLEAN + "1500.2,0.", "line 62, has 2 cells"),
        (CLEAN + '1,2,dull,"plum\n3,4,dull,plum\n', "line 62, has a quote that is never closed"),
        ("Title\n" + CLEAN + "inf,1,dull,plum\n", "line 63: column weight has an infinite value"),
        (CLEAN + "1e300,1,dull,plum\n", "line 62: column weight has an infinite value"),
        (CLEAN + "15oo,1,dull,plum\n", "line 62: '15oo' in column weight is no number"),
        (
            "a,label\n" + '"1,234",x\n"2,500",y\n' * 5,
            "line 2: '1,234' in column a may group thousands or mark decimals",
        ),
        (csv(FRUIT.assign(label="plum")), "single class"),
        (csv(FRUIT.rename(columns={"label": "fruit"})), "Candidates: skin, fruit"),
        (
            csv(FRUIT[["weight", "size"]].assign(harvest=2020 + np.arange(60) % 3)),
            "which column to predict; set label=NAME. Numbers to estimate: weight, size, harvest",
        ),
        (csv(FRUIT[["weight", "skin", "size"]]), "Candidates: skin. Numbers to estimate: weight, size"),
        ("1 1:1\n2 1:2\n1 2:\n", "line 3, is cut off or not valid LIBSVM"),
        ("1 1:1\n" * 1500 + "2 1:inf\n", "line 1501"),
        ("1 1:1\n2 2000000000:1\n" * 200, "the limit is a third of this machine's memory"),
        ("1 1:1\n2 99999999999:1\n", "line 2"),
        ("3\n1\n0.5\n2\n0.25\n1\n", "line 1 promises 3 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_a_bad_file_is_named_with_its_cause(file, content, words):
    with pytest.raises(InputError) as error:
        data.load(path := file(content))
    assert words in str(error.value) and path.name in str(error.value)


def test_label_and_ignore_by_name_or_position(file):
    for options in ({"label": "SKIN", "ignore": ["Label", "size"]}, {"label": 2, "ignore": [3, 1]}):
        found = data.load(file(CLEAN), **options)
        assert found.classes == ["dull", "shiny"] and found.train.x.shape[1] == 1
    with pytest.raises(InputError, match="which has weight, size, skin, label"):
        data.load(file(CLEAN), label="kind")


def test_splits_are_stratified_and_fitted_on_the_training_rows_alone(file):
    found = data.load(file(CLEAN), validation=0.25)
    assert [np.bincount(rows.labels).tolist() for rows in (found.train, found.validation, found.test)] == [
        [12] * 3,
        [4] * 3,
        [4] * 3,
    ]
    assert (np.diff(found.train.labels) < 0).any()
    np.testing.assert_allclose([found.train.x[:, 0].mean(), found.train.x[:, 0].std() - 1], 0, atol=1e-5)
    weights = np.concatenate([rows.x[:, 0] for rows in (found.train, found.validation, found.test)])
    np.testing.assert_allclose(
        np.sort(weights * found.encoder.scaling.scale[0] + found.encoder.scaling.center[0]),
        np.sort(FRUIT.weight),
        rtol=1e-6,
    )
    assert "60 rows, 5 features, label label, 3 classes" in found.summary and "imputed size" in found.summary


def test_a_tiny_file_keeps_every_class_for_training(file):
    assert sorted(data.load(file("x,label\n1.5,a\n2.5,b\n3.5,b\n4.5,c\n")).train.labels) == [0, 1, 2]
    assert data.load(file("x,label\n1.5,a\n2.5,b\n")).test is None


def test_a_counting_column_stays_if_it_is_the_only_feature(file):
    assert data.load(file("x,label\n" + "".join(f"{n},{n // 20}\n" for n in range(40)))).train.x.shape[1] == 1


def test_rows_without_a_label_are_counted(file):
    assert "left out 1 row " in data.load(file(CLEAN + "1,2,dull,\n")).summary


def test_a_test_file_is_encoded_as_the_training_file_is(file):
    train, plums = file(CLEAN), FRUIT[40:]
    whole = data.load(train, file(csv(FRUIT[::-1]), "reversed")).test
    for form in (
        csv(plums[["label", "skin", "size", "weight"]].rename(columns=str.upper)),
        csv(plums, header=False),
        plums.to_parquet(),
    ):
        found = data.load(train, file(form, "test")).test
        np.testing.assert_array_equal(found.x, whole.x[::-1][40:])
        assert set(found.labels) == {2}
    with pytest.raises(InputError, match="training data lacks: kiwi"):
        data.load(train, file(csv(plums.assign(label="kiwi")), "test"))
    with pytest.raises(InputError, match="'size' is not one of the columns"):
        data.load(train, file(csv(plums.drop(columns="size")), "test"))


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm(file, first):
    train = file(f"# made here\n+1 {first}:1 {first + 2}:3 # remark\n-1 {first + 1}:2 \n5\n")
    for test, row in ((f"1 {first + 1}:7\n", [0, 7, 0]), (f"1.0 {first + 1}:7 9:1\n", [0, 7, 0])):
        source = data.read(train, file(test, "test"))
        assert source.train.numbers.tolist() == [[1, 0, 3], [0, 2, 0], [0, 0, 0]] and source.test.numbers.tolist() == [
            row
        ]
        found = data.prepare(source)
        assert found.classes == ["-1", "1", "5"] and found.test.labels.tolist() == [1]
    assert "left out 1 features of test" in found.summary


IMAGES = (RNG.integers(256, size=(30, 8, 8)) * (RNG.random((30, 8, 8)) < 0.3)).astype(np.uint8)
IMAGES[:, 0, 0] = 255 * (np.arange(30) % 2)
DIGITS = (np.arange(30) % 3).astype(np.uint8)


def idx_files():
    def idx(array):
        return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()

    return {
        f"{part}-{kind}-idx{array.ndim}-ubyte": idx(array)
        for part in ("train", "t10k")
        for kind, array in (("images", IMAGES), ("labels", DIGITS))
    }


def test_pixels_read_the_same_from_every_format(file, tmp_path):
    flat, sources = IMAGES.reshape(30, -1), []
    for folder, spell in (("dashes", lambda name: name + ".gz"), ("dots", lambda name: name.replace("-idx", ".idx"))):
        (tmp_path / folder).mkdir()
        for name, content in idx_files().items():
            file(gzip.compress(content) if folder == "dashes" else content, f"{folder}/{spell(name)}")
        sources.append(tmp_path / folder)
    np.savez(archive := io.BytesIO(), x_train=IMAGES, y_train=DIGITS[:, None], x_test=IMAGES, y_test=np.eye(3)[DIGITS])
    sources.append(file(archive.getvalue(), "npz"))
    texts = {
        "csv": "".join(",".join(map(str, [label, *row])) + "\n" for label, row in zip(DIGITS, flat, strict=True)),
        "libsvm": "".join(
            f"{label} " + " ".join(f"{at + 1}:{v / 255}" for at, v in enumerate(row) if v) + "\n"
            for label, row in zip(DIGITS, flat, strict=True)
        ),
        "article": "30\n"
        + "".join(f"{v}\n" for label, row in zip(DIGITS, flat / 255, strict=True) for v in (label + 1, *row)),
    }
    sources += [file(text, name) for name, text in texts.items()]
    for path in sources:
        source = data.read(path)
        sheet = source.test or source.train
        x = data.prepare(source).encoder.encode(sheet, np.arange(30))
        np.testing.assert_allclose(x, flat / 255, rtol=1e-6, err_msg=str(path))
        np.testing.assert_array_equal(source.labels_of(sheet), DIGITS)
    file(idx_files()["t10k-images-idx3-ubyte"][:-1], "dots/t10k-images.idx3-ubyte")
    with pytest.raises(InputError, match=r"t10k-images\.idx3-ubyte is cut off"):
        data.load(tmp_path / "dots")


def test_named_data_is_downloaded_checked_and_cached(tmp_path, monkeypatch):
    for mirror in ("good", "bad"):
        (tmp_path / mirror).mkdir()
        for name, content in idx_files().items():
            (tmp_path / mirror / f"{name}.gz").write_bytes(gzip.compress(content + b"x" * (mirror == "bad")))
    digests = tuple(hashlib.sha256(content).hexdigest() for content in idx_files().values())
    monkeypatch.setenv("ZERODL_DATA", str(tmp_path / "cache"))
    with http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirrors = tuple(f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("gone", "bad", "good"))
        monkeypatch.setitem(named.SETS, "mnist", named.Origin(mirrors[:2], digests))
        with pytest.raises(InputError, match=r"Put train-images-idx3-ubyte\.gz, .* into .*cache"):
            data.load("mnist")
        assert not list((tmp_path / "cache/mnist").iterdir())
        monkeypatch.setitem(named.SETS, "mnist", named.Origin(mirrors, digests))
        downloaded = data.load("mnist")
        server.shutdown()
    assert data.load("mnist").fingerprint == downloaded.fingerprint and len(downloaded.test) == 30
    (tmp_path / "cache/mnist/t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"other"))
    with pytest.raises(InputError, match="wrong checksum"):
        data.load("mnist")


def test_digits_follow_the_article():
    rows = data.digits(9000)
    images = rows.x.reshape(-1, 5, 5)
    assert [len(np.unique(images[rows.labels == label] > 0, axis=0)) for label in range(3)] == pytest.approx(
        [4, 3, 3], abs=1
    )
    assert np.median((rows.x > 0).sum(1)[rows.labels == 0]) == 6 and np.median(rows.x[rows.x > 0]) == pytest.approx(
        0.8, abs=0.005
    )
    assert np.bincount(rows.labels) == pytest.approx([3000] * 3, rel=0.05) and rows.x.max() == 1


def test_a_saved_model_predicts_as_its_run_scored(cli, no_figures):
    Path("fruit.csv").write_text(CLEAN, "utf-8")
    Path("test.csv").write_text(csv(FRUIT[::2]), "utf-8")
    printed = cli(
        "run",
        "data=fruit.csv",
        "test_data=test.csv",
        "hidden=4,8",
        "batch_norm=true",
        "mode=minibatch",
        "epochs=200",
        "keep=last",
        "seeds=3",
        "save_model=all",
        "name=a",
    )
    Path("fruit.csv").unlink()
    runs = pd.read_csv("results/a/runs.csv")
    saved = load_model("results/a/model.npz").about
    best = runs.index[(runs.hidden == saved["config"]["hidden"][0]) & (runs.seed == saved["seed"])][0]
    assert runs.hidden[best] == runs.groupby("hidden").val_loss.mean().idxmin()
    assert (
        f"one run of hidden={runs.hidden[best]}," in printed and f"seed {runs.seed[best]}, after epoch 200." in printed
    )
    every = [
        (next(Path("results/a/models").glob(f"hidden-{r.hidden}_*_seed-{r.seed}.npz")), r.Index)
        for r in runs.itertuples()
    ]
    for path, run in [("results/a/model.npz", best), *every]:
        probabilities = load_model(path).predict_file("test.csv")
        assert -np.log(probabilities[range(30), np.arange(30) // 10]).mean() == pytest.approx(
            runs.test_loss[run], rel=1e-4
        )
    Path("new.csv").write_text("skin,size,weight\nfurry,2.1,1950\n,?,1600\n")
    cli("predict", "results/a", "new.csv", "-o", "out.csv")
    found = pd.read_csv("out.csv")
    assert (
        list(found) == ["prediction", "p(café)", "p(pear, ripe)", "p(plum)"]
        and len(found) == 2
        and found.prediction[0] == "plum"
    )
    assert "exists already" in cli("predict", "results/a", "new.csv", "-o", "new.csv", status=2)


@pytest.mark.parametrize(
    ("name", "baseline", "test_rows"),
    [
        ("heart_scale", 0.833, 54),
        ("iris.csv", 0.96, 30),
        ("winequality-red.csv", 0.593, 320),
        ("penguins.csv", 0.991, 69),
        ("mnist_train_100.csv", 0.78, 20),
    ],
)
def test_real_files_train_to_their_baselines(cli, no_figures, samples, name, baseline, test_rows):
    assert f"{test_rows} test" in cli("run", f"data={samples / name}", "epochs=100", "hidden=32", "name=a")
    noise = (baseline * (1 - baseline) / test_rows) ** 0.5
    assert pd.read_csv("results/a/runs.csv").test_accuracy.median() >= baseline - 2 * noise
