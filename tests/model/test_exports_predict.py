"""SQL, ONNX and JSON against `predict`."""

from dataclasses import replace
from decimal import Decimal
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import bigs
from bigs.data.schema import Column, Schema
from bigs.errors import BigsError
from bigs.model.exports import exported
from bigs.model.intervals import TAILS, Intervals
from bigs.model.target import Target
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import Calendar, Flag, Number, OneHot, terms_of
from bigs.model.terms.term import Axis
from bigs.model.trained import TrainedModel
from tests.model.databases import (
    QueryError,
    assert_as_predict,
    assert_selects_as_predict,
    database,  # noqa: F401
    in_sqlite,
)
from tests.model.runtimes import from_json, from_onnx

# ruff: noqa: F811
FORMAT_1 = Path(__file__).parents[1] / "run" / "store" / "formats" / "1"
ODD = 'it\'s "a"; DROP TABLE data; -- \\'
COLOURS = ["red", "Red", "grün", ODD, "\\' OR 1=1 /*", ":x %s $1 ?", None]


def rows(seed, count=300, colours=COLOURS):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).mask(random.random(count) < 0.1)

    return pd.DataFrame(
        {
            "size": with_gaps(
                np.where(random.random(count) < 0.1, -200, random.normal(0, 1 + seed, count).round(1))
            ),
            ODD: pd.Series(random.choice(np.array(colours, object), count)),
            "serial": 10**12 + random.integers(0, 50, count),
            "when": with_gaps(pd.to_datetime(random.integers(-(10**8), 2 * 10**9, count), unit="s")),
            "member": random.random(count) < 0.5,
            "grade": with_gaps(random.choice([1.0, 2.0, 30.0, -200.0], count)),
            "years": random.uniform(0.5, 2, count),
            "shift": random.normal(0, 0.2, count),
        }
    )


@cache
def trained(name):
    frame, random = rows(0), np.random.default_rng(0)
    size = frame["size"].replace(-200, 0).fillna(0)
    z = np.sin(2 * size) + size * frame["member"] + frame["grade"].eq(2) + random.normal(0, 0.3, len(frame))
    labels = {"number": z, "count": random.poisson(np.exp(z / 2)) + 0.5, "two": np.where(z > 0, "yes", ODD)}
    labels["three"] = np.array(["a", "b", ODD])[np.digitize(z, [0, 1])]
    label, keys = TRAINED[name]
    keys = {"missing": "-200", "categorical": "grade", **keys}
    if name == "naive Bayes":
        frame = frame.drop(columns=["when", "serial"])
    return bigs.train(
        frame.assign(y=labels[label]) if label else frame,
        label="y" if label else "none",
        keys=keys,
        auto=False,
    )


TRAINED = {
    "least squares": ("number", {"offset": "shift"}),
    "curves and pairs": ("number", {"curves": "auto", "pairs": "size*member,size*years,grade*member"}),
    "rates": ("count", {"costFunction": "PoissonCostFunction", "exposure": "years", "offset": "shift"}),
    "two classes": ("two", {"offset": "shift"}),
    "three classes": ("three", {"curves": "size"}),
    "naive Bayes": ("three", {"proc": "BernoulliNaiveBayes", "threshold": 0.1}),
    "k-means": (None, {"proc": "OnlineKmeans", "numberOfCentroids": 4, "standardize": "true"}),
}


def made_up(schema, terms, classes=0, link="none", spread=0.3):
    """Random weights on these terms, so that every cell of each matters."""
    features = replace(FeatureMap.plain(terms), inputs=(*terms_of(schema), *Calendar.of(terms_of(schema))))
    target = Target("classifier" if classes else "regressor", tuple(f"c{k}" for k in range(classes)))
    weights = np.random.default_rng(0).normal(0, spread, (target.outputs, features.width + 1))
    return bigs.Model(TrainedModel("linear", schema, features, target, weights, "Q", {}, np.ones(1), link))


