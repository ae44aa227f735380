"""A model of bands is exported, explained and drawn as it predicts."""

import base64
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import bigs
from bigs.data.schema import Column
from bigs.model.explanation import explanation_of
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import terms_of
from bigs.model.terms.term import Axis
from bigs.report.effects import panel
from tests.model.databases import assert_as_predict, assert_selects_as_predict, database  # noqa: F401
from tests.model.runtimes import from_json, from_onnx
from tests.model.test_exports_predict import made_up

# ruff: noqa: F811
EDGES = [0.1, 0.7, 30.3]


def rows(count):
    random = np.random.default_rng(0)
    x = random.choice([-3, 0.09, 0.5, 0.69, 30.2, 90, np.nan, *EDGES], count)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1_000, count), unit="D")
    return pd.DataFrame({"x": x, "b": random.normal(size=count), "day": days})


@cache
def model():
    frame = rows(1_500)
    z = (frame.x >= 0.1) * (1 + frame.b / 2) - 2 * (frame.x >= 30.3) + (frame.day >= "2021-06-01")
    keys = {"bands": "x:0.1:0.7:30.3, day", "pairs": "x*b, x*day", "time": "none", "validation": "none"}
    return bigs.train(frame.assign(y=z + np.random.default_rng(1).normal(0, 0.1, len(frame))), keys=keys)


def explained(name):
    explanation = explanation_of(model()._trained)
    return next(term for term in explanation["terms"] if term["name"] == name), explanation


def test_sql_gives_the_predictions_and_reasons(database):
    assert_selects_as_predict(database, model(), rows(300), asked={"reasons": 2})


@pytest.mark.parametrize("runtime", [from_onnx, from_json])
def test_other_exports_give_the_predictions(runtime):
    assert_as_predict(model(), rows(300), *runtime(model()._trained, rows(300)))


def test_values_round_an_edge_fall_on_the_same_side_in_sql(database):
    """From 2²⁴ on, every other whole number is a tie between two float32."""
    schema = replace(model()._trained.schema, columns=(Column("x", "numeric"),))
    edges = (0.0, float(np.float32(0.1)), 2.0**24 + 2, 2.0**24 + 8)
    banded = made_up(
        schema, (Grid.of(Axis(terms_of(schema)[0], (-1e9, *edges), is_banded=True)),), 3, "softmax"
    )
    frame = pd.DataFrame({"x": [-1e-30, 0, 0.09999999, 0.1, *range(2**24, 2**24 + 10)]})
    assert_selects_as_predict(database, banded, frame)
    assert len(np.unique(banded.predict_proba(frame), axis=0)) == 5


def test_a_few_dictionaries_are_predicted_as_a_frame_is():
    frame = rows(40)
    records = frame.assign(day=frame.day.dt.date).to_dict("records")
    np.testing.assert_array_equal(model().predict(records), model().predict(frame))


def test_features_and_sentences_name_the_bands():
    names = ["-3 to 0.1", "0.1 to 0.7", "0.7 to 30.3", "30.3 and over"]
    assert [name for name in model().features if re.fullmatch(r"x@[^*]*", name)] == [
        f"x@{name}" for name in (*names, "(missing)")
    ]
    term, _ = explained("x")
    (part,) = term["parts"]
    assert (part["kind"], part["bands"], part["x"][1:]) == ("bands", names, EDGES)
    assert np.diff(part["effects"][0]) == pytest.approx([1, 0, -2], abs=0.1)
    assert re.fullmatch(", ".join(rf"{name} \(\S+\)" for name in names) + r"; \S+ if missing", term["effect"])
    assert re.search(r"\d{4}-\d\d-\d\d and over \(\+0\.", explained("day")[0]["effect"])
    assert re.search(
        r"at x (-3 to 0.1|0.1 to 0.7|0.7 to 30.3|30.3 and over) with b", explained("x*b")[0]["effect"]
    )


@pytest.mark.parametrize("name", ["x", "day"])
def test_bands_are_drawn_as_steps(name):
    drawing = panel(*explained(name))["drawings"][0]
    svg = base64.b64decode(drawing["image"].partition(",")[2]).decode()
    (path,) = re.findall(r'd="M([^"]*)" fill="none" stroke="#2563b0" stroke-width="2"', svg)
    moves = np.diff(np.array(path.split(), float).reshape(-1, 2), axis=0) != 0
    assert moves.any(axis=0).all() and not moves.all(axis=1).any()
