"""Online k-means. Centroid k is scales[k] × vectors[k], so that an update costs the row's non-zeros."""

from typing import Any

import numpy as np

from bigs.kernels.compiling import inline, kernel
from bigs.kernels.layout import (
    DoublesIn,
    DoublesOut,
    DoublesOut2,
    IndicesIn,
    IndicesOut,
    Rows,
    RulesOut,
    SinglesIn2,
    SinglesOut2,
)
from bigs.kernels.linear import SMALLEST_SCALE, fold_scale, step_size
from bigs.kernels.rows import add, distance, entries, entry, fetch_ahead, is_sparse

# The rows of `state`. NORM is ‖vector‖², which only sparse rows need.
SCALE, NORM, COUNT, SCALE_SUM = range(4)


@inline
def _nearest(rows: Any, i: Any, vectors: Any, scales: Any, norms: Any) -> tuple[int, float]:
    best, least = 0, np.inf
    for k in range(len(vectors)):
        squared = distance(rows, i, vectors, k, scales[k], norms[k])
        best = k if squared < least else best
        least = min(least, squared)
    return best, least


@kernel
def assign(
    rows: Rows,
    vectors: SinglesIn2,
    scales: DoublesIn,
    norms: DoublesIn,
    nearest: IndicesOut,
    squared: DoublesOut,
) -> None:
    """Each row's nearest centroid, and its squared distance."""
    for i in range(len(nearest)):
        nearest[i], squared[i] = _nearest(rows, i, vectors, scales, norms)


@kernel
def descend(
    rows: Rows,
    labels: DoublesIn,
    order: IndicesIn,
    row_weights: DoublesIn,
    rules: RulesOut,
    by_count: bool,
    vectors: SinglesOut2,
    offsets: DoublesOut2,
    state: DoublesOut2,
    winners: IndicesOut,
    wins: DoublesOut,
) -> None:
    """Move each row's nearest centroid toward it, by the rule's step or by 1 / the centroid's count.

    `winners` (batch size,) and `wins` (centroids,), zeros, are scratch. `offsets` is as for linear models.
    `row_weights` may be empty.
    """
    rule, batch = rules[0], len(winners)
    scales, norms, counts, scale_sums = state[SCALE], state[NORM], state[COUNT], state[SCALE_SUM]
    for first in range(0, len(order), batch):
        size = min(batch, len(order) - first)
        for member in range(size):
            fetch_ahead(rows, labels, order, first + member)
            i = np.int64(order[first + member])
            winners[member] = _nearest(rows, i, vectors, scales, norms)[0]
            wins[winners[member]] += row_weights[i] if len(row_weights) else 1.0
        step = step_size(rule) / size
        for member in range(size):
            i, k = np.int64(order[first + member]), np.int64(winners[member])
            counts[k] += wins[k]
            rate = 1 / counts[k] if by_count else step
            scales[k] *= 1 - rate * wins[k]  # once for all of the batch's rows
            wins[k] = 0
            if abs(scales[k]) < SMALLEST_SCALE:
                fold_scale(vectors, offsets, k, scales[k], scale_sums[k])
                norms[k] *= scales[k] ** 2
                scales[k], scale_sums[k] = 1.0, 0.0
            factor = rate / scales[k] * (row_weights[i] if len(row_weights) else 1.0)
            if is_sparse(rows) or scale_sums[k] != 0:
                start, stop = entries(rows, i)
                for at in range(start, stop):
                    j, value = entry(rows, i, at)
                    before = np.float64(vectors[k, j])
                    vectors[k, j] = before + factor * value
                    norms[k] += np.float64(vectors[k, j]) ** 2 - before**2
                    if scale_sums[k] != 0:
                        offsets[k, j] += scale_sums[k] * (vectors[k, j] - before)
            else:
                add(rows, i, vectors, k, factor)
        rule.updates += 1
        if rule.updates >= rule.average_from:
            for centroid in range(len(vectors)):
                scale_sums[centroid] += scales[centroid]
            rule.averaged += 1
