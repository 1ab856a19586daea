"""Tables as people and their programs really save them, each against the values that were written."""

import csv
import gzip
import io
import os
import subprocess
import sys
import threading
import uuid
import warnings
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from tables import labels, noise, write

from zerodl import InputError, data
from zerodl.data.readers import delimited
from zerodl.data.tables import collect

RNG = np.random.default_rng(1)
PLAIN = pd.DataFrame(
    {"a": RNG.normal(20, 9, 40).round(2), "b": RNG.normal(0, 3, 40).round(1), "label": RNG.choice(["oak", "ash"], 40)}
)
ROWS = list(PLAIN.itertuples(index=False))
CLEAN = PLAIN.to_csv(index=False, lineterminator="\n")
BODY = CLEAN.partition("\n")[2]


def lines(head, form):
    return head + "".join(
        form.format(*row, n=n, name="s" * (n % 5 + 1) + str(n)) + "\n" for n, row in enumerate(ROWS, 1)
    )


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as writer:
        for name, (frame, options) in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, **options)
    return content.getvalue()


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def with_uuids():
    ids = pa.array([uuid.UUID(bytes=RNG.bytes(16)).bytes for _ in ROWS], pa.uuid())
    parquet.write_table(pa.Table.from_pandas(PLAIN).add_column(0, "key", ids), content := io.BytesIO())
    return content.getvalue()


ARFF = "% By hand\n@RELATION trees\n@attribute a real\n@ATTRIBUTE\tb\tinteger\n@attribute kind {oak, ash}\n@data\n"
SUMS = f"{PLAIN.a.sum():.2f},{PLAIN.b.sum():.1f}"
FORMS = {
    "aligned": lines("", "{name:10}{:8}{:7}  {}"),
    "aligned to the right": lines("       a      b label\n", "{:8}{:7}   {}"),
    "spaces and tabs": lines("", '{:<9}{:<7}\t"{}"'),
    "two tabs": CLEAN.replace(",", "\t").replace("\toak", "\t\toak"),
    "two tabs once": CLEAN.replace(",", "\t").replace("\toak", "\t\toak", 1),
    "spaces at the ends": lines("", "{} {} {} "),
    "comma after the header": "a,b,label,\n" + BODY,
    "commas after the rows": lines("a,b,label\n", "{},{},{},"),
    "R's row names": lines('"a","b","label"\n', '"{n}",{},{},"{}"'),
    "R's table": lines('"a" "b" "label"\n', '"{name}" {} {} "{}"'),
    "savetxt": lines("# a b label\n", "{:.18e} {:.18e} {}"),
    "savetxt with commas": "# made today\n# a,b,label\n" + BODY,
    "remarks": "# a remark, and more\n" + CLEAN + "# the end\n",
    "backslashes": lines("a,b,note,label\n", '{},{},"a \\"{n}\\", b",{}'),
    "Windows folders": lines("a,b,note,label\n", '{},{},"C:\\x{n}\\",{}'),
    "inches": lines("a,b,note,label\n", '{},{},a {n}" pipe,{}'),
    "space before quotes": lines("a, b, note, label\n", '{}, {}, "x, {n}", "{}"'),
    "a long cell": lines("a,b,note,label\n", '{},{},"x{n}",{}').replace("x3", "so, so long " * 20_000, 1),
    "a long bare cell": lines("a,b,note,label\n", "{},{},x{n},{}").replace("x1", "ACGT" * 50_000, 1),
    "units row": "a,b,label\nmm,(kg),\n" + BODY,
    "units row with a word for the label": "a,b,label\n[mm],%,kind\n" + BODY,
    "names above names": "Size,,Result\n" + CLEAN,
    "export details": "Exported,2024-01-05\nBy,Ann\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "totals": CLEAN + f"{SUMS},Total\n",
    "totals in a numeric column": CLEAN + f"Total,{PLAIN.b.sum():.1f},\n",
    "totals with no word": CLEAN + f"{SUMS},40\n",
    "totals and means": CLEAN + f"{SUMS},Sum\n{PLAIN.a.mean():.2f},{PLAIN.b.mean():.2f},Average\n",
    "subtotals": CLEAN.replace(
        BODY,
        "".join(
            part.to_csv(index=False, header=False) + f"{part.a.sum():.2f},{part.b.sum():.1f},Subtotal\n"
            for part in (PLAIN[:15], PLAIN[15:])
        )
        + f"{SUMS},Total (40 trees)\n",
    ),
    "a footnote": PLAIN[["label", "a", "b"]].to_csv(index=False) + ",,\nSource: the forest,,\n",
    "years for names": "2019,2020,kind\n" + BODY,
    "names that start with digits": "1Y-rate,24h_volume,kind\n" + BODY,
    "currency codes and square feet": lines("a,b,label\n", "USD {},{} sq ft,{}"),
    "units in cells": lines("a,b,label\n", "{} mm,{}°C,{}"),
    "units and decimal commas": lines("a;b;label\n", "{} m²;{} km/h;{}").replace(".", ","),
    "losses in brackets": PLAIN.assign(b=[f"({-b})" if b < 0 else b for b in PLAIN.b]).to_csv(index=False),
    "pounds in Windows-1252": lines("a,b,label\n", "£{},{},{}").encode("cp1252"),
    "workbook": workbook(trees=(PLAIN, {})),
    "workbook with notes": workbook(notes=(PLAIN[:2], {}), trees=(PLAIN, {"startrow": 3, "startcol": 2})),
    "ARFF": ARFF + BODY,
    "sparse ARFF": ARFF + lines("", "{{0 {}, 1 {}, 2 {}}}"),
    "UUIDs": with_uuids(),
    "ZIP": zipped(trees=CLEAN),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_values_that_were_written(tmp_path, form):
    limit = csv.field_size_limit()
    source = data.read(write(tmp_path, FORMS[form]))
    np.testing.assert_array_equal(source.train.numbers, PLAIN[["a", "b"]])
    assert labels(source) == list(PLAIN.label) and data.prepare(source).train.x.shape[1] == 2
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("form", "words"), [("totals", "line 42"), ("units row", "line 2"), ("totals and means", "line 43")]
)
def test_a_skipped_row_is_named(tmp_path, form, words):
    assert words in data.load(write(tmp_path, FORMS[form])).summary