def with_every_term(classes, link, bounds=None):
    schema = trained("two classes")._trained.schema
    terms = {term.column: term for term in terms_of(schema)}
    month, weekday, hour = Calendar.of(terms_of(schema))
    size, when = Axis(terms["size"], (-1.0, 0.1, 0.25, 2.0)), Axis(terms["when"], (-5e8, 1e9))
    colour = Axis(terms[ODD], levels=(0, 2, 3))
    axes = [(size,), (when,), (size, when), (colour, size), (when, Axis(weekday, levels=(0, 6)))]
    axes.append((size, colour, when, Axis(hour, levels=(3, 9, 20))))
    grids = (Grid.of(*some) for some in axes)
    model = made_up(schema, (terms["grade"], month, weekday, hour, *grids), classes, link)
    return bigs.Model(replace(model._trained, bounds=bounds))


MADE_UP = [
    (0, "none"),
    (0, "log"),
    (0, "logit"),
    *((0, link, (-0.3, 0.2)) for link in ("none", "log", "logit")),
    *((k, link) for k in (2, 4) for link in ("none", "logistic", "softmax", "clipped")),
]
NEW = rows(1, 150, [*COLOURS, "unseen"])


def model_of(case):
    return trained(case) if isinstance(case, str) else with_every_term(*case)


@pytest.mark.parametrize("case", [*TRAINED, *MADE_UP], ids=str)
def test_sql(database, case):
    model, asked = model_of(case), {}
    if model._trained.form == "linear":
        asked["reasons"] = 3
    if model._trained.intervals:
        asked["interval"] = 0.83
    if len(model._trained.target.classes) == 2 and model._trained.has_probabilities:
        asked["threshold"] = 0.3
    assert_selects_as_predict(database, model, NEW, asked=asked)


def test_an_interval_widens_with_time_and_keeps_to_its_limits(database):
    model = trained("least squares")._trained
    errors = np.outer([0.2, 1, 0.5], np.linspace(2, 1, len(TAILS)))
    intervals = Intervals(np.array([0.0, 0.5, 1]), -errors, errors / 2, True, -0.2, 1.5, 1e-9)
    schema, profile = replace(model.schema, time="when"), replace(model.profile, last_time=0.0)
    model = bigs.Model(replace(model, schema=schema, profile=profile, intervals=intervals))
    assert_selects_as_predict(database, model, NEW, asked={"interval": 0.9})


def test_reasons_spell_every_kind_of_value_and_break_ties_alike(database):
    columns = (
        Column("x", "numeric"),
        Column("twin", "numeric"),
        Column("has pool", "numeric", source="has", tag="pool", separator="|"),
        Column("has lift", "numeric", source="has", tag="lift", separator="|"),
        Column("d", "date", 1.7e9, date_format="%Y-%m-%d", zone="Europe/Berlin"),
        Column("t", "date", 4e4, date_format="%H:%M"),
    )
    schema = Schema(columns, None)
    terms = terms_of(schema)
    grids = [Grid.of(Axis(term, (-1e9, 1e9))) for term in terms if not isinstance(term, Flag)]
    model = made_up(schema, (*terms[2:4], *grids))
    model._trained.weights[0, 5:8] = model._trained.weights[0, 2:5]
    x = [12000, -0.1, 2015, 1234567.89, 3e-9, 123456789012, 1e20, None]
    dates, times, tags = ["2024-07-01", "1961-01-03"] * 4, ["07:30", "00:00"] * 4, ["pool|lift", "spa"] * 4
    frame = pd.DataFrame({"x": x, "twin": x, "has": tags, "d": dates, "t": times})
    assert_selects_as_predict(database, model, frame, asked={"reasons": 6})
    said = " ".join(filter(None, model.predict(frame, reasons=6).drop("prediction").to_numpy().ravel()))
    values = ["12,000", "-0.1", "2015", "1,234,568", "0.000000003", "123,456,800,000"]
    for phrase in ["missing x", "has with pool, lift", "d of 1961-01-03", "d of 2024-07-01", "t of 07:30"]:
        assert f"{phrase} " in said
    assert all(f"x of {value} " in said for value in values)


def test_terms_are_named_after_their_columns(database):
    names = ["income", "in come", "in-come", "é" * 30 + "a", "é" * 30 + "b", "a\\1"]
    schema = Schema(tuple(Column(name, "numeric") for name in names), None)
    model = made_up(schema, terms_of(schema))
    assert 'AS "income term"' in model.export("sql", dialect=database.dialect)
    assert_selects_as_predict(database, model, pd.DataFrame(np.eye(6), columns=names))


