"""How well the default model predicts later rows: it trains on the first three quarters of a table's times."""

from functools import partial
from statistics import geometric_mean

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from statsmodels.tsa.holtwinters import ExponentialSmoothing

import bigs
from benchmarks import r_tables
from benchmarks.harness import Row, fastest
from benchmarks.trust import printed_error, ratio

PAST = 0.75
LATE_MINUTES = 15
"""The US Bureau of Transportation Statistics calls a flight late from this delay on."""
SERIES = {
    "passengers": ("AirPassengers", "1949-01", 12),
    "temperatures": ("nottem", "1920-01", 12),
    "gas": ("UKgas", "1960-01", 4),
    "drivers": ("UKDriverDeaths", "1969-01", 12),
}
"""Single series of R's package `datasets`: the name there, the first month, and the rows in a year."""
_DAY = ["year", "month", "day"]


def _table(rows, label, dates, dropped=()):
    """With the columns `date` and `y`, in the order of time."""
    rows = rows.drop(columns=list(dropped)).rename(columns={label: "y"}).assign(date=dates)
    return rows[rows.y.notna()].sort_values("date", kind="stable", ignore_index=True)


def _series(name, data):
    source, first, in_a_year = SERIES[name]
    values = r_tables.read("datasets", source).iloc[:, -1]
    dates = pd.date_range(first, periods=len(values), freq=f"{12 // in_a_year}MS")
    return pd.DataFrame({"date": dates, "y": values})


def _bikes(data):
    rows = pd.read_csv(data / "hour.csv")
    return _table(rows, "cnt", pd.to_datetime(rows.dteday), ["dteday", "instant", "casual", "registered"])


def _houses(data):
    rows = pd.read_csv(data / "kc_house_data.csv.gz")
    return _table(rows, "price", pd.to_datetime(rows.date, format="ISO8601"), ["id"])


def _beijing(data, dropped=("No", *_DAY, "hour")):
    rows = pd.read_csv(data / "beijing_pm25.csv.gz")[::5]
    return _table(rows, "pm2.5", pd.to_datetime(rows[[*_DAY, "hour"]]), dropped)


def _flights(data):
    rows = r_tables.read("openintro", "nycflights")[::2]
    known = rows[["carrier", "origin", "dest", "distance", "dep_delay"]]
    return _table(known, "dep_delay", pd.to_datetime(rows[_DAY]))


def _texas(data):
    rows = r_tables.read("ggplot2", "txhousing").assign(day=1)
    return _table(rows[["city", "median"]], "median", pd.to_datetime(rows[_DAY]))


def _walmart(data):
    rows = pd.read_csv(data / "walmart.csv.gz")
    rows["Store"] = rows.Store.map("s{}".format)
    return _table(
        rows, "Weekly_Sales", pd.to_datetime(rows.Date, dayfirst=True), ["Date", "Month", "Quarter"]
    )


def _hotel(data):
    rows = r_tables.read("modeldata", "hotel_rates")
    dropped = ["arrival_date", "arrival_date_num", "historical_adr"]
    return _table(rows, "avg_price_per_room", pd.to_datetime(rows.arrival_date), dropped)


TABLES = {
    "bikes": _bikes,
    "houses": _houses,
    "passengers": partial(_series, "passengers"),
    "beijing": _beijing,
    "flights": _flights,
    "texas": _texas,
    "walmart": _walmart,
    "hotel": _hotel,
}


def _split(rows):
    count = rows.date.searchsorted(rows.date.quantile(PAST), side="right")
    return rows[:count], rows[count:]


def _train(rows, **keys):
    return bigs.train(rows, label="y", keys={"labelType": "number"} | keys)


def _error(model, future):
    return root_mean_squared_error(future.y, model.predict(future))


def _error_of_lightgbm(rows):
    """It is given the date's month, weekday and hour, and the date as a number."""
    x, dates = rows.drop(columns=["date", "y"]), rows.date.dt
    days = (rows.date - rows.date.min()).dt.days
    x = pd.concat([x, dates.month, dates.day_of_week, dates.hour, days], axis=1, ignore_index=True)
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
    past, future = _split(rows)
    trees = lightgbm.LGBMRegressor(verbose=-1).fit(x.loc[past.index], past.y)
    return root_mean_squared_error(future.y, trees.predict(x.loc[future.index]))


def against_lightgbm(name, data, folder):
    rows = TABLES[name](data)
    past, future = _split(rows)
    model = _train(past)
    error = _error(model, future)
    yield ratio(f"{name}: error over LightGBM's", error, _error_of_lightgbm(rows), at_most=1.25)
    yield ratio(f"{name}: printed error over the true one", printed_error(model), error)
    seconds = fastest(partial(_train, past), partial(_train, past, time="none"), repeats=2)
    yield ratio(f"{name}: seconds over those with time=none", *seconds, at_most=1.5)


def against_smoothing(data, folder):
    """Holt and Winters's method, with a damped trend and a season that multiplies."""
    for name, (_, _, in_a_year) in SERIES.items():
        past, future = _split(_series(name, data))
        smoothing = ExponentialSmoothing(
            past.y.to_numpy(float), trend="add", damped_trend=True, seasonal="mul", seasonal_periods=in_a_year
        )
        theirs = root_mean_squared_error(future.y, smoothing.fit().forecast(len(future)))
        yield ratio(f"{name}: error over exponential smoothing's", _error(_train(past), future), theirs)


def beijing_as_saved(data, folder):
    """Its file has a row number, and a column for each of the year, month, day and hour."""
    saved = [rows.drop(columns="date") for rows in _split(_beijing(data, dropped=()))]
    errors = (_error(_train(past), future) for past, future in (saved, _split(_beijing(data))))
    yield ratio("beijing: error as saved over that with one date", *errors, at_most=1.05)


def late_flights(data, folder):
    rows = _flights(data)
    past, future = _split(rows.assign(y=(rows.y >= LATE_MINUTES).astype(int)))
    chances = _train(past, labelType="class").predict_proba(future), np.full(len(future), past.y.mean())
    losses = (log_loss(future.y, each) for each in chances)
    yield ratio("flights, late or not: log loss over that of guessing", *losses, at_most=1)


_OTHERS = {"series": against_smoothing, "saved": beijing_as_saved, "late": late_flights}
PARTS = {name: partial(against_lightgbm, name) for name in TABLES} | _OTHERS


def rows(folder, data):
    errors, printed = [], []
    for name in TABLES:
        error, honesty, seconds = against_lightgbm(name, data, folder)
        errors.append(error.value)
        printed.append(honesty.value)
        yield from (error, honesty, seconds)
    yield Row("geometric mean of the errors over LightGBM's", geometric_mean(errors), at_most=0.8)
    yield Row("geometric mean of the printed errors over the true ones", geometric_mean(printed), 0.75, 1.33)
    for part in _OTHERS.values():
        yield from part(data, folder)