def test_a_class_may_be_called_total():
    for frame in (PLAIN.replace("oak", "Total"), pd.concat([PLAIN, PLAIN[:1].assign(a=21.5, label="Total")])):
        assert labels(data.read(frame)) == list(frame.label)


@pytest.mark.parametrize("header", ["1,2,3,4", "0,1,2,3", "400,410,420,kind"])
def test_a_header_of_numbers_is_no_row(tmp_path, header):
    source = data.read(
        write(tmp_path, lines(header + "\n", "{0},{1},{0},{2}").replace("oak", "0").replace("ash", "1")), label=-1
    )
    assert source.rows == 40 and source.classes == ["0", "1"]


def test_a_first_row_that_counts_up_is_still_a_row(tmp_path):
    rows = "1,2,3,4\n" + "".join(",".join(map(str, row)) + "\n" for row in RNG.integers(1, 5, (60, 4)))
    assert data.read(write(tmp_path, rows), label=-1).rows == 61


@pytest.mark.parametrize(
    "classes",
    [
        ["01", "02", "10"],
        ["1.1", "1.10", "1.2"],
        ["AS", "EU", "NA"],
        ["+", "-"],
        ["-1", "+1"],
        ["1.0", "2.0"],
        ["01", "1"],
        ["FALSE", "TRUE"],
    ],
)
@pytest.mark.parametrize(("name", "label"), [("label", None), ("kind", -1)])
def test_classes_keep_their_spelling(tmp_path, classes, name, label):
    frame = noise(60).drop(columns="label").assign(**{name: np.resize(classes, 60)})
    source = data.read(write(tmp_path, frame), write(tmp_path, frame[:30], "test"), label)
    assert labels(source) == list(frame[name])
    assert [source.classes[at] for at in data.prepare(source).test.labels] == list(frame[name][:30])


