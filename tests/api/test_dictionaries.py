import pickle
import re
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bigs
from bigs import BigsError
from bigs.api import scoring
from bigs.api.plain_dates import composed_seconds, written_seconds
from bigs.data.date_parts import UNITS, composed
from bigs.data.readers.dates import parse_dates
from bigs.data.readers.options import ParserOptions
from bigs.data.schema import TIME_OF_DAY

ROWS = 600
ROW = {
    "size": 1e9 + 1.5, "price": 12.5, "new": 1, "city": "Oslo", "zip": "007", "lift": "yes",
    "when": "2024-03-01 15:00:00", "note": "good good flat", "years": 1.5,
}  # fmt: skip
CELLS = {
    "size": [10**9, None, np.nan, -999, "-999", "1000000001", np.float32(1e9), "NA", np.int64(10**9 + 2)],
    "price": [1.234, "1.234,5 €", "12,5", 3, None],
    "new": [True, False, "yes", "TRUE", 0.0],
    "city": [" Oslo ", "oslo", "Rome", "Malmo\u0308", "", None, np.nan, -999, "-999", 3, 3.0, "3.0", True],
    "zip": [7, "7", 7.0, 12, "12", "0012", 99],
    "lift": [True, False, "no", "TRUE", 1, "N", "maybe", None],
    "when": [
        date(2024, 2, 29), datetime(2024, 6, 1, 23, 59, 59), datetime(2024, 6, 1, 3, 0, 0, 5), "2024-06-01",
        "2024-06-01T13:30", "2024-06-01 23:00+05:30", datetime(2024, 6, 1, 20, tzinfo=timezone(timedelta(hours=9))),
        pd.Timestamp("2024-06-01 14:00"), np.datetime64("2024-06-01T14:00"), None, "", "1969-12-31 23:00",
    ],
    "note": ["", None, "BAD, bad Ünïcode flat", "-999", 5],
    "years": [2, "0,5"],
}  # fmt: skip
MODELS = {
    "plain": {},
    "auto": {"auto": True},
    "marks": {"auto": True, "missing": "-999"},
    "hashed": {"maxCategories": 2},
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    random = np.random.default_rng(0)
    x, hours = random.normal(size=ROWS), random.integers(9999, size=ROWS)
    choices = {
        "city": ["Oslo", "Malmö", "3", ""],
        "zip": ["007", "12", "300"],
        "lift": ["no", "yes"],
        "new": [0, 1],
    }
    frame = pd.DataFrame({name: random.choice(values, ROWS) for name, values in choices.items()})
    frame["size"], frame["years"] = 1e9 + x, random.uniform(1, 2, ROWS)
    frame["price"] = [f"{value:.2f} €".replace(".", ",") for value in random.uniform(1, 50, ROWS)]
    frame["when"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")).astype(str)
    frame["note"] = random.choice(["good flat", "bad flat", "good good view"], ROWS)
    z = (
        np.sin(2 * x)
        + (hours % 24 > 12)
        + sum(pd.factorize(frame[name])[0] / 3 for name in [*choices, "note"])
    )
    keys = {"validation": "none", "text": "note", "categorical": "zip", "exposure": "years"} | MODELS[
        request.param
    ]
    keys["costFunction"] = "PoissonCostFunction"
    return bigs.train(frame, random.poisson(np.exp(z)), auto=keys.pop("auto", False), keys=keys)


def outcome(model, data, caplog):
    caplog.clear()
    try:
        return model.predict(data).tolist(), caplog.messages
    except BigsError as error:
        return str(error)


def test_a_dictionary_gives_what_a_frame_gives(model, caplog):
    for name, cells in CELLS.items():
        for cell in cells:
            row = ROW | {name: cell}
            assert outcome(model, row, caplog) == outcome(model, pd.DataFrame([row]), caplog), (name, cell)


def test_lists_and_columns_give_what_each_row_gives(model):
    rows = [
        ROW | {"price": 1.234},
        ROW | {"price": None, "note": "bad"},
        ROW | {"city": "Malmö", "lift": "no"},
    ]
    expected = np.concatenate([model.predict(row) for row in rows])
    assert len(set(expected)) == 3
    assert model.predict(rows) == pytest.approx(expected)
    assert model.predict(rows * 30) == pytest.approx(np.tile(expected, 30))
    assert model.predict({name: [row[name] for row in rows] for name in ROW}) == pytest.approx(expected)
    assert model.predict({name.upper(): cell for name, cell in rows[0].items()}) == pytest.approx(
        expected[:1]
    )
    assert pickle.loads(pickle.dumps(model)).predict(rows) == pytest.approx(expected)


def test_plain_cells_need_no_reader(model, monkeypatch):
    monkeypatch.delattr(scoring, "MatchedReader")
    row = ROW | {"when": None} if model._trained.schema.missing else ROW
    assert np.isfinite(model.predict([row, row | {"size": None, "city": "Rome", "other": object()}])).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({name: cell for name, cell in ROW.items() if name != "city"}, 'lacks the column "city"'),
        ([ROW, {name: cell for name, cell in ROW.items() if name != "city"}], 'row 2: it lacks "city"'),
        ([ROW, [1, 2]], "row 2: it is no dictionary"),
        (ROW | {"size": [1, 2]}, "is a single value"),
        ({name: {0: cell} for name, cell in ROW.items()}, "of the type dict"),
        (ROW | {"size": "large"}, "is not a number"),
        (ROW | {"size": 1e39}, "not within"),
        (ROW | {"size": 10**400}, "not within"),
        (ROW | {"when": "2024-02-30"}, "is not a date"),
        (ROW | {"years": 0}, "above 0"),
        (ROW | {"years": None}, "is missing"),
        ({}, "0 columns"),
    ],
)
def test_bad_dictionaries_are_refused(model, data, message):
    with pytest.raises(BigsError, match=message):
        model.predict(data)


