import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from bigs.data.readers import InMemory
from bigs.errors import BigsError

CSV = "n,when,city,flag,y\n1.5,2024-01-01,Rome,true,a\n,2024-01-02,,false,b\n3,,Rome,true,a\n"
COLUMNS = {
    "n": [1.5, None, 3],
    "when": [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 2), None],
    "city": ["Rome", None, "Rome"],
    "flag": [True, False, True],
    "y": ["a", "b", "a"],
}


def test_parquet_and_data_frames_give_the_table_of_the_same_csv(read, tmp_path):
    pl.DataFrame(COLUMNS).write_parquet(tmp_path / "table [1].data")
    frame = pd.DataFrame(COLUMNS, index=[7, 8, 9])
    typed = frame.astype({"n": "Float64", "city": "category"})
    clean = read(CSV)
    for source in (
        tmp_path / "table [1].data",
        InMemory(pl.DataFrame(COLUMNS)),
        InMemory(frame),
        InMemory(typed),
        InMemory(frame.drop(columns="y"), frame.y),
    ):
        result = read(source)
        assert (result.schema, result.bits) == (clean.schema, clean.bits)


def test_a_categorical_of_numbers_is_categories(read):
    frame = pd.DataFrame({"code": pd.Categorical([1, 2, 3]), "y": [0, 1, 0]})
    assert read(InMemory(frame)).kinds == {"code": "categorical"}


@pytest.mark.parametrize("holder", [pd.DataFrame, dict])
@pytest.mark.parametrize(
    ("known", "decimals"),
    [
        (["2.5", "0.25", "100", ""], ["2.50", "0.250", "1E+2", "NaN"]),
        (["007", str(2**60 + 1), str(2**60 + 2)], ["7.00", str(2**60 + 1), str(2**60 + 2)]),
        ([str(10**30 + 1), str(10**30 + 2)], [f"{10**30 + 1}.0", f"{10**30 + 2}.0"]),
    ],
)
def test_decimal_objects_are_the_categories_that_their_numbers_are(read, match, holder, known, decimals):
    trained = read("c,y\n" + "".join(f"{cell},0\n" for cell in known), categorical="c")
    found = match(InMemory(holder({"c": list(map(Decimal, decimals))})), trained.schema)
    assert found.rows.categories.tolist() == trained.rows.categories.tolist()


@pytest.mark.parametrize("number", [Decimal("1.234"), 1.234, np.float32(1.234), np.timedelta64(1234, "ms")])
def test_numbers_held_as_objects_are_not_read_with_a_decimal_comma(read, match, number):
    schema = read("x;y\n1,5;0\n2.000,5;1\n", decimal="comma").schema
    frame = pd.DataFrame({"x": [number, None]}, dtype=object)
    np.testing.assert_array_equal(
        match(InMemory(frame), schema).rows.numbers[:, 0], np.float32([1.234, np.nan])
    )


def test_a_damaged_or_nested_parquet_file_is_refused(read, tmp_path):
    path = tmp_path / "table.parquet"
    pl.DataFrame({"list": [[1], [2]], "x": [1, 2], "y": [0, 1]}).write_parquet(path)
    with pytest.raises(BigsError, match="ignore: list"):
        read(path)
    assert read(path, ignore="list").kinds == {"x": "numeric"}
    with pytest.raises(BigsError, match="not a whole Parquet file"):
        read(path.read_bytes()[:-30])


@pytest.mark.parametrize("order", "CF")
def test_an_array_gives_the_table_of_the_same_csv(read, match, order):
    features = np.array([[1.5, 2], [3, np.nan]], order=order)
    result, clean = read(InMemory(features, [1, 0])), read("1.5,2,1\n3,,0\n")
    assert (result.schema.columns, result.bits) == (clean.schema.columns, clean.bits)
    np.testing.assert_array_equal(match(InMemory(features), result.schema).rows.numbers, features)


def test_a_sparse_matrix_is_indexed_from_zero_to_its_width(read, match):
    matrix = sparse.coo_array(([1.0, 2, 4], ([0, 0, 1], [2, 2, 1])), shape=(2, 5))
    result = read(InMemory(matrix, np.array(["a", "b"])))
    assert result.schema.indices == range(5)
    for rows in (result.rows, match(InMemory(matrix.toarray()), result.schema).rows):
        assert (rows.indices.tolist(), rows.values.tolist()) == ([2, 1], [3, 4])
    assert read(InMemory(matrix)).schema.label is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (InMemory(np.ones(3)), "rows and columns"),
        (InMemory(np.ones((3, 2)), [1, 2]), "3 rows, but there are 2 labels"),
        (InMemory(np.ones((0, 2))), "no rows"),
        (InMemory(np.array([[1, 0], [np.inf, 1]])), 'row 2, column "1"'),
        (InMemory(np.ones((2, 2)), [np.nan, np.nan]), "row 1.*label is missing"),
        (InMemory(sparse.csr_array([[1, 0], [np.nan, 1]]), [0, 1]), "row 2.*finite"),
    ],
)
def test_bad_data_in_memory_is_refused(read, source, message):
    with pytest.raises(BigsError, match=message):
        read(source)
