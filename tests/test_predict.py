"""One right answer for each new row, from the command line and from Python."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from tables import noise, write

from zerodl import InputError, Network, data, load_model
from zerodl.checks.text import printable
from zerodl.lab.spreadsheet import as_text
from zerodl.networks.saved import SavedModel

RNG = np.random.default_rng(4)
MEMBER = RNG.random(120) < 0.5
CLUB = noise(120, 1).assign(member=MEMBER, town=RNG.choice(["Oslo", "Rome"], 120), label=np.where(MEMBER, "01", "02"))
OLD = ROOT / "tests/fixtures/models1"


def trained(table, folder=".", **options):
    found = data.load(table, **options)
    network = Network([found.train.x.shape[1], len(found.classes)])
    network.fit(found.train.x, found.train.labels, epochs=30, batch_size=16, lr=0.5, compile=False)
    SavedModel.of(network.architecture, network.weights, found).save(Path(folder) / "model.npz")
    return load_model(Path(folder) / "model.npz")


def predicted(cli, content, *arguments):
    Path("out.csv").unlink(missing_ok=True)
    printed = cli("predict", "model.npz", write(".", content, "new.csv"), "-o", "out.csv", *arguments)
    return pd.read_csv("out.csv", dtype=str, keep_default_na=False), printed


def test_every_record_gets_its_row(cli):
    trained(write(".", CLUB))
    found, printed = predicted(cli, "x0,member,town\n,,\n1,True,Oslo\nNA,NA,NA\n\n1,0,Rome\n0,1,Oslo\n,,\n")
    assert len(found) == 6 and list(found.prediction[[1, 3, 4]]) == ["01", "02", "01"]
    assert printed == "3 rows with every feature missing\n"
    assert list(predicted(cli, ",,\n1,False,Oslo\n1,True,Rome")[0].prediction[1:]) == ["02", "01"]
    assert list(predicted(cli, "1,False,Oslo\n")[0].prediction) == ["02"]
    assert "line 2: 'big' in column x0" in cli(
        "predict", "model.npz", write(".", "x0,member,town\nbig,1,x\n1,0,Rome"), status=2
    )


def test_a_blank_line_in_a_single_column_is_a_record(cli):
    trained(noise(60, 1).assign(label=lambda frame: np.where(frame.x0 > 0, "up", "down")))
    for content in ('x0\n2\n\n""\n-2\n\n', "2\nNA\n\n-2\n", "2\n1\n1\n-2\n"):
        found = predicted(cli, content)[0]
        assert len(found) == 4 and list(found.prediction[[0, 3]]) == ["up", "down"]


def test_columns_are_copied_as_they_are_written(cli):
    trained(CLUB)
    content = 'id,Town,member,x0,note\n007,Oslo,1,1.50,"a, ""b""\nc"\nNA,Rome,0,0,=1+1\n'
    found = predicted(cli, content, "--copy", "id,x0", "--copy", "note")[0]
    assert list(found) == ["id", "x0", "note", "prediction", "p(01)", "p(02)"]
    assert found.iloc[:, :4].to_numpy().tolist() == [["007", "1.50", 'a, "b"\nc', "01"], ["NA", "0", "'=1+1", "02"]]
    assert "--copy 'key' is not one of the columns" in cli("predict", "model.npz", "new.csv", "--copy", "key", status=2)


def test_what_training_never_saw_is_counted(cli):
    trained(CLUB)
    printed = predicted(cli, "x0,member,town\n1,1,Lima\n900,1,Lima\n-900,0,OSLO\n3,0,\n")[1]
    assert printed.splitlines() == [
        "town: 2 rows with a value never seen in training (Lima)",
        "2 rows with a number far outside the training range, in x0 (2)",
    ]
    assert predicted(cli, CLUB)[1] == ""


def test_true_and_false_are_read_where_training_had_numbers(cli):
    trained(CLUB.astype({"member": int}))
    assert list(predicted(cli, "x0,member,town\n0,TRUE,Oslo\n0,false,Oslo\n")[0].prediction) == ["01", "02"]


def test_new_rows_follow_the_training_file_in_dates_and_units(cli):
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(365, size=120), "D")
    frame = noise(120, 1).assign(day=days.strftime("%d/%m/%Y"), label=np.where(days.month > 6, "late", "early"))
    trained(frame.assign(x0=frame.x0.map("{} mm".format)))
    assert list(predicted(cli, "x0,day\n1 mm,03/10/2023\n1,10/03/2023\n")[0].prediction) == ["late", "early"]
    assert "is not in mm" in cli("predict", "model.npz", write(".", "x0,day\n1 cm,2023-01-01\n"), status=2)


def test_an_encoding_can_be_named(cli):
    trained(noise(60, 1).assign(tree=["дуб", "ель"] * 30, label=["oak", "fir"] * 30))
    for option in (["--encoding", "koi8-r"], ["encoding=koi8-r"]):
        found, printed = predicted(cli, "x0,tree\n0,ель\n0,дуб\n".encode("koi8-r"), *option)
        assert list(found.prediction) == ["fir", "oak"] and not printed


def test_a_failed_write_leaves_nothing(cli, monkeypatch):
    def fill_the_disk(table, file):
        file.write(b"prediction\n")
        raise OSError(28, "No space left on device")

    trained(write(".", CLUB))
    monkeypatch.setattr("pyarrow.csv.write_csv", fill_the_disk)
    assert "out.csv cannot be written: No space" in cli("predict", "model.npz", "rows.csv", "-o", "out.csv", status=2)
    assert sorted(path.name for path in Path().iterdir()) == ["model.npz", "rows.csv"]


def test_escape_codes_never_reach_the_terminal(cli):
    red = "\x1b[31mred\x9b0m\u202e"
    frame = CLUB.replace("01", red).rename(columns={"town": f"town{red}"})
    trained(write(".", frame))
    write(".", frame.replace("Oslo", red), "new.csv")
    write(".", frame[:30].replace("02", red + "der"), "test.csv")
    printed = [
        cli("predict", "model.npz", "new.csv", "--copy", "3"),
        cli("run", "data=rows.csv", "dry_run=true"),
        cli("run", "data=rows.csv", "test_data=test.csv", status=2),
        cli("run", "data=rows.csv", "label=none", status=2),
    ]
    for text in printed:
        assert r"\x1b[31mred\x9b0m\u202e" in text and not set("\x1b\x9b\u202e") & set(text)
    assert red in set(predicted(cli, frame)[0].prediction)
    assert printable("é 森 👨‍💻\n\t") == "é 森 👨‍💻\n\t"


def test_only_what_could_run_gets_an_apostrophe():
    assert [as_text(cell) for cell in ("+", "-", "+1", "-1.5e3", "a=b")] == ["+", "-", "+1", "-1.5e3", "a=b"]
    assert all(as_text(cell) == f"'{cell}" for cell in ("=1", "+A1", "-1+cmd", "@x", " =1", "\t=1"))


@pytest.mark.parametrize("classes", [[3, 10], [0.5, 2.0], [False, True], ["01", "No"]])
def test_labels_come_back_in_their_own_type(tmp_path, classes):
    y, x = np.array(classes)[MEMBER.astype(int)], np.column_stack([CLUB.x0, MEMBER])
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1]})
    for table in (
        frame.assign(label=y),
        frame.assign(label=pd.Categorical(y)),
        (x, y),
        (frame, pd.Series(y)),
        (x, list(y)),
    ):
        model = trained(table, tmp_path)
        for rows in (frame, x, x.tolist(), write(tmp_path, frame)):
            found = model.predict(rows)
            assert found.dtype.kind == y.dtype.kind and found.tolist() == y.tolist()


def test_a_frame_is_matched_by_name_and_warned_about(tmp_path):
    model = trained(CLUB, tmp_path)
    expected = model.predict_file(write(tmp_path, CLUB))
    np.testing.assert_array_equal(model.predict_proba(CLUB[CLUB.columns[::-1]].assign(extra=[[]] * 120)), expected)
    np.testing.assert_array_equal(model.predict_proba(CLUB.drop(columns="label").to_numpy()), expected)
    with pytest.warns(UserWarning, match="never seen in training"):
        model.predict(CLUB.assign(town="Lima"))
    with pytest.raises(InputError, match="'town' is not one of the columns"):
        model.predict(CLUB.drop(columns="town"))


def test_images_are_predicted_in_their_shape(tmp_path):
    images = RNG.integers(100, size=(120, 6, 6), dtype=np.uint8)
    images[MEMBER, :3] += 150
    assert trained((images, MEMBER), tmp_path).predict(images).tolist() == MEMBER.tolist()


def test_a_saved_encoder_is_the_fitted_one(tmp_path):
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(9000, size=120), "h")
    frame = CLUB.assign(day=days.where(MEMBER), amount=np.where(MEMBER, np.exp(4 * CLUB.x0), np.nan))
    model, source = trained(frame, tmp_path), data.read(frame)
    x = data.prepare(source).encoder.encode(source.train, np.arange(120))
    np.testing.assert_array_equal(model.predict_file(write(tmp_path, frame)), model.network.predict(x))


@pytest.mark.parametrize("name", ["mixed", "sparse", "pixels"])
def test_a_model_of_format_1_predicts_as_it_did(cli, name):
    cli("predict", OLD / f"{name}.npz", OLD / f"{name}_new.csv", "-o", "out.csv")
    found, expected = (pd.read_csv(path) for path in ("out.csv", OLD / f"{name}_predictions.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=0)  # Another machine's BLAS may round otherwise.


def test_what_is_no_model_is_named(tmp_path):
    np.savez(content := io.BytesIO(), x=np.zeros(3))
    for wrong in (b"", b"text", content.getvalue()):
        with pytest.raises(InputError, match="is not a saved zerodl model"):
            load_model(write(tmp_path, wrong))
