"""Actual against expected: what is summed for each row, and the interval of the totals' ratio."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bigs.api.scoring import Labelled
from bigs.kernels.layout import Doubles
from bigs.model.trained import Predictions, TrainedModel


class Sums(NamedTuple):
    """Of some rows, with w a row's weight, y its label and m its prediction."""

    rows: float
    weight: float
    actual: float
    expected: float
    against: float
    """What another model expects."""
    residual: float
    """Of w²(y − m)²."""
    linear: float
    """Of w²m, or for classes of w²m(1 − m)."""
    quadratic: float
    """Of w²m²."""
    constant: float
    """Of w²."""
    fourth: float
    """Of the squares of the terms of `residual`."""


def has_expectation(model: TrainedModel) -> bool:
    return model.target.purpose == "regressor" or model.has_probabilities


def outcomes(model: TrainedModel, batch: Labelled, predictions: Predictions) -> tuple[Doubles, Doubles]:
    """Each row's actual and expected: its label, its second class, or among more the class `model` predicts."""
    if predictions.probabilities is None:
        return batch.y, np.asarray(predictions.values, np.float64)
    rows = len(batch.y)
    watched = np.ones(rows, int) if len(model.target.classes) == 2 else batch.predictions.values.astype(int)
    actual = model.target.indices_of(batch.y) == watched
    return actual.astype(np.float64), predictions.probabilities[np.arange(rows), watched]


def row_terms(model: TrainedModel, batch: Labelled, other: Predictions | None) -> Doubles:
    """(fields of `Sums`, rows)."""
    y, m = outcomes(model, batch, batch.predictions)
    against = m if other is None else outcomes(model, batch, other)[1]
    ones, weights = np.ones(len(y)), batch.roles.weights
    w = ones if weights is None else weights
    squared = w if model.schema.weight_type == "counts" else w * w
    with np.errstate(over="ignore", invalid="ignore"):
        variances = [(y - m) ** 2, m * (1 - m) if model.target.classes else m, m * m, ones]
        terms = np.array([ones, w, w * y, w * m, w * against, *(squared * part for part in variances)])
        terms = np.vstack([terms, terms[5] ** 2])
    terms[1:, w == 0] = 0
    return terms


def total_bounds(part: Sums, whole: Sums, kind: str, alpha: float) -> tuple[float, float]:
    """Between which the true mean of `part.actual` lies, but for a chance of `alpha`.

    A segment that happens to lack the rare large errors would look surer than it is, so its variance is never
    taken for less than the whole file's errors imply.
    """
    tail, actual = alpha / 2, part.actual
    if kind == "class":
        # Clopper and Pearson's interval, for as many equal rows as would vary this much.
        share, expected = min(actual / part.weight, 1), part.expected / part.weight
        spreads = [(expected * (1 - expected), part.linear), (share * (1 - share), part.residual)]
        sizes = [spread / variance for spread, variance in spreads if spread > 0 and variance > 0]
        size = part.weight**2 * min(sizes, default=1 / part.constant)
        hits, misses = size * share, size * (1 - share)
        low = special.betaincinv(hits, misses + 1, tail) if hits else 0
        high = special.betaincinv(hits + 1, misses, 1 - tail) if misses else 1
        return float(part.weight * low), float(part.weight * high)
    if kind == "amount" and part.expected > 0 and whole.residual > 0:
        # The exact Poisson interval, in units of the variance over the mean, as in Fay and Feuer (1997).
        pooled = whole.residual * max(part.linear / whole.linear, part.quadratic / whole.quadratic)
        unit = max(pooled / part.expected, part.residual / max(actual, part.expected))
        low = special.gammaincinv(actual / unit, tail) if actual else 0
        # A variance that rests on a few large errors is most often too low. Satterthwaite's t allows for that.
        freedom = 2 * whole.residual * (whole.residual / whole.fourth) if whole.fourth else np.inf
        wide = unit * float(special.stdtrit(freedom, tail) / special.ndtri(tail)) ** 2
        return float(unit * low), float(wide * special.gammaincinv(actual / wide + 1, 1 - tail))
    variance = max(part.residual, whole.residual * part.constant / whole.constant)
    reach = special.stdtrit(max(whole.rows - 1, 1), 1 - tail) * np.sqrt(variance)
    return actual - reach, actual + reach
