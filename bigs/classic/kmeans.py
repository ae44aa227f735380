"""k-means by Lloyd's passes, or online (Bottou and Bengio, 1995), where each row pulls its nearest centroid."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from bigs import kernels
from bigs.classic.lloyd import ClusterSums, LloydDescent, LloydPass, best_refined, first_rows
from bigs.classic.objectives import CentroidObjective
from bigs.classic.sgd import ParallelSgd, SgdOptions
from bigs.classic.sgd_pass import Position, Schedule
from bigs.data.csr import densify, take
from bigs.fit.objective import Sums
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, with_cost
from bigs.fit.scans import Batch, Scan, View
from bigs.fit.validation.silhouette import Silhouette
from bigs.kernels.layout import Doubles, Rows
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.trained import nearest_centroids
from bigs.randomness import generator

_TUNED_MEMORY = 0.25
"""The share of a centroid's count that outlives an iteration: old rows were assigned by worse centroids."""
_SPARE_RESEEDINGS = 100
"""Beyond one for each centroid, since a reseeding can empty another cluster."""
_SAMPLE_ROWS, _SAMPLE_VALUES = 32_000, 2**19
"""So many rows tell apart two local optima that differ by a hundredth. Wide rows make do with fewer."""

RESTARTS = 10
_MOST_CHOSEN, _CHOOSING_ROWS, _CHOOSING_RESTARTS = 15, 4_000, 3


