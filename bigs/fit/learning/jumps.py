"""Finding where a number's effect jumps, which a smooth curve would smear."""

import math

import numpy as np

from bigs.fit.learning.fit import AdditiveFit
from bigs.kernels.layout import Singles

_WINDOWS = (1 / 128, 1 / 32, 1 / 8)
"""The shares of the rows that are compared on each side of a cut."""
_FEWEST_ROWS = 8


def likeliest_jump(fit: AdditiveFit, values: Singles) -> tuple[float, float] | None:
    """The two neighbouring values between which the residuals change most, if by more than chance would."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    ordered = values[order]
    cuts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if len(cuts) < 3:
        return None
    residuals = fit.residuals[order]
    sums, squares, information = (
        np.insert(np.cumsum(each, axis=0), 0, 0, axis=0)
        for each in (residuals, np.square(residuals).sum(axis=1), fit.curvatures[order])
    )
    edges, best, place = np.concatenate([[0], cuts, [len(order)]]), 0.0, 0
    for share in _WINDOWS:
        reach = max(int(share * len(order)), _FEWEST_ROWS)
        starts = edges[(np.searchsorted(edges, cuts - reach, "right") - 1).clip(0)]
        stops = edges[np.searchsorted(edges, cuts + reach).clip(max=len(edges) - 1)]
        rise, variance = np.zeros((len(cuts), fit.outputs)), np.zeros(len(cuts))
        for sign, first, last in (-1, starts, cuts), (1, cuts, stops):
            weight = np.maximum(information[last] - information[first], 1e-300)
            rise += sign * (sums[last] - sums[first]) / weight[:, None]
            # Where the errors are larger than usual, it takes more to show a jump.
            spread = (squares[last] - squares[first]) / fit.free_outputs
            variance += np.maximum(spread, fit.dispersion * weight) / weight**2
        chi_squares = np.square(rise).sum(axis=1) / variance
        if chi_squares.max() > best:
            best, place = float(chi_squares.max()), int(cuts[chi_squares.argmax()])
    # A bound on the tail of χ² (Laurent and Massart, 2000), for all the cuts of all the columns.
    surprise, freedom = math.log(len(cuts) * len(fit.effects)), fit.free_outputs
    if best < freedom + 2 * math.sqrt(freedom * surprise) + 2 * surprise:
        return None
    return float(ordered[place - 1]), float(ordered[place])
