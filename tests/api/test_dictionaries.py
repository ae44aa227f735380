import pickle
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import bigs
from bigs import BigsError
from bigs.api import scoring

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
