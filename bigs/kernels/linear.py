"""Stochastic gradient descent for linear models.

An update is w ← (1 − η l2) w − η ℓ′(wᵀx, y) x. It costs only the row's non-zeros: weights are kept
as scale × vector, their running sum is kept as scale_sum × vector − offsets, and L1 is the
cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009), which a weight pays when it is touched.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bigs.kernels.compiling import inline, kernel
from bigs.kernels.layout import (
    DoublesIn,
    DoublesOut,
    DoublesOut2,
    IndicesIn,
    Rows,
    RulesOut,
    SinglesOut2,
    StepKind,
)
from bigs.kernels.losses import IS_SOFTMAX, by_rule, slope_of, softmax, target_of
from bigs.kernels.rows import add, dot, entries, entry, fetch_ahead, squared_norm

SMALLEST_SCALE = 1e-6


@inline
def step_size(rule: Any) -> Any:
    if rule.power == 0:
        return rule.step
    age = 1 + rule.decay * rule.updates
    if rule.power == 1:
        return rule.step / age
    return rule.step / (math.sqrt(age) if rule.power == 0.5 else age**rule.power)


@inline
def fold_scale(vectors: Any, offsets: Any, k: Any, scale: float, scale_sum: float) -> None:
    """Multiply a vector by its scale, before the scale underflows, leaving its running sum as it is."""
    for j in range(offsets.shape[1]):
        offsets[k, j] -= scale_sum * vectors[k, j]
    for j in range(vectors.shape[1]):
        vectors[k, j] *= scale


@inline
def _after_l1(weight: float, due: float, paid: float) -> float:
    """The weight moved toward zero, and not past it, by the penalty that it has not yet paid."""
    # Without a branch: the signs of weights cannot be predicted.
    sign = 1.0 * (weight > 0) - 1.0 * (weight < 0)
    return sign * max(abs(weight) - (due + sign * paid), 0.0)


@inline
def _passive_aggressive_slope(rule: Any, z: float, y: float, norm: float) -> Any:
    """Crammer et al. (2006), as the slope that a step of C turns into their update."""
    loss, slope, _ = by_rule(rule, z, y, 0.0)
    if rule.step_kind == StepKind.PASSIVE_AGGRESSIVE_2:
        return slope * loss / (norm * rule.step + 0.5)
    return slope * min(1.0, loss / (norm * rule.step)) if norm > 0 else 0.0


@inline
def _add_with_l1_and_average(
    rows: Any, i: Any, k: int, factor: float, due: float, rule: Any, vectors: Any, offsets: Any, paid: Any
) -> None:
    """`add`, with the L1 penalty up to `due` and the running sum."""
    scale, scale_sum, inverse = rule.scale, rule.scale_sum, 1 / rule.scale
    vector, offset, payment = vectors[k], offsets[k], paid[k]
    start, stop = entries(rows, i)
    for at in range(start, stop):
        j, value = entry(rows, i, at)
        before = vector[j]
        after = np.float32(before + factor * value)
        if due > 0:
            weight = _after_l1(scale * after, due, payment[j])
            payment[j] += weight - scale * after
            after = np.float32(weight * inverse)
        vector[j] = after
        if scale_sum > 0:
            offset[j] += scale_sum * (np.float64(after) - before)


@functools.cache
def descent(multiclass: bool, batched: bool, l1_or_average: bool) -> Callable[..., None]:
    """A kernel that updates several models on the rows in `order`; no model's bits depend on the others.

    What the flags leave out is not compiled, which halves a short row's time.

    Model m has the rows m × outputs onward of `vectors`, `offsets` and `paid` (no columns when unused),
    and of `biases`, whose columns are the bias, its running sum and its L1 paid. `slopes`
    (batch size, models × outputs) and `margins` (outputs,) are scratch. `row_weights` and
    `row_offsets` may be empty.
    """

    @kernel
    def descend(
        rows: Rows,
        labels: DoublesIn,
        order: IndicesIn,
        row_weights: DoublesIn,
        row_offsets: DoublesIn,
        rules: RulesOut,
        vectors: SinglesOut2,
        offsets: DoublesOut2,
        paid: DoublesOut2,
        biases: DoublesOut2,
        slopes: DoublesOut2,
        margins: DoublesOut,
    ) -> None:
        batch = len(slopes) if batched else 1
        outputs = len(margins) if multiclass else 1
        for first in range(0, len(order), batch):
            size = min(batch, len(order) - first) if batched else 1
            for member in range(size):
                fetch_ahead(rows, labels, order, first + member)
                i = np.int64(order[first + member])
                weight = (row_weights[i] if len(row_weights) else 1.0) / size
                for model in range(len(rules)):
                    rule, base = rules[model], model * outputs
                    if multiclass and rule.formula == IS_SOFTMAX:
                        for k in range(outputs):
                            margins[k] = rule.scale * dot(rows, i, vectors, base + k) + biases[base + k, 0]
                        softmax(margins)
                        for k in range(outputs):
                            slopes[member, base + k] = weight * (margins[k] - (labels[i] == k))
                        continue
                    norm = squared_norm(rows, i) if rule.step_kind != StepKind.SCHEDULED else 0.0
                    for k in range(outputs):
                        z = rule.scale * dot(rows, i, vectors, base + k) + biases[base + k, 0]
                        if len(row_offsets):
                            z += row_offsets[i]
                        y = target_of(labels[i], k, outputs)
                        if rule.step_kind == StepKind.SCHEDULED:
                            slopes[member, base + k] = weight * slope_of(rule, z, y)
                        else:
                            slopes[member, base + k] = weight * _passive_aggressive_slope(rule, z, y, norm)

            for model in range(len(rules)):
                rule, base = rules[model], model * outputs
                step = step_size(rule)
                shrink = max(1 - step * rule.l2, 0.0)
                rule.scale *= shrink
                if rule.scale < SMALLEST_SCALE:
                    for k in range(base, base + outputs):
                        fold_scale(vectors, offsets, k, rule.scale, rule.scale_sum)
                    rule.scale, rule.scale_sum = 1.0, 0.0
                rule.updates += 1
                rule.l1_due += step * rule.l1
                rate, is_averaged = -step / rule.scale, l1_or_average and rule.updates >= rule.average_from
                for k in range(base, base + outputs):
                    bias = biases[k, 0] * shrink if rule.penalize_bias else biases[k, 0]
                    for member in range(size):
                        i, slope = np.int64(order[first + member]), slopes[member, k]
                        if l1_or_average and (rule.l1 > 0 or (rule.scale_sum > 0 and slope != 0)):
                            _add_with_l1_and_average(
                                rows, i, k, rate * slope, rule.l1_due, rule, vectors, offsets, paid
                            )
                        elif slope != 0:
                            add(rows, i, vectors, k, rate * slope)
                        bias -= step * slope
                    if rule.fit_bias:
                        if l1_or_average and rule.l1 > 0 and rule.penalize_bias:
                            unpaid, bias = bias, _after_l1(bias, rule.l1_due, biases[k, 2])
                            biases[k, 2] += bias - unpaid
                        biases[k, 0] = bias
                        if is_averaged:
                            biases[k, 1] += bias
                if is_averaged:
                    rule.scale_sum += rule.scale
                    rule.averaged += 1

    return descend
