"""The centroids that k-means starts from, and how many they are."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs import kernels
from bigs.classic.lloyd import Assigner, LloydDescent
from bigs.data.csr import densify, take
from bigs.fit.problem import Problem
from bigs.fit.scans import Batch
from bigs.fit.validation.silhouette import Silhouette
from bigs.kernels.layout import Doubles, Rows
from bigs.model.trained import nearest_centroids
from bigs.randomness import generator

MOST_CHOSEN, _CHOOSING_RESTARTS = 15, 3
FIRST_ROWS = 4_000
"""Of the sample, which is in random order. Every restart, and every number of centroids, is tried on them."""
_SAMPLE_STEPS, _SAMPLE_TOLERANCE = 15, 1e-3
_RANDOM_SPREAD = 0.1

_Distances = Callable[[Doubles], NDArray[np.floating]]
"""From points to their squared distances (points, rows) from a sample's rows."""


def _count(problem: Problem[Any]) -> int:
    return int(problem.objective.algorithm.values()["numberOfCentroids"])


def _first(sample: Batch, rows: int) -> Batch:
    return sample.take(np.arange(min(len(sample), rows)))


def with_chosen_count(problem: Problem[Any], sample: Batch) -> Problem[Any]:
    """The number of centroids whose clusters have the best silhouette on the sample."""
    if problem.start:
        return problem.choosing(number_of_centroids=len(problem.start.weights))
    rows, tried = _first(sample, FIRST_ROWS), []
    silhouette = Silhouette(rows.rows, problem.width, rows.weights)
    for count in range(2, max(min(MOST_CHOSEN, len(rows) - 1), 2) + 1):
        centroids = best_centroids(problem.choosing(number_of_centroids=count), rows, _CHOOSING_RESTARTS)
        clusters, squared = nearest_centroids(rows.rows, centroids)
        total, weight = silhouette.sums(clusters).tolist()
        tried.append([count, float(np.average(squared, weights=rows.weights)) / 2, total / weight])
    best = max(tried, key=lambda row: row[2])[0]
    findings = {"clusterings": tried, "chosen": {"numberOfCentroids": best}}
    return replace(problem.choosing(number_of_centroids=best), findings=findings)


def seeded_centroids(problem: Problem[Any], sample: Batch) -> Doubles:
    """One seeding, as it is."""
    return _seeding(problem, sample, 0, _distances_as_predicted(sample.rows))


def best_centroids(problem: Problem[Any], sample: Batch, restarts: int) -> Doubles:
    """A seeding's cost says little, so each is refined. The better half go on, with twice the rows.

    That is successive halving (Jamieson and Talwalkar, 2016).
    """
    rows = _first(sample, max(FIRST_ROWS, 10 * _count(problem)))
    distances = _distances_side_by_side(rows.rows)
    seedings = [_seeding(problem, rows, restart, distances) for restart in range(restarts)]
    while True:
        descents = sorted((_refined(centroids, rows) for centroids in seedings), key=lambda end: end.loss)
        if len(rows) == len(sample):
            return descents[0].means
        seedings = [descent.means for descent in descents[: (len(descents) + 1) // 2]]
        rows = _first(sample, 2 * len(rows))


def _refined(centroids: Doubles, rows: Batch) -> LloydDescent:
    descent = LloydDescent.at(centroids)
    for _ in range(_SAMPLE_STEPS):
        descent = descent.after(Assigner(descent.ahead).add(rows), _SAMPLE_TOLERANCE)
        if descent.stalls:
            break
    return descent


def _seeding(problem: Problem[Any], sample: Batch, restart: int, distances: _Distances) -> Doubles:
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


def _near_the_mean(problem: Problem[Any], count: int, random: "np.random.Generator") -> Doubles:
    moments, centroids = problem.stats.moments, np.zeros((count, problem.width))
    deviations = np.sqrt(moments.squares / problem.stats.rows) * _RANDOM_SPREAD
    centroids[:, moments.features] = random.normal(moments.mean, deviations, (count, len(deviations)))
    scaled: Doubles = centroids * problem.scaling.everywhere[1]
    return scaled


def _from_rows(
    problem: Problem[Any], sample: Batch, random: "np.random.Generator", distances: _Distances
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
