"""A date in parts predicts as one column of dates does, by every route."""

import numpy as np
import pandas as pd
import pytest

import bigs
from tests.model.databases import assert_as_predict, assert_selects_as_predict, database  # noqa: F401
from tests.model.runtimes import from_onnx

WHEN = pd.date_range("1999-01-01", periods=300, freq="61h")
KEYS = {"validation": "none", "labelType": "number"}
X = np.random.default_rng(0).normal(size=len(WHEN))
Y = X + np.arange(len(WHEN)) / 30 + WHEN.month % 3 + (WHEN.day_of_week > 4) + WHEN.hour / 8
PARTS = pd.DataFrame({unit: getattr(WHEN, unit) for unit in ("year", "quarter", "month", "day", "hour")})
ODD = pd.DataFrame(
    [
        (2000, 1, 2, 29, 24),
        (1900, 1, 2, 29, 0),
        (2100, 4, 12, 31, 5),
        (2000, 5, 13, 1, 0),
        (2000, 1.5, 1.5, 1, 0),
        (np.nan, 1, 1, 1, 0),
        (1e30, 1, 1, 0, 0),
    ],
    columns=PARTS.columns,
)
LATER = pd.concat([PARTS[::7], ODD], ignore_index=True).assign(x=0.5)


@pytest.fixture(scope="module", params=["year,month,day,hour", "year,quarter", "ignored"])
def model(request):
    time = request.param.replace("ignored", "year,month")
    keys = KEYS | {"time": time} | ({"ignore": time} if request.param == "ignored" else {})
    return bigs.train(PARTS[time.split(",")].assign(x=X, y=Y), keys=keys)


def needed(model):
    return LATER[list(model._trained.schema.for_predicting.inputs)]


def test_parts_give_the_model_of_one_date():
    apart = bigs.train(PARTS.drop(columns="quarter").assign(x=X, y=Y), keys=KEYS)
    whole = bigs.train(pd.DataFrame({"date": WHEN, "x": X, "y": Y}), keys=KEYS)
    expected = whole.predict(pd.DataFrame({"date": WHEN, "x": X}))
    np.testing.assert_array_equal(apart.predict(PARTS.assign(x=X)), expected)


def test_in_sql(model, database):  # noqa: F811
    assert_selects_as_predict(database, model, needed(model))


def test_in_onnx(model):
    assert_as_predict(model, needed(model), *from_onnx(model._trained, needed(model)))


def test_a_few_rows_from_a_saved_model(model, tmp_path):
    model.save(tmp_path / "model")
    rows = needed(model)[:40]
    few = bigs.Model.load(tmp_path / "model")._few_rows.predict(rows.to_dict("records"), None)
    assert few is not None
    np.testing.assert_allclose(model.predict(rows.to_dict("records")), model.predict(rows), 1e-6)
