"""Dates that nanoseconds cannot hold are read from typed sources as from CSV."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs.data.readers import InMemory

DAYS = [datetime(2024, 1, 31), datetime(9999, 12, 31), datetime(1500, 3, 1), datetime(2024, 3, 1)]
LABELS = [0, 1, 0, 1]
CSV = "day,y\n2024-01-31,0\n9999-12-31,1\n1500-03-01,0\n2024-03-01,1\n"
KEYS = pytest.mark.parametrize("keys", [{}, {"missing": "9999-12-31"}])


@KEYS
def test_int96_parquet(read, tmp_path, keys):
    table = pa.table({"day": DAYS, "y": LABELS})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path / "a", **keys).bits == read(CSV, **keys).bits


@KEYS
@pytest.mark.parametrize(
    "days",
    [
        pd.Series(np.array(DAYS, "M8[s]")),
        pd.Series(np.array(DAYS, "M8[us]")).dt.tz_localize(UTC),
        pd.Series([day.date() for day in DAYS]),
        pd.Series(DAYS, dtype=pd.ArrowDtype(pa.timestamp("us"))),
        pd.Series([day.date() for day in DAYS], dtype=pd.ArrowDtype(pa.date32())),
    ],
    ids=["seconds", "zoned", "dates", "arrow times", "arrow dates"],
)
def test_pandas(read, days, keys):
    assert read(InMemory(pd.DataFrame({"day": days, "y": LABELS})), **keys).bits == read(CSV, **keys).bits
