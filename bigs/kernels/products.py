"""Products and sums over a block of rows, and its scaling. Unlike BLAS's, their bits never vary."""

import math

import numpy as np

from bigs.kernels.compiling import kernel
from bigs.kernels.layout import (
    NO_FEATURE,
    DoublesIn,
    DoublesIn2,
    DoublesOut,
    DoublesOut2,
    IndicesIn,
    IndicesOut,
    IntegersIn,
    Rows,
    SinglesIn,
    SinglesIn2,
    SinglesOut,
    SinglesOut2,
)
from bigs.kernels.rows import add, add64, dot, entries, entry, is_sparse, squared_norm

_RUN = 256  # dense rows are summed in float32 for this long, and the runs in float64


@kernel
def margins(rows: Rows, vectors: SinglesIn2, out: DoublesOut2) -> None:
    """out += rows × vectorsᵀ"""
    for k in range(len(vectors)):
        for i in range(len(out)):
            out[i, k] += dot(rows, i, vectors, k)


@kernel
def margins_by_feature(rows: Rows, weights: SinglesIn2, scratch: SinglesOut2, out: DoublesOut2) -> None:
    """out += rows × weights, where a feature's weights for all outputs lie side by side, as in LIBLINEAR."""
    for i in range(len(out)):
        scratch[0] = 0
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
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
            add(scratch, 0, out, j, value)


@kernel
def squared_norms(rows: Rows, out: DoublesOut) -> None:
    for i in range(len(out)):
        out[i] = squared_norm(rows, i)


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
    chosen: IntegersIn,
    factors: DoublesIn,
    places: IndicesIn,
    features: IndicesOut,
    values: DoublesOut,
    out: DoublesOut2,
) -> None:
    """Add to `out` half of factor × [row, 1]ᵀ [row, 1]: the whole is `out` plus its transpose.

    `places` gives each feature's row of `out`, or `NO_FEATURE`. `features` and `values` are scratch, as long as `out`.
    """
    for n in range(len(chosen)):
        start, stop = entries(rows, chosen[n])
        features[0], values[0], count = len(out) - 1, 1.0, np.uint64(1)
        for at in range(start, stop):
            j, value = entry(rows, chosen[n], at)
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