@pytest.mark.parametrize("runtime", [from_onnx, from_json])
@pytest.mark.parametrize("case", [*TRAINED, *MADE_UP], ids=str)
def test_onnx_and_json(runtime, case):
    model = model_of(case)
    assert_as_predict(model, NEW, *runtime(model._trained, NEW))


def test_the_bounds_of_those_cases_bind_at_both_ends_and_before_the_offset():
    free, held = (with_every_term(0, "none", own).predict(NEW) - NEW["shift"] for own in (None, (-0.3, 0.2)))
    assert free.min() < -0.5 and free.max() > 0.5
    np.testing.assert_allclose(held, free.clip(-0.3, 0.2), atol=1e-6)


def test_a_model_of_format_1(database):
    model, points = bigs.Model.load(FORMAT_1 / "kmeans.model"), pd.read_csv(FORMAT_1 / "points.csv")
    assert_selects_as_predict(database, model, points)
    for runtime in (from_onnx, from_json):
        assert_as_predict(model, points, *runtime(model._trained, points))


@pytest.mark.parametrize("keys", [{}, {"wordWeights": "tfidf"}, {"maxCategories": 2}])
def test_json_holds_words_and_hashed_categories(keys):
    notes = pd.read_csv(FORMAT_1 / "notes.csv")
    model = bigs.train(notes, keys={"text": "note", **keys}, auto=False)
    new = notes.assign(note=notes["note"] + " unseen", colour=notes["colour"].replace("red", "pink"))
    assert_as_predict(model, new, *from_json(model._trained, new))


def test_a_model_of_no_terms_has_a_prediction_for_each_row(database):
    model = made_up(Schema((Column("x", "numeric"),), None), (Number("x", 0),))._trained
    bare = replace(
        model, features=replace(FeatureMap.plain(()), inputs=model.features.terms), weights=np.ones((1, 1))
    )
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    assert (
        database(bare, frame)["prediction"].astype(float).tolist()
        == from_onnx(bare, frame)[0].tolist()
        == [1, 1]
    )


@pytest.mark.parametrize(
    ("categories", "cells"),
    [
        (("false", "true"), ["True", "FALSE", "yes", "0", "1.0", "maybe"]),
        (("N", "Y"), [True, False]),
        (("false", "other", "true"), ["True", "False", "1"]),
        (("", "3", "30", "4.5"), [3.0, 30.0, 4.5, None, -200.0, 300.0]),
        (("3", "30"), ["3.0", "30.00", "3.5", "30"]),
        (("007", "1.50", "12"), [7, 1.5, 12]),
        (("", "Côte"), ["Co\u0302te", "N.A.", "n.a.", "côte"]),
    ],
)
def test_categories_as_the_data_spells_them(database, categories, cells):
    schema = Schema((Column("c", "categorical", categories=categories),), None, missing=("-200", "n.a."))
    model, frame = made_up(schema, terms_of(schema)), pd.DataFrame({"c": cells})
    assert_selects_as_predict(database, model, frame)
    for runtime in (from_onnx, from_json):
        assert_as_predict(model, frame, *runtime(model._trained, frame))


@pytest.mark.parametrize(
    ("date_format", "cells"),
    [
        (
            "%Y-%m-%d",
            ["2024-02-29", "2024-03-31T23:30:00-05:30", "2024-01-01 00:10+01", "1969-12-31 23:59:59.5Z"],
        ),
        ("%d/%m/%Y", ["01/02/2024", "31/12/2023 18:45", "NA"]),
        ("%Y%m%d", [20240201, 20231231]),
        ("%Y-%m", ["2024-02", "1999-12"]),
        ("%H:%M", ["07:30", "23:59"]),
        ("%d/%B/%Y:%H:%M:%S %z", ["05/Mar/2024:23:30:00 -0700", "2024-01-02"]),
        ("%a %B %d %H:%M:%S %Y", ["Tue Mar  5 23:30:00 2024"]),
        ("%m/%d/%y", ["1/2/68 12:05 AM", "12/31/69 12:05:01 pm", "7/4/70"]),
        ("%s", [1700000000, 1710000000]),
        ("%Y%m%d", ["20231213T093000", "20240229T2359", "20240105"]),
    ],
)
def test_dates_as_text(database, date_format, cells):
    schema = Schema((Column("d", "date", 1.7e9, date_format=date_format),), None)
    (date,) = terms_of(schema)
    model = made_up(schema, (Grid.of(Axis(date, (-2e9, 0.0, 5e6, 2e7))), *Calendar.of((date,))))
    assert_selects_as_predict(database, model, pd.DataFrame({"d": cells}))


