"""Nothing that is held out may be known from the training rows, and honest data raises no alarm."""

import numpy as np
import pandas as pd
import pytest
from tables import features, noise, rows_of, write

from zerodl import InputError, data

RNG = np.random.default_rng(2)


def datasets(source, folds=4):
    return [data.prepare(source), *(data.prepare_fold(source, folds, number) for number in range(2 * folds))]


def patterns(rows):
    return {row.tobytes() for row in rows.x}


@pytest.mark.parametrize("kind", ["measured", "whole", "words", "with an id"])
def test_copies_stay_on_one_side(kind):
    base = noise(60, 8)
    if kind == "whole":
        base.iloc[:, :8] = RNG.integers(4, size=(60, 8))
    if kind == "words":
        base = pd.DataFrame(RNG.choice(list("abcd"), (60, 8))).add_prefix("x").assign(label=base.label)
    frame = pd.concat([base] * 4).sample(frac=1, random_state=0)
    source = data.read(frame.assign(id=np.arange(240)) if kind == "with an id" else frame)
    for found in datasets(source):
        train, validation, test = map(patterns, (found.train, found.validation, found.test))
        assert not (train & validation or train & test or validation & test)
        assert len(set(found.test_units)) == len(test) and len(found.test) == 48
        assert "180 rows are copies" in found.summary


def natural_tables():
    yield pd.DataFrame(RNG.integers(2, size=(400, 3)))
    yield pd.DataFrame(RNG.integers(4, size=(300, 5)))
    yield pd.DataFrame({"age": RNG.integers(18, 70, 500), "sex": RNG.choice(["f", "m"], 500)})
    yield pd.get_dummies(pd.DataFrame(RNG.choice(list("abcd"), (400, 3))), dtype=int)
    town = RNG.integers(30, size=600)
    yield pd.DataFrame({"town": [f"t{n}" for n in town], "region": [f"r{n // 6}" for n in town]})


@pytest.mark.parametrize("frame", list(natural_tables()))
def test_repeats_that_chance_explains_are_split_as_rows(frame):
    found = data.load(frame.assign(label=np.arange(len(frame)) % 2))
    assert "copies" not in found.summary and len(set(found.test_units)) == len(found.test) == len(frame) / 5


def test_a_test_file_that_shares_rows_is_counted_and_the_same_file_refused(tmp_path):
    frame = noise(100).assign(town=RNG.choice(["Oslo", "Rome"], 100))
    path, other = write(tmp_path, frame), noise(30, seed=1).assign(town="Oslo")
    found = data.load(path, write(tmp_path, pd.concat([other, frame[40:47]]), "test.csv"))
    assert found.warnings[0].startswith("7 of the 37 test rows of test.csv are also training rows")
    assert found.warnings[0] in found.summary and found.test_units.min() == 100
    assert not data.load(path, other).warnings
    for same in (path, write(tmp_path, frame, "copy.csv"), frame):
        with pytest.raises(InputError, match="has the same rows as"):
            data.load(path, same)


GAPPY = np.cumsum(RNG.choice([1, 1, 1, 2, 3], 100))
SPREAD = np.sort(RNG.choice(100_000, 100, replace=False))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(100)),
        ("n", np.arange(100)[::-1]),
        ("n", RNG.permutation(100)),
        ("lfd", GAPPY),
        ("lfd", np.arange(100) * 10),
        ("record", SPREAD),
        ("", SPREAD),
        ("Unnamed: 0", SPREAD),
        ("sample_no", SPREAD),
        ("PassengerId", SPREAD),
        ("userid", SPREAD * 1.0),
        ("Account Number", SPREAD),
        ("shipment_ref", SPREAD),
        ("code", [f"A{n}" for n in SPREAD]),
    ],
)
def test_a_row_number_or_identifier_is_no_feature(tmp_path, name, values):
    frame = noise(100)
    frame.insert(0, name, values)
    assert features(write(tmp_path, frame)) == ["x0", "x1"] and "dropped" in data.load(tmp_path / "rows.csv").summary


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price", SPREAD),
        ("odometer", SPREAD),
        ("age", np.arange(100)),
        ("year", np.arange(1920, 2020)),
        ("paid", SPREAD),
        ("valid", RNG.integers(2, size=100)),
        ("grid", RNG.integers(50, size=100)),
        ("body_mass_index", RNG.integers(15, 95, 100)),
        ("number_of_rooms", RNG.integers(1, 9, 100)),
        ("index", RNG.normal(size=100)),
        ("animal", RNG.choice(["cow", "hen", "pig", "goat"], 100)),
        ("NO", RNG.integers(60, size=100)),
        ("store_id", RNG.integers(5, size=100)),
        ("subject", RNG.choice(["Maths", "Art", "Music", "Latin", "Sport"], 100)),
    ],
)
def test_a_feature_that_only_looks_like_one_stays(name, values):
    frame = noise(100).assign(**{name: values})
    assert features(frame) == ["x0", "x1", name] and "stay together" not in data.load(frame).summary


