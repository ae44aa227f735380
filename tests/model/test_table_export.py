"""The table that `export MODEL table` writes, against predictions and sums worked out from the rows."""

import csv
import io
from dataclasses import replace

import numpy as np
import openpyxl
import polars as pl
import pytest
import statsmodels.api as sm
from click.testing import CliRunner

import bigs
from bigs.cli.export import export

ROWS = 3_000
KINDS = ["=1+1", "007", "a,b", "x_x0041_\x01"]
KEYS = {"validation": "none", "time": "none"}
SHAPED = KEYS | {"bands": "age:-10:0:10", "pairs": "age*kind", "costFunction": "PoissonCostFunction"}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    age, kind = random.uniform(-20, 20, ROWS).round(1), random.integers(4, size=ROWS)
    z = 0.5 * (age >= 0) + 0.3 * kind + 0.6 * (age >= 10) * (kind == 1) - 1
    years = random.uniform(0.5, 2, ROWS)
    columns = {"age": age, "kind": np.array(KINDS)[kind], "years": years}
    return pl.DataFrame(columns | {"claims": random.poisson(years * np.exp(z))})


@pytest.fixture(scope="module")
def rates(frame):
    return bigs.train(frame, label="claims", auto=True, keys=SHAPED | {"exposure": "years"})


@pytest.fixture(scope="module")
def loans(frame):
    rows = frame.select("age", "kind", bad=(pl.col("claims") > 1).cast(int))
    return rows, bigs.train(rows, label="bad", auto=False, keys=KEYS | {"standardErrors": "classic"})


def covers(level, row):
    """Whether a band or a category holds each row."""
    if level in KINDS or level.startswith("("):
        return row["kind"] == level
    low, _, high = level.replace(" and over", " to inf").partition(" to ")
    return (row["age"] >= float(low)) & (row["age"] < float(high))


def cells(table, frame):
    for row in table.filter(pl.col("term").is_in(["(least)", "(most)"]).not_()).iter_rows(named=True):
        levels = [level for level in (row["level"], row["level2"]) if level]
        yield row, np.all([np.ones(ROWS), *(covers(level, frame) for level in levels)], axis=0)


def test_the_factors_multiply_to_the_prediction(frame, rates):
    table = rates.table()
    assert "age*kind" in table["term"]
    rate = np.prod([np.where(is_in, row["effect"], 1) for row, is_in in cells(table, frame)], axis=0)
    bounds = table.filter(pl.col("term").is_in(["(least)", "(most)"]))["effect"]
    np.testing.assert_allclose(rate.clip(*bounds) * frame["years"].to_numpy(), rates.predict(frame), 1e-5)


def test_each_cell_has_the_totals_of_its_rows_and_an_interval(frame, rates, tmp_path):
    rates.save(tmp_path / "model")
    by_row = np.column_stack([frame["years"], frame["claims"], rates.predict(frame)])
    for row, is_in in cells(bigs.Model.load(tmp_path / "model").table(), frame):
        if is_in.any():
            found = [row["rows"], row["actual"], row["expected"]]
            np.testing.assert_allclose(found, by_row[is_in].sum(axis=0), 1e-5)
            assert row["term"] == "(base)" or row["lower"] < row["effect"] < row["upper"]


def test_classes_have_their_own_weighted_totals(frame):
    rows = frame.with_columns(claims=pl.col("claims").clip(0, 2).cast(str) + " claims")
    model = bigs.train(rows, label="claims", auto=False, keys=KEYS | {"weight": "years"})
    chances, weights = model.predict_proba(rows), rows["years"].to_numpy()
    table = model.table().filter(pl.col("level").is_in(KINDS))
    assert len(table) == 12
    for row in table.iter_rows(named=True):
        own = weights * (rows["kind"] == row["level"]).to_numpy()
        assert row["actual"] == pytest.approx(own @ (rows["claims"] == row["class"]).to_numpy(), 1e-5)
        assert row["expected"] == pytest.approx(own @ chances[:, int(row["class"][0])], 1e-5)


def test_a_plain_models_intervals_are_those_of_the_mean_of_a_level():
    random = np.random.default_rng(1)
    kind = random.choice(["a", "b", "c"], ROWS, p=[0.1, 0.3, 0.6])
    rows = pl.DataFrame({"kind": kind, "y": 1.0 * (kind == "b") + random.normal(0, 3, ROWS)})
    table = bigs.train(rows, label="y", auto=False, keys=KEYS).table().filter(pl.col("level") == "a")
    wanted = 1.96 * 3 * (1 / np.sum(kind == "a") - 1 / ROWS) ** 0.5
    assert (table["upper"] - table["effect"]).item() == pytest.approx(wanted, 0.05)


