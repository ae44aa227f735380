"""Cutting a number into a few flat bands, with round edges and enough rows each."""

import math
from itertools import pairwise

import numpy as np

from bigs.fit.learning.effects import Effect
from bigs.fit.learning.fit import AdditiveFit
from bigs.kernels.layout import Doubles, Singles
from bigs.model.terms.plain import Date, Number

_CANDIDATES, _MOST_BANDS = 100, 12
_LEAST_SHARE, _FEWEST_ROWS = 0.01, 20
_DAY = 86_400


def chosen_edges(fit: AdditiveFit, curve: Effect, term: Number, values: Singles) -> list[float]:
    """In the file's units. They cut the curve and its residuals with the least loss (Fisher, 1958)."""
    is_known = ~np.isnan(values)
    candidates = _round_edges(values[is_known].astype(np.float64), term)
    cells = np.searchsorted((candidates - term.origin).astype(np.float32), values[is_known], "right")
    residuals = fit.residuals.copy()
    curve.add_values(curve.table(), residuals, fit.curvatures)
    by_row = np.column_stack([np.ones(len(values)), fit.curvatures, residuals])[is_known]
    sums = np.array(
        [np.append(0, np.bincount(cells, each, len(candidates) + 1).cumsum()) for each in by_row.T]
    )
    rows, information, *scores = sums[:, None, :] - sums[:, :, None]  # of the band from one edge to another
    gains = np.square(scores).sum(axis=0) / np.maximum(information, 1e-300) / fit.dispersion * fit.growth
    # Each band pays as in Schwarz's criterion, for its level and for its edge.
    gains -= (fit.free_outputs + 1) * math.log(len(values) * fit.growth) / 2
    gains[rows < max(_LEAST_SHARE * len(cells), _FEWEST_ROWS)] = -np.inf
    return [float(candidates[at - 1]) for at in _best_cuts(gains)]


def _best_cuts(gains: Doubles) -> list[int]:
    """The inner ends of the bands from the first place to the last whose gains add up to most."""
    totals, paths = gains[0], [list[int]() for _ in gains]
    best, cuts = totals[-1], paths[-1]
    for _ in range(_MOST_BANDS - 1):
        through = totals[:, None] + gains
        totals, paths = through.max(axis=0), [[*paths[at], int(at)] for at in through.argmax(axis=0)]
        if totals[-1] > best:
            best, cuts = totals[-1], paths[-1]
    return cuts


def _round_edges(values: Doubles, term: Number) -> Doubles:
    """The roundest number between each quantile and the next. A date's is a midnight."""
    marks = np.unique(np.quantile(values, np.linspace(0, 1, _CANDIDATES + 1), method="inverted_cdf"))
    # By way of float32's shortest spelling, so that 0.3 is not above 0.3.
    spelled = [float(str(np.float32(mark))) + term.origin for mark in marks]
    unit = _DAY if isinstance(term, Date) and spelled[-1] - spelled[0] > _CANDIDATES * _DAY else 1
    return np.array([_roundest(low / unit, high / unit) * unit for low, high in pairwise(spelled)])


def _roundest(low: float, high: float) -> float:
    """Above `low`, and up to `high`."""
    largest = math.ceil(math.log10(max(abs(low), abs(high))))
    for power in range(largest + 1, largest - 15, -1):
        for step in (10.0**power, 10.0**power / 2):
            if (edge := float(f"{math.floor(high / step + 1e-9) * step:.15g}")) > low:
                return edge
    return high
