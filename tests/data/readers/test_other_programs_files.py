"""What spreadsheets, Weka, pandas and Spark write gives the table of the same CSV."""

import datetime
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bigs
from bigs.data.readers import InMemory
from bigs.data.schema import Schema
from bigs.errors import BigsError

ROWS = [
    ["size", "day", "town", "y"],
    [1.25e-12, datetime.date(2024, 1, 31), "A, b", "no"],
    [None, datetime.date(2024, 2, 1), "007", "yes"],
    [1.234, datetime.date(2024, 3, 1), "Köln", "no"],
]
CSV = 'size,day,town,y\n1.25e-12,2024-01-31,"A, b",no\n,2024-02-01,007,yes\n1.234,2024-03-01,Köln,no\n'


def workbook(path, corner=(0, 0), **sheets):
    pytest.importorskip("python_calamine")
    with pytest.importorskip("xlsxwriter").Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(corner[0] + at, corner[1], row)
    return path


@pytest.mark.parametrize("title", [[], [["Sales"]], [["Sales in 2024"], []]])
@pytest.mark.parametrize("corner", [(0, 0), (2, 1)])
@pytest.mark.parametrize("keys", [{}, {"decimal": "comma"}])
def test_a_workbook(read, tmp_path, title, corner, keys):
    result = read(workbook(tmp_path / "a.xlsx", corner, blank=[], data=title + ROWS), **keys)
    assert (result.schema, result.bits) == (read(CSV).schema, read(CSV).bits)
    assert 'sheet "data" of a workbook' in result.said


def test_several_sheets_need_the_key_and_errors_give_the_row(read, match, tmp_path):
    path = workbook(tmp_path / "a.xlsx", (2, 0), data=ROWS, bad=[*ROWS, ["big", *ROWS[1][1:]]])
    with pytest.raises(BigsError, match="several sheets: data, bad"):
        read(path)
    assert read(path, sheet="Data").bits == read(path, sheet=1).bits == read(CSV).bits
    with pytest.raises(BigsError, match='line 7, column "size"'):
        match(path, read(CSV).schema, sheet="bad")
    with pytest.raises(BigsError, match="workbook"):
        read(path.read_bytes()[:-40])


ARFF = """% A comment
@RELATION 'a b'
@attribute 'the size' REAL
@attribute code {1, 2, 3}
@attribute town {Köln, 'St John\\'s, NL'}
@attribute note string
@attribute day date "yyyy-MM-dd"
@attribute class {0,1}

@DATA
1.5,1,Köln,'one two',2024-01-31,0
% it's "another"
?, 3, 'St John\\'s, NL', 'three four', ?, 1
2,?,?,?,2024-02-01,1
2,1,Köln,five,2024-02-01,?
"""


def test_arff(read):
    clean = read(
        "the size,code,town,note,day,class\n1.5,1,Köln,one two,2024-01-31,0\n"
        ',3,"St John\'s, NL",three four,,1\n2,,,,2024-02-01,1\n',
        categorical="code,town",
    )
    assert (read(ARFF).schema, read(ARFF).bits) == (clean.schema, clean.bits)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "{0 1}\n", "line 16: sparse"),
        (ARFF + "1,2\n", "line 16: the row has 2 cells"),
        (ARFF.replace("REAL", "quaternion"), "@attribute"),
        (ARFF.partition("@DATA")[0], "no @data"),
    ],
)
def test_faulty_arff_is_refused(read, text, message):
    with pytest.raises(BigsError, match=message):
        read(text)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_hive_subfolders_are_columns(read, match, tmp_path, suffix):
    for year, town in [(2023, "A%2Fb"), (2024, "__HIVE_DEFAULT_PARTITION__")]:
        (folder := tmp_path / f"year={year}" / f"town={town}").mkdir(parents=True)
        getattr(pl.DataFrame({"x": [1.5, 2], "y": [0, 1]}), f"write_{suffix}")(folder / "part-0")
    for marker in ("_SUCCESS", "_metadata", "_common_metadata", "_committed_1"):
        (tmp_path / marker).write_text("PAR1")
    clean = read("year,town,x,y\n2023,A/b,1.5,0\n2023,A/b,2,1\n2024,,1.5,0\n2024,,2,1\n")
    assert (read(tmp_path).schema, read(tmp_path).bits) == (clean.schema, clean.bits)
    np.testing.assert_array_equal(match(tmp_path, clean.schema).rows.numbers, clean.rows.numbers)


