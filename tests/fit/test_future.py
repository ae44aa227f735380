"""How the default model goes on past its last row."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import bigs

FIRST = date(2019, 1, 1)


def daily(days, **columns):
    return pl.DataFrame({"date": [FIRST + timedelta(int(day)) for day in days], **columns})


def trained(rows, **keys):
    return bigs.train(rows, label="y", keys={"validation": "none", "time": "date", **keys})


def test_a_lasting_trend_goes_on_and_fades():
    days, random = np.arange(1_000), np.random.default_rng(0)
    model = trained(daily(days, y=days / 10 - 20 + random.normal(size=1_000) * 3))
    assert model.predict(daily([1_100, 1_300])) == pytest.approx([90, 110], abs=2)
    far, farther = model.predict(daily([5_000, 50_000]))
    assert 150 < far == farther < 300


def test_a_season_repeats_beside_an_episode():
    days, random = np.arange(1_200), np.random.default_rng(0)
    season = lambda days: 10 * np.sin(2 * np.pi * days / 365.25)  # noqa: E731
    episode = 8.0 * (np.abs(days - 500) < 40)
    model = trained(daily(days, y=season(days) + episode + random.normal(size=1_200)))
    later = np.arange(1_200, 1_600)
    assert np.sqrt(np.mean(np.square(model.predict(daily(later)) - season(later)))) < 2


def test_an_episode_at_the_end_dies_away():
    days, random = np.arange(1_000), np.random.default_rng(0)
    episodes = 10.0 * ((days % 230 > 60) & (days % 230 < 85))
    model = trained(daily(days, y=episodes + random.normal(size=1_000)))
    during, after = model.predict(daily([992, 1_150]))
    assert during > 6
    assert after < 3.5


def test_a_months_effect_needs_a_whole_year():
    days, random = np.arange(250), np.random.default_rng(0)
    model = trained(daily(days, y=np.sin(days / 15) * 5 + random.normal(size=250)))
    assert not [name for name in model.features if "month" in name]


def test_each_store_keeps_its_recent_level():
    random = np.random.default_rng(0)
    days, store = np.repeat(np.arange(0, 700, 7), 40), np.tile(np.arange(40), 100)
    changes = random.normal(size=40) * 5
    y = changes[store] * (days > 250) + random.normal(size=4_000)
    model = trained(daily(days, store=[f"s{each}" for each in store], y=y))
    predicted = model.predict(daily([760] * 40, store=[f"s{each}" for each in range(40)]))
    assert np.sqrt(np.mean(np.square(predicted - changes))) < 1


def test_a_classs_odds_go_on(tmp_path):
    random = np.random.default_rng(0)
    days = np.repeat(np.arange(300), 30)
    y = np.where(days / 100 - 3 + random.logistic(size=9_000) > 0, "yes", "no")
    trained(daily(days, y=y)).save(tmp_path / "m")
    shares = bigs.Model.load(tmp_path / "m").predict_proba(daily([380]))[:, 1]
    assert shares == pytest.approx(1 / (1 + np.exp(-0.8)), abs=0.06)


def test_a_season_that_offsets_a_columns_own_repeats_too():
    """The column matters from day to day, but its yearly swing does not."""
    days, random = np.repeat(np.arange(1_800), 10), np.random.default_rng(0)
    weather = (
        random.normal(size=1_800)[days]
        + np.convolve(random.normal(size=1_839), np.ones(40) / 20, "valid")[days]
    )
    dew = 3 * np.sin(2 * np.pi * days / 365.25) + weather
    rows = daily(days, dew=dew, y=np.exp(weather / 2 + random.normal(size=18_000) / 4))
    past, future = rows[:14_600], rows[14_600:]
    errors = trained(past).predict(future) - future["y"].to_numpy()
    assert errors.std() < 0.7 * future["y"].std()
