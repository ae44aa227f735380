"""Where to go next: L-BFGS over a preconditioner, and for L1 its orthant-wise form (Andrew and Gao, 2007)."""

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.solvers.hessian import Preconditioner

Pairs = list[tuple[Doubles, Doubles]]
"""Recent steps, each with the change in the gradient that it made."""

_STIFFNESS, _NEAR_ZERO = 0.5, 0.01


def inner(a: Doubles, b: Doubles) -> float:
    return float(np.vdot(a, b))


def within_orthant(candidate: Doubles, weights: Doubles, slope: Doubles, l1: Doubles) -> Doubles:
    """A weight stops at zero before it changes sign, and leaves zero only downhill."""
    if not l1.any():
        return candidate
    side = np.where(weights == 0, -slope, weights)
    return np.where((candidate * side <= 0) & (l1 > 0), 0.0, candidate)


def stiffness(weights: Doubles, l1: Doubles) -> Doubles | None:
    """Curvature for L1's kink, by a weight's nearness to it. Without it, dependent columns give no bounded step."""
    if not l1.any():
        return None
    sizes = np.abs(weights)
    typical = sizes[:, :-1].sum() / max(np.count_nonzero(sizes[:, :-1]), 1) or 1.0
    return _STIFFNESS * l1 / np.where(sizes > 0, sizes + _NEAR_ZERO * typical, typical)


def lbfgs_direction(slope: Doubles, pairs: Pairs, preconditioner: Preconditioner) -> Doubles:
    """The two-loop recursion, with the preconditioner as the first inverse Hessian."""
    free = preconditioner.free
    if not np.all(free):
        pairs = [(step * free, change * free) for step, change in pairs]
    usable = [(step, change, bend) for step, change in pairs if (bend := inner(step, change)) > 0]
    rest, shares = slope * free, []
    for step, change, bend in reversed(usable):
        shares.append(inner(step, rest) / bend)
        rest -= shares[-1] * change
    direction = preconditioner.solve(rest)
    if usable:
        _, change, bend = usable[-1]
        direction *= bend / inner(change, preconditioner.solve(change))
    for (step, change, bend), share in zip(usable, reversed(shares), strict=True):
        direction += (share - inner(change, direction) / bend) * step
    return -direction