def test_a_fixed_zone_and_json_in_parquet(read, tmp_path):
    times = pd.to_datetime(["2024-01-01 01:00-03:30", "2024-01-02 23:00-03:30"])
    pq.write_table(
        pa.table({"t": times, "j": pa.array(["[]", "{}"], pa.json_()), "y": [0, 1]}), tmp_path / "a"
    )
    assert (
        read(tmp_path / "a").bits
        == read("t,j,y\n2024-01-01 01:00-03:30,[],0\n2024-01-02 23:00-03:30,{},1\n").bits
    )


@pytest.mark.parametrize("odd", [pd.interval_range(0, 2), pd.period_range("2024-01", periods=2, freq="M")])
def test_other_parquet_types_are_refused_by_column(read, tmp_path, odd):
    pd.DataFrame({"odd": odd, "x": [1, 2], "y": [0, 1]}).to_parquet(tmp_path / "a")
    with pytest.raises(BigsError, match="ignore: odd"):
        read(tmp_path / "a")
    assert read(tmp_path / "a", ignore="odd").kinds == {"x": "numeric"}


def test_names_that_polars_takes_for_patterns(read, tmp_path):
    names = ["^a$", "*", "^.*$", "^y$"]
    frame = pd.read_csv(io.StringIO(CSV)).set_axis(names, axis=1)
    frame.set_axis([7, 9, 8]).to_parquet(tmp_path / "a")
    for source in (frame.to_csv(index=False), InMemory(frame), InMemory(pa.table(frame)), tmp_path / "a"):
        result = read(source)
        assert (list(result.kinds), result.bits) == (names[:3], read(CSV).bits)


def test_the_quote_is_remembered_for_files_of_the_same_separator(read, match):
    text = 'y\tt\na\t"Hi there\nb\tsaid "so" twice\na\t"Well" then\n'
    result = read(text, quote="none", label="y")
    schema = Schema.from_json(result.schema.to_json())
    assert match(text, schema).rows.indices.tolist() == result.rows.indices.tolist()
    assert len(match('y,t\na,"Hi, there"\nb,"so,\nso"\n', schema).rows) == 2


def test_a_row_id_is_listed_once(read):
    said = read("id,x,y\n" + "".join(f"{n},{n % 7}.5,{n % 2}\n" for n in range(50)), ignore="auto").said
    assert "Left out as row ids" in said
    assert "Ignored" not in said


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("some text", "in a list"),
        (
            {"a": "big", "b": 1},
            r"Give a number, or None for a missing value\. To take .* unreadable=missing\.$",
        ),
        ([[1, 2, 3, 4]], "by name in a data frame"),
        ([[1, 2], [1]], "differ in length"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        ({"a": "\udc80", "b": 1}, "Cannot read the data"),
    ],
)
def test_errors_about_data_in_memory_fit_it(data, message):
    model = bigs.train({"a": np.arange(20.0) % 7, "b": np.arange(20.0) % 3, "y": [0, 1] * 10}, auto=False)
    with pytest.raises(BigsError, match=message):
        model.predict(data)


FORKING = """
import os, signal, sys
import polars as pl
from bigs.errors import BigsError
from bigs.data.readers import TableReader

def read_in_child():
    if not os.fork():
        signal.alarm(30)
        try:
            print(len(next(TableReader(sys.argv[1], []).blocks())), flush=True)
        except BigsError as error:
            print("spawn" in str(error), flush=True)
        os._exit(0)
    os.wait()

read_in_child()
{}
read_in_child()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks by default.")
@pytest.mark.parametrize("use", ["list(TableReader(sys.argv[1], []).blocks())", "pl.read_csv(sys.argv[1])"])
def test_a_forked_child_reads_or_names_the_remedy(as_source, use):
    command = [sys.executable, "-c", FORKING.format(use), as_source(CSV)]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["3", "True"]
