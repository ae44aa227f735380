"""Operations on one row, dense, sparse or mixed, so that each kernel is written once for all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bigs.kernels.compiling import inline, overloaded, types
from bigs.kernels.intrinsics import dense_add, dense_distance, dense_dot, dense_scaled_norm, prefetch
from bigs.kernels.layout import LINE, NO_FEATURE

AHEAD = 8
"""A shuffled pass is bound by memory latency, so rows are fetched this many updates early."""
_Operation = Callable[..., Any]


def _or_if(dense: _Operation, mixed: _Operation | None = None) -> Callable[[_Operation], _Operation]:
    """Have compiled code call one of these in place of the decorated function, which is for sparse rows."""

    def register(sparse: _Operation) -> _Operation:
        def choose(rows: Any, *_: Any) -> _Operation:
            return dense if isinstance(rows, types.Array) else sparse if len(rows) == 3 else mixed or sparse

        return overloaded(sparse, choose)

    return register


def _mixed_entries(rows: Any, i: int) -> tuple[Any, Any]:
    words = rows[3][i + 1] - rows[3][i] if len(rows[4]) else 0
    return np.uint64(0), np.uint64(rows[0].shape[1] + rows[2].shape[1] + words)


def _mixed_entry(rows: Any, i: int, at: int) -> tuple[Any, Any]:
    numbers, features, codes, starts, indices, values = rows
    row, place = np.uint64(i), np.int64(at) - numbers.shape[1]
    if place < 0:
        return np.uint64(features[at]), numbers[row, at]
    if place < codes.shape[1]:
        code = codes[row, np.uint64(place)]
        return np.uint64(code if code != NO_FEATURE else 0), np.float32(code != NO_FEATURE)
    word = np.uint64(starts[row] + place - codes.shape[1])
    return np.uint64(indices[word]), values[word]


def _mixed_dot(rows: Any, i: int, vectors: Any, k: int) -> Any:
    numbers, features, codes = rows[:3]
    row, vector = np.uint64(i), vectors[k]
    a = b = np.float32(0)
    for at in range(np.uint64(numbers.shape[1])):
        a += numbers[row, at] * vector[features[at]]
    for at in range(np.uint64(codes.shape[1])):
        if codes[row, at] != NO_FEATURE:
            b += vector[codes[row, at]]
    return np.float64(a + b) + (dot(rows[3:], i, vectors, k) if len(rows[4]) else 0.0)


def _mixed_add(rows: Any, i: int, vectors: Any, k: int, factor: float) -> None:
    numbers, features, codes = rows[:3]
    row, vector = np.uint64(i), vectors[k]
    own = vectors.dtype.type(factor)
    for at in range(np.uint64(numbers.shape[1])):
        vector[features[at]] += own * numbers[row, at]
    for at in range(np.uint64(codes.shape[1])):
        if codes[row, at] != NO_FEATURE:
            vector[codes[row, at]] += own
    if len(rows[4]):
        add(rows[3:], i, vectors, k, factor)


def _mixed_fetch(rows: Any, i: int) -> None:
    _fetch(rows[0], i)
    _fetch(rows[2], i)
    if len(rows[4]):
        _fetch(rows[3:], i)


@_or_if(lambda rows: False)
def is_sparse(rows: Any) -> bool:
    return True


@_or_if(lambda rows, i: (np.uint64(0), np.uint64(rows.shape[1])), _mixed_entries)
def entries(rows: Any, i: int) -> tuple[Any, Any]:
    """The range of the row's entries. Unsigned, which spares each access a test for wrapping round."""
    return np.uint64(rows[0][i]), np.uint64(rows[0][i + 1])


@_or_if(lambda rows, i, at: (at, rows[np.uint64(i), at]), _mixed_entry)
def entry(rows: Any, i: int, at: int) -> tuple[Any, Any]:
    """A feature and its value."""
    return np.uint64(rows[1][at]), rows[2][at]