def test_a_row_number_in_an_array_is_muted():
    frame = noise(100)
    found = data.load((np.column_stack([np.arange(100), frame.x0]), frame.label))
    assert not found.train.x[:, 0].any() and not found.test.x[:, 0].any() and "dropped column 0" in found.summary


@pytest.mark.parametrize(
    ("name", "spell", "count", "options"),
    [
        ("subject_id", int, 40, {}),
        ("patient", "P{:02}".format, 8, {}),
        ("ID", int, 40, {}),
        ("patient_id", int, 40, {"ignore": ["patient_id"]}),
        ("who", "{:032x}".format, 40, {}),
        ("farm", "farm {}".format, 10, {"group": "farm"}),
    ],
)
def test_the_rows_of_a_group_stay_together(name, spell, count, options):
    groups = RNG.integers(count, size=240)
    source = data.read(noise(240).assign(**{name: list(map(spell, groups.tolist()))}), **options)
    assert source.train.schema.features == ["x0", "x1"]
    unit_of = {}
    for found in datasets(source):
        train, validation, test = (groups[rows] for rows in rows_of(found, source))
        assert not (set(train) & set(validation) or set(train) & set(test) or set(validation) & set(test))
        for group, unit in zip([*validation, *test], [*found.validation_units, *found.test_units], strict=True):
            assert unit_of.setdefault(group, unit) == unit
    assert sorted(unit_of.values()) == list(range(count))
    assert options or ("group=" in found.summary and f"categorical=[{name}]" in found.summary)


