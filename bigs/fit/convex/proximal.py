"""The proximal Newton step, which minimises a quadratic model plus the L1 penalty (Friedman et al., 2010)."""

import numpy as np

from bigs import kernels
from bigs.kernels.layout import Doubles

_SWEEPS = 20
_MAX_SOLVES, _MAX_SOLVE_FLOPS = 200, 2e9
_JITTER = 1e-12


def minimise_with_l1(matrix: Doubles, gradient: Doubles, weights: Doubles, l1: Doubles) -> Doubles:
    """The v with the least gᵀ(v − w) + ½ (v − w)ᵀ A (v − w) + Σ l1 |v|, where A has a unit diagonal.

    Coordinate descent finds which weights are zero. It crawls on correlated columns, so the others are then
    solved for exactly, as in feature-sign search (Lee et al., 2007).
    """
    v, gradient, flops, is_settled = weights.copy(), gradient.copy(), 0.0, True
    for _ in range(_MAX_SOLVES):
        if is_settled:
            kernels.products.coordinate_descent(matrix, l1, _SWEEPS, v, gradient)
        free = np.flatnonzero((v != 0) | (l1 == 0))
        flops += len(free) ** 3
        if flops > _MAX_SOLVE_FLOPS:
            break
        slope, own = gradient[free] + l1[free] * np.sign(v[free]), matrix[np.ix_(free, free)]
        step = -np.linalg.solve(own + _JITTER * np.eye(len(free)), slope)
        if not step @ slope < 0:
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = np.where((v[free] * step < 0) & (l1[free] > 0), -v[free] / step, np.inf)
        length = min(float(reach.min(initial=1)), 1.0)
        v[free] = np.where(reach <= length, 0.0, v[free] + length * step)
        gradient += (length * step) @ matrix[free]
        is_settled = length == 1
        if is_settled and (np.abs(gradient) <= l1 * (1 + 1e-9))[(v == 0) & (l1 > 0)].all():
            break
    return v
