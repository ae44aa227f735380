"""On tables of awkward names, spellings, zones and types, the three databases and ONNX agree with `predict`.

BIGS_EXAMPLES sets how many tables are tried.
"""

import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

import bigs
from bigs.data.schema import MISSING_NUMBERS, Column
from bigs.model.exports import exported
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import Calendar, Date, Number, terms_of
from bigs.model.terms.term import Axis
from tests.model.databases import assert_as_predict, in_duckdb, in_sqlite, postgresql
from tests.model.runtimes import from_the_manuals_onnx_recipe
from tests.model.test_exports_predict import ODD, made_up

ROWS = 60
NAMES = [
    "Size",
    " floor  area ",
    "Größe\xa0m²",
    ODD,
    "a.b (c)*",
    "t",
    "value",
    "v1",
    "prediction",
    "%s {x} [y]",
]
ZONES = ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata", "Europe/Berlin", "UTC"]
CLOCK_CHANGES = [
    "2024-03-10 07:00",
    "2024-03-31 01:00",
    "2023-11-05 06:00",
    "2024-10-05 15:30",
    "2024-12-31 23:00",
]


@dataclass
class Cells:
    """One column, with None for an empty cell."""

    training: list
    new: list
    """As `predict` is given them."""
    type: str = "TEXT"
    stored: list | None = None
    """What the database is given, if not `new`."""
    plain: list | None = None
    """What the ONNX recipe is given, if not `new`."""
    is_category: bool = False
    separator: str | None = None


def picks(random, values):
    return [values[at] for at in random.integers(len(values), size=ROWS)]


def with_gaps(random, cells, gaps=(None,)):
    """The first rows are left, to show the column's kind."""
    is_gap = (random.random(ROWS) < 0.15) & (np.arange(ROWS) > 4)
    return [gap if is_gap[at] else cells[at] for at, gap in enumerate(picks(random, gaps))]


def typed_numbers(draw, random, junk):
    kind = draw(st.sampled_from(["DOUBLE PRECISION", "REAL", "BIGINT", "DECIMAL(9, 3)"]))
    has_nan = kind in ("DOUBLE PRECISION", "REAL")
    values = (random.integers(-20, 20, ROWS) / 4).tolist()
    values = [10**12 + int(4 * value) for value in values] if kind == "BIGINT" else values
    cells = with_gaps(random, values, [None, -200, -999] + [float("nan")] * has_nan)
    stored = [draw(st.sampled_from(["nan", "-nan"])) if cell != cell else cell for cell in cells]
    plain = [None if cell != cell else cell for cell in cells]
    return Cells(with_gaps(random, values), cells, kind, stored, plain)


def written_numbers(draw, random, junk):
    form = draw(st.sampled_from(["{:.2f}", "{:.1e}\xa0", "${:,.2f}", "{:,.2f}\xa0€", "{:.1f}%"]))
    marks = str.maketrans(",.", ",." if "e" in form else draw(st.sampled_from([",.", ".,", "\u202f,"])))
    minus = draw(st.sampled_from(["-{}", "({})", "−{}"])) if "," in form else "-{}"
    values = (random.integers(-9, 30, ROWS) * 10.0 ** random.integers(0, 6, ROWS) + 0.5).tolist()
    values = [float(f"{value:.1e}") for value in values] if "e" in form else values
    texts = [(minus if v < 0 else "{}").format(form.format(abs(v)).translate(marks)) for v in values]
    cells = with_gaps(random, texts, [None, "Not Known", *map(str.upper, MISSING_NUMBERS), *junk])
    plain = [value if cell is text else cell for value, text, cell in zip(values, texts, cells, strict=True)]
    return Cells(texts, cells, plain=plain)


def categories(draw, random, junk):
    known = draw(
        st.sampled_from(
            [
                ["red", "Red", "Côte", ODD, "NA", "a\xa0b", ""],
                ["yes", "no"],
                ["true", "false", "other"],
                ["007", "1.50", "12", "2.5", "x"],
            ]
        )
    )
    others = [None, "unseen", "NOT known", "Co\u0302te", "\u2003red\xa0", "TRUE", "12.0", "2.50", "7"]
    return Cells(picks(random, known), picks(random, known + others), is_category=True)


