"""ROC curves and their area, from counts of scores that merge across partitions."""

from dataclasses import dataclass

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.serialization import serializable

EXACT_SCORES = 600_000
"""Past this many rows × classes in a table, scores are rounded to 9 significant bits, which bounds their count."""
MAX_RANKED_CLASSES = 100
_CURVE_POINTS = 200


@serializable
@dataclass(frozen=True, eq=False)
class Histogram:
    values: Doubles
    counts: Doubles

    @staticmethod
    def of(scores: Doubles, rounded: bool) -> "Histogram":
        if rounded:  # keep the sign, the exponent and 8 bits
            bits = scores.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF8000)
            singles, counts = np.unique(bits.view(np.float32), return_counts=True)
            return Histogram(singles.astype(np.float64), counts.astype(np.float64))
        values, counts = np.unique(scores, return_counts=True)
        return Histogram(values, counts.astype(np.float64))

    @staticmethod
    def merged(parts: "list[Histogram]") -> "Histogram":
        if len(parts) == 1:
            return parts[0]
        values, inverse = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate([part.counts for part in parts]), len(values))
        return Histogram(values, counts.astype(np.float64))

    def share_from(self, thresholds: Doubles) -> Doubles:
        """The share of the scores at or above each threshold."""
        above = np.append(np.cumsum(self.counts[::-1])[::-1], 0)
        return above[np.searchsorted(self.values, thresholds)] / above[0]  # type: ignore[no-any-return]


def roc_curve(negatives: Histogram, positives: Histogram) -> tuple[Doubles, Doubles] | None:
    """False and true positive rates. None unless there are rows of both kinds."""
    if not len(negatives.values) or not len(positives.values):
        return None
    thresholds = np.append(np.union1d(negatives.values, positives.values), np.inf)[::-1]
    return negatives.share_from(thresholds), positives.share_from(thresholds)


def thinned(curve: tuple[Doubles, Doubles]) -> Doubles:
    """A few points, evenly spread along the curve."""
    chosen = np.unique(np.searchsorted(curve[0] + curve[1], np.linspace(0, 2, _CURVE_POINTS)))
    return np.array(curve)[:, chosen.clip(max=len(curve[0]) - 1)].round(5)
