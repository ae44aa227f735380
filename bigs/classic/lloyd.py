"""Lloyd's algorithm (1982), in which each centroid moves to the mean of its rows, with momentum."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bigs import kernels
from bigs.fit.packing import serializable
from bigs.fit.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.kernels.layout import TILE, Doubles, padded

_PATIENCE = 3
"""Small gains in a row that end a descent. Momentum takes a few steps to show a long, gentle slope."""
_FIRST_ROWS = 4_000
_SAMPLE_STEPS, _SAMPLE_TOLERANCE = 15, 1e-3


@serializable
@dataclass(eq=False)
class ClusterSums:
    """Over the rows that are nearest to each centroid, each times its factor."""

    totals: Doubles
    """(centroids, features + 1): Σ x, and last Σ 1."""
    loss: float = 0.0

    @staticmethod
    def merged(parts: "list[ClusterSums]") -> "ClusterSums":
        # In partition order: float addition is not associative.
        totals = sum((part.totals for part in parts[1:]), parts[0].totals)
        return ClusterSums(totals, sum(part.loss for part in parts))

    @property
    def sizes(self) -> Doubles:
        return self.totals[:, -1]


class Assigner:
    """Gives the rows of one batch after another to their nearest centroids."""

    def __init__(self, centroids: Doubles, is_dense: bool) -> None:
        count, width = centroids.shape
        self.sums = ClusterSums(np.zeros((count, width + 1)))
        with np.errstate(over="ignore"):
            if is_dense:
                self._dense = centroids.astype(np.float32), padded(np.zeros((width + 2, TILE)))
            else:
                columns = np.ascontiguousarray(centroids.T)
                self._sparse = columns, np.square(centroids).sum(axis=1), np.empty(count)

    def add(self, batch: Batch) -> None:
        nearest, squared = np.empty((2, len(batch)))
        if isinstance(batch.rows, np.ndarray):
            kernels.lloyd.assign_dense(batch.rows, *self._dense, nearest, squared)
        else:
            kernels.lloyd.assign_sparse(batch.rows, *self._sparse, nearest, squared)
        factors = np.ones(len(batch)) if batch.factors is None else batch.factors
        kernels.products.add_by_class(batch.rows, nearest, factors, self.sums.totals)
        self.sums.loss += batch.total(squared) / 2


def cluster_sums(batch: Batch, centroids: Doubles) -> ClusterSums:
    assigner = Assigner(centroids, isinstance(batch.rows, np.ndarray))
    assigner.add(batch)
    return assigner.sums


@serializable
@dataclass(frozen=True, eq=False)
class LloydPass(Scan):
    view: View
    centroids: Doubles
    is_dense: bool

    def run(self, source: PartitionReader) -> Steps[ClusterSums]:
        assigner = Assigner(self.centroids, self.is_dense)
        for batch in source.batches(self.view):
            assigner.add(batch)
            yield
        return assigner.sums


@serializable
@dataclass(frozen=True, eq=False)
class LloydDescent:
    """Rows are assigned at mₜ + β (mₜ − mₜ₋₁), where m are the means and β is Nesterov's.

    A step that raises the loss is dropped, and the momentum with it (O'Donoghue and Candès, 2015).
    """

    means: Doubles
    ahead: Doubles
    """Where the rows are to be assigned next."""
    loss: float = math.inf
    """Of the clusters about their `means`. Assigning the rows again can only lower it."""
    steps: int = 0
    """Since the momentum was last dropped."""
    stalls: int = 0

    @staticmethod
    def at(centroids: Doubles) -> "LloydDescent":
        return LloydDescent(centroids, centroids)

    @property
    def has_converged(self) -> bool:
        return self.stalls >= _PATIENCE

    def after(self, sums: ClusterSums, tolerance: float) -> "LloydDescent":
        """Take in the sums at `ahead`. An empty cluster's centroid stays."""
        if not math.isfinite(sums.loss):
            return replace(self, stalls=_PATIENCE)
        sizes = sums.sizes[:, None]
        means = np.divide(sums.totals[:, :-1], sizes, out=self.ahead.copy(), where=sizes > 0)
        loss = max(sums.loss - float((sizes * np.square(means - self.ahead)).sum()) / 2, 0.0)
        if loss > self.loss:
            return LloydDescent(self.means, self.means, self.loss, 0, self.stalls + 1)
        change = means - self.means
        stalls = self.stalls + 1 if self.loss - loss <= tolerance * loss else 0
        ahead = means + self.steps / (self.steps + 3) * change
        return LloydDescent(means, ahead, loss, self.steps + 1, stalls if change.any() else _PATIENCE)


def first_rows(sample: Batch, centroids: int) -> Batch:
    """The part of the sample, which is in random order, on which every restart is tried."""
    return sample.take(np.arange(min(len(sample), max(_FIRST_ROWS, 10 * centroids))))


def best_refined(seedings: list[Doubles], sample: Batch) -> Doubles:
    """Successive halving (Jamieson and Talwalkar, 2016): the better half go on, with twice the rows."""
    rows = first_rows(sample, len(seedings[0]))
    while True:
        descents = sorted((_refined(centroids, rows) for centroids in seedings), key=lambda end: end.loss)
        if len(rows) == len(sample):
            return descents[0].means
        seedings = [descent.means for descent in descents[: (len(descents) + 1) // 2]]
        rows = sample.take(np.arange(min(2 * len(rows), len(sample))))


def _refined(centroids: Doubles, rows: Batch) -> LloydDescent:
    descent = LloydDescent.at(centroids)
    for _ in range(_SAMPLE_STEPS):
        descent = descent.after(cluster_sums(rows, descent.ahead), _SAMPLE_TOLERANCE)
        if descent.stalls:
            break
    return descent
