"""Operations on rows that are dense, in compressed sparse row (CSR) form, or mixed."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import NO_FEATURE, Integers, MixedRows, Rows, Singles, SparseRows


def empty(count: int) -> SparseRows:
    """Rows with no entries."""
    return SparseRows(np.zeros(count + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32))


def from_scipy(matrix: Any) -> SparseRows:
    """A SciPy CSR matrix, with repeated indices summed. A value too large for float32 becomes infinite."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(matrix.data, np.float32)
    return SparseRows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), values)


def take(rows: Rows, chosen: NDArray[np.integer]) -> Rows:
    if isinstance(rows, np.ndarray):
        return rows.take(chosen, axis=0)
    entries = take_entries(SparseRows(rows.starts, rows.indices, rows.values), chosen)
    if isinstance(rows, SparseRows):
        return entries
    numbers, codes = rows.numbers.take(chosen, axis=0), rows.codes.take(chosen, axis=0)
    return MixedRows(numbers, rows.number_features, codes, *entries)


def take_entries(rows: SparseRows, chosen: NDArray[np.integer]) -> SparseRows:
    if not len(rows.indices):
        return empty(len(chosen))
    firsts = rows.starts[chosen]
    lengths = rows.starts[1:][chosen] - firsts
    starts = np.concatenate([[0], np.cumsum(lengths)])
    entries = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
    return SparseRows(starts, rows.indices.take(entries), rows.values.take(entries))


def stack(parts: Sequence[Any]) -> Rows:
    """Rows of one layout, one part after another."""
    first: Rows = parts[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    names = [name for name in first._fields if name not in ("starts", "number_features")]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return first._replace(starts=stack_starts([part.starts for part in parts]), **joined)


def stack_starts(parts: Sequence[Integers]) -> Integers:
    """The `starts` of these parts' rows, one part after another."""
    entries_before = itertools.accumulate((starts[-1] for starts in parts), initial=0)
    shifted = [starts[1:] + before for starts, before in zip(parts, entries_before, strict=False)]
    return np.concatenate([parts[0][:1], *shifted])


def row_count(rows: Rows) -> int:
    return len(rows) if isinstance(rows, np.ndarray) else len(rows.starts) - 1


def entry_count(rows: Rows) -> int:
    if isinstance(rows, np.ndarray):
        return rows.size
    return len(rows.values) + (rows.numbers.size + rows.codes.size if isinstance(rows, MixedRows) else 0)


def unmixed(rows: Rows) -> Singles | SparseRows:
    """Mixed rows as sparse ones, in no order within a row."""
    if not isinstance(rows, MixedRows):
        return rows
    count, is_known = len(rows.codes), rows.codes != NO_FEATURE
    indices = np.hstack([np.broadcast_to(rows.number_features, rows.numbers.shape), rows.codes * is_known])
    values = np.hstack([rows.numbers, is_known])
    places = np.repeat(rows.starts[:-1], indices.shape[1])
    return SparseRows(
        rows.starts + indices.shape[1] * np.arange(count + 1),
        np.insert(rows.indices, places, indices.ravel()),
        np.insert(rows.values, places, values.ravel()),
    )


def narrowed(rows: Rows, features: Integers, width: int) -> Rows:
    """Only these features, numbered from 0. Sparse entries of the others become zeros."""
    if len(features) == width:
        return rows
    if isinstance(rows := unmixed(rows), np.ndarray):
        return rows.take(features, axis=1)
    places, kept = np.zeros(width, np.uint32), np.zeros(width, np.bool_)
    places[features], kept[features] = np.arange(len(features)), True
    return SparseRows(rows.starts, places[rows.indices], rows.values * kept[rows.indices])


def densify(rows: Rows, width: int) -> Singles:
    if isinstance(rows := unmixed(rows), np.ndarray):
        return rows
    dense = np.zeros((row_count(rows), width), np.float32)
    np.add.at(dense, (np.repeat(np.arange(len(dense)), np.diff(rows.starts)), rows.indices), rows.values)
    return dense
