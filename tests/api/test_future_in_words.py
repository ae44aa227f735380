"""What `explain` says of the future is what `predict` does there."""

import logging
import re

import numpy as np
import pandas as pd
import pytest

import bigs

DAYS = pd.date_range("2020-01-01", "2023-12-31", freq="2D")
YEARS = np.asarray((DAYS - DAYS[0]).days / 365.25)


def trained(y, stores="a", **keys):
    rows = pd.DataFrame({"date": DAYS, "store": stores})
    rows["y"] = y + np.random.default_rng(0).normal(0, 0.3, len(rows))
    return bigs.train(
        rows, label="y", keys={"validation": "none", "costFunction": "SquaredCostFunction"} | keys
    )


def assumed(model):
    return " ".join(model.explain()["future"]["assumptions"])


@pytest.mark.parametrize(("slope", "word"), [(4, "rise"), (-4, "fall")])
def test_a_trend_goes_on_at_the_rate_that_is_predicted(slope, word):
    model = trained(slope * YEARS + 3 * (DAYS.month == 7))
    assert model.explain()["future"]["after"] == "2023-12-31"
    rate = float(re.search(rf"The {word} goes on at about (\S+) a year", assumed(model))[1])
    first, second = model.predict(
        pd.DataFrame({"date": pd.to_datetime(["2024-01-15", "2025-01-15"]), "store": "a"})
    )
    assert rate == pytest.approx(second - first, rel=0.05) and rate == pytest.approx(slope, rel=0.2)
    assert "The month's pattern repeats." in assumed(model)


def test_a_level_that_has_shifted_stays():
    assert "The level stays about where it recently was (+" in assumed(trained(5.0 * (YEARS > 1)))


def test_a_store_keeps_its_level():
    stores = np.resize(["a", "b", "c"], len(DAYS))
    model = trained(5.0 * (YEARS > 1) * (stores == "a"), stores, pairs="date*store")
    assert 'Each "store" keeps its recent level.' in assumed(model)
    assert "The level stays" in assumed(model)


def test_only_earlier_times_are_warned_of(caplog):
    model = trained(4 * YEARS)
    with caplog.at_level(logging.WARNING, "bigs"):
        model.predict(pd.DataFrame({"date": DAYS + pd.Timedelta(days=2000), "store": "a"}))
        assert not caplog.text
        model.predict(pd.DataFrame({"date": DAYS - pd.Timedelta(days=2000), "store": "a"}))
        assert "far outside the training range" in caplog.text


def test_a_model_with_no_time_has_no_future():
    rows = pd.DataFrame({"date": DAYS, "y": YEARS})
    assert bigs.train(rows, keys={"validation": "none", "time": "none"}).explain()["future"] is None
