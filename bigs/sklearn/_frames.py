"""X as the readers take it, which is how `bigs.train` gets its table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bigs.api.in_memory import LoadedTable, loaded_table
from bigs.kernels.layout import Doubles
from bigs.parameters import Entry
from bigs.readers import InMemory, MatchedReader, TableReader
from bigs.readers.report import for_a_regressor
from bigs.table.records import Records
from bigs.table.schema import Label, Schema


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def is_mixed_frame(X: Any) -> bool:
    """Whether some column holds categories, times, or anything else that is not numbers."""
    if not is_frame(X):
        return False
    is_polars = isinstance(X, pl.DataFrame)
    for at, dtype in enumerate(X.dtypes):
        if (dtype.is_numeric() or dtype == pl.Boolean) if is_polars else dtype.kind in "biufc":
            continue
        if dtype not in (pl.String, pl.Object, pl.Null) if is_polars else _is_coded(dtype):
            return True
        try:
            np.asarray((X.to_series(at) if is_polars else X.iloc[:, at]).to_numpy(), np.float64)
        except (TypeError, ValueError):
            return True
    return False


def _is_coded(dtype: Any) -> bool:
    """These pandas types may convert to numbers, which are not what they mean."""
    return dtype.kind in "mM" or dtype.name == "category"


def first_table(
    X: Any, y: Doubles, weights: Doubles | None, label: Label | None, entries: Sequence[Entry]
) -> tuple[LoadedTable, list[str]]:
    """The table, with the kinds of its columns decided, and the readers' warnings."""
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
    return [Entry("columns", ", ".join(names), "X", names)] if names else []


def _weighted(schema: Schema, blocks: list[Records], weights: Doubles | None, shuffled: bool) -> LoadedTable:
    if weights is not None:
        schema = replace(schema, roles=replace(schema.roles, weight="sample_weight"))
        blocks = [replace(records, weights=weights[records.row_numbers]) for records in blocks]
    return loaded_table("X", schema, blocks, shuffled=shuffled)