def test_a_doubtful_mark_among_the_labels_is_asked_about(tmp_path):
    path = write(tmp_path, noise(60).assign(label=np.resize(["Europe", "Asia", "NA"], 60)))
    found = data.load(path)
    assert found.classes == ["Asia", "Europe"] and "is NA a class" in found.warnings[0]
    assert data.load(path, categorical=["label"]).classes == ["NA", "Asia", "Europe"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lines("a,b,label\n", "{} kg,{},{}").replace(" kg", " lb", 1), "line 2: '23.11 lb' in column a is not in kg"),
        (CLEAN + "5k,1,oak\n", "line 42: '5k' in column a is no number"),
        (CLEAN + "1,2,oak, old\n", "line 42, has 4 cells where the table has 3: a cell may hold an unquoted"),
        (CLEAN + '1,2,"oak\n3,4,ash\n5,6,"oak\n', "line 42, has a quote that is never closed"),
        (CLEAN + '1,2,"oa', "line 42, has a quote that is never closed"),
        (CLEAN + "#f00,1\n", "line 42, has 2 cells"),
        (CLEAN + CLEAN, "line 42: 'a' in column a is no number"),
        (CLEAN + "1,2,oak\0\n", "line 42 has a NUL byte"),
        ("a,b,c,label\n" + BODY, "line 1, has 4 cells where the table has 3"),
        ("name\nAnn\nBob\n", "has a single column"),
        (PLAIN.to_json(orient="records"), "is JSON"),
        (ARFF + BODY + "1,2,elm\n", "line 47, is not valid ARFF"),
        (ARFF + BODY + "1,2\n", "line 47, is not valid ARFF"),
        (ARFF + BODY + "inf,2,oak\n", "not valid ARFF|infinite"),
        (workbook(trees=(PLAIN, {}))[:-99], "cut off or damaged"),
        (
            workbook(trees=(PLAIN.astype(object).replace({PLAIN.a[5]: "big"}), {"startrow": 3})),
            "line 10: 'big' in column a",
        ),
        (zipped(one=CLEAN, two=CLEAN), "a ZIP archive of one, two"),
        ("1 2:1 2:3\n2 1:1\n", "line 1, is cut off or not valid LIBSVM: an index is there twice"),
        ("1," * 1_000_001 + "2\n", "the limit is 1,000,000 columns"),
        (PLAIN.assign(label="").to_csv(index=False), "no row with a label"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_an_error_names_the_true_cause(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        data.load(write(tmp_path, content))


def test_a_test_file_without_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="test has no row with a label"):
        data.load(PLAIN, write(tmp_path, PLAIN[:9].assign(label=""), "test"))


def test_libsvm_indices_may_come_in_any_order(tmp_path):
    assert data.read(write(tmp_path, "1 3:3 1:1\n2 2:5 10:1 1:4\n")).train.numbers[:, :3].tolist() == [
        [1, 0, 3],
        [4, 5, 0],
    ]


def test_float16_gives_no_warning(tmp_path):
    np.savez(tmp_path / "half.npz", x=PLAIN[["a", "b"]].to_numpy(np.float16) * 900, y=PLAIN.label.to_numpy(str))
    with warnings.catch_warnings(action="error"):
        assert data.load(tmp_path / "half.npz").train.x.std(0) == pytest.approx(1, abs=0.01)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(CLEAN.encode())], daemon=True).start()
    assert labels(data.read(pipe)) == list(PLAIN.label)