def numbered_categories(draw, random, junk):
    kind = draw(st.sampled_from(["DECIMAL(9, 2)", "DOUBLE PRECISION", "BIGINT"]))
    values = [1, 20, 300] + [2.5, 0.25] * (kind != "BIGINT") + [1e-5] * (kind == "DOUBLE PRECISION")
    training = picks(random, values)
    if draw(st.booleans()) and kind != "DOUBLE PRECISION":
        training = [Decimal(f"{value:.2f}") for value in training]
    gaps = [None, -200, 7] + [float("nan")] * (kind == "DOUBLE PRECISION")
    cells = with_gaps(random, picks(random, values), gaps)
    plain = [None if cell != cell else cell for cell in cells]
    return Cells(with_gaps(random, training), cells, kind, plain=plain, is_category=True)


def tags(draw, random, junk):
    separator = draw(st.sampled_from("|,;"))
    words = ["pool", " pool", "pools", "wi fi", "wifi", "c++", "'wi fi'", '["pool"]', 'a"b\\']
    cells = [separator.join(picks(random, words)[:count]) for count in random.integers(0, 4, ROWS)]
    return Cells(picks(random, ["a", "b"]), with_gaps(random, cells), is_category=True, separator=separator)


def zoned_dates(draw, random, junk):
    changes = [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in picks(random, CLOCK_CHANGES)]
    instants = [change + timedelta(minutes=30 * int(random.integers(-4, 4))) for change in changes]
    home, away = (ZoneInfo(draw(st.sampled_from(ZONES))) for _ in range(2))
    training = [instant.astimezone(home) for instant in instants]
    training = [date.isoformat() for date in training] if draw(st.booleans()) else training
    kind = draw(st.sampled_from(["TIMESTAMPTZ", "TEXT", "TIMESTAMP"]))
    if kind == "TIMESTAMP":
        # ONNX takes instants, and an hour that the clocks skip or repeat has no single one.
        cells = [instant.replace(tzinfo=None, hour=int(random.integers(4, 24))) for instant in instants]
        return Cells(training, with_gaps(random, cells), kind)
    cells = [instant.astimezone(away).isoformat() for instant in instants]
    return Cells(training, with_gaps(random, cells, [None, *junk] if kind == "TEXT" else [None]), kind)