@pytest.mark.parametrize(
    ("column", "cell"), [("size", "1,5"), ("when", "01/02/2024"), ("when", "2024-02-30")]
)
def test_a_cell_that_cannot_be_read_stops_the_query(database, column, cell):
    with pytest.raises(QueryError, match=cell):
        database(trained("least squares")._trained, NEW.assign(**{column: cell}))


@pytest.mark.parametrize("case", ["curves and pairs", "three classes"])
def test_a_filter_on_a_kept_column_reaches_the_table(database, case):
    """Scoring any other row would stop the query."""
    frame = NEW.assign(id=range(len(NEW)), size=["1.5" if at == 7 else "broken" for at in range(len(NEW))])
    around = "CREATE TEMPORARY VIEW scored AS {}; SELECT * FROM scored WHERE id = 7"
    around = "SELECT * FROM ({}) AS scored WHERE id = 7" if database.dialect == "sqlite" else around
    found = database(trained(case)._trained, frame, keep=["id"], around=around)
    shares = found.filter(like="p(")
    assert_as_predict(trained(case), frame[7:8], found["prediction"], None if shares.empty else shares)


def test_a_column_that_the_table_lacks_stops_the_query(database):
    with pytest.raises(QueryError, match="grade"):
        database(trained("least squares")._trained, NEW.drop(columns="grade"))


def test_a_date_that_stands_for_a_missing_one(database):
    schema = Schema(
        (Column("d", "date", 1.7e9, date_format="%d/%m/%Y"),), None, missing=("9999-12-31", "01/01/1900")
    )
    (date,) = terms_of(schema)
    model = made_up(schema, (Grid.of(Axis(date, (0.0, 2e7))), *Calendar.of((date,))))
    frame = pd.DataFrame({"d": np.array(["9999-12-31", "1900-01-01", "2024-02-03"], "datetime64[us]")})
    assert_selects_as_predict(database, model, frame)
    assert_as_predict(model, frame, *from_onnx(model._trained, frame))


def test_sql_finds_a_column_by_its_name_as_the_file_wrote_it(database, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=[" a  b", "y", "c\xa0d "])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    bigs.train(tmp_path / "rows.csv", label="y", auto=False).save(tmp_path / "model")
    assert_selects_as_predict(database, bigs.Model.load(tmp_path / "model"), frame)


def test_a_decimal_is_the_category_of_its_value(database):
    schema = Schema((Column("c", "categorical", categories=("2.5", "3")),), None)
    model = made_up(schema, terms_of(schema))
    frame = pd.DataFrame({"c": ["2.50", "3.00", "2.55"]})
    decimals = pl.DataFrame({"c": list(map(Decimal, frame["c"]))})
    assert_selects_as_predict(database, model, frame, decimals, types={"c": "DECIMAL(5, 2)"})
    assert model.predict(decimals).tolist() == model.predict(frame.astype(float)).tolist()


def test_json_says_how_columns_are_read():
    columns = (
        Column("x", "numeric", sentinels=(-999.0,)),
        Column("x is -999", "numeric", source="x", equals=-999.0),
        Column("x is blank", "numeric", source="x"),
        Column("x as category", "categorical", source="x", categories=("", "1", "2")),
        Column("has pool", "numeric", source="has", tag="pool", separator="|"),
        Column("d", "date", 1.7e9, date_format="%Y-%m-%d", zone="Europe/Berlin"),
    )
    schema = Schema(columns, None)
    x, *others, date = terms_of(schema)
    model = made_up(schema, (Grid.of(Axis(x, (0.0, 4.0))), *others, *Calendar.of((date,))))
    dates = pd.to_datetime(["2024-03-31 00:30", "2024-03-31 01:30", "2024-12-31 23:30", None], utc=True)
    frame = pd.DataFrame({"x": [1, -999, None, 3], "has": ["lift| pool", "pools", None, "pool"], "d": dates})
    assert_as_predict(model, frame, *from_json(model._trained, frame))


