"""Running a query over a pandas frame in each of the three engines.

`types` gives columns of text a type of the database, and `settings` are statements to run before the query.
"""

import csv
import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from bigs.model.exports import exported

DIALECTS = ["sqlite", "duckdb", "postgresql"]


class QueryError(Exception):
    pass


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_sqlite(query, frame, table, types=None, settings="", encoding="UTF-8"):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"PRAGMA encoding = '{encoding}'")
        frame.to_sql(table, database, index=False, dtype=types)
        database.executescript(settings)
        try:
            cursor = database.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])
        except sqlite3.Error as error:
            raise QueryError(str(error)) from error


def in_duckdb(query, frame, table, types=None, settings=""):
    with duckdb.connect() as database:
        database.register("frame", frame)
        cells = (
            f"CAST(#{at} AS {types[name]}) AS {quoted(name)}" if types else f"#{at} AS {quoted(name)}"
            for at, name in enumerate(frame, 1)
        )
        database.execute(f"CREATE TABLE {quoted(table)} AS SELECT {', '.join(cells)} FROM frame; {settings}")
        try:
            return database.execute(query).df()
        except duckdb.Error as error:
            raise QueryError(str(error)) from error


@contextmanager
def postgresql():
    """A server of its own, which listens only on a socket in a temporary folder."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        give_up = pytest.fail if os.environ.get("BIGS_REQUIRE_POSTGRESQL") else pytest.skip
        give_up("PostgreSQL is not under /usr/lib/postgresql. Install Debian's package postgresql.")
    programs, user = found[-1].parent, "nobody" if os.geteuid() == 0 else None
    environment = {"PGCLIENTENCODING": "UTF8", "LC_ALL": "C"}
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments, **options):
            command = [programs / program, *arguments]
            return subprocess.run(
                command, user=user, cwd=folder, env=environment, capture_output=True, **options
            )

        def in_postgresql(query, frame, table, types=None, settings=""):
            by_kind = {"b": "boolean", "i": "bigint", "f": "double precision", "M": "timestamp"}
            types = types or {name: by_kind.get(frame[name].dtype.kind, "text") for name in frame}
            columns = ", ".join(f"{quoted(name)} {types[name]}" for name in frame)
            rows = frame.to_csv(index=False, header=False, na_rep="\\N")
            script = (
                f"CREATE TEMPORARY TABLE {quoted(table)} ({columns});\n"
                f"COPY {quoted(table)} FROM STDIN (FORMAT csv, NULL '\\N');\n{rows}\\.\n{settings}\n{query}"
            )
            flags = ["-h", folder, "-U", "tests", "-Xq", "--csv", "-P", "null=\\N", "-v", "ON_ERROR_STOP=1"]
            done = run("psql", *flags, "postgres", input=script.encode())
            if done.returncode:
                raise QueryError(done.stderr.decode()[:1000])
            names, *lines = csv.reader(io.StringIO(done.stdout.decode()))
            return pd.DataFrame(
                [[None if cell == "\\N" else cell for cell in line] for line in lines], columns=names
            )

        if user:
            shutil.chown(folder, user)
        run("initdb", "-D", "data", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-sync", check=True)
        settings = f"-k {folder} -c listen_addresses= -c fsync=off"
        run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", settings, check=True)
        try:
            yield in_postgresql
        finally:
            run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate", check=True)


@pytest.fixture(scope="module", params=DIALECTS)
def database(request):
    """A function from a model and a frame to what the model's SQL selects from it, as the `{}` of `around`."""

    def selecting(run):
        def select(model, frame, table="data", types=None, settings="", around="{}", **options):
            query = exported(model, "sql", table=table, dialect=request.param, **options)
            return run(around.format(query.decode()), frame, table, types, settings)

        select.dialect = request.param
        return select

    if request.param == "postgresql":
        with postgresql() as run:
            yield selecting(run)
    else:
        yield selecting(in_sqlite if request.param == "sqlite" else in_duckdb)


def assert_as_predict(model, data, prediction, probabilities, threshold=None):
    """`model` is a `bigs.Model`. The absolute bounds allow for the float32 sums of `predict`."""
    trained, expected = model._trained, model.predict(data, threshold=threshold)
    if trained.target.classes:
        names = dict(zip(model.classes.tolist(), trained.target.classes, strict=True))
        assert list(prediction) == [names[value] for value in expected.tolist()]
    else:
        reach = 0 if trained.link == "log" else 1e-6 * np.abs(expected).mean()
        np.testing.assert_allclose(np.asarray(prediction, float), expected, rtol=1e-5, atol=reach)
    if trained.has_probabilities:
        np.testing.assert_allclose(np.asarray(probabilities, float), model.predict_proba(data), 1e-5, 1e-6)
    else:
        assert probabilities is None


def assert_selects_as_predict(database, model, frame, data=None, asked=None, **options):
    """`asked` are keywords that `predict` and the export share."""
    asked, data = asked or {}, frame if data is None else data
    found = database(model._trained, frame, **asked, **options)
    names = [f"p({name})" for name in model._trained.target.classes if model._trained.has_probabilities]
    expected = model.predict(data, **asked).drop("prediction") if asked else pl.DataFrame()
    assert list(found) == ["prediction", *names, *expected.columns]
    shares = found[names] if names else None
    assert_as_predict(model, data, found["prediction"], shares, asked.get("threshold"))
    for column in expected:
        if column.dtype == pl.String:
            assert [None if pd.isna(cell) else cell for cell in found[column.name]] == column.to_list()
        else:
            np.testing.assert_allclose(found[column.name].astype(float), column, 1e-5, 1e-5)
