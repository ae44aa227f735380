"""Products and sums over a block of rows, and its scaling. Unlike BLAS's, their bits never vary."""

import math

import numpy as np

from bigs.kernels.compiling import kernel
from bigs.kernels.intrinsics import dense_adds, dense_dots
from bigs.kernels.layout import (
    LANES,
    NO_FEATURE,
    DoublesIn,
    DoublesIn2,
    DoublesOut,
    DoublesOut2,
    IndicesIn,
    IndicesOut,
    Rows,
    SinglesIn,
    SinglesIn2,
    SinglesOut,
    SinglesOut2,
)
from bigs.kernels.rows import add, add64, dot, entries, entry, fetch_row, is_sparse, scaled_norm, squared_norm

_AHEAD, _ONE = np.uint64(12), np.uint64(1)
_RUN = 256  # dense rows are summed in float32 for this long, and the runs in float64


@kernel
def margins(rows: Rows, vectors: SinglesIn2, out: DoublesOut2) -> None:
    """out += rows × vectorsᵀ"""
    for k in range(len(vectors)):
        for i in range(len(out)):
            out[i, k] += dot(rows, i, vectors, k)


@kernel
def margins_by_eights(rows: SinglesIn2, vectors: SinglesIn2, scratch: DoublesOut, out: DoublesOut2) -> None:
    """`margins`, to the bit, for dense rows and a multiple of `LANES` vectors. `scratch` is as long."""
    for i in range(len(out)):
        for k in range(0, len(vectors), LANES):
            dense_dots(rows, i, vectors, k, scratch, k)
        own = out[i]
        for at in range(np.uint64(len(own))):
            own[at] += scratch[at]


@kernel
def combine_by_eights(
    rows: SinglesIn2, factors: DoublesIn2, own: DoublesOut, scratch: SinglesOut2, out: DoublesOut2
) -> None:
    """`combine` for dense rows. `own` and `scratch` are zeros, for a multiple of `LANES` outputs."""
    count, outputs = factors.shape
    for first in range(0, count, _RUN):
        for i in range(first, min(first + _RUN, count)):
            for at in range(np.uint64(outputs)):
                own[at] = factors[i, at] if abs(factors[i, at]) >= 1e-30 else 0.0
            for k in range(0, len(own), LANES):
                dense_adds(rows, i, scratch, k, own, k)
        for k in range(outputs):
            for j in range(out.shape[1]):
                out[k, j] += scratch[k, j]
                scratch[k, j] = np.float32(0)


@kernel
def margins_by_feature(rows: Rows, weights: SinglesIn2, scratch: SinglesOut2, out: DoublesOut2) -> None:
    """out += rows × weights, where a feature's weights for all outputs lie side by side, as in LIBLINEAR."""
    for i in range(len(out)):
        scratch[0] = 0
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            fetch_row(weights, entry(rows, i, min(at + _AHEAD, stop - _ONE))[0])
            add(weights, j, scratch, 0, value)
        for k in range(out.shape[1]):
            out[i, k] += scratch[0, k]


@kernel
def combine(rows: Rows, factors: DoublesIn2, scratch: SinglesOut2, out: DoublesOut2) -> None:
    """out += factorsᵀ × rows. Dense rows need `scratch`: zeros, padded, a row for each of `out`."""
    count, outputs = factors.shape
    for first in range(0, count, _RUN):
        for k in range(outputs):
            for i in range(first, min(first + _RUN, count)):
                if abs(factors[i, k]) < 1e-30:  # subnormal float32 is slow
                    continue
                if is_sparse(rows):
                    add64(rows, i, out, k, factors[i, k])
                else:
                    add(rows, i, scratch, k, factors[i, k])
            if not is_sparse(rows):
                for j in range(out.shape[1]):
                    out[k, j] += scratch[k, j]
                    scratch[k, j] = np.float32(0)


@kernel
def combine_by_feature(rows: Rows, factors: DoublesIn2, scratch: SinglesOut2, out: SinglesOut2) -> None:
    """out += rowsᵀ × factors, with the outputs side by side."""
    for i in range(len(factors)):
        for k in range(factors.shape[1]):
            scratch[0, k] = factors[i, k] if abs(factors[i, k]) >= 1e-30 else 0.0
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            fetch_row(out, entry(rows, i, min(at + _AHEAD, stop - _ONE))[0])
            add(scratch, 0, out, j, value)


@kernel
def squared_norms(rows: Rows, out: DoublesOut) -> None:
    for i in range(len(out)):
        out[i] = squared_norm(rows, i)


@kernel
def scaled_norms(rows: Rows, scaling: SinglesIn2, out: DoublesOut) -> None:
    for i in range(len(out)):
        out[i] = scaled_norm(rows, i, scaling)


@kernel
def add_by_class(rows: Rows, classes: DoublesIn, factors: DoublesIn, out: DoublesOut2) -> None:
    """out[class] += factor × [row, 1], all in float64, so that counts are exact."""
    for i in range(len(classes)):
        sums = out[int(classes[i])]
        sums[-1] += factors[i]
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            sums[j] += factors[i] * value