def test_valid_utf8_is_never_misread(tmp_path):
    alphabets = ["abc~{}+-\x1b$(B[", "éñüßÃ©Â", "дубясень", "森林みかん", "사과", "🌳✅", "\x7f\x01é"]
    rng = np.random.default_rng(0)
    for case in range(70):
        name = "x" + "".join(rng.choice(list(alphabets[case % 7]), rng.integers(1, 9))) + "x"
        text = CLEAN.replace("oak", name, rng.choice([1, 40]))
        assert name in data.read(write(tmp_path, text), encoding=[None, "cp1251"][case % 2]).train.labels.names


def test_an_encoding_is_told_from_words_far_into_the_file(tmp_path):
    for encoding in ("utf-8", "cp1251"):
        path = write(tmp_path, (CLEAN + BODY * 2000 + "1,2,берёза пушистая\n").encode(encoding))
        assert data.read(path).classes == ["ash", "oak", "берёза пушистая"]


@pytest.mark.parametrize(
    ("encoding", "name"), [("koi8-r", "дуб"), ("cp1250", "dąb"), ("cp932", "なら"), ("cp949", "참나무")]
)
def test_a_named_encoding_settles_it(tmp_path, encoding, name):
    path = write(tmp_path, CLEAN.replace("oak", name).encode(encoding))
    assert data.load(path, encoding=encoding).classes == ["ash", name]
    with pytest.raises(InputError, match="encoding=runic is unknown"):
        data.load(path, encoding="runic")
    with pytest.raises(InputError, match=r"line \d+, is not text in utf-8"):
        data.load(path, encoding="utf-8")


def test_pieces_give_what_the_whole_would(tmp_path, monkeypatch):
    """With float32, text that starts as numbers, and a cell of two lines that ends the fast parser's turn."""
    frame = noise(3000).assign(stamp=1_700_000_000 + np.arange(3000) / 8, code=["07"] * 2000 + ["A\n7", "B7"] * 500)
    frame.loc[1500, "x0"] = np.nan
    monkeypatch.setattr(delimited, "BLOCK", 4096)
    monkeypatch.setattr(collect, "MOST_FLOAT64_CELLS", 0)
    sheet = data.read(write(tmp_path, frame), write(tmp_path, frame[2900:], "test")).train
    assert sheet.numbers.dtype == np.float32
    np.testing.assert_allclose(sheet.take(np.arange(3000)), frame[["x0", "x1", "stamp"]], rtol=0, atol=1e-6)
    assert [sheet.texts["code"].names[at] for at in sheet.texts["code"].codes] == list(frame.code)
    assert "100 of the 100 test rows" in data.load(tmp_path / "rows.csv", tmp_path / "test").summary
    with pytest.raises(InputError, match="line 3502, has 2 cells"):
        data.read(write(tmp_path, frame.to_csv(index=False) + "1,2\n"))


def test_a_dataframe_reads_as_its_file_does(tmp_path):
    frame = noise(60).assign(
        count=pd.array([None, *RNG.integers(5, size=59)], "Int64"),
        member=RNG.random(60) < 0.5,
        town=pd.Categorical(RNG.choice(["Oslo", "Rome", None], 60)),
        day=pd.Timestamp("2024-01-01", tz="Europe/Oslo") + pd.to_timedelta(RNG.integers(9000, size=60), "h"),
        mixed=pd.Series([1, "two", 3.5] * 20, dtype=object),
        digits=pd.Series([1.5, "2.5", None] * 20, dtype=object),
        sparse=pd.arrays.SparseArray(RNG.integers(2, size=60) * 1.5, fill_value=0),
        band=pd.cut(RNG.random(60), 3),
    )
    frame.index = np.arange(60) * 3
    before = frame.copy(deep=True)
    found = data.load(frame)
    assert found.fingerprint == data.load(write(tmp_path, frame)).fingerprint
    assert found.fingerprint == data.load((frame.drop(columns="label"), frame.label)).fingerprint
    assert (
        found.summary.startswith("DataFrame: 60 rows")
        and "day as a date (trend, season, weekday, hour)" in found.summary
    )
    pd.testing.assert_frame_equal(frame, before)