def test_the_user_may_make_a_feature_of_an_identifier():
    found = data.load(noise(200).assign(subject_id=np.arange(200) // 10), categorical=["subject_id"])
    assert found.train.x.shape[1] == 22 and "stay together" not in found.summary


def test_two_identifiers_that_would_join_all_rows_give_way_to_the_subject():
    frame = noise(600).assign(item_id=RNG.integers(50, size=600), user_id=RNG.integers(30, size=600))
    found = data.load(frame)
    assert "same user_id stay together" in found.summary and "item_id" in found.warnings[0]


DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.sort(RNG.integers(90, size=300)), "D")


@pytest.mark.parametrize("times", [DAYS, DAYS.strftime("%d/%m/%Y"), DAYS.day_of_year, np.arange(300)])
def test_time_holds_out_the_latest_rows(times):
    order = RNG.permutation(300)
    truth = (times if isinstance(times, np.ndarray) else DAYS.day_of_year.to_numpy())[order]
    source = data.read(noise(300).assign(when=times[order]), time="when")
    for found in datasets(source):
        train, validation, test = (truth[rows] for rows in rows_of(found, source))
        assert train.max() < validation.min() and validation.max() < test.min() and abs(len(test) - 60) < 6
    folds = [rows_of(data.prepare_fold(source, 4, number), source) for number in range(8)]
    assert [len(train) + len(validation) for train, validation, _ in folds[:3]] == [len(fold[0]) for fold in folds[1:4]]
    assert abs(len(folds[0][0]) - 120) < 6 and len(folds[3][0]) + len(folds[3][1]) + len(test) == 300
    assert all(np.array_equal(folds[number][1], folds[number + 4][1]) for number in range(4))
    data.prepare_fold(source, data.most_folds(source), data.most_folds(source) - 1)


def test_time_is_suggested_for_dates_in_order():
    frame = noise(300).assign(label=RNG.integers(2, size=300), day=DAYS)
    assert "time=day" in data.load(frame).warnings[0]
    assert not data.load(frame, time="day").warnings and not data.load(frame.sample(frac=1, random_state=0)).warnings
    with pytest.raises(InputError, match="row 4: time=day is missing"):
        data.load(frame.assign(day=DAYS.where(np.arange(300) != 3)), time="day")
    with pytest.raises(InputError, match="must hold dates or numbers"):
        data.load(frame.assign(day=["soon", "late"] * 150), time="day")


def test_time_and_group_both_hold_or_are_refused():
    frame = noise(300).assign(day=DAYS, batch=np.arange(300) // 7)
    source = data.read(frame, time="day", group="batch")
    for found in datasets(source):
        train, validation, test = rows_of(found, source)
        assert train.max() // 7 < validation.min() // 7 and validation.max() // 7 < test.min() // 7
    with pytest.raises(InputError, match="none is left to train on"):
        data.load(frame.assign(batch=np.arange(300) % 5), time="day", group="batch")


TRUTH = RNG.integers(3, size=300)


@pytest.mark.parametrize(
    "column",
    [
        np.array(["won", "lost", "open"])[TRUTH],
        np.array([7, -2, 3])[TRUTH],
        TRUTH * 10 + RNG.random(300),
        [f"reason {label}{n % 4}" for n, label in enumerate(TRUTH)],
        np.where(TRUTH == 0, np.nan, TRUTH + RNG.random(300)),
        np.where(np.arange(300) < 2, (TRUTH + 1) % 3, TRUTH),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(column):
    found = data.load(noise(300).assign(label=TRUTH, closed_as=column))
    assert len(found.warnings) == 1 and "closed_as alone gives the label away" in found.warnings[0]


def test_a_strong_predictor_or_a_rare_class_raises_no_alarm():
    strong = noise(300).assign(label=TRUTH, size=TRUTH + RNG.normal(0, 0.3, 300))
    mostly = noise(300).assign(label=TRUTH, colour=np.where(RNG.random(300) < 0.1, RNG.integers(3, size=300), TRUTH))
    rare = noise(1000, 30).assign(label=np.arange(1000) < 10, town=RNG.choice(list("abc"), 1000))
    assert [data.load(frame).warnings for frame in (strong, mostly, rare, noise(20, 200))] == [()] * 4


@pytest.mark.parametrize("seed", range(8))
def test_folds_validate_every_row_once(seed):
    rng = np.random.default_rng(seed)
    count, folds, grouped = int(rng.integers(40, 200)), int(rng.integers(2, 8)), seed % 2
    truth = np.append(rng.choice(3, count - 1, p=[0.6, 0.3, 0.1]), 3)  # The last class has one row.
    towns = [f"t{n}" for n in rng.integers(25, size=count)]
    frame = noise(count, seed=seed).assign(label=truth, town=towns, farm=rng.integers(count // 3, size=count))
    frame.loc[[1, 2], "x1"] = np.nan
    source = data.read(frame, group="farm" if grouped else None)
    single = data.prepare(source)
    test, shuffles = rows_of(single, source)[2], []
    for shuffle in range(2):
        validated = []
        for fold in range(folds):
            found = data.prepare_fold(source, folds, shuffle * folds + fold)
            train, validation, own_test = rows_of(found, source)
            assert own_test.tolist() == test.tolist() and sorted([*train, *validation, *test]) == list(range(count))
            assert found.train.x.shape[1] == single.train.x.shape[1] and f"{folds} folds of about" in found.summary
            assert found.encoder.scaling.center[0] == pytest.approx(frame.x0[train].mean())
            assert not found.validation.x[:, ~found.train.x.any(0)].any()
            validated.append(validation)
        assert sorted([*np.concatenate(validated), *test]) == list(range(count))
        counts = np.array([np.bincount(truth[rows], minlength=4) for rows in validated])
        assert np.ptp(counts.sum(1)) <= (4 if grouped else 1) and np.ptp(counts, axis=0).max() <= (4 if grouped else 1)
        shuffles.append({frozenset(rows) for rows in validated})
    assert shuffles[0] != shuffles[1]


def test_how_many_folds_there_can_be():
    source = data.read(noise(60).assign(farm=np.arange(60) % 5), group="farm")
    assert (data.most_folds(source), data.most_folds(source, 0), data.most_folds(data.read(noise(10)))) == (4, 5, 8)
    assert data.prepare_fold(source, 5, 0, test_share=0).test is None
    assert len(data.prepare_fold(source, 4, 1, train_rows=10).train) == 10
    with pytest.raises(InputError, match="folds=5 is too many for DataFrame: it has 4 groups"):
        data.prepare_fold(source, 5, 0)
    assert data.most_folds(data.read(noise(60).assign(farm=1), group="farm")) == 1


def test_the_keys_reach_the_command_line(cli, no_figures):
    frame = noise(100).assign(
        farm=np.arange(100) // 5, zip=RNG.choice([10115, 80331, 20095], 100), label=["да", "нет"] * 50
    )
    write(".", frame.to_csv(index=False).encode("koi8-r"))
    printed = cli(
        "run", "data=rows.csv", "group=farm", "categorical=[zip]", "encoding=koi8-r", "test_share=0.3", "dry_run=true"
    )
    assert all(words in printed for words in ("(да, нет)", "30 test", "one-hot zip", "same farm stay together"))
    assert "latest rows" in cli("run", "data=rows.csv", "time=farm", "encoding=koi8-r", "dry_run=true")


def test_real_files_have_their_copies_found_and_nothing_else(samples):
    found = {name: data.load(samples / name) for name in ("winequality-red.csv", "iris.csv", "penguins.csv")}
    wine = found["winequality-red.csv"]
    assert not patterns(wine.train) & patterns(wine.test)
    assert f"{pd.read_csv(samples / 'winequality-red.csv', sep=';').duplicated().sum()} rows are copies" in wine.summary
    assert not any(dataset.warnings for dataset in found.values())