@pytest.mark.parametrize("keys", [{}, {"proc": "OnlineKmeans", "numberOfCentroids": 3}])
def test_classes_and_clusters_of_numbers_alone(keys):
    frame = pd.read_csv("datasets/iris.csv")
    model, rows = bigs.train(frame, keys=keys, auto=False), frame[::10].to_dict("records")
    assert np.array_equal(model.predict(rows), model.predict(frame[::10]))
    if not keys:
        assert np.array_equal(model.predict_proba(rows[0]), model.predict_proba(frame[:1]))


@pytest.mark.parametrize(
    ("date_format", "written"),
    [
        ("%Y%m%d", "%Y%m%dT%H%M%S"),
        ("%Y%m%d", "%Y%m%d %H%M"),
        ("%d-%m-%Y", "%d-%m-%Y"),
        ("%m/%d/%y", "%m/%d/%y %H:%M"),
        ("%d-%B-%Y", "%d-%b-%Y"),
        ("%B %d, %Y", "%B %d, %Y %H:%M:%S"),
        ("%Y-%m", "%Y-%m"),
        (TIME_OF_DAY, "%H:%M"),
    ],
)
def test_a_plain_date_is_read_as_a_file_has_it(date_format, written):
    moments = pd.date_range("1970-01-01", "2068-12-31", periods=300).strftime(written).tolist()
    odd = [re.sub(r"\b0", "", text) for text in moments] + [text.replace("1", "6") for text in moments]
    expected = parse_dates(pl.Series(moments + odd), date_format, ParserOptions.configured([])).to_list()
    found = [written_seconds(text, date_format) for text in moments + odd]
    assert None not in found[: len(moments)]
    assert all(ours in (None, theirs) for ours, theirs in zip(found, expected, strict=True))


@pytest.mark.parametrize("units", [("year", "quarter"), ("year", "month", "day", "hour", "minute")])
def test_one_composed_time_is_that_of_a_column(units):
    random = np.random.default_rng(0)
    parts = {unit: random.choice([*UNITS[unit], -1, 1.5, np.nan], 2000) for unit in units}
    found = [composed_seconds(row) for row in pd.DataFrame(parts).to_dict("records")]
    np.testing.assert_array_equal(np.array(found, float), composed(parts))


def test_dates_codes_and_far_numbers_need_no_reader(monkeypatch):
    random = np.random.default_rng(0)
    days, codes = random.integers(900, size=ROWS), random.integers(98001, 98020, ROWS)
    renewed = random.integers(1950, 2000, ROWS) * (random.random(ROWS) < 0.5)
    sold = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%Y%m%dT%H%M%S")
    frame = pd.DataFrame({"sold": sold, "zipcode": codes, "renewed": renewed})
    y = np.sin(days / 99) + codes % 3 + (renewed == 0) + random.normal(0, 0.1, ROWS)
    model = bigs.train(frame, y, keys={"validation": "none"})
    assert {"zipcode:category", "renewed:0"} < {column.name for column in model._trained.schema.columns}
    frame.loc[0, "zipcode"] = 98999
    expected = model.predict(frame[:20])
    dated = frame.astype({"zipcode": float}).assign(sold=pd.to_datetime(sold))
    assert np.array_equal(model.predict(dated.astype({"sold": str})[:20]), expected)
    monkeypatch.delattr(scoring, "MatchedReader")
    for same in frame, dated, dated.astype({"sold": str}):
        assert np.array_equal(model.predict(same[:20].to_dict("records")), expected)