def test_standard_errors_give_the_intervals(loans):
    rows, model = loans
    design = np.column_stack([np.ones(ROWS), rows["age"], *(rows["kind"] == kind for kind in KINDS)])
    table = model.table().filter(pl.col("level").is_in(KINDS))
    (reference,) = table.filter(pl.col("upper").is_null())["level"]
    others = [kind for kind in KINDS if kind != reference]
    fitted = sm.Logit(rows["bad"].to_numpy(), np.delete(design, 2 + KINDS.index(reference), 1)).fit(disp=0)
    reaches = dict(zip(table["level"], (table["upper"] / table["effect"]).log(), strict=True))
    np.testing.assert_allclose([reaches[kind] for kind in others], 1.96 * fitted.bse[2:], 0.01)
    line = model.table().filter(pl.col("term") == "age").row(0, named=True)
    distance = rows["age"].mean() - float(line["level"])
    assert np.log(line["upper"] / line["effect"]) == pytest.approx(1.96 * fitted.bse[1] * distance, 0.01)


@pytest.mark.parametrize(("points", "favoured"), [((600, 50, 20), 0), ("600,50,20,1", 1)])
def test_points_add_up_to_the_score(loans, points, favoured):
    rows, model = loans
    table = model.table(points=points)
    line = table.filter(pl.col("term") == "age", pl.col("level") != "(missing)")
    by_kind = dict(table.filter(pl.col("term") == "kind").select("level", "points").rows())
    scores = table["points"][0] + np.interp(rows["age"], line["level"].cast(float), line["points"])
    scores += [by_kind[kind] for kind in rows["kind"]]
    chance = model.predict_proba(rows)[:, favoured]
    np.testing.assert_allclose(scores, 600 + 20 * np.log2(chance / (1 - chance) / 50), atol=1e-3)


@pytest.mark.parametrize("points", ["600,50", "600,0,20", "600,50,-20", "nan,50,20", "a,b,c", "600,50,20,no"])
def test_unsound_points_are_refused(loans, points, tmp_path):
    with pytest.raises(bigs.BigsError, match="points"):
        loans[1].export("table", tmp_path / "card.csv", points=points)
    assert not list(tmp_path.iterdir())


def test_points_need_two_classes(rates):
    with pytest.raises(bigs.BigsError, match="two classes"):
        rates.table(points=(600, 50, 20))


def test_the_command_writes_csv_in_which_text_is_no_formula(rates, tmp_path):
    rates.save(tmp_path / "model")
    result = CliRunner().invoke(export, [str(tmp_path / "model"), "table", "-o", str(tmp_path / "t.csv")])
    assert result.exit_code == 0
    rows = list(csv.DictReader(io.StringIO((tmp_path / "t.csv").read_text())))
    assert ",".join(rows[0]) == "term,level,level2,effect,lower,upper,rows,actual,expected"
    assert {"'=1+1", "007", "a,b", "-10 to 0"} <= {row["level"] for row in rows}
    assert [float(row["effect"]) for row in rows] == rates.table()["effect"].to_list()


def test_the_workbook_has_a_sheet_for_each_term_and_text_stays_text(frame, tmp_path):
    names = ["History", "'a/b[c]'", "long" * 9 + "1", "LONG" * 9 + "2"]
    rows = frame.select("claims", **{name: pl.col("kind").shuffle(at) for at, name in enumerate(names)})
    model = bigs.train(rows, label="claims", auto=False, keys=KEYS | {"labelType": "number"})
    model.export("table", tmp_path / "t.XLSX")
    book = openpyxl.load_workbook(tmp_path / "t.XLSX")
    assert book.sheetnames == [
        "(base)",
        "History (2)",
        "a b c",
        ("long" * 9)[:31],
        ("LONG" * 9)[:27] + " (2)",
    ]
    assert {next(sheet.values) for sheet in book} == {tuple(model.table().columns)}
    levels = book["a b c"]["B"][1:]
    assert {cell.data_type for cell in levels} == {"s"}
    assert {"=1+1", "007"} < {cell.value for cell in levels}


def test_what_is_not_known_is_blank(rates):
    trained = rates._trained
    edited = np.arange(trained.features.width + 1) == 1
    blank = bigs.Model(replace(trained, edited=edited)).table()["lower"].null_count()
    assert blank == rates.table()["lower"].null_count() + 1
    old = bigs.Model(replace(trained, profile=None)).table()
    assert old["effect"].equals(rates.table()["effect"])
    assert old.select("lower", "upper", "rows", "actual", "expected").count().row(0) == (0,) * 5
