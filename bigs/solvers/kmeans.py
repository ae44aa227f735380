"""Descent for k-means."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import Doubles
from bigs.serialization import serializable
from bigs.solvers.objective import Sums
from bigs.solvers.position import Position
from bigs.solvers.problem import Fit, Fitted, Problem
from bigs.solvers.scans import Batch
from bigs.solvers.seeding import first_centroids
from bigs.solvers.sgd import Descent

_TUNED_MEMORY = 0.25
"""The share of a centroid's count that outlives an iteration: old rows were assigned by worse centroids."""
_SPARE_RESEEDINGS = 100
"""Beyond one for each centroid, since a reseeding can empty another cluster."""


def matched(ends: list[Position]) -> list[Position]:
    """Each partition's centroids in the order that brings them nearest to the first partition's."""
    from scipy.optimize import linear_sum_assignment

    first, ordered = ends[0].iterate, ends[:1]
    origin = first.mean(axis=0)
    for end in ends[1:]:
        # The norms are the same for every order, so the least distance is the greatest product.
        _, order = linear_sum_assignment((first - origin) @ (end.iterate - origin).T, maximize=True)
        arrays = {name: getattr(end, name) for name in ("iterate", "total", "counts")}
        ordered.append(
            replace(end, **{name: array[order] for name, array in arrays.items() if array is not None})
        )
    return ordered


def _apart(farthest: list[tuple[float, Doubles]]) -> list[Doubles]:
    """Without the rows that a centroid at an earlier one would take: two seeds would split one cluster."""
    rows: list[Doubles] = []
    for squared, row in farthest:
        if all(np.square(row - other).sum() >= squared for other in rows):
            rows.append(row)
    return rows


@serializable
@dataclass(eq=False)
class CentroidDescent(Descent):
    reseedings: int = 0

    @classmethod
    def _first_position(cls, problem: Problem, sample: Batch) -> Position:
        centroids = first_centroids(problem, sample)
        return Position(centroids, counts=np.zeros(len(centroids)))

    def _merged(self, ends: list[Position]) -> Position:
        recipe, shares = self.problem.recipe, None
        if (
            recipe.aggregation == "hungarian"
            and len(ends) > 1
            and all(np.isfinite(e.iterate).all() for e in ends)
        ):
            ends = matched(ends)
            counts = np.array([end.counts for end in ends])
            counts[:, ~counts.any(axis=0)] = 1
            shares = list((counts / counts.sum(axis=0))[:, :, None])
        position = self.position.followed_by(ends, shares)
        if recipe.method == "tuned" and position.counts is not None:
            return replace(position, counts=position.counts * _TUNED_MEMORY)
        return position

    def _stepped(self, sums: Sums, gradient: Doubles, step: float) -> Doubles:
        if not self.problem.recipe.hessian or sums.sizes is None:
            return super()._stepped(sums, gradient, step)
        return (
            self.position.iterate - gradient * (sums.rows / np.maximum(sums.sizes, 1))[:, None]
        )  # Lloyd's step

    def _blow_up(self) -> float:
        return 1e6

    def _stride(self) -> int:
        return 1 if self.is_last else super()._stride()

    def _empty(self, sums: Sums) -> NDArray[np.bool_]:
        """An initial model's centroid is not empty merely because the new rows miss it."""
        assert sums.sizes is not None
        earlier = 0 if self.origin.counts is None else self.origin.counts
        empty: NDArray[np.bool_] = sums.sizes + earlier == 0
        return empty

    def _mended(self, moved: Position, sums: Sums) -> Position:
        """A centroid that no row chose, in the measure or in the pass, moves to a row far from all of them."""
        unmoved = np.isclose(moved.iterate, self.position.iterate, rtol=1e-6, atol=0).all(axis=1)
        empty = np.flatnonzero(self._empty(sums) & unmoved)
        if not len(empty) or not sums.farthest:
            return moved
        arrays = {name: getattr(moved, name) for name in ("iterate", "total", "counts")}
        arrays = {name: array.copy() for name, array in arrays.items() if array is not None}
        for k, row in zip(empty, _apart(sums.farthest), strict=False):
            for name, array in arrays.items():
                array[k] = {"iterate": row, "total": row * moved.averaged, "counts": 0}[name]
        return replace(moved, **arrays)

    def _finished(self, sums: Sums) -> Fit | Fitted:
        assert sums.sizes is not None
        filled, notes = int(np.count_nonzero(~self._empty(sums))), []
        if filled < len(sums.sizes):
            if sums.farthest and self.reseedings < len(sums.sizes) + _SPARE_RESEEDINGS:
                self.position, self.reseedings = self._mended(self.position, sums), self.reseedings + 1
                self.costs = self.costs[:-1]
                return self
            cause = "" if sums.farthest else f"has only {filled} distinct point{'s' * (filled > 1)}, and "
            notes.append(f"{cause}filled {filled} of {len(sums.sizes)} clusters. Lower numberOfCentroids.")
        recipe = self.problem.recipe
        if recipe.hessian and (recipe.step_size != "auto" or recipe.schedule == "invscaling"):
            notes.append(
                "stepped by 1 / each centroid's count. To use stepSize or schedule, set hessian: false."
            )
        return self._fitted(*notes, prior=sums.sizes)
