"""Products in float64 with the sparse part of some rows. `places` numbers its features, or is `NO_FEATURE`."""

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
    SinglesIn2,
)
from bigs.kernels.rows import entries, entry


@kernel
def standardise(
    numbers: SinglesIn2, columns: IntegersIn, shift: DoublesIn, factor: DoublesIn, out: DoublesOut2
) -> None:
    for i in range(len(out)):
        for j in range(len(columns)):
            out[i, j] = (numbers[i, np.uint64(columns[j])] - shift[j]) * factor[j]


@kernel
def add_margins(rows: Rows, places: IndicesIn, weights: DoublesIn2, out: DoublesOut2) -> None:
    """out += rows × weights"""
    for k in range(out.shape[1]):
        for i in range(len(out)):
            start, stop = entries(rows, i)
            for at in range(start, stop):
                j, value = entry(rows, i, at)
                if places[j] != NO_FEATURE:
                    out[i, k] += value * weights[places[j], k]


@kernel
def add_combination(rows: Rows, places: IndicesIn, factors: DoublesIn2, out: DoublesOut2) -> None:
    """out += rowsᵀ × factors"""
    for k in range(factors.shape[1]):
        for i in range(len(factors)):
            start, stop = entries(rows, i)
            for at in range(start, stop):
                j, value = entry(rows, i, at)
                if places[j] != NO_FEATURE:
                    out[places[j], k] += value * factors[i, k]


@kernel
def add_products(
    rows: Rows,
    places: IndicesIn,
    weighted: DoublesIn2,
    found: IndicesOut,
    values: DoublesOut,
    out: DoublesOut2,
) -> None:
    """Add half of the entries' products with each other, and all of those with the dense part.

    `weighted` is that part times each row's factor, and ends in the factor itself. It has the last columns of
    `out`. `found` and `values` are scratch, as long as `out`.
    """
    first = np.uint64(len(out) - weighted.shape[1])
    for i in range(len(weighted)):
        factor, count = weighted[i, -1], np.uint64(0)
        if factor == 0:
            continue
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            if value != 0 and places[j] != NO_FEATURE:
                sums = out[places[j]]
                for k in range(np.uint64(weighted.shape[1])):
                    sums[first + k] += value * weighted[i, k]
                for other in range(count):
                    sums[found[other]] += factor * value * values[other]
                sums[places[j]] += factor * value * value / 2
                found[count], values[count] = places[j], value
                count += np.uint64(1)
