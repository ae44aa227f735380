"""Drift from the model file alone."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import bigs
from bigs.api.stability import Sample
from bigs.cli.group import command_line


def table(seed, rows=1_000):
    random = np.random.default_rng(seed)
    a, income = random.normal(size=rows), random.lognormal(10, 0.4, rows)
    plan = random.choice(["basic", "gold", "<b>trial"], rows)
    y = 2 * a + income / 1e4 + (plan == "gold") + random.normal(size=rows)
    return pl.DataFrame({"a": a, "income": income, "<i>plan": plan, "flag": (a > -1.9) * 1, "y": y})


@pytest.fixture(scope="module")
def model():
    return bigs.train(table(0), auto=False)


@pytest.mark.parametrize(
    ("name", "cells", "change"),
    [
        ("a", pl.col("a") + 1, "shift"),
        ("flag", pl.col("flag") * (pl.col("a") > 0), "shift"),
        ("income", pl.col("income") / 1_000, "unit"),
        ("income", pl.when(pl.col("a") > 0).then("income"), "missing"),
        ("<i>plan", pl.col("<i>plan").replace("gold", "Premium"), "new levels"),
    ],
)
def test_a_change_is_named_with_its_effect(model, name, cells, change):
    old = table(0)
    new = old.with_columns(cells.alias(name))
    first, *others = model.drift(new).to_dicts()
    assert (first["name"], first["change"], first["drifted"]) == (name, change, True)
    assert not any(other["drifted"] for other in others)
    assert first["effect"] == pytest.approx(model.predict(new).mean() - model.predict(old).mean(), abs=1e-4)


def test_psi_is_that_of_the_deciles(model):
    old, new = table(0)["a"].to_numpy(), table(1).with_columns(pl.col("a") + 0.6)
    edges = [-np.inf, *np.quantile(old, np.arange(1, 10) / 10), np.inf]
    p, q = (np.histogram(x, edges)[0] / len(x) for x in (old, new["a"]))
    assert model.drift(new)["psi"][0] == pytest.approx((q - p) @ np.log(q / p), rel=0.04)


def test_more_rows_of_a_wide_table_are_no_drift():
    def wide(seed):
        random = np.random.default_rng(seed)
        numbers = {f"x{at}": random.normal(size=200) for at in range(40)}
        levels = {f"c{n}": [f"v{v}" for v in random.integers(n, size=200)] for n in (3, 20, 60, 150)}
        return pl.DataFrame(numbers | levels | {"y": random.normal(size=200)})

    model = bigs.train(wide(0), auto=False)
    drifts = [model.drift(wide(seed)) for seed in range(1, 21)]
    assert not any(drift["drifted"].any() for drift in drifts)
    # Chance is set for one file in a hundred, so two of twenty would be a fault.
    assert sum((drift["psi"] > drift["chance"]).any() for drift in drifts) <= 1


def test_time_moving_on_is_no_drift():
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2022, 9, 26), eager=True)
    rows = table(0).insert_column(0, days.alias("date")).insert_column(0, days.dt.month().alias("month"))
    model = bigs.train(rows[:900], auto=False, keys=["time=date"])
    assert not model.drift(rows[900:])["drifted"].any()


def test_predict_warns_only_of_a_gross_change(model, caplog):
    for rows in (1, 3, 10, 1_000):
        model.predict(table(rows, rows))
    assert "grossly" not in caplog.text
    model.predict(table(1).with_columns(pl.col("income") / 1_000))
    assert '"income", values are about 1,000 times smaller' in caplog.text


def test_the_sample_is_bounded_and_does_not_depend_on_blocks():
    samples, values = [Sample(50, 1), Sample(50, 1)], np.arange(1_000, dtype=np.float32)[:, None]
    for sample, blocks in zip(samples, (1, 37), strict=True):
        for block in np.array_split(values, blocks):
            sample.keep(block[sample.draw(len(block))])
    assert len(samples[0].values) == 50 and np.array_equal(samples[0].values, samples[1].values)


def test_the_command(model, tmp_path):
    file, data, page = (tmp_path / name for name in ("m.model", "new.csv", "drift.html"))
    model.save(file)
    table(1).drop("y").with_columns(pl.col("income") / 1_000).write_csv(data)

    def run(*arguments):
        return CliRunner().invoke(command_line, ["drift", str(file), str(data), *arguments])

    result = run("--json", "--report", str(page))
    assert result.exit_code == 3 and json.loads(result.stdout)["columns"][0]["name"] == "income"
    assert "&lt;i&gt;plan" in page.read_text() and "<i>" not in page.read_text()
    assert run("--limit", "50").exit_code == 0
    assert run("--report", str(data)).exit_code in (1, 2) and data.read_text().startswith("a,")


def test_an_older_model_says_what_it_lacks(model):
    older = replace(model._trained, profile=replace(model._trained.profile, counts=None))
    with pytest.raises(bigs.BigsError, match="lacks the histograms"):
        bigs.Model(older).drift(table(1))


def test_a_loaded_model_has_its_summary(model, tmp_path):
    model.save(tmp_path / "m.model")
    (loaded,), (trained,) = bigs.Model.load(tmp_path / "m.model").summary["stages"], model.summary["stages"]
    assert loaded["settings"][0]["metrics"] == trained["settings"][0]["metrics"]
    assert (loaded["validation"], loaded["remarks"]) == (trained["validation"], trained["remarks"])


def test_a_sweep_of_quantiles_is_refused():
    with pytest.raises(bigs.BigsError, match="--interval"):
        bigs.train(table(0), keys=["costFunction=QuantileCostFunction", "quantile=0.1:0.9"])