def test_numbers_are_rounded_to_float32(database):
    schema = Schema((Column("x", "numeric", 5.0),), None)
    model = made_up(schema, (Grid.of(Axis(Number("x", 5.0), tuple(2.0**24 + 2 * np.arange(9)))),))
    assert_selects_as_predict(database, model, pd.DataFrame({"x": 2**24 + np.arange(0, 24, 0.5)}))


@pytest.mark.parametrize("link", ["logistic", "softmax", "clipped", "log", "logit"])
def test_huge_margins_neither_overflow_nor_underflow(database, link):
    schema = Schema((Column("x", "numeric"),), None)
    model = made_up(schema, terms_of(schema), 0 if link in ("log", "logit") else 3, link)
    model._trained.weights[:, 0] = [1, 2, 4][: len(model._trained.weights)]
    assert_selects_as_predict(database, model, pd.DataFrame({"x": [-1e30, -2000, 0, 2000, 1e30]}))


def test_a_row_without_an_exposure_gets_null(database):
    found = database(trained("rates")._trained, NEW[:4].assign(years=[None, 0, -1, 1]))
    assert found["prediction"].isna().tolist() == [True, True, True, False]
    assert database(trained("two classes")._trained, NEW[:2].assign(shift=np.nan)).isna().all(axis=None)


def test_kept_columns_and_the_tables_name_stay_text(database):
    for table in (ODD, "step1"):
        found = database(trained("k-means")._trained, NEW, table=table, keep=[ODD, "serial"])
        assert list(found) == [ODD, "serial", "prediction"]
        assert found[ODD].fillna("").tolist() == NEW[ODD].fillna("").tolist()


def test_500_curves_60_pairs_and_thousands_of_categories(database):
    random, names = np.random.default_rng(0), tuple(sorted(f"c'\\{n}" for n in range(5000)))
    columns = (
        *(Column(f"x{n}", "numeric") for n in range(500)),
        Column("c", "categorical", categories=names),
    )
    schema = Schema(columns, None, max_categories=10_000)
    *numbers, category = terms_of(schema)
    curves = [Grid.of(Axis(term, tuple(np.sort(random.normal(size=8))))) for term in numbers]
    axes = [Axis(term, tuple(np.linspace(-2, 2, 12))) for term in numbers[:120]]
    pairs = map(Grid.of, axes[::2], axes[1::2])
    model = made_up(schema, (*numbers, category, *curves, *pairs), link="log", spread=0.03)
    frame = (
        pd.DataFrame(random.normal(size=(10, 500)))
        .add_prefix("x")
        .assign(c=[*random.choice(names, 9), "new"])
    )
    assert_selects_as_predict(database, model, frame)


def test_hundreds_of_classes(database):
    schema = Schema((Column("x", "numeric"),), None)
    model = made_up(schema, terms_of(schema), 300, "softmax")
    assert_selects_as_predict(database, model, pd.DataFrame({"x": [-3.0, 0.1, 2.0]}))


def test_libsvm_features_are_columns_named_by_their_indices(database):
    matrix = sparse.random_array((60, 6), density=0.4, rng=0)
    model = bigs.train(matrix, matrix @ np.arange(6.0), auto=False)
    frame = pd.DataFrame(matrix.toarray(), columns=model.features).replace(0, np.nan)
    assert_selects_as_predict(database, model, frame, matrix, asked={"reasons": 2})


def test_a_sqlite_database_in_utf_16():
    model = with_every_term(0, "none")
    found = in_sqlite(exported(model._trained, "sql").decode(), NEW, "data", encoding="UTF-16be")
    assert_as_predict(model, NEW, found["prediction"], None)


@pytest.mark.parametrize(
    ("dialect", "names", "message"),
    [
        ("sqlite", ["a", "A"], "same column"),
        ("duckdb", ["a", "A"], "same column"),
        ("postgresql", ["é" * 31 + "xa", "é" * 31 + "xb"], "same column"),
        ("postgresql", list(map(str, range(1601))), "allows 1,600"),
        ("sqlite", ["a\0"], "NUL"),
        ("oracle", ["a"], "Choose from: sqlite"),
    ],
)
def test_what_an_engine_cannot_hold_is_refused(dialect, names, message):
    schema = Schema(tuple(Column(name, "categorical", categories=("a",)) for name in names), None)
    with pytest.raises(BigsError, match=message):
        exported(
            made_up(schema, tuple(OneHot(name, ("a",)) for name in names))._trained, "sql", dialect=dialect
        )
