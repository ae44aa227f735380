"""L-BFGS (Nocedal, 1980), which corrects a step for what an estimate of the Hessian leaves out."""

from collections.abc import Callable, Iterator

import numpy as np

from bigs.kernels.layout import Doubles

Pair = tuple[Doubles, Doubles, float]
"""A step, the change in the gradient that it made, and their inner product."""

_PAIRS, _PAIR_BYTES = 20, 2**27
_PIECE = 2**15
"""Long vectors are swept in pieces, which stay in the cache, and whose sums are added in float64."""


def _pieces(*arrays: Doubles) -> Iterator[list[Doubles]]:
    flat = [array.reshape(-1) for array in arrays]
    return ([vector[at : at + _PIECE] for vector in flat] for at in range(0, len(flat[0]), _PIECE))


def inner(a: Doubles, b: Doubles) -> float:
    return sum((float(x @ y) for x, y in _pieces(a, b)), 0.0)


def add_multiple(out: Doubles, factor: float, addend: Doubles) -> None:
    assert out.flags.c_contiguous
    for target, source in _pieces(out, addend):
        target += factor * source


def remembered(pairs: list[Pair], step: Doubles, change: Doubles) -> list[Pair]:
    """The latest that fit in memory."""
    kept = int(np.clip(_PAIR_BYTES // (2 * step.nbytes), 3, _PAIRS))
    return [*pairs, (step, change, inner(step, change))][-kept:]


def lbfgs_direction(slope: Doubles, pairs: list[Pair], solve: Callable[[Doubles], Doubles]) -> Doubles:
    """The two-loop recursion. `solve` multiplies by the first inverse Hessian, into a new array."""
    usable = [(step, change, bend) for step, change, bend in pairs if bend > 0]
    rest, shares = np.negative(slope, order="C"), []
    for step, change, bend in reversed(usable):
        shares.append(inner(step, rest) / bend)
        add_multiple(rest, -shares[-1], change)
    direction = np.ascontiguousarray(solve(rest))
    if usable:
        _, change, bend = usable[-1]
        direction *= bend / inner(change, solve(change))
    for (step, change, bend), share in zip(usable, reversed(shares), strict=True):
        add_multiple(direction, share - inner(change, direction) / bend, step)
    return direction
