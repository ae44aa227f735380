"""Operations on one row, dense or sparse, so that each kernel is written once for both."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from bigs.kernels.compiling import OPTIONS, inline
from bigs.kernels.intrinsics import dense_add, dense_distance, dense_dot, prefetch
from bigs.kernels.layout import LINE

AHEAD = 8
"""A shuffled pass is bound by memory latency, so rows are fetched this many updates early."""
_Operation = Callable[..., Any]


def _or_if_dense(dense: _Operation) -> Callable[[_Operation], _Operation]:
    """Have compiled code call `dense` in place of the decorated function when its rows are dense."""

    def register(sparse: _Operation) -> _Operation:
        def choose(rows: Any, *_: Any) -> _Operation:
            return dense if isinstance(rows, types.Array) else sparse

        overload(sparse, jit_options=OPTIONS | {"forceinline": True}, strict=False)(choose)
        return sparse

    return register


@_or_if_dense(lambda rows: False)
def is_sparse(rows: Any) -> bool:
    return True


@_or_if_dense(lambda rows, i: (np.uint64(0), np.uint64(rows.shape[1])))
def entries(rows: Any, i: int) -> tuple[Any, Any]:
    """The range of the row's entries. Unsigned, which spares each access a test for wrapping round."""
    return np.uint64(rows[0][i]), np.uint64(rows[0][i + 1])


@_or_if_dense(lambda rows, i, at: (at, rows[np.uint64(i), at]))
def entry(rows: Any, i: int, at: int) -> tuple[Any, Any]:
    """A feature and its value."""
    return np.uint64(rows[1][at]), rows[2][at]


@_or_if_dense(lambda rows, i, vectors, k: dense_dot(rows, i, vectors, k))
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


@_or_if_dense(lambda rows, i, vectors, k, factor: dense_add(rows, i, vectors, k, factor))
def add(rows: Any, i: int, vectors: Any, k: int, factor: float) -> None:
    """vectors[k] += factor × rows[i]"""
    starts, indices, values = rows
    vector, single = vectors[k], np.float32(factor)
    for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        vector[indices[at]] += single * values[at]


@_or_if_dense(lambda rows, i, vectors, k, scale, norm: dense_distance(rows, i, vectors, k, scale))
def distance(rows: Any, i: int, vectors: Any, k: int, scale: float, norm: float) -> Any:
    """‖rows[i] − scale × vectors[k]‖², where `norm` is ‖vectors[k]‖²."""
    starts, indices, values = rows
    total = scale * scale * norm
    for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        value = np.float64(values[at])
        total += value * (value - 2 * scale * vectors[k, indices[at]])
    return max(total, 0.0)


def _dense_squared_norm(rows: Any, i: int) -> Any:
    total = 0.0
    for value in rows[i]:
        total += np.float64(value) * value
    return total


@_or_if_dense(_dense_squared_norm)
def squared_norm(rows: Any, i: int) -> Any:
    total = 0.0
    for value in rows[2][rows[0][i] : rows[0][i + 1]]:
        total += np.float64(value) * value
    return total


@inline
def _fetch_run(array: Any, start: int, stop: int) -> None:
    # The hardware takes over after the first lines of a long row.
    for at in range(start, min(stop, start + 16 * LINE), LINE):
        prefetch(array, at)
    prefetch(array, stop - 1)


@_or_if_dense(lambda rows, i: _fetch_run(rows, i * rows.shape[1], (i + 1) * rows.shape[1]))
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
