"""Whatever decides the label must reach the network, so the default network is trained on each kind of column."""

import numpy as np
import pandas as pd
import pytest
from tables import noise, write

from zerodl import InputError, Network, data

RNG = np.random.default_rng(3)
ROWS = 600
NORMAL, COIN = RNG.normal(size=ROWS), RNG.random(ROWS) < 0.5
MOMENTS = pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(3 * 365 * 1440, size=ROWS), "min")
TOWNS = RNG.permutation(np.arange(3000) % 300)
CAUCHY = RNG.standard_cauchy(ROWS)


def sparse_counts(top):
    counts = RNG.integers(1, 4, (ROWS, 30)) * (
        RNG.random((ROWS, 30)) < np.where(COIN[:, None] == np.arange(30) % 2, 0.35, 0.03)
    )
    counts[RNG.integers(ROWS, size=90), np.arange(90) % 30] = RNG.integers(top // 2, top, 90)
    return {f"w{at}": column for at, column in enumerate(counts.T)}


SIGNALS = {
    "a tick or nothing": ({"a": np.where(COIN, 1, np.nan)}, COIN),
    "a missing number": ({"a": np.where(COIN, NORMAL, np.nan)}, COIN),
    "a missing word": ({"a": np.where(COIN, "x", None)}, COIN),
    "a missing date": ({"a": MOMENTS.where(COIN)}, COIN),
    "sentinels": ({"a": np.where(RNG.random(ROWS) < 0.01, 999_999, 50 + NORMAL)}, NORMAL > 0),
    "many sentinels": ({"a": np.where(RNG.random(ROWS) < 0.08, -999, 50 + NORMAL)}, NORMAL > 0),
    "a heavy tail": ({"a": np.exp(3 * NORMAL)}, NORMAL > -0.5),
    "a heavy tail of losses": ({"a": 1000 - np.exp(3 * NORMAL)}, NORMAL > 0),
    "two heavy tails": ({"a": CAUCHY**3}, CAUCHY > 0.5),
    "zeros and a heavy tail": ({"a": COIN * np.exp(2 * NORMAL)}, COIN & (NORMAL > -0.5)),
    "sparse counts": (sparse_counts(900), COIN),
    "sparse counts in the range of pixels": (sparse_counts(250), COIN),
    "a large offset": ({"a": 1e12 + NORMAL}, NORMAL > 0),
    "many categories": ({"a": [f"t{town}" for town in TOWNS]}, RNG.integers(2, size=300)[TOWNS]),
    "a trend": ({"a": MOMENTS}, MOMENTS > "2022-09-01"),
    "a season": ({"a": MOMENTS.strftime("%d %b %Y")}, MOMENTS.month.isin([6, 7, 8, 9])),
    "odd months": ({"a": MOMENTS.strftime("%m/%d/%Y")}, MOMENTS.month % 2),
    "weekends": ({"a": MOMENTS.strftime("%d.%m.%Y")}, MOMENTS.day_of_week > 4),
    "office hours": ({"a": MOMENTS.strftime("%Y-%m-%dT%H:%M:%SZ")}, MOMENTS.hour.isin(range(9, 17))),
    "a time of day": ({"a": MOMENTS.strftime("%I:%M %p")}, MOMENTS.hour > 17),
}


@pytest.mark.parametrize("signal", SIGNALS)
def test_the_default_network_learns_from(signal):
    columns, label = SIGNALS[signal]
    found = data.load(noise(len(label), 1).assign(**columns, label=np.asarray(label)))
    network = Network([found.train.x.shape[1], 16, 16, 2])
    network.fit(found.train.x, found.train.labels, compile=False, epochs=10 if len(label) > ROWS else 6)
    assert network.accuracy(found.test.x, found.test.labels) > 0.88


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y, %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M:%S.000",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_dates_are_read_in_every_common_form(form):
    sheet = data.read(noise(ROWS).assign(when=MOMENTS.strftime(form))).train
    assert sheet.dates["when"].tolist() == [moment.timestamp() for moment in MOMENTS]


def test_zones_and_numbers_that_are_dates():
    days = MOMENTS.normalize()
    frame = noise(ROWS).assign(
        zoned=days.tz_localize("UTC").tz_convert("America/St_Johns").astype(str),
        order_date=days.strftime("%Y%m%d").astype(int),
        date=(days - pd.Timestamp("1899-12-30")).days,
        version=[f"1.{n % 12}.{n % 20}" for n in range(ROWS)],
    )
    found = data.read(frame).train.dates
    assert list(found) == ["zoned", "order_date", "date"]
    assert all(seconds.tolist() == [day.timestamp() for day in days] for seconds in found.values())


def test_dates_that_could_be_read_two_ways_are_not_guessed(tmp_path):
    path = write(tmp_path, noise(120).assign(day=[f"{1 + n % 12:02}/{1 + n % 5:02}/2024" for n in range(120)]))
    found = data.load(path)
    assert not found.encoder.dates and "line 2: '01/01/2024' in column day may have the day or" in found.warnings[0]
    with pytest.raises(InputError, match="may have the day or the month first"):
        data.load(path, time="day")


def test_ordinary_numbers_are_standardized_as_scikit_learn_does():
    from sklearn.preprocessing import StandardScaler

    x = np.column_stack([RNG.normal(5, 2, 200), RNG.uniform(0, 9, 200), RNG.integers(2, size=200)])
    source = data.read((x, COIN[:200]))
    encoder = data.prepare(source, validation=0, test_share=0).encoder
    np.testing.assert_allclose(
        encoder.encode(source.train, np.arange(200)), StandardScaler().fit_transform(x), atol=1e-6
    )


def test_a_wild_test_row_stays_finite_and_changes_no_training_row():
    frame = noise(100).assign(x0=lambda frame: frame.x0 / 1e6)
    calm, wild = (data.load(frame, noise(10, seed=1).assign(x0=value)) for value in (0.0, 3e38))
    assert np.array_equal(calm.train.x, wild.train.x) and 4 < wild.test.x[0, 0] < 100


def test_codes_that_look_like_amounts_are_categories():
    frame = noise(120).assign(seat=[f"{n % 5}{'ABC'[n % 3]}" for n in range(120)], place=["1st", "2nd", "3rd"] * 40)
    assert list(data.load(frame).encoder.categories) == ["seat", "place"]