def written_dates(draw, random, junk):
    day = draw(st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%-m/%-d/%y", "%d %b %Y", "%B %d, %Y", ""]))
    time = draw(st.sampled_from(["", " %H:%M:%S", " %I:%M %p"])) if day else "%H:%M"
    dates = [datetime(1975, 1, 1) + timedelta(minutes=int(n)) for n in random.integers(0, 3 * 10**7, ROWS)]
    texts = [date.strftime(day + time) for date in dates]
    iso = [date.strftime(("%Y-%m-%d " * bool(day) + "%H:%M" * bool(time)).strip()) for date in dates]
    if draw(st.booleans()):
        cells = with_gaps(random, iso, [None, "9999-12-31"] if day and not time else [None])
        return Cells(texts, cells, "TIME" if not day else "TIMESTAMP" if time else "DATE")
    cells = with_gaps(random, texts, [None, "n/a", "9999-12-31", *junk])
    return Cells(
        texts, cells, plain=[a if cell is b else cell for a, b, cell in zip(iso, texts, cells, strict=True)]
    )


KINDS = [typed_numbers, written_numbers, categories, numbered_categories, tags, zoned_dates, written_dates]


def with_every_reading(schema, columns, is_banded):
    """A model in which each reading of each column matters, as it need not after training."""
    readings = []
    for column, cells in zip(schema.columns, columns.values(), strict=True):
        name = column.name
        if cells.separator:
            flag = Column(name, "numeric", source=name, separator=cells.separator)
            readings += [replace(flag, name=f"{name}: {tag}", tag=tag) for tag in ("pool", "wi fi", "c++")]
        elif column.kind == "numeric" and cells.type != "TEXT":
            readings += [
                replace(column, sentinels=(-999.0,)),
                Column(f"{name} is -999", "numeric", source=name, equals=-999.0),
                Column(f"{name} is blank", "numeric", source=name),
                Column(f"{name} by level", "categorical", source=name, categories=("", "-1.25", "0.5", "2")),
            ]
        else:
            readings.append(column)
    schema = replace(schema, columns=tuple(readings))
    terms = terms_of(schema)

    def curve(term):
        is_date = isinstance(term, Date)
        knots = (-1e9, -4e4, 4e4, 1e9) if is_date else (-1e6, -1e3, -4.0, 0.0, 1.0, 4.0, 1e3, 1e7)
        return Grid.of(Axis(term, knots, is_banded=is_banded))

    curves = (curve(term) if isinstance(term, Number) else term for term in terms)
    return made_up(schema, (*curves, *Calendar.of(terms)), 3, "softmax")


def as_text(columns, field):
    texts = {
        name: [None if cell is None else str(cell) for cell in getattr(cells, field) or cells.new]
        for name, cells in columns.items()
    }
    return pd.DataFrame(texts, dtype=object)


def as_frame(columns, field):
    return pl.DataFrame({name: getattr(cells, field) for name, cells in columns.items()}, strict=False)


@pytest.fixture(scope="module")
def engines():
    with postgresql() as in_postgresql:
        yield {"sqlite": in_sqlite, "duckdb": in_duckdb, "postgresql": in_postgresql}


@settings(
    max_examples=int(os.environ.get("BIGS_EXAMPLES", 16)),
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_exports_agree_with_predict(engines, tmp_path, data):
    draw = data.draw
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    unreadable = draw(st.sampled_from(["refuse", "missing"]))
    junk = ["2201 - 2301", "2024-02-30"] if unreadable == "missing" else []
    names = draw(st.lists(st.sampled_from(NAMES), min_size=4, max_size=4, unique=True))
    kinds = draw(st.permutations(KINDS))
    columns = {name: kind(draw, random, junk) for name, kind in zip(names, kinds, strict=False)}
    keys = {"missing": "-200, not known, 9999-12-31", "unreadable": unreadable}
    if listed := [str(at) for at, cells in enumerate(columns.values(), 1) if cells.is_category]:
        keys["categorical"] = ", ".join(listed)
    model = bigs.train(
        as_frame(columns, "training").with_columns(y=random.normal(size=ROWS)), keys=keys, auto=False
    )
    if draw(st.integers(0, 3)) < 3:
        model = with_every_reading(model._trained.schema, columns, draw(st.booleans()))
    new = as_frame(columns, "new")

    zone = draw(st.sampled_from(ZONES))
    style = draw(st.sampled_from(["ISO", "German", "SQL, DMY", "Postgres, MDY"]))
    sessions = {
        "sqlite": "",
        "duckdb": f"SET TimeZone = '{zone}'",
        "postgresql": f"SET TimeZone = '{zone}'; SET DateStyle = '{style}';",
    }
    respelled = draw(st.sampled_from([str, str.swapcase, str.strip]))
    for dialect, run in engines.items():
        note(dialect)
        spelled = {name: respelled(name) if name.isascii() else name for name in names}
        if dialect == "sqlite" and respelled is str.strip:
            spelled = {name: name for name in names}
        types = {spelled[name]: cells.type for name, cells in columns.items()}
        table = as_text(columns, "stored").rename(columns=spelled)
        if dialect == "sqlite":
            table = table.replace(["nan", "-nan"], None)  # It stores NaN as NULL.
        query = exported(model._trained, "sql", dialect=dialect, keep=["id"]).decode() + "ORDER BY id"
        found = run(query, table.assign(id=range(ROWS)), "data", types | {"id": "BIGINT"}, sessions[dialect])
        shares = found.filter(like="p(")
        assert_as_predict(model, new, found["prediction"], None if shares.empty else shares)
    note("onnx")
    assert_as_predict(
        model, new, *from_the_manuals_onnx_recipe(model._trained, as_text(columns, "plain"), tmp_path)
    )
