"""`epsilon: auto`, from the spread of the residuals of a robust linear fit to the sample."""

from typing import Any

import numpy as np

from bigs.data.csr import densify, narrowed
from bigs.fit.cost_function import epsilon_in_deviations
from bigs.fit.problem import Problem
from bigs.fit.scans import Batch
from bigs.kernels.layout import Doubles

_MOST_FEATURES, _ROWS_PER_FEATURE = 256, 4
_STEPS = 10
_HUBER = 1.345
_NORMAL_MAD = 0.6745
"""The median of |x| for a standard normal x."""
_LEAST_SHARE = 1e-4
"""Of the label's spread. Rows that lie on a plane would otherwise give 0."""


def chosen_epsilon(problem: Problem[Any], sample: Batch) -> float:
    """By iteratively reweighted least squares on Huber's loss (Holland and Welsch, 1977)."""
    largest = np.argsort(-problem.mean_squares, kind="stable")
    kept = largest[: min(_MOST_FEATURES, len(sample) // _ROWS_PER_FEATURE)]
    features, x = np.sort(problem.stats.moments.features[kept]), np.ones((len(sample), len(kept) + 1))
    if len(features):
        x[:, :-1] = densify(narrowed(sample.rows, features, problem.width), len(features))
    x /= np.where(x.any(axis=0), np.linalg.norm(x, axis=0), 1)
    y = sample.y if sample.offsets is None else sample.y - sample.offsets
    weights = np.ones(len(y)) if sample.weights is None else sample.weights
    residuals = y = y - np.median(y)
    least = _LEAST_SHARE * (_spread(y, weights) or problem.stats.label_deviation or 1.0)
    for _ in range(_STEPS):
        reach = _HUBER * max(_spread(residuals, weights), least)
        weighted = x.T * (weights * reach / np.maximum(np.abs(residuals), reach))
        residuals = y - x @ np.linalg.lstsq(weighted @ x, weighted @ y, rcond=1e-10)[0]
    freedom = max(1 - x.shape[1] / len(y), 0.5)
    deviation = max(_spread(residuals, weights) / freedom**0.5, least)
    return float(f"{deviation * (epsilon_in_deviations(problem.options.algorithm) or 1):.3g}")


def _spread(residuals: Doubles, weights: Doubles) -> float:
    return float(np.quantile(np.abs(residuals), 0.5, weights=weights, method="inverted_cdf")) / _NORMAL_MAD
