"""Tags, sentinels, blanks and numbers that may be codes, from the file to the prediction."""

import numpy as np
import polars as pl
import pytest

import bigs
from bigs.data.readers import MatchedReader, TableReader, sampling
from bigs.data.readers.tags import find_separator
from bigs.data.records import concatenate
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.plain import terms_of

ROWS = 400
TAGS = np.array(["lift", "pets", "pool", "sea view", "wifi"])
ONCE = {"validation": "none"}
random = np.random.default_rng(0)
HAS = random.random((ROWS, len(TAGS))) < 0.4
LISTS = [random.permutation(TAGS[row]).tolist() for row in HAS]
SIZE, TICK = random.uniform(1, 9, ROWS).round(2), random.random(ROWS) < 0.4
IS_UNKNOWN = np.arange(ROWS) % 100 == 7
FLATS = pl.DataFrame(
    {
        "extras": ["|".join(tags) for tags in LISTS],
        "size": np.where(IS_UNKNOWN, -999, SIZE),
        "tick": [1 if ticked else None for ticked in TICK],
        "y": HAS @ np.arange(5.0) + np.where(IS_UNKNOWN, 3, 2 * SIZE) + 4 * TICK,
    }
)


def imported(frame, path):
    frame.write_csv(path)
    reader = TableReader(path, [])
    records = concatenate(list(reader.blocks()))
    return reader.schema, records.take(np.argsort(records.row_numbers))


def test_a_plain_model_fits_tags_sentinels_and_blanks_however_rows_are_given(tmp_path):
    FLATS.write_csv(file := tmp_path / "flats.csv")
    bigs.train(
        file, keys=ONCE | {"costFunction": "SquaredCostFunction", "regularization": 0}, auto=False
    ).save(tmp_path / "m")
    model = bigs.Model.load(tmp_path / "m")
    for data in (file, FLATS, FLATS.to_dicts()):
        np.testing.assert_allclose(model.predict(data), FLATS["y"], atol=0.02)
    np.testing.assert_allclose(model.predict(FLATS[:20].to_dicts()), model.predict(FLATS)[:20], atol=1e-5)
    assert {"extras:sea view", "size:-999", "tick:missing"} <= set(model.explain(FLATS[:2]).columns)


@pytest.mark.parametrize("spell", [";".join, ", ".join, " / ".join, str])
def test_each_tag_is_a_column(tmp_path, spell):
    frame = FLATS.select(extras=pl.Series(map(spell, LISTS)), y="y")
    schema, records = imported(frame, tmp_path / "flats.csv")
    assert [column.tag for column in schema.columns] == TAGS.tolist()
    np.testing.assert_array_equal(records.numbers, HAS)


@pytest.mark.parametrize("pattern", ["Town {0}, State {1}", "{0}/x{1}", "Never married, {0}"])
def test_parts_that_keep_their_place_are_no_tags(pattern):
    assert find_separator(pl.Series([pattern.format(n % 9, n % 7) for n in range(ROWS)])) is None


@pytest.mark.parametrize("rows", [slice(8, 14), slice(0, 14), slice(8, 100)])
def test_a_table_that_was_read_otherwise_gives_the_features_of_its_file(tmp_path, rows):
    flats = FLATS.with_columns(pl.col("extras").str.replace("sea ", ""))
    frames = [flats, flats[rows].with_columns(pl.col("extras").str.replace("wifi", "lift"))]
    schema, _ = imported(frames[0], tmp_path / "train.csv")
    other, records = imported(frames[1], tmp_path / "test.csv")
    assert [column.name for column in other.columns] != [column.name for column in schema.columns]
    (matched,) = MatchedReader(tmp_path / "test.csv", [], schema, need_label=False).records()
    np.testing.assert_array_equal(Encoder(other, terms_of(schema), "test")(records).numbers, matched.numbers)


def test_sentinels_are_found_past_the_sample_and_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "sample_rows", lambda columns: 50)
    frame = pl.DataFrame({"x": [*SIZE, -999, -998, 9999, 9999], "y": np.arange(ROWS + 4) % 2})
    assert imported(frame, tmp_path / "x.csv")[0].columns[0].sentinels == (-999, -998, 9999)


@pytest.mark.parametrize("stray", [0, 17])
def test_unix_times_keep_their_seconds_whichever_row_is_first(tmp_path, stray):
    times = [stray, *range(1_700_000_000, 1_700_000_040)]
    frame = pl.DataFrame({"at": times, "y": np.arange(41) % 2})
    (first, records), (last, _) = (imported(rows, tmp_path / "t.csv") for rows in (frame, frame.reverse()))
    assert first.columns == last.columns
    assert np.diff(records.numbers[1:, 0]).tolist() == [1] * 39


def test_dates_keep_their_seconds_after_a_stray_first_one(tmp_path):
    dates = ["1970-01-01 00:00:00", *(f"2024-05-01 10:00:{second:02}" for second in range(40))]
    _, records = imported(pl.DataFrame({"at": dates, "y": np.arange(41) % 2}), tmp_path / "t.csv")
    assert np.diff(records.numbers[1:, 0]).tolist() == [1] * 39


def test_the_rows_decide_between_a_number_and_a_code():
    cents, shop = random.choice(10**5, 40)[random.integers(40, size=ROWS)], random.integers(12, size=ROWS)
    effects = random.normal(size=12)
    frame = pl.DataFrame({"cents": cents, "shop_id": shop, "y": cents / 1e4 + effects[shop]})
    frame = frame.with_columns(pl.col("y") + random.normal(0, 0.05, ROWS))
    model = bigs.train(frame, auto=True, keys=ONCE | {"costFunction": "SquaredCostFunction"})
    new = {"cents": [20_001, 80_001], "shop_id": [3, 4]}
    np.testing.assert_allclose(model.predict(new), np.array([2, 8]) + effects[3:5], atol=0.1)


def test_a_number_that_must_rise_is_not_read_as_a_code_too():
    shop = np.arange(ROWS) % 12
    frame = pl.DataFrame({"shop_id": shop, "y": shop + 3.5 * (shop % 2) + SIZE / 100})
    keys = ONCE | {"costFunction": "SquaredCostFunction", "increasing": "shop_id"}
    predictions = bigs.train(frame, auto=True, keys=keys).predict({"shop_id": list(range(12))})
    assert np.diff(predictions).min() > -1e-6
