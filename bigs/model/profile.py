"""What a model keeps of its training rows, so that it can be explained without them. It is never the rows."""

from dataclasses import dataclass

from bigs.kernels.layout import Doubles, Integers, Singles

QUANTILES = 41
UNSEEN, MISSING, BINS = 20, 21, 22
"""A histogram has up to 20 bins of values, as is usual for PSI, and then these two."""


@dataclass(frozen=True, eq=False)
class Profile:
    means: Singles
    """Of the scaled features. For a category or a cell of a grid, that is its share of the rows."""
    deviations: Singles | None = None
    """Of the same, for centroids."""
    errors: Singles | None = None
    """For the features of curves, the posterior deviation of their weight."""
    importances: Doubles | None = None
    """Each term's mean absolute contribution, in the order of `Contributions.names`."""
    quantiles: Singles | None = None
    """(number columns, `QUANTILES`): evenly from the least to the greatest of a sample, less the origin. Or NaN."""
    counts: Integers | None = None
    """(`Histograms.terms`, `BINS`): that sample's rows in each bin. At `UNSEEN`, its levels of just one row."""
    last_time: float | None = None
    """Of the training rows, less the column's origin. Knots beyond it are the future."""
    together: Integers | None = None
    """(links, 2): a plain term, and the most important of the set that it moves with, by their places."""