@dataclass(frozen=True, eq=False)
class KmeansOptions(SgdOptions):
    objective_class = CentroidObjective

    hessian: bool = False
    aggregation: Literal["hungarian", "average"] = "average"
    restarts: int = 1

    @property
    def centroids(self) -> int:
        """Or the most that may be chosen."""
        count = self.algorithm.values()["numberOfCentroids"]
        return _MOST_CHOSEN if count == "auto" else int(count)

    @property
    def initialization(self) -> str:
        return str(self.algorithm.values()["initialization"])

    @property
    def steps_by_count(self) -> bool:
        return self.hessian

    @property
    def asks_for_online_passes(self) -> bool:
        """Whether some key describes a pass in which the centroids move row by row."""
        return (
            not self.hessian
            or self.iterations != "auto"
            or self.step_size != "auto"
            or self.schedule not in (None, "constant")
            or self.aggregation != "hungarian"
            or self.batch_size != 1
            or self.sampling != "shuffle"
            or self.instances_per_data_partition is not None
            or self.average not in (None, False)
        )

    def solver(self, problem: Problem[Any], sample: Batch) -> Solver:
        if self.algorithm.values()["numberOfCentroids"] == "auto":
            problem = _with_chosen_count(problem, sample)
        if problem.start is None and not self.asks_for_online_passes:
            return LloydKmeans.begin(problem, sample)
        return OnlineKmeansSgd.begin(problem, sample)

    def sample_rows(self, features: FeatureMap) -> tuple[int, int]:
        wanted = (
            0 if self.asks_for_online_passes else min(_SAMPLE_ROWS, _SAMPLE_VALUES // max(features.width, 1))
        )
        return max(4_000, 3 * self.centroids, wanted), 2 * self.centroids

    def weights(self, view: View) -> int:
        return self.centroids * (view.features.width + 1)


def _count(problem: Problem[Any]) -> int:
    return int(problem.objective.algorithm.values()["numberOfCentroids"])


def _with_chosen_count(problem: Problem[Any], sample: Batch) -> Problem[Any]:
    """The number of centroids whose clusters have the best silhouette on the sample."""
    if problem.start:
        return problem.choosing(number_of_centroids=len(problem.start.weights))
    rows, tried = sample.take(np.arange(min(len(sample), _CHOOSING_ROWS))), []
    silhouette, distances = (
        Silhouette(rows.rows, problem.width, rows.weights),
        _distances_side_by_side(rows.rows),
    )
    for count in range(2, max(min(_MOST_CHOSEN, len(rows) - 1), 2) + 1):
        own = problem.choosing(number_of_centroids=count)
        seedings = [_seeding(own, rows, restart, distances) for restart in range(_CHOOSING_RESTARTS)]
        clusters, squared = nearest_centroids(rows.rows, best_refined(seedings, rows))
        total, weight = silhouette.sums(clusters).tolist()
        tried.append([count, float(np.average(squared, weights=rows.weights)) / 2, total / weight])
    best = max(tried, key=lambda row: row[2])[0]
    findings = {"clusterings": tried, "chosen": {"numberOfCentroids": best}}
    return replace(problem.choosing(number_of_centroids=best), findings=findings)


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
class OnlineKmeansSgd(ParallelSgd):
    problem: Problem[KmeansOptions]
    reseedings: int = 0

    @classmethod
    def _first_position(cls, problem: Problem[Any], sample: Batch) -> Position:
        centroids = first_centroids(problem, sample)
        return Position(centroids, counts=np.zeros(len(centroids)))

    def _merged(self, ends: list[Position]) -> Position:
        options, shares = self.problem.options, None
        if (
            options.aggregation == "hungarian"
            and len(ends) > 1
            and all(np.isfinite(e.iterate).all() for e in ends)
        ):
            ends = matched(ends)
            counts = np.array([end.counts for end in ends])
            counts[:, ~counts.any(axis=0)] = 1
            shares = list((counts / counts.sum(axis=0))[:, :, None])
        position = self.position.followed_by(ends, shares)
        if options.method == "tuned" and position.counts is not None:
            return replace(position, counts=position.counts * _TUNED_MEMORY)
        return position

    def _stepped(self, sums: Sums, gradient: Doubles, step: float) -> Doubles:
        if not self.problem.options.hessian or sums.sizes is None:
            return super()._stepped(sums, gradient, step)
        sizes = np.where(sums.sizes > 0, sums.sizes, 1)
        return self.position.iterate - gradient * (sums.rows / sizes)[:, None]  # Lloyd's step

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

    def _reseeded(self, moved: Position, sums: Sums) -> Position:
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

    def _finished(self, sums: Sums) -> Solver | Solution:
        assert sums.sizes is not None
        filled, notes = int(np.count_nonzero(~self._empty(sums))), []
        if filled < len(sums.sizes):
            if sums.farthest and self.reseedings < len(sums.sizes) + _SPARE_RESEEDINGS:
                self.position, self.reseedings = self._reseeded(self.position, sums), self.reseedings + 1
                self.costs = self.costs[:-1]
                return self
            cause = "" if sums.farthest else f"has only {filled} distinct point{'s' * (filled > 1)}, and "
            notes.append(f"{cause}filled {filled} of {len(sums.sizes)} clusters. Lower numberOfCentroids.")
        options = self.problem.options
        if options.hessian and (options.step_size != "auto" or options.schedule == "invscaling"):
            notes.append(
                "stepped by 1 / each centroid's count. To use stepSize or schedule, set hessian: false."
            )
        return self._solution(*notes, prior=sums.sizes / self.problem.view.weight_scale)


@serializable
@dataclass(eq=False)
class LloydKmeans(OnlineKmeansSgd):
    """A round is one of Lloyd's passes. The last, which measures and reseeds, is the online solver's."""

    descent: LloydDescent | None = None
    is_dense: bool = False

    @classmethod
    def begin(cls, problem: Problem[Any], sample: Batch) -> Self:
        options, rows = problem.options, first_rows(sample, _count(problem))
        distances = _distances_side_by_side(rows.rows)
        seedings = [_seeding(problem, rows, restart, distances) for restart in range(options.restarts)]
        centroids = best_refined(seedings, sample)
        position = Position(centroids, counts=np.zeros(len(centroids)))
        return cls(problem, position, position, Schedule(1.0), is_dense=isinstance(sample.rows, np.ndarray))

    @property
    def _descent(self) -> LloydDescent:
        return self.descent or LloydDescent.at(self.position.iterate)

    @property
    def _has_converged(self) -> bool:
        return self._descent.has_converged or self._done < self._limit

    def scans(self) -> list[Scan]:
        if self.is_last:
            return super().scans()
        return [LloydPass(self.problem.view, self._descent.ahead, self.is_dense)]

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        if self.is_last:
            outcome = super().advance(results)
            if outcome is self:  # it has reseeded
                self.descent, self.is_last = None, self._done >= self._limit
            return outcome
        sums = ClusterSums.merged(results[0])
        cost = sums.loss / self.problem.stats.rows
        if not self._done:
            self.first_cost = cost
        if math.isfinite(cost):
            self.costs = with_cost(self.costs, self.position.iteration, cost)
        self.descent = self._descent.after(sums, self._tolerance)
        self.position = Position(self.descent.means, self.position.iteration + 1, counts=sums.sizes.copy())
        self.is_last = self.descent.has_converged or not sums.sizes.all() or self._done >= self._limit
        return self


_Distances = Callable[[Doubles], NDArray[np.floating]]
"""From points to their squared distances (points, rows) from a sample's rows."""
_LLOYD_STEPS = 10
_RANDOM_SPREAD = 0.1


def first_centroids(problem: Problem[KmeansOptions], sample: Batch) -> Doubles:
    """With several restarts, each is refined on the sample, since a seeding's own cost says little."""
    options, objective = problem.options, problem.objective
    best, least = np.empty(0), math.inf
    for restart in range(options.restarts):
        centroids = _seeding(problem, sample, restart, _distances_as_predicted(sample.rows))
        if options.restarts == 1:
            return centroids
        for _ in range(_LLOYD_STEPS):
            sums = objective.sums(sample, centroids, with_gradient=True)
            assert sums.gradient is not None and sums.sizes is not None
            centroids = centroids - sums.gradient / np.where(sums.sizes > 0, sums.sizes, 1)[:, None]
        if sums.loss < least or not restart:
            best, least = centroids, sums.loss
    return best


def _seeding(problem: Problem[KmeansOptions], sample: Batch, restart: int, distances: _Distances) -> Doubles:
    random = generator(problem.options.seed, "centroids", restart)
    if problem.options.initialization == "random":
        return _near_the_mean(problem, _count(problem), random)
    return _from_rows(problem, sample, random, distances)


def _distances_as_predicted(rows: Rows) -> _Distances:
    return lambda points: np.array([nearest_centroids(rows, point[None])[1] for point in points])


def _distances_side_by_side(rows: Rows) -> _Distances:
    """Faster on dense rows, and rounded otherwise."""
    if not isinstance(rows, np.ndarray):
        return _distances_as_predicted(rows)
    columns = np.ascontiguousarray(rows.T)

    def distances(points: Doubles) -> NDArray[np.floating]:
        squared = np.zeros((len(points), len(rows)), np.float32)
        kernels.lloyd.distances(columns, points.astype(np.float32), squared)
        return squared

    return distances


def _near_the_mean(problem: Problem[KmeansOptions], count: int, random: "np.random.Generator") -> Doubles:
    moments, centroids = problem.stats.moments, np.zeros((count, problem.width))
    deviations = np.sqrt(moments.squares / problem.stats.rows) * _RANDOM_SPREAD
    centroids[:, moments.features] = random.normal(moments.mean, deviations, (count, len(deviations)))
    scaled: Doubles = centroids * problem.scaling.everywhere[1]
    return scaled


def _from_rows(
    problem: Problem[KmeansOptions], sample: Batch, random: "np.random.Generator", distances: _Distances
) -> Doubles:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007), or any rows that differ."""
    count, is_greedy = _count(problem), problem.options.initialization == "kmeans++"
    centroids, squared = np.empty((count, problem.width)), np.full(len(sample), np.inf)
    for k in range(count):
        odds = squared if k and is_greedy else (squared > 0).astype(np.float64)
        odds = odds if sample.factors is None else odds * sample.factors
        if not 0 < odds.sum() < math.inf:
            odds = np.ones(len(sample))
        tries = 2 + int(math.log(count)) if k and is_greedy else 1
        chosen = np.searchsorted(np.cumsum(odds), random.random(tries) * odds.sum(), side="right")
        candidates = densify(take(sample.rows, chosen.clip(max=len(sample) - 1)), problem.width).astype(
            np.float64
        )
        outcomes = np.minimum(squared, distances(candidates))
        winner = int(np.argmin([sample.total(outcome) for outcome in outcomes]))
        centroids[k], squared = candidates[winner], outcomes[winner]
    return centroids
