"""Operations on rows that are dense or in compressed sparse row (CSR) form."""

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import Integers, Rows, Singles, SparseRows


def take(rows: Rows, chosen: NDArray[np.integer]) -> Rows:
    if not isinstance(rows, SparseRows):
        dense: Singles = rows[chosen]
        return dense
    firsts = rows.starts[chosen]
    lengths = rows.starts[1:][chosen] - firsts
    starts = np.concatenate([[0], np.cumsum(lengths)])
    entries = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
    return SparseRows(starts, rows.indices[entries], rows.values[entries])


def stack(parts: list[Rows]) -> Rows:
    sparse = [part for part in parts if isinstance(part, SparseRows)]
    if not sparse:
        return np.concatenate([part for part in parts if isinstance(part, np.ndarray)])
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in sparse)]))
    return SparseRows(
        starts, np.concatenate([p.indices for p in sparse]), np.concatenate([p.values for p in sparse])
    )


def row_count(rows: Rows) -> int:
    return len(rows.starts) - 1 if isinstance(rows, SparseRows) else len(rows)


def narrowed(rows: Rows, features: Integers, width: int) -> Rows:
    """Only these features, numbered from 0. Sparse entries of the others become zeros."""
    if len(features) == width:
        return rows
    if not isinstance(rows, SparseRows):
        return rows.take(features, axis=1)
    places, kept = np.zeros(width, np.uint32), np.zeros(width, np.bool_)
    places[features], kept[features] = np.arange(len(features)), True
    return SparseRows(rows.starts, places[rows.indices], rows.values * kept[rows.indices])


def densify(rows: Rows, width: int) -> Singles:
    if not isinstance(rows, SparseRows):
        return rows
    dense = np.zeros((row_count(rows), width), np.float32)
    np.add.at(dense, (np.repeat(np.arange(len(dense)), np.diff(rows.starts)), rows.indices), rows.values)
    return dense
