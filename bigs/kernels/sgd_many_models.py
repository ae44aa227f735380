"""`linear.descent`, to the bit, for many one-output models on dense rows, with no L1, averaging or mini-batch.

A sweep's models differ in their numbers alone, so one vector instruction can do a step of the arithmetic for all.
"""

from typing import Any

import numpy as np

from bigs.kernels.compiling import inline, kernel
from bigs.kernels.intrinsics import dense_adds, dense_dots
from bigs.kernels.layout import (
    LANES,
    DoublesIn,
    DoublesOut,
    DoublesOut2,
    IndicesIn,
    RulesOut,
    SinglesIn2,
    SinglesOut2,
)
from bigs.kernels.linear import SMALLEST_SCALE, fold_scale, step_size
from bigs.kernels.losses import IS_LOGISTIC, logistic, slope_of
from bigs.kernels.rows import add, dot, fetch_ahead

MODELS = 64
# Runs of `work`. At fixed distances they plainly do not overlap, which lets the compiler vectorise.
_SLOPE, _FACTOR, _STEP, _L2, _SCALE, _BIAS, _FITS, _PENALIZES, WORK = range(0, 9 * MODELS, MODELS)


@inline
def _margin(work: Any, m: int) -> Any:
    return work[_SCALE + m] * work[_SLOPE + m] + work[_BIAS + m]


@kernel
def descend(
    rows: SinglesIn2,
    labels: DoublesIn,
    order: IndicesIn,
    row_weights: DoublesIn,
    rules: RulesOut,
    vectors: SinglesOut2,
    offsets: DoublesOut2,
    biases: DoublesOut2,
    work: DoublesOut,
) -> None:
    """For at most `MODELS` models. `work` (WORK,) is scratch."""
    models = min(len(rules), MODELS)
    grouped = models // LANES * LANES
    are_logistic = are_constant = True
    for m in range(models):
        rule = rules[m]
        work[_STEP + m], work[_L2 + m], work[_SCALE + m] = rule.step, rule.l2, rule.scale
        work[_BIAS + m], work[_FITS + m], work[_PENALIZES + m] = (
            biases[m, 0],
            rule.fit_bias,
            rule.penalize_bias,
        )
        are_logistic &= rule.formula == IS_LOGISTIC
        are_constant &= rule.power == 0

    for position in range(len(order)):
        fetch_ahead(rows, labels, order, position)
        i = np.int64(order[position])
        y, weight = labels[i], row_weights[i] if len(row_weights) else 1.0
        for m in range(0, grouped, LANES):
            dense_dots(rows, i, vectors, m, work, _SLOPE + m)
        for m in range(grouped, models):
            work[_SLOPE + m] = dot(rows, i, vectors, m)
        if are_logistic:
            for m in range(models):
                work[_SLOPE + m] = weight * logistic(_margin(work, m), y, 0.0, 0.0)[1]
        else:
            for m in range(models):
                work[_SLOPE + m] = weight * slope_of(rules[m], _margin(work, m), y)
        if not are_constant:
            for m in range(models):
                work[_STEP + m] = step_size(rules[m])
                rules[m].updates += 1
        too_small = 0
        for m in range(models):
            step, before = work[_STEP + m], work[_BIAS + m]
            shrink = max(1 - step * work[_L2 + m], 0.0)
            work[_SCALE + m] *= shrink
            bias = (before * shrink if work[_PENALIZES + m] else before) - step * work[_SLOPE + m]
            work[_BIAS + m] = bias if work[_FITS + m] else before
            work[_FACTOR + m] = -step / work[_SCALE + m] * work[_SLOPE + m]
            too_small += work[_SCALE + m] < SMALLEST_SCALE
        for m in range(models if too_small else 0):
            if work[_SCALE + m] < SMALLEST_SCALE:
                fold_scale(vectors, offsets, m, work[_SCALE + m], 0.0)
                work[_SCALE + m], work[_FACTOR + m] = 1.0, -work[_STEP + m] * work[_SLOPE + m]
        for m in range(0, grouped, LANES):
            dense_adds(rows, i, vectors, m, work, _FACTOR + m)
        for m in range(grouped, models):
            add(rows, i, vectors, m, work[_FACTOR + m])

    for m in range(models):
        rules[m].scale, biases[m, 0] = work[_SCALE + m], work[_BIAS + m]
        rules[m].updates += len(order) * are_constant
