"""Data in memory, whose columns already have types: data frames, arrays and sparse matrices."""

import functools
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.data import csr
from bigs.data.readers.cells import as_categorical
from bigs.data.readers.dictionaries import columns_of, is_row_list
from bigs.data.readers.matching import column_names
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import (
    INDEXED_LABEL,
    MAX_COLUMNS,
    MAX_INDEX,
    FileInfo,
    ParsedRows,
    UnparsedRows,
    first_true,
)
from bigs.data.readers.sources import IN_MEMORY, InMemory
from bigs.data.schema import Mark, Schema
from bigs.errors import BigsError

_CELLS_AT_ONCE = 2**20
_NUMBERS = (int, float, Decimal, np.integer, np.floating)
_NUMPY_CASTS = {"?": np.uint8, "g": np.float64}
_FIXED_ZONE = re.compile(r"([+-])(\d\d):?(\d\d)")


def decimal_mark(options: ParserOptions, expected: Schema | None) -> Mark | None:
    """Of the numbers in columns of text."""
    return options.decimal or (expected.decimal if expected else None)


def read_memory_rows(
    source: InMemory, options: ParserOptions, expected: Schema | None
) -> Iterator[UnparsedRows]:
    data: Any = source.data
    if isinstance(data, pl.LazyFrame):
        raise BigsError(
            "The data is a lazy frame. Call its collect(), or sink it to Parquet and give the file."
        )
    if (isinstance(data, Mapping) and not hasattr(data, "shape")) or is_row_list(data):
        columns = columns_of(data, expected)
        data = pl.DataFrame({name: _series(cells) for name, cells in columns.items()})
    elif not hasattr(data, "shape"):
        data = _as_array(data)
    if hasattr(type(data), "compute"):
        raise BigsError("The data is a Dask collection. Call its compute(), or give its Parquet folder.")
    if hasattr(type(data), "column_names") and hasattr(data, "__arrow_c_stream__"):
        data = pl.DataFrame(data)
    if len(data.shape) == 1 and expected and [column.kind for column in expected.columns] == ["text"]:
        data = np.asarray(data, object)[:, None]
    if len(data.shape) != 2:
        raise BigsError(
            f"The data must have rows and columns, but its shape is {data.shape}. "
            "Give a data frame, a 2-D array or a list of lists."
        )
    rows, width = data.shape
    labels = None if source.labels is None else _series(source.labels)
    if labels is not None and len(labels) != rows:
        raise BigsError(f"The data has {rows:,} rows, but there are {len(labels):,} labels.")
    is_sparse = hasattr(data, "tocsr")
    if expected.indices is not None if expected else is_sparse:
        yield from _read_sparse_rows(data, labels, expected.indices if expected else None)
        return
    is_frame = hasattr(data, "columns")
    header = [str(name) for name in data.columns] if is_frame else None
    names = checked_names(IN_MEMORY, header, width, options, expected)
    if labels is not None:
        label = (
            expected.label.name if expected and expected.label else str(getattr(source.labels, "name", ""))
        )
        label = INDEXED_LABEL if label in ("", "None") else label
        while label in names:
            label += "_"
        names += (label,)
    info = FileInfo(
        IN_MEMORY,
        "a data frame" if is_frame else "an array",
        names,
        has_header=is_frame,
        header=tuple(header or ()),
        unit="row",
        decimal=decimal_mark(options, expected),
        is_in_memory=True,
    )
    data = data.tocsr() if is_sparse else _frame(data) if is_frame else data

    def parse(start: int, stop: int, _numeric: frozenset[str]) -> ParsedRows:
        frame = _frame(data[start:stop].toarray() if is_sparse else data[start:stop])
        if labels is not None:
            frame = frame.with_columns(labels[start:stop].alias("\0label"))
        return named_rows(info, frame, start, _numeric)

    step = rows_at_once(max(width, int(data.estimated_size()) // (8 * rows)) if is_frame and rows else width)
    for start in range(0, rows, step):
        yield UnparsedRows(info, functools.partial(parse, start, start + step))


def _as_array(data: Any) -> Any:
    try:
        return np.asarray(data)
    except ValueError as error:
        raise BigsError(
            "The data's rows differ in length. Give each row one cell for each column."
        ) from error


def rows_at_once(width: int) -> int:
    return min(max(_CELLS_AT_ONCE // max(width, 1), 64), 2**16)


def checked_names(
    file: str, header: list[str] | None, width: int, options: ParserOptions, expected: Schema | None
) -> tuple[str, ...]:
    if not 0 < width <= MAX_COLUMNS:
        raise BigsError(
            f"{file} has {width:,} columns. From 1 to {MAX_COLUMNS:,} are allowed unless it is sparse."
        )
    return column_names(file, header, width, options, expected)


def named_rows(info: FileInfo, frame: pl.DataFrame, rows_before: int, _numeric: frozenset[str]) -> ParsedRows:
    frame = frame.clone()
    frame.columns = list(info.names)
    for at, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pl.BaseExtension | pl.Datetime):
            frame.replace_column(at, _plain(frame.to_series(at).alias("")).alias(info.names[at]))
    return ParsedRows(info, frame, np.arange(frame.height) + rows_before + 1, None, info.decimal == "comma")


def _plain(cells: pl.Series) -> pl.Series:
    """JSON as its text, and times in a zone such as +05:30 as text too, which is how polars can read them."""
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension) and dtype.ext_storage() == pl.String:
        return cells.ext.storage()
    if isinstance(dtype, pl.Datetime) and (zone := _FIXED_ZONE.fullmatch(dtype.time_zone or "")):
        ahead = int(zone[1] + "1") * timedelta(hours=int(zone[2]), minutes=int(zone[3]))
        clock = cells.to_physical().cast(pl.Datetime(dtype.time_unit)) + ahead
        return clock.dt.to_string("%Y-%m-%d %H:%M:%S%.6f") + zone[0]
    return cells


def _frame(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        return pl.from_numpy(np.asarray(data, _NUMPY_CASTS.get(data.dtype.char)), orient="row")
    columns = data.T if isinstance(data, np.ndarray) else (column for _, column in data.items())
    return pl.DataFrame({str(index): _series(column) for index, column in enumerate(columns)})


def _series(values: Any) -> pl.Series:
    """A column from NumPy, pandas or a list. polars' own conversion from pandas needs pyarrow."""
    if isinstance(values, pl.Series):
        return values
    dtype, held = getattr(values, "dtype", None), getattr(values, "array", values)
    if str(dtype) == "category":
        categories = as_categorical(_series(held.categories.to_numpy()).cast(pl.String))
        if held.codes.min(initial=0) >= 0:
            return categories.gather(held.codes.astype(np.uint32))
        return categories.extend_constant(None, 1).gather(held.codes)  # The code of a missing value is -1.
    if str(dtype) in ("str", "string") and getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(held.__arrow_array__())
    if zone := getattr(dtype, "tz", None):
        # The zone is kept, since a date's hour and weekday are those of its clock.
        if name := getattr(zone, "key", "UTC" if str(zone) == "UTC" else None):
            return _series(values.dt.tz_convert(None)).dt.replace_time_zone("UTC").dt.convert_time_zone(name)
        values = values.astype(object)  # polars has no zone such as +05:30, but reads it from text.
    array = _as_array(values)
    array = array.astype(np.float64) if array.dtype == np.longdouble else array
    if array.ndim != 1:
        raise BigsError(
            f"The labels must be one value for each row, but their shape is {array.shape}. "
            "To name a column of the data, use label=."
        )
    if array.dtype.kind in "mM":
        return pl.Series(array.astype(f"{array.dtype.kind}8[us]"))
    if array.dtype.kind in "biuf":
        return pl.Series(array, nan_to_null=True)
    return _from_objects(array)


def _from_objects(array: NDArray[Any]) -> pl.Series:
    """Numbers stay numbers. As text, 2.50 would not be 2.5, and would be read with the model's decimal mark."""
    if set(map(type, texts := array.tolist())) == {str}:
        return pl.Series(texts, dtype=pl.String)
    pandas = sys.modules.get("pandas")
    absent = pandas.isna(array) if pandas else [value is None or value != value for value in array]
    cells = [None if is_absent else cell for cell, is_absent in zip(array, absent, strict=True)]
    present = [cell for cell in cells if cell is not None]
    kinds = set(map(type, present))
    if kinds and kinds <= {bool, np.bool_}:
        return pl.Series([None if cell is None else bool(cell) for cell in cells])
    if len(kinds) == 1 and isinstance(present[0], np.number):  # A float32 or a duration keeps its type.
        filled = np.array([present[0] if cell is None else cell for cell in cells])
        return _series(filled).scatter(np.flatnonzero(absent), None)
    if kinds and all(issubclass(kind, _NUMBERS) for kind in kinds):
        if not all(map(_is_exactly_whole, present)):
            return pl.Series([None if cell is None else float(cell) for cell in cells])
        cells = [None if cell is None else int(cell) for cell in cells]
        if max(map(abs, present)) < 2**63:
            return pl.Series(cells, dtype=pl.Int64)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _is_exactly_whole(number: Any) -> bool:
    """It may be an id, with more digits than a float holds."""
    if isinstance(number, Decimal):
        return number.is_finite() and number == number.to_integral_value()
    return isinstance(number, int | np.integer)


def _read_sparse_rows(data: Any, labels: pl.Series | None, known: range | None) -> Iterator[UnparsedRows]:
    from scipy.sparse import csr_array

    try:
        matrix = csr_array(data)
    except (ValueError, TypeError) as error:
        raise BigsError(
            "The model has indexed features. Give a sparse matrix or an array of numbers."
        ) from error
    rows, width = matrix.shape
    if width > MAX_INDEX:
        raise BigsError(f"The data has {width:,} features, which is past the limit of {MAX_INDEX:,}.")
    # The first column is the first known index, 1 for most LIBSVM files, unless an empty one stands for index 0.
    first_index = known.start if known and (width != known.stop or matrix[:, :1].count_nonzero()) else 0
    info = FileInfo(
        IN_MEMORY,
        "a sparse matrix",
        (INDEXED_LABEL,),
        has_header=False,
        is_indexed=True,
        unit="row",
        is_in_memory=True,
    )

    def parse(start: int, stop: int, numeric: frozenset[str]) -> ParsedRows:
        part = matrix[start:stop]
        entries = csr.from_scipy(part)
        column = pl.Series([None] * part.shape[0], dtype=pl.String) if labels is None else labels[start:stop]
        parsed = named_rows(info, column.to_frame(), start, numeric)
        if not (finite := np.isfinite(entries.values)).all():
            row = int(np.searchsorted(entries.starts, first_true(~finite), side="right")) - 1
            raise parsed.error(row, "the values of a sparse matrix must be finite numbers within ±3.4e38.")
        return replace(parsed, entries=entries._replace(indices=entries.indices + np.uint32(first_index)))

    step = rows_at_once(matrix.nnz // max(rows, 1))
    for start in range(0, rows, step):
        yield UnparsedRows(info, functools.partial(parse, start, start + step))
