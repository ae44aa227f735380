"""A warning that an offset under a log link is an exposure, of which no logarithm was taken."""

import re
from typing import Any

import numpy as np

from bigs.fit.problem import Problem
from bigs.fit.scans import Batch
from bigs.kernels.layout import Doubles

_NAMED_LOG = re.compile(r"log|(?<![a-z])ln", re.IGNORECASE)
_NAMED_TIME = re.compile(r"expo|year|month|week|day|time|duration|risk", re.IGNORECASE)
_FEW_YEARS = 3
"""Above this, a column named for a time may well be the logarithm of days or weeks: that of 20 is 3."""
_EVIDENCE = (2.0, 0.0, -np.inf)
"""The standard errors by which an exposure must fit better: the usual two, less with one hint, any with both."""


def offset_warning(problem: Problem[Any], sample: Batch) -> str | None:
    """A logarithm can be positive throughout too, so the labels are asked which reading fits them."""
    roles, offsets = problem.schema.roles, sample.offsets
    if not roles.offset or roles.exposure or problem.start or _NAMED_LOG.search(roles.offset):
        return None
    if offsets is None or offsets.min() <= 0 or offsets.min() == offsets.max():
        return None
    if sample.y.min() < 0 or not sample.y.any():
        return None
    # Parts of a year lie below 1. Positive logarithms do so only if every exposure is between 1 and e.
    middle = float(np.median(offsets))
    hints = (middle < 1) + (middle < _FEW_YEARS and bool(_NAMED_TIME.search(roles.offset)))
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    as_exposure = _likelihoods(sample.y, np.log(offsets), weights)
    # Claims often grow more slowly than the exposure. A true logarithm then fits best at part of its strength.
    if not hints and as_exposure.sum() < _likelihoods(sample.y, offsets / 2, weights).sum():
        return None
    gains = as_exposure - _likelihoods(sample.y, offsets, weights)
    # Vuong's (1989) test between two models of which neither contains the other.
    if not gains.sum() > _EVIDENCE[hints] * gains.std() * np.sqrt(len(gains)):
        return None
    return (
        f'adds the offset "{roles.offset}" to the logarithm of the prediction, but it looks like a time at '
        f"risk or a size, and no logarithm. If so, remove offset and set exposure: {roles.offset}"
    )


def _likelihoods(y: Doubles, offsets: Doubles, weights: Doubles) -> Doubles:
    """Each row's Poisson log likelihood, up to a constant, under the offsets and the best bias."""
    margins = offsets - offsets.max()
    margins += np.log(weights @ y) - np.log(weights @ np.exp(margins))
    likelihoods: Doubles = weights * (y * margins - np.exp(margins))
    return likelihoods