@_or_if(lambda rows, i, vectors, k: dense_dot(rows, i, vectors, k), _mixed_dot)
def dot(rows: Any, i: int, vectors: Any, k: int) -> Any:
    starts, indices, values = rows
    vector = vectors[k]
    start, count = starts[i], starts[i + 1] - starts[i]
    a = b = c = d = np.float32(0)
    for group in range(count >> 2):
        at = start + 4 * group
        a += values[np.uint64(at)] * vector[indices[np.uint64(at)]]
        b += values[np.uint64(at + 1)] * vector[indices[np.uint64(at + 1)]]
        c += values[np.uint64(at + 2)] * vector[indices[np.uint64(at + 2)]]
        d += values[np.uint64(at + 3)] * vector[indices[np.uint64(at + 3)]]
    for at in range(start + (count & ~3), start + count):
        a += values[np.uint64(at)] * vector[indices[np.uint64(at)]]
    return np.float64((a + b) + (c + d))


@_or_if(lambda rows, i, vectors, k, factor: dense_add(rows, i, vectors, k, factor), _mixed_add)
def add(rows: Any, i: int, vectors: Any, k: int, factor: float) -> None:
    """vectors[k] += factor × rows[i]. Unless the rows are dense, `vectors` may be of float64."""
    starts, indices, values = rows
    vector, own = vectors[k], vectors.dtype.type(factor)
    for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        vector[indices[at]] += own * values[at]


@_or_if(lambda rows, i, vectors, k, scale, norm: dense_distance(rows, i, vectors, k, scale))
def distance(rows: Any, i: int, vectors: Any, k: int, scale: float, norm: float) -> Any:
    """‖rows[i] − scale × vectors[k]‖², where `norm` is ‖vectors[k]‖²."""
    total = scale * scale * norm
    start, stop = entries(rows, i)
    for at in range(start, stop):
        j, value = entry(rows, i, at)
        total += np.float64(value) * (value - 2 * scale * vectors[k, j])
    return max(total, 0.0)


@inline
def squared_norm(rows: Any, i: Any) -> Any:
    total = 0.0
    start, stop = entries(rows, i)
    for at in range(start, stop):
        value = entry(rows, i, at)[1]
        total += np.float64(value) * value
    return total


@inline
def _fetch_run(array: Any, start: int, stop: int) -> None:
    # The hardware takes over after the first lines of a long row.
    for at in range(start, min(stop, start + 16 * LINE), LINE):
        prefetch(array, at)
    prefetch(array, stop - 1)


@_or_if(lambda rows, i: _fetch_run(rows, i * rows.shape[1], (i + 1) * rows.shape[1]), _mixed_fetch)
def _fetch(rows: Any, i: int) -> None:
    starts, indices, values = rows
    _fetch_run(indices, starts[i], starts[i + 1])
    _fetch_run(values, starts[i], starts[i + 1])


@inline
def fetch_ahead(rows: Any, labels: Any, order: Any, position: int) -> None:
    if position + AHEAD < len(order):
        i = np.int64(order[position + AHEAD])
        _fetch(rows, i)
        prefetch(labels, i)


@_or_if(lambda rows, i, vectors, k, factor: None)
def add64(rows: Any, i: int, vectors: Any, k: int, factor: float) -> None:
    """`add` to float64, which dense rows leave to their caller."""
    add(rows, i, vectors, k, factor)


@inline
def fetch_row(matrix: Any, i: Any) -> None:
    """The two ends of a short row."""
    start = np.int64(i) * matrix.shape[1]
    prefetch(matrix, start)
    prefetch(matrix, start + matrix.shape[1] - 1)


@_or_if(lambda rows, i, scaling: dense_scaled_norm(rows, i, scaling, 0))
def scaled_norm(rows: Any, i: int, scaling: Any) -> Any:
    """‖(rows[i] − scaling[0]) × scaling[1]‖², over the entries that are stored."""
    total = np.float32(0)
    start, stop = entries(rows, i)
    for at in range(start, stop):
        j, value = entry(rows, i, at)
        total += ((value - scaling[0, j]) * scaling[1, j]) ** 2
    return np.float64(total)
