"""Warnings that the columns' units, and not their meaning, have shaped a model."""

from typing import Any

import numpy as np

from bigs.fit.problem import Problem
from bigs.kernels.layout import Doubles
from bigs.model.trained import TrainedModel

_DWARFS = 10
"""Times the deviation of the median column."""
_KEPT = 0.7
"""A weight of which the penalty leaves a smaller share is flattened."""


def scale_warning(problem: Problem[Any], model: TrainedModel) -> str | None:
    options, view = problem.options, problem.view
    if problem.start or model.features.inputs:
        return None
    variances = problem.stats.moments.squares / problem.stats.rows
    if model.form == "centroids":
        return None if options.standardizes(view) else _dwarfing(problem, variances)
    if options.standardizes(view):
        return _uncentred(problem, variances) if options.fit_bias and options.penalize_bias else None
    is_optimum = options.method == "tuned" and options.fit_bias and not options.penalize_bias
    if is_optimum and model.form == "linear" and view.features.is_indexed:
        return _flattened(problem, model, variances)
    return None


def _dwarfing(problem: Problem[Any], variances: Doubles) -> str | None:
    features, occurring = problem.view.features, problem.stats.moments.features
    is_number = np.isin(occurring, features.numbers[0]) | features.is_indexed
    if np.count_nonzero(variances) < 2 or not variances[is_number].any():
        return None
    widest = int(np.argmax(variances * is_number))
    is_other = (variances > 0) & (np.arange(len(variances)) != widest)
    others = variances[is_other & is_number] if (is_other & is_number).any() else variances[is_other]
    share = variances[widest] / variances.sum()
    # Most indexed features are rare, so their median says little.
    if share < (0.9 if features.is_indexed else 0.4) or variances[widest] < _DWARFS**2 * np.median(others):
        return None
    return (
        f'clusters largely by "{features.name(int(occurring[widest]))}", which has {share:.0%} of all the '
        "variance. To give each column the same say, set standardize: true"
    )


def _uncentred(problem: Problem[Any], variances: Doubles) -> str | None:
    moments, (numbers, origins) = problem.stats.moments, problem.view.features.numbers
    at = np.searchsorted(moments.features, numbers)
    if not ((variances[at] > 0) & (np.square(moments.mean[at] + origins) > variances[at])).any():
        return None
    return (
        "scales its columns but does not centre them, since the bias is penalised, and that can slow the "
        "descent. To centre them, set penalizeBias: false"
    )


def _flattened(problem: Problem[Any], model: TrainedModel, variances: Doubles) -> str | None:
    """Ridge leaves h·var / (h·var + γ) of the weight of an uncorrelated feature, for a loss of curvature h."""
    stats, penalty = problem.stats, model.cost_parameters.get("regularization")
    if not isinstance(penalty, float) or not penalty or not variances.any():
        return None
    if model.target.classes:
        curvature, unit = 0.25, 2.0
    elif model.link == "log":
        curvature, unit = float(stats.labels.mean[0]), 1.0
    else:
        curvature, unit = 1.0, stats.label_deviation
    kept = curvature * variances / (curvature * variances + penalty)
    # It is the penalty's job to shrink rare features.
    is_common = (2 * np.square(stats.moments.mean) > variances) | (2 * stats.entries > len(variances))
    at = np.flatnonzero(is_common & (kept > 0) & (kept < _KEPT))
    weights = np.abs(model.weights[:, stats.moments.features[at]]).max(axis=0)
    effects = weights * np.sqrt(variances[at]) / kept[at]
    # Less than five standard errors may be chance.
    if not len(at) or effects.max() <= unit * max(0.2, 5 / np.sqrt(stats.rows)):
        return None
    worst = at[effects.argmax()]
    name = model.features.name(int(stats.moments.features[worst]))
    return (
        f'makes little use of feature "{name}", whose deviation of {np.sqrt(variances[worst]):.2g} is so small '
        "that the penalty flattens it. To avoid that, set standardize: true"
    )