@kernel
def add_powers(rows: Rows, factors: DoublesIn, out: DoublesOut2) -> None:
    """Add to each feature's row of `out` its weighted sum and sum of squares."""
    for i in range(len(factors)):
        factor = factors[i]
        if factor == 0:
            continue
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            out[j, 0] += factor * value
            out[j, 1] += factor * value * value


@kernel
def add_outer_products(
    rows: Rows,
    factors: DoublesIn,
    places: IndicesIn,
    features: IndicesOut,
    values: DoublesOut,
    out: DoublesOut2,
) -> None:
    """Add to `out` half of factor × [row, 1]ᵀ [row, 1]: the whole is `out` plus its transpose.

    `places` gives each feature's row of `out`, or `NO_FEATURE`. `features` and `values` are scratch, as long as `out`.
    """
    for n in range(len(factors)):
        start, stop = entries(rows, n)
        features[0], values[0], count = len(out) - 1, 1.0, np.uint64(1)
        for at in range(start, stop):
            j, value = entry(rows, n, at)
            if value != 0 and places[j] != NO_FEATURE:
                features[count], values[count] = places[j], value
                count += np.uint64(1)
        for at in range(count):
            scaled, sums = factors[n] * values[at], out[features[at]]
            sums[features[at]] += scaled * values[at] / 2
            for other in range(at):
                sums[features[other]] += scaled * values[other]


@kernel
def add_moments(rows: Rows, counts: DoublesIn, origin: DoublesIn, out: DoublesOut2) -> None:
    """Add to the rows of `out` each feature's missing count, and its sum and sum of squares about `origin`."""
    missing, sums, squares = out[0], out[1], out[2]
    for i in range(len(counts)):
        count = counts[i]
        if count == 0:
            continue
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            known = 0.0 if math.isnan(value) else value - origin[j]
            missing[j] += count if math.isnan(value) else 0.0
            sums[j] += count * known
            squares[j] += count * known * known


@kernel
def scale_dense(
    rows: SinglesIn2, shift: SinglesIn, factor: SinglesIn, fill: SinglesIn, out: SinglesOut2
) -> None:
    for i in range(len(rows)):
        row, scaled = rows[i], out[i]
        for j in range(len(row)):
            value, stand_in = (row[j] - shift[j]) * factor[j], fill[j]
            scaled[j] = stand_in if np.isnan(value) else value


@kernel
def scale_sparse(
    rows: Rows, count: int, shift: SinglesIn, factor: SinglesIn, fill: SinglesIn, out: SinglesOut
) -> None:
    """Only features that every row stores may have a shift."""
    for i in range(count):
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            out[at] = fill[j] if np.isnan(value) else (value - shift[j]) * factor[j]


@kernel
def margins64(rows: Rows, weights: DoublesIn2, out: DoublesOut2) -> None:
    """out = [rows, 1] × weightsᵀ, all in float64."""
    for i in range(len(out)):
        start, stop = entries(rows, i)
        for k in range(len(weights)):
            total = weights[k, -1]
            for at in range(start, stop):
                j, value = entry(rows, i, at)
                total += value * weights[k, j]
            out[i, k] = total


@kernel
def combine64(rows: Rows, factors: DoublesIn2, out: DoublesOut2) -> None:
    """out += factorsᵀ × [rows, 1], all in float64."""
    for i in range(len(factors)):
        start, stop = entries(rows, i)
        for k in range(len(out)):
            factor, sums = factors[i, k], out[k]
            sums[-1] += factor
            for at in range(start, stop):
                j, value = entry(rows, i, at)
                sums[j] += factor * value


@kernel
def coordinate_descent(
    matrix: DoublesIn2, l1: DoublesIn, sweeps: int, weights: DoublesOut, gradient: DoublesOut
) -> None:
    """On a quadratic with a unit diagonal plus Σ l1 |w|. The quadratic's `gradient` follows the weights."""
    for _ in range(sweeps):
        for j in range(len(weights)):
            target = weights[j] - gradient[j]
            change = math.copysign(max(abs(target) - l1[j], 0.0), target) - weights[j]
            if change != 0:
                weights[j] += change
                row = matrix[j]
                for k in range(len(gradient)):
                    gradient[k] += change * row[k]


@kernel
def substitute(factor: DoublesIn2, both_ways: bool, vector: DoublesOut) -> None:
    """Solve with the lower triangle L, and then with its transpose too, in place."""
    for j in range(len(vector)):
        row, first, second = factor[j], 0.0, 0.0
        for k in range(0, j - 1, 2):
            first, second = first + row[k] * vector[k], second + row[k + 1] * vector[k + 1]
        odd = row[j - 1] * vector[j - 1] if j % 2 else 0.0
        vector[j] = (vector[j] - (first + second + odd)) / row[j]
    for j in range(len(vector) - 1, -1 if both_ways else len(vector), -1):
        row = factor[j]
        solved = vector[j] = vector[j] / row[j]
        for k in range(j):
            vector[k] -= solved * row[k]
