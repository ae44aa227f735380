"""`time` names the column that orders the rows, and `time: auto` finds it or leaves the table alone."""

import numpy as np
import pandas as pd
import pytest

from bigs.errors import BigsError

RNG = np.random.default_rng(0)
ROWS = 600
COUNT = np.arange(ROWS)
DAYS = pd.date_range("2019-06-01", periods=ROWS)
HOURS = pd.date_range("2019-12-20", periods=ROWS, freq="7h")
MONTHS = pd.date_range("2010-01-01", periods=60, freq="MS")[COUNT % 60]
BIRTHS = pd.Timestamp("1950-01-01") + pd.to_timedelta(RNG.integers(0, 18_000, ROWS), "D")
MIXED = RNG.permutation(ROWS)
X, Y = RNG.normal(size=(2, ROWS)).round(3)
AUTO = {"time": "auto", "ignore": "auto"}


def csv(order=COUNT, **columns):
    return pd.DataFrame({**columns, "x": X, "y": Y}).iloc[order].to_csv(index=False)


def parts(dates, units="year month day hour"):
    return {unit: getattr(dates, unit) for unit in units.split()}


FOUND = {
    "sorted": (csv(when=DAYS), "when"),
    "latest first": (csv(when=DAYS[::-1]), "when"),
    "unsorted, with gaps": (csv(MIXED[:200], when=DAYS), "when"),
    "a panel of months": (csv(MIXED, when=MONTHS.strftime("%Y-%m")), "when"),
    "Unix times": (csv(MIXED, timestamp=1_600_000_000 + COUNT**2), "timestamp"),
    "days": (csv(MIXED[:400], day=COUNT // 2), "day"),
    "a panel of weeks": (csv(week_no=COUNT % 20 + 1), "week_no"),
    "a panel of 30 days": (csv(day=COUNT % 30 + 1), "day"),
    "a panel of years": (csv(MIXED, year=2000 + COUNT % 10), "year"),
    "beside a birth": (csv(MIXED, dob=BIRTHS, seen=DAYS), "seen"),
    "beside a later date": (csv(MIXED, ship_date=DAYS.shift(3), order_date=DAYS), "order_date"),
    "beside its parts": (csv(**parts(HOURS), stamp=HOURS), "stamp"),
    "a few blanks": (csv(when=DAYS.where(COUNT % 50 > 0)), "when"),
    "parts": (csv(MIXED, **parts(HOURS)), "year month day hour"),
    "year and month": (csv(MIXED, **parts(MONTHS, "month year")), "year month"),
    "year and quarter": (csv(**parts(MONTHS, "year quarter")), "year quarter"),
    "a weekday is no part": (csv(**parts(DAYS, "year month"), day=DAYS.day_of_week + 1), "year month"),
}
UNLIKE = {
    "a day of the month": csv(day=DAYS.day, month=DAYS.strftime("%b")),
    "a birth": csv(birth_date=BIRTHS),
    "a birth that sorts the file": csv(DateOfBirth=BIRTHS.sort_values()),
    "a birth in parts": csv(birth_year=BIRTHS.year, birth_month=BIRTHS.month, birth_day=BIRTHS.day),
    "a year of building": csv(yr_built=np.sort(BIRTHS.year)),
    "a duration": csv(Time=COUNT % 12 * 2),
    "a weekday and an hour": csv(day=HOURS.day_of_week, hour=HOURS.hour),
    "a time of day": csv(time=HOURS.strftime("%H:%M")),
}
DOUBTFUL = {
    "scattered over decades": csv(when=BIRTHS),
    "a signup": csv(MIXED, signup=DAYS),
    "a car's year": csv(year=RNG.integers(2005, 2021, ROWS)),
    "weeks of pregnancy": csv(week=RNG.binomial(42, 0.9, ROWS)),
    "few times": csv(date=DAYS[COUNT // 100]),
    "half empty": csv(date=DAYS.where(COUNT % 2 > 0)),
}


@pytest.mark.parametrize(("text", "inputs"), FOUND.values(), ids=FOUND)
def test_the_time_is_found(read, text, inputs):
    result = read(text, **AUTO)
    assert result.schema.column(result.schema.time).inputs == tuple(inputs.split())
    assert f'Took "{inputs.replace(" ", ", ")}" for the time' in result.said


@pytest.mark.parametrize("name", [*UNLIKE, *DOUBTFUL])
def test_other_tables_are_read_as_without_the_key(read, name):
    text = (UNLIKE | DOUBTFUL)[name]
    result, plain = read(text, **AUTO), read(text, time="none", ignore="auto")
    assert (result.schema, result.bits) == (plain.schema, plain.bits)
    added = [line for line in result.reader.report if line not in plain.reader.report]
    assert ["set time: " in line for line in added] == [True] * (name in DOUBTFUL)


def test_parts_are_stored_as_one_column_of_dates_is(read):
    apart, whole = read(csv(No=COUNT, **parts(HOURS)), **AUTO), read(csv(date=HOURS), **AUTO)
    assert apart.kinds == whole.kinds
    assert apart.bits == whole.bits


def test_columns_that_count_the_time_are_left_out_and_measurements_stay(read):
    counters = {"instant": COUNT, "yr": DAYS.year - 2019, "elapsed": (2019.4 + COUNT / 365.25).round(3)}
    counters |= {"fortnight": COUNT // 14}
    measures = {"cpi": 100 + RNG.exponential(size=ROWS).cumsum().round(1), "after": (COUNT > 300) * 1}
    measures |= {"index_points": (100 * np.exp(COUNT / 2000)).round(2), "hr": COUNT % 24}
    text = csv(MIXED, date=DAYS, **counters, **measures)
    result = read(text, **AUTO)
    assert list(result.kinds) == ["date", *measures, "x"]
    assert f"only count the time (ignore: auto): {', '.join(counters)}" in result.said
    assert counters.keys() < read(text, time="auto").kinds.keys()


def test_an_impossible_date_is_missing_if_nobody_named_the_time(read):
    result = read(csv(**parts(DAYS, "year month"), day=np.where(COUNT == 3, 31, DAYS.day)), **AUTO)
    assert result.schema.column("date").missing == 1
    assert "year 2019, month 6, day 31 in" in result.said


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"date": DAYS}, {"time": "dat"}, "no such column"),
        ({"date": DAYS}, {"time": "y", "label": "y"}, "is the label"),
        ({"t": COUNT}, {"time": "t", "categorical": "t"}, "both name"),
        ({"t": DAYS.day_name()}, {"time": "t"}, "does not hold numbers or dates"),
        ({"t": 7}, {"time": "t"}, "the same in every row"),
        ({"t": DAYS.where(COUNT < 100)}, {"time": "t"}, "most rows have no value"),
        ({"year": DAYS.year, "day": DAYS.day}, {"time": "year,day"}, "not the parts of a date"),
        ({"year": DAYS.year, "week": 1}, {"time": "year,week"}, "not the parts of a date"),
        ({"year": DAYS.year % 100, "month": DAYS.month}, {"time": "year,month"}, "most rows make no date"),
        ({"a": DAYS.year, "b": DAYS.month, "c": 30}, {"time": "a,b,c"}, "line 247: a 2020, b 2, c 30 is no"),
    ],
)
def test_a_time_that_cannot_serve_is_refused(read, columns, keys, message):
    with pytest.raises(BigsError, match=message):
        read(csv(**columns), **keys)


def test_an_ignored_time_is_stored_but_not_needed_later(read, match):
    result = read(csv(t=COUNT), time="t", ignore="t")
    assert (result.schema.time, result.schema.time_is_feature) == ("t", False)
    np.testing.assert_array_equal(result.rows.numbers[:, 0], COUNT)
    np.testing.assert_allclose(match(csv(), result.schema).rows.numbers[:, 0], X, 1e-6)
