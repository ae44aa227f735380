"""A matrix as the blocks of a table.

The readers would give the same rows, but their way through a data frame takes longer than training does.
Their shuffle works in bounded memory, by copying rows twice. Here one permutation does, with one copy.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from bigs.api.in_memory import LoadedTable, loaded_table
from bigs.data import csr
from bigs.data.readers.columns import offset_for, sample_rows
from bigs.data.readers.labels import LabelRanker
from bigs.data.readers.shuffle import BLOCK_BYTES, BLOCK_ROWS
from bigs.data.records import Records
from bigs.data.schema import Column, Label, Schema
from bigs.kernels.layout import Doubles, Integers

Matrix = Any
"""A 2-D array or a CSR matrix, as scikit-learn's validation returns it."""


def schema_of(X: Matrix) -> Schema:
    width = X.shape[1]
    if sparse.issparse(X):
        return Schema((), None, range(width), has_header=False)
    sample = X[: sample_rows(width)].T
    offsets = [0.0] * width if X.dtype == np.float32 else [offset_for(x[np.isfinite(x)]) for x in sample]
    return Schema(tuple(Column(f"x{at}", "numeric", offset) for at, offset in enumerate(offsets)), None)


def class_label(indices: Integers) -> Label:
    counts = np.bincount(indices)
    present = np.flatnonzero(counts)
    return Label("y", True, True, tuple(map(str, present)), tuple(counts[present].tolist()))


def shuffled_table(
    X: Matrix, y: Doubles, weights: Doubles | None, schema: Schema, seed: int, threads: int, has_folds: bool
) -> LoadedTable:
    """The only copy of `X` that training makes."""
    order, step = np.random.default_rng(seed).permutation(len(y)), _block_rows(X, schema)

    def block(start: int) -> Records:
        rows = order[start : start + step]
        # On rows that lie together, take is several times quicker than indexing.
        is_plain = not sparse.issparse(X) and X.flags.c_contiguous
        records = _records(X.take(rows, axis=0) if is_plain else X[rows], y.take(rows), rows, schema)
        return records if weights is None else replace(records, weights=weights[rows])

    with ThreadPoolExecutor(threads) as pool:
        blocks = list(pool.map(block, range(0, len(y), step)))
    # Only folds read the label ranks, to stratify by class. Otherwise they stay zeros.
    if has_folds and schema.label and schema.label.values:
        ranker = LabelRanker(None)
        blocks = [replace(records, label_ranks=ranker.rank(records.labels)) for records in blocks]
    return loaded_table("X", schema, blocks)


def ordered_records(X: Matrix, schema: Schema) -> Iterator[Records]:
    step = _block_rows(X, schema)
    for start in range(0, X.shape[0], step):
        rows = np.arange(start, min(start + step, X.shape[0]))
        yield _records(X[start : start + step], np.zeros(len(rows)), rows, schema)


def _block_rows(X: Matrix, schema: Schema) -> int:
    row_bytes = 8 * X.size // X.shape[0] if schema.is_sparse else 4 * schema.width
    return min(BLOCK_BYTES // (row_bytes + 1) + 1, BLOCK_ROWS)


def _records(X: Matrix, y: Doubles, row_numbers: Integers, schema: Schema) -> Records:
    """Dense or sparse as `schema` is, whichever `X` is."""
    count = len(y)
    if schema.is_sparse:
        numbers, entries = np.empty((count, 0)), csr.from_scipy(sparse.csr_array(X))
    else:
        numbers, entries = X if isinstance(X, np.ndarray) else X.toarray(), csr.empty(count)
        if any(offsets := [column.offset for column in schema.columns]):
            numbers = numbers - np.array(offsets)
    with np.errstate(over="ignore"):
        singles = np.ascontiguousarray(numbers, np.float32)
    assert_all_finite(singles, allow_nan=True, input_name="X")
    assert_all_finite(entries.values, input_name="sparse X")
    records = Records.of_features(singles, np.empty((count, 0), np.uint64), entries)
    return replace(records, labels=y, row_numbers=row_numbers)
