"""Intervals around a predicted number, judged by how many new labels they hold."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import bigs
from bigs.errors import BigsError


def widening(rows, seed):
    """Errors that are skewed, and grow with the label."""
    random = np.random.default_rng(seed)
    x = random.uniform(0, 3, rows)
    return pl.DataFrame({"x": x, "y": np.exp(x + random.normal(size=rows) / 2)})


def covered(model, rows, share):
    ends = model.predict(rows, interval=share)
    return ((ends["lower"] <= rows["y"]) & (rows["y"] <= ends["upper"])).to_numpy()


@pytest.fixture(scope="module")
def model():
    return bigs.train(widening(4_000, 0))


@pytest.mark.parametrize("share", [0.5, 0.8, 0.87, 0.99])
def test_the_ends_are_the_labels_true_quantiles(model, share):
    x = np.array([0.5, 1.5, 2.5])
    expected = np.exp(x[:, None] + norm.ppf([0.5 - share / 2, 0.5 + share / 2]) / 2)
    ends = model.predict(pl.DataFrame({"x": x}), interval=share).select("lower", "upper").to_numpy()
    assert ends == pytest.approx(expected, rel=0.25 if share > 0.9 else 0.1)


@pytest.mark.parametrize(("auto", "validation"), [(True, "none"), (False, "none"), (False, "Holdout")])
def test_each_third_of_the_predictions_is_covered(auto, validation):
    model, new = (
        bigs.train(widening(3_000, 1), auto=auto, keys={"validation": validation}),
        widening(9_000, 2),
    )
    assert covered(model, new.sort("x"), 0.8).reshape(3, -1).mean(axis=1) == pytest.approx(
        [0.8] * 3, abs=0.06
    )
    assert model.predict(new, interval=0.99)["lower"].min() >= 0


def test_many_coefficients_do_not_narrow_an_unvalidated_interval():
    random = np.random.default_rng(0)
    x = random.normal(size=(4_300, 90))
    rows = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + random.normal(size=4_300))
    model = bigs.train(rows[:300], auto=False, keys={"validation": "none"})
    assert covered(model, rows[300:], 0.8).mean() == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("validation", ["Forward", "none"])
def test_it_widens_into_the_future(validation):
    random, days = np.random.default_rng(0), [date(2020, 1, 1) + timedelta(day) for day in range(400)]
    rows = pl.DataFrame({"date": days, "y": random.normal(size=400).cumsum() / 5 + random.normal(size=400)})
    model = bigs.train(rows[:300], keys={"validation": validation})
    ends = model.predict(rows[[310, 350, 399]], interval=0.8)
    assert (np.diff(ends["upper"] - ends["lower"]) > 0).all()


def test_evaluate_gives_the_coverage_of_a_saved_model(model, tmp_path):
    model.save(tmp_path / "m")
    new = widening(2_000, 3)
    (stage,) = bigs.Model.load(tmp_path / "m").evaluate(new, interval=0.8)["stages"]
    assert stage["settings"][0]["interval"]["coverage"] == pytest.approx(covered(model, new, 0.8).mean())
    assert "The 80% intervals cover" in " ".join(stage["remarks"])


def test_what_has_no_interval_is_refused(model):
    rows = widening(100, 0)
    with pytest.raises(BigsError, match=r"from 0\.5 to 0\.99"):
        model.predict(rows, interval=80)
    classes = bigs.train(rows.with_columns(pl.col("y") > 4), auto=False)
    with pytest.raises(BigsError, match="for a model of a number"):
        classes.predict(rows, interval=0.8)
