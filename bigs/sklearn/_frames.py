"""X as the readers take it, which is how `bigs.train` gets its table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from bigs.api.in_memory import LoadedTable, loaded_table
from bigs.data.readers import InMemory, MatchedReader, ParserOptions, TableReader
from bigs.data.readers.cells import as_categorical, parse_numbers
from bigs.data.readers.columns import sample_rows
from bigs.data.readers.dates import parse_dates
from bigs.data.readers.report import for_a_regressor
from bigs.data.records import Records
from bigs.data.schema import Label, Schema
from bigs.kernels.layout import Doubles
from bigs.parameters import Entry


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def is_mixed_frame(X: Any) -> bool:
    """Whether some column holds strings, categories, times, or anything else that is not numbers."""
    return is_frame(X) and not all(map(_holds_numbers, _columns(X)))


def _columns(X: Any) -> list[Any]:
    return X.get_columns() if isinstance(X, pl.DataFrame) else [column for _, column in X.items()]


def _holds_numbers(column: Any) -> bool:
    dtype = column.dtype
    if isinstance(column, pl.Series):
        return bool(dtype.is_numeric() or dtype == pl.Boolean)
    if dtype.kind in "biufc":
        return True
    is_boxed = dtype.name == "object" and column.notna().any()
    return bool(is_boxed and all(cell is None or isinstance(cell, Number | np.bool_) for cell in column))


def _with_strings_as_categories(X: Any, entries: Sequence[Entry]) -> Any:
    """The readers would take strings of digits, such as ZIP codes, or a column of no strings, for numbers."""
    options = ParserOptions.configured(entries)
    if not is_frame(X) or options.decimal:
        return X
    names = [column.name for column in _columns(X) if _passes_for_numbers(column, options)]
    if isinstance(X, pl.DataFrame):
        return X.with_columns(as_categorical(X[name].cast(pl.String)) for name in names)
    return X.astype(dict.fromkeys(names, "category")) if names else X


def _passes_for_numbers(column: Any, options: ParserOptions) -> bool:
    is_polars = isinstance(column, pl.Series)
    if column.dtype not in (pl.String, pl.Null) if is_polars else column.dtype.kind not in "OU":
        return False
    cells = (column.drop_nulls() if is_polars else column.dropna()).head(sample_rows(1)).to_list()
    if not all(isinstance(cell, str) for cell in cells):
        return False
    text = pl.Series(cells, dtype=pl.String)
    if cells and options.date_format and not parse_dates(text, options.date_format, options).has_nulls():
        return False
    numbers = parse_numbers(text, options, decimal_comma=False)
    return numbers.is_not_nan().sum() >= numbers.null_count()


def first_table(
    X: Any, y: Doubles, weights: Doubles | None, label: Label | None, entries: Sequence[Entry]
) -> tuple[LoadedTable, list[str]]:
    """The table, with the kinds of its columns decided, and the readers' warnings."""
    X = _with_strings_as_categories(X, entries)
    if label is None:
        source, entry = InMemory(X, None), Entry("label", "none", "y")
    elif label.is_class:
        source, entry = InMemory(X, y.astype(np.int64)), Entry("labelType", "class", "y")
    else:
        source, entry = InMemory(X, y), Entry("labelType", "number", "y")
    reader = TableReader(source, [*entries, entry, Entry("unlabelled", "refuse", "y")])
    blocks, notes = list(reader.blocks()), reader.warnings
    if (read := reader.schema.label) and read.is_class:
        # The reader saw the classes' indices, so what it says of them would mislead.
        _, notes = for_a_regressor(read, reader.report, notes)
    return _weighted(reader.schema, blocks, weights, reader.shuffled), notes


def next_table(
    X: Any, y: Doubles, weights: Doubles | None, label: Label | None, entries: Sequence[Entry], known: Schema
) -> tuple[LoadedTable, list[str]]:
    """As `first_table`, for a batch whose columns keep the kinds that they have in `known`."""
    schema = replace(known, label=None, roles=replace(known.roles, weight=None))
    entries = [*entries, *_by_position(known, X)]
    reader = TableReader(InMemory(X, None), entries, base=loaded_table("X", schema, [], 1).table)
    blocks = [replace(records, labels=y[records.row_numbers]) for records in reader.blocks()]
    # One small batch is too little to warn by.
    return _weighted(replace(reader.schema, label=label), blocks, weights, reader.shuffled), []


def matched_records(X: Any, schema: Schema, entries: Sequence[Entry]) -> Iterator[Records]:
    entries = [*entries, *_by_position(schema, X)]
    return MatchedReader(InMemory(X, None), entries, schema, need_label=False).records()


def _by_position(schema: Schema, X: Any) -> list[Entry]:
    """scikit-learn has checked the names, if there are any to check. The label came after the columns."""
    names = schema.file_columns[: X.shape[1]]
    return [Entry("columns", tuple(names), "X")] if names else []


def _weighted(schema: Schema, blocks: list[Records], weights: Doubles | None, shuffled: bool) -> LoadedTable:
    if weights is not None:
        schema = replace(schema, roles=replace(schema.roles, weight="sample_weight"))
        blocks = [replace(records, weights=weights[records.row_numbers]) for records in blocks]
    return loaded_table("X", schema, blocks, shuffled=shuffled)
