"""Calibration, precision against recall, lift and residuals, from bins of rows with like predictions.

Bins are an array with a row for each, in ascending order of their mean prediction. Its columns are sums: of the
rows' weights, and of their weighted predictions, labels and squared errors. Bins of different splits pool by sorting.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import Doubles
from bigs.model.stage_report import Diagnostics

WEIGHT, PREDICTED, ACTUAL, SQUARED = range(4)
THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *(np.arange(1, 10) / 10), 0.95, 0.99])
PERCENTILES = (5, 25, 50, 75, 95)
_BINS, _CURVE_POINTS, _CLASS_GROUPS, _NUMBER_GROUPS = 200, 50, 10, 20
_GROUP_ROWS = 10
"""Groups have about this many rows or more, so that their means are not single rows' labels."""


def _cuts(sizes: Doubles, count: int) -> NDArray[np.intp]:
    """Where runs of about equal size start. A bin goes to the run in which its middle lies."""
    totals = np.cumsum(sizes)
    return np.searchsorted(totals - sizes / 2, np.linspace(0, float(totals[-1]), count, endpoint=False))


def _joined(bins: Doubles, *starts: NDArray[np.intp]) -> Doubles:
    places = np.unique(np.concatenate([[0], *starts]))
    return np.add.reduceat(bins, places[places < len(bins)])


def pooled(parts: list[Doubles]) -> Doubles:
    bins = np.concatenate(parts)
    return bins[np.argsort(bins[:, PREDICTED] / bins[:, WEIGHT], kind="stable")]


def coarsened(bins: Doubles) -> Doubles:
    return _joined(bins, _cuts(bins[:, WEIGHT], _BINS)) if len(bins) > _BINS else bins


def _reaching(bins: Doubles) -> NDArray[np.intp]:
    """The first bin at each threshold. A mean may round to just below the one on which all its rows lie."""
    return np.searchsorted(bins[:, PREDICTED] / bins[:, WEIGHT] * (1 + 1e-12), THRESHOLDS)


def class_bins(bins: Doubles) -> Doubles:
    """Fewer of them. None is joined across a threshold, so the table of thresholds stays exact."""
    return _joined(bins, _cuts(bins[:, WEIGHT], _BINS), _cuts(bins[:, ACTUAL], _BINS), _reaching(bins))


def _groups(bins: Doubles, most: int, rows: int) -> Doubles:
    return _joined(bins, _cuts(bins[:, WEIGHT], max(min(most, rows // _GROUP_ROWS), 1)))


def _calibration(groups: Doubles) -> Any:
    weights = groups[:, WEIGHT]
    return np.array([weights / weights.sum(), *(groups[:, [PREDICTED, ACTUAL]].T / weights)]).T.tolist()


def _from_the_top(bins: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Down to each bin: the share of the rows, their mean label, and their share of the labels' total."""
    weights, actual = np.cumsum(bins[::-1, [WEIGHT, ACTUAL]], axis=0).T
    return weights / weights[-1], actual / weights, actual / actual[-1]


def _points(*columns: Doubles) -> Any:
    return np.array(columns).T.round(6).tolist()


def of_a_class(parts: list[Doubles], rows: int, has_probabilities: bool) -> Diagnostics:
    bins = pooled(parts)
    if not 0 < bins[:, ACTUAL].sum() < bins[:, WEIGHT].sum():
        return {}
    shares, _, caught = _from_the_top(_joined(bins, _cuts(bins[:, WEIGHT], 2 * _CURVE_POINTS)))
    _, precisions, recalls = _from_the_top(_joined(bins, _cuts(bins[:, ACTUAL], _CURVE_POINTS)))
    found = Diagnostics(lift=_points(shares, caught), precision_recall=_points(recalls, precisions))
    if has_probabilities:
        reaching = len(bins) - _reaching(bins)
        columns = (column[reaching[reaching > 0] - 1] for column in _from_the_top(bins))
        found["thresholds"] = _points(THRESHOLDS[reaching > 0], *columns)
        found["calibration"] = _calibration(_groups(bins, _CLASS_GROUPS, rows))
    return found


def of_a_number(parts: list[Doubles], error_parts: list[Doubles], rows: int) -> Diagnostics:
    groups, errors = _groups(pooled(parts), _NUMBER_GROUPS, rows), pooled(error_parts)
    if rows < _GROUP_ROWS or not np.isfinite(groups).all() or not np.isfinite(errors).all():
        return {}
    _, predicted, actual, squared = groups.T / groups[:, WEIGHT]
    spreads = np.sqrt((squared - np.square(actual - predicted)).clip(0))
    sizes, sums = errors.T
    middles = 100 * (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    found = Diagnostics(
        calibration=_calibration(groups),
        residuals=np.array([predicted, actual - predicted, spreads]).T.tolist(),
        percentiles=np.interp(PERCENTILES, middles, sums / sizes).tolist(),
    )
    if actual.min() >= 0 < actual.max():
        shares, _, caught = _from_the_top(groups)
        found["lift"] = _points(shares, caught)
    return found
