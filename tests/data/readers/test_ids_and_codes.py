import uuid

import numpy as np
import polars as pl
import pytest

from bigs.data.readers import InMemory, sampling

ROWS = 3000
random = np.random.default_rng(0)
KEYS = [str(uuid.UUID(bytes=random.bytes(16))) for _ in range(ROWS)]
IDS = {
    "No": np.arange(ROWS) + 1,
    "index": random.permutation(ROWS),
    "": random.choice(10**5, ROWS, replace=False),
    "Unnamed: 0": random.choice(10**5, ROWS),
    **{
        name: random.choice(10**7, ROWS, replace=False) for name in ("id", "IDpol", "PassengerId", "order_id")
    },
    "key": KEYS,
    "token": pl.Series(KEYS, dtype=pl.Categorical),
}
CODES = {
    "zipcode": random.integers(98001, 98070, ROWS),
    "store_id": random.integers(1, 9, ROWS),
    "department": random.choice(10**5, 300)[random.zipf(1.5, ROWS) % 300],
    "shop": np.arange(ROWS) % 300 + 1,
    "area": [f"{code:05}" for code in random.integers(20, size=ROWS)],
}
QUANTITIES = {
    "age": random.integers(18, 90, ROWS),
    "year": random.integers(1950, 2020, ROWS),
    "visits": random.poisson(3, ROWS),
    "pixel": random.normal(150, 120, ROWS).clip(0, 255).astype(int),
    "limit": random.integers(1, 60, ROWS) * 10_000,
    "price": random.integers(1, 60, ROWS) * 100 + 99,
    "paid": random.lognormal(12, 1, ROWS).astype(int),
    "AMOUNT_PAID": random.choice(10**7, ROWS, replace=False),
    "price_index": random.choice(10**7, ROWS, replace=False),
    "key_rate_id": random.random(ROWS),
    **{name: np.arange(ROWS) + 1 for name in ("day", "week_id", "n")},
    "rank": random.permutation(ROWS),
    "idle": random.choice(10**7, ROWS, replace=False),
    "rate": random.random(ROWS),
}


def read_automatically(read, name, cells):
    frame = pl.DataFrame({name: cells, "other": random.random(ROWS), "y": random.random(ROWS)})
    source = InMemory(frame) if name == "token" else frame.write_csv()
    return read(source), read(source, ignore="auto", categorical="auto")


@pytest.mark.parametrize("name", IDS)
def test_a_row_id_is_warned_of_or_left_out(read, name):
    plain, automatic = read_automatically(read, name, IDS[name])
    assert f"set ignore: {name or 1}" in plain.said
    assert (automatic.kinds, automatic.reader.warnings) == ({"other": "numeric"}, [])
    assert f"Left out as row ids (ignore: auto): {name or 1}" in automatic.said


@pytest.mark.parametrize("name", CODES)
def test_codes_are_categories_too_only_when_asked(read, name):
    plain, automatic = read_automatically(read, name, CODES[name])
    assert plain.kinds == {name: "numeric", "other": "numeric"}
    assert automatic.kinds == plain.kinds | {f"{name}:category": "categorical"}
    assert f"as numbers and as categories (categorical: auto): {name}" in automatic.said


@pytest.mark.parametrize("name", QUANTITIES)
def test_quantities_stay_numbers(read, name):
    plain, automatic = read_automatically(read, name, QUANTITIES[name])
    assert (automatic.kinds[name], plain.reader.warnings) == ("numeric", [])
    assert automatic.said == plain.said


def test_a_run_of_years_and_an_only_feature_are_kept(read):
    years = "year,x,y\n" + "".join(f"{year},{year % 7},{year % 2}\n" for year in range(1990, 2020))
    assert list(read(years, ignore="auto").kinds) == ["year", "x"]
    assert list(read("n,y\n" + "".join(f"{n},{n % 2}\n" for n in range(30)), ignore="auto").kinds) == ["n"]


@pytest.mark.parametrize("prefix", ["s", ""])
def test_a_panel_keeps_its_entities_though_the_first_rows_all_differ(read, monkeypatch, small_chunks, prefix):
    monkeypatch.setattr(sampling, "sample_rows", lambda columns: 50)
    panel = "store_id,x,y\n" + "".join(f"{prefix}{n % 60},{n % 7},{n % 5}\n" for n in range(180))
    columns = read(panel, ignore="auto", categorical="auto").schema.columns
    assert [len(column.categories) for column in columns if column.categories] == [60]


def test_a_count_of_rows_is_left_out_if_the_label_sorts_the_file(read):
    rows = "n,x,y\n" + "".join(f"{n},{n % 7},{'ba'[n // 15]}\n" for n in range(30))
    assert list(read(rows, ignore="auto").kinds) == ["x"]


def test_with_no_label_a_code_has_one_reading(read):
    rows = pl.DataFrame({name: CODES[name] for name in ("zipcode", "shop")}).write_csv()
    assert read(rows, categorical="auto", label="none").kinds == {"zipcode": "categorical", "shop": "numeric"}