def test_columns_of_a_dataframe_need_no_text_for_names():
    frame = PLAIN.set_axis([7, ("b", 1), 0], axis=1)
    assert data.read(frame, label=0, ignore=[("b", 1)]).train.schema.features == ["7"]
    assert data.read(PLAIN.set_axis(range(3), axis=1), label=2).classes == ["ash", "oak"]


def test_arrays_read_as_their_file_does(tmp_path):
    x, y = PLAIN[["a", "b"]].to_numpy(copy=True), PLAIN.label.to_numpy()
    x[3, 1] = np.nan
    x.flags.writeable = False
    expected = data.load(write(tmp_path, PLAIN.assign(b=x[:, 1]))).fingerprint
    pairs = [
        (x, y),
        (x.tolist(), list(y)),
        [x.reshape(40, 1, 2), PLAIN.label],
        (x.astype(object), y[:, None]),
        (np.asfortranarray(x), y),
    ]
    assert [data.load(pair).fingerprint for pair in pairs] == [expected] * 5
    assert data.load((x, y), ignore=[-1]).train.x.shape[1] == 1
    for train in ((x, y), (PLAIN[["a", "b"]], PLAIN.label), PLAIN):
        for test in ((x[5:15], y[5:15]), PLAIN[5:15], (PLAIN[["a", "b"]][5:15], PLAIN.label[5:15])):
            assert data.load(train, test).test.labels.tolist() == (y[5:15] == "oak").tolist()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (np.zeros((5, 3)), "a pair"),
        ((np.zeros((5, 3)), [0, 1]), "x has 5 rows, but y has shape"),
        (([[1, 2], [3]], [0, 1]), "differ in length"),
        (([1, 2], [0, 1]), "must have shape"),
        (PLAIN[:0], "has no rows"),
        (PLAIN.assign(a=[[1]] * 40), "column a holds list"),
    ],
)
def test_unusable_objects_are_named(given, words):
    with pytest.raises(InputError, match=words):
        data.load(given)


def test_built_in_data_loads_no_table_library_and_keeps_its_numbers():
    """The fingerprints are those of zerodl 0.1.0."""
    code = "import sys; from zerodl import data; data.load('digits'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "pandas", "chardet", "scipy", "xopen"}.intersection(loaded)
    source = data.read("digits")
    assert source.built_in and data.prepare(source).test_units is None
    found = [data.prepare(source, *options).fingerprint[:16] for options in ((0.1,), (0, 500))]
    assert found == ["967da5249653292d", "e91f86905c9dce4b"]


def test_mnist_keeps_its_numbers(mnist):
    assert data.load("mnist", train_rows=1000).fingerprint[:16] == "24c34d7947e1ffa2"


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp932", ["みかん", "りんご"]),
        ("cp932", ["女", "男"]),
        ("gb18030", ["否", "是"]),
        ("cp1251", ["да", "нет"]),
        ("cp1252", ["café", "tea"]),
        ("cp1252", ["año", "niño"]),
        ("utf-8", ["x", "Ã©"]),
    ],
)
def test_two_words_among_many_numbers_tell_their_encoding(tmp_path, encoding, names):
    rows = "".join(f"{n * 7 % 31 / 8},{n * 5 % 17 / 4},{names[n % 2]}\n" for n in range(80))
    (tmp_path / "a.csv").write_bytes(f"a,b,label\n{rows}".encode(encoding))
    assert data.load(tmp_path / "a.csv").classes == names


def test_utf_8_stays_utf_8_wherever_the_sample_ends(tmp_path):
    for padding in range(3):
        rows = "".join(f"{n % 31 / 8},{'あい'[n % 2] * 30}\n" for n in range(3000))
        (tmp_path / "a.csv").write_text(f"é{'a' * padding},label\n{rows}", "utf-8")
        assert data.load(tmp_path / "a.csv").classes == ["あ" * 30, "い" * 30]
