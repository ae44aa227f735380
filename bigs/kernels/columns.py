"""Measuring and scaling the features of a block."""

import math

import numpy as np

from bigs.kernels.compiling import kernel
from bigs.kernels.layout import DoublesIn, DoublesOut2, Rows, SinglesIn, SinglesIn2, SinglesOut, SinglesOut2
from bigs.kernels.rows import entries, entry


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
