import datetime
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bigs
from bigs.data.readers import InMemory
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.plain import Calendar, terms_of

FIXED = datetime.timezone(datetime.timedelta(hours=5.5))


def as_text(moments):
    return "x,y\n" + "".join(f"{moment.isoformat()},{row % 2}\n" for row, moment in enumerate(moments))


def as_frame(moments):
    return InMemory(pd.DataFrame({"x": moments, "y": np.arange(len(moments)) % 2}))


@pytest.mark.parametrize("form", [as_text, as_frame])
@pytest.mark.parametrize(
    ("zone", "name"),
    [
        ("Europe/Berlin",) * 2,
        ("America/Chicago",) * 2,
        ("Pacific/Auckland", None),
        (FIXED, "+05:30"),
        ("UTC",) * 2,
    ],
)
def test_the_same_instants_in_any_zone_are_the_same_rows(read, match, form, zone, name):
    moments = pd.date_range("2023-01-01", periods=300, freq="31h", tz=zone)
    trained = read(form(moments))
    assert name in (None, trained.schema.columns[0].zone)
    others = [moments.tz_convert(other) for other in ("UTC", "Asia/Tokyo", FIXED)]
    for source in (*map(as_text, others), *map(as_frame, others), as_text(moments.tz_localize(None))):
        rows = match(source, trained.schema).rows
        np.testing.assert_array_equal(rows.calendars, trained.rows.calendars)
        # An hour that the clocks repeat cannot be told from a date with no zone.
        assert np.count_nonzero(rows.numbers != trained.rows.numbers) <= 1


def test_a_sorted_file_whose_first_rows_are_all_from_winter_finds_its_zone(read):
    winter = pd.date_range("2023-01-01", periods=10_001, freq="1min", tz="Europe/Berlin")
    moments = winter.append(pd.date_range("2023-03-01", periods=300, freq="25h", tz="Europe/Berlin"))
    result = read(as_text(moments))
    assert result.schema.columns[0].zone == "Europe/Berlin"
    np.testing.assert_array_equal(result.rows.calendars[:, 0] % 24, moments.hour)


def test_dates_of_several_zones_are_read_in_the_commonest(read):
    moments = pd.date_range("2023-01-01", periods=90, freq="31h", tz="Asia/Tokyo")
    mixed = [moment if row % 3 else moment.tz_convert("Etc/GMT+3") for row, moment in enumerate(moments)]
    result = read(as_text(mixed))
    assert result.schema.columns[0].zone == "+09:00"
    np.testing.assert_array_equal(result.rows.calendars[:, 0] % 24, moments.hour)


def test_a_saved_model_predicts_the_same_instants_alike(tmp_path):
    moments = pd.date_range("2023-01-01", periods=2000, freq="5h", tz="America/New_York")
    rows = pd.DataFrame({"when": moments, "y": 5.5 * ((moments.hour >= 9) & (moments.hour < 17))})
    bigs.train(rows, auto=True, keys={"validation": "none"}).save(tmp_path / "m")
    model = bigs.Model.load(tmp_path / "m")
    predicted = model.predict(rows.assign(when=moments.tz_convert("UTC")))
    np.testing.assert_allclose(predicted, rows.y, atol=0.05)
    assert model.predict({"when": "2023-01-01 10:00"}) == pytest.approx(predicted[2])


def test_a_stored_table_of_another_zone_is_converted_to_the_models(read):
    # So far from the first date, float32 rounds these seconds into the next hour.
    late = pd.date_range("2030-01-01 00:59:59", periods=300, freq="31h", tz="America/Chicago")
    moments = late.insert(0, pd.Timestamp("2001-01-01", tz="America/Chicago"))
    model, table = read(as_frame(moments)), read(as_frame(moments.tz_convert("Asia/Tokyo")))
    (hour,) = (term for term in Calendar.of(terms_of(model.schema)) if term.part == "hour")
    codes = Encoder(table.schema, (hour,), "table")(table.rows).rows.codes
    np.testing.assert_array_equal(codes[:, 0], moments.hour)


@pytest.mark.parametrize("spell", [str, lambda time: f"{time:%I:%M %p}", lambda time: time])
def test_a_time_of_day_is_shown_as_one(spell, tmp_path):
    minutes = np.random.default_rng(0).integers(360, 1320, 600)
    times = [spell(datetime.time(*divmod(minute, 60))) for minute in minutes]
    model = bigs.train(pl.DataFrame({"opens": times, "y": np.abs(minutes - 840) / 7}), auto=True)
    (term,) = model.explain()["terms"]
    assert re.search(r"falls between 06:\d\d and 1[34]:\d\d", json.dumps(term))
    model.report(tmp_path / "page.html")
    assert not re.search(r"1970-", json.dumps([term, model.features]) + (tmp_path / "page.html").read_text())


def test_a_missing_date_is_known_by_its_value(read):
    content = "x,y\n2024-01-01 10:00:00,0\n9999-12-31 00:00:00,1\n2024-01-02 10:00:00,1\n"
    np.testing.assert_array_equal(np.isnan(read(content, missing="9999-12-31").rows.numbers[:, 0]), [0, 1, 0])
