"""Numbering the rows of each label, by which splits stratify."""

import numpy as np
from numpy.typing import NDArray

from bigs.table.schema import MAX_CLASSES, Label


class LabelRanker:
    """Gives each row the number of rows with its label that are stored before it."""

    def __init__(self, base: Label | None) -> None:
        self._seen: dict[float, int] = {}
        if base:
            codes = map(float, base.values if base.is_numeric else range(len(base.values)))
            self._seen = dict(zip(codes, base.counts, strict=True))

    def rank(self, labels: NDArray[np.float64]) -> NDArray[np.uint32]:
        ranks = np.zeros(len(labels), np.uint32)
        if len(self._seen) > MAX_CLASSES:
            return ranks
        distinct, counts = np.unique(labels, return_counts=True)
        before = np.array([self._seen.get(label, 0) for label in distinct.tolist()])
        self._seen.update(zip(distinct.tolist(), (before + counts).tolist(), strict=True))
        order = np.argsort(np.searchsorted(distinct, labels).astype(np.uint16), kind="stable")
        ranks[order] = np.arange(len(labels)) + np.repeat(before - (np.cumsum(counts) - counts), counts)
        return ranks
