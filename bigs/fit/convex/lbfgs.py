"""Where to go next: L-BFGS over a preconditioner, and for L1 its orthant-wise form (Andrew and Gao, 2007)."""

from collections.abc import Callable

import numpy as np

from bigs.fit.convex.hessian import Mask, Preconditioner
from bigs.kernels.layout import Doubles

Pairs = list[tuple[Doubles, Doubles]]
"""Recent steps, each with the change in the gradient that it made."""


def inner(a: Doubles, b: Doubles) -> float:
    return float(np.vdot(a, b))


def within_orthant(candidate: Doubles, weights: Doubles, slope: Doubles, stops: Mask) -> Doubles:
    """A weight that `stops` at zero does so before it changes sign, and leaves zero only downhill."""
    if not stops.any():
        return candidate
    side = np.where(weights == 0, -slope, weights)
    return np.where((candidate * side <= 0) & stops, 0.0, candidate)


def lbfgs_direction(slope: Doubles, pairs: Pairs, preconditioner: Preconditioner) -> Doubles:
    """The two-loop recursion, with the preconditioner as the first inverse Hessian."""
    free = preconditioner.free
    if not np.all(free):
        pairs = [(step * free, change * free) for step, change in pairs]
    return two_loop_direction(slope * free, pairs, preconditioner.solve)


def two_loop_direction(slope: Doubles, pairs: Pairs, solve: Callable[[Doubles], Doubles]) -> Doubles:
    usable = [(step, change, bend) for step, change in pairs if (bend := inner(step, change)) > 0]
    rest, shares = slope.copy(), []
    for step, change, bend in reversed(usable):
        shares.append(inner(step, rest) / bend)
        rest -= shares[-1] * change
    direction = solve(rest)
    if usable:
        _, change, bend = usable[-1]
        direction *= bend / inner(change, solve(change))
    for (step, change, bend), share in zip(usable, reversed(shares), strict=True):
        direction += (share - inner(change, direction) / bend) * step
    return -direction
