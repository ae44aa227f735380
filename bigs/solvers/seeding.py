"""The first centroids, from a sample of the rows."""

import math

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.trained import nearest_centroids
from bigs.modules.learning.sgd.functions import KmeansCostFunction
from bigs.randomness import generator
from bigs.solvers.objective import Objective
from bigs.solvers.problem import Problem
from bigs.solvers.scans import Batch
from bigs.table.csr import densify, take

_LLOYD_STEPS = 10
_RANDOM_SPREAD = 0.1


def sample_rows(centroids: int) -> int:
    return max(4_000, 3 * centroids)


def first_centroids(problem: Problem, sample: Batch) -> Doubles:
    """With several restarts, each is refined on the sample, since a seeding's own cost says little."""
    recipe, algorithm = problem.recipe, problem.recipe.algorithm
    assert isinstance(algorithm, KmeansCostFunction)
    objective = Objective(algorithm, problem.width, False, False)
    best, least = np.empty(0), math.inf
    for restart in range(recipe.restarts):
        random = generator(recipe.seed, "centroids", restart)
        if algorithm.initialization == "random":
            centroids = _near_the_mean(problem, algorithm.number_of_centroids, random)
        else:
            centroids = _from_rows(problem, sample, algorithm, random)
        if recipe.restarts == 1:
            return centroids
        for _ in range(_LLOYD_STEPS):
            sums = objective.sums(sample, centroids, with_gradient=True)
            assert sums.gradient is not None and sums.sizes is not None
            centroids = centroids - sums.gradient / np.maximum(sums.sizes, 1)[:, None]
        if sums.loss < least or not restart:
            best, least = centroids, sums.loss
    return best


def _near_the_mean(problem: Problem, count: int, random: np.random.Generator) -> Doubles:
    moments, centroids = problem.facts.moments, np.zeros((count, problem.width))
    deviations = np.sqrt(moments.squares / problem.facts.rows) * _RANDOM_SPREAD
    centroids[:, moments.features] = random.normal(moments.mean, deviations, (count, len(deviations)))
    scaled: Doubles = centroids * problem.scaling.everywhere[1]
    return scaled


def _from_rows(
    problem: Problem, sample: Batch, algorithm: KmeansCostFunction, random: np.random.Generator
) -> Doubles:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007), or any rows that differ."""
    count, is_greedy = algorithm.number_of_centroids, algorithm.initialization == "kmeans++"
    centroids, squared = np.empty((count, problem.width)), np.full(len(sample), np.inf)
    for k in range(count):
        odds = squared if k and is_greedy else (squared > 0).astype(np.float64)
        if not 0 < odds.sum() < math.inf:
            odds = np.ones(len(sample))
        tries = 2 + int(math.log(count)) if k and is_greedy else 1
        chosen = np.searchsorted(np.cumsum(odds), random.random(tries) * odds.sum(), side="right")
        candidates = densify(take(sample.rows, chosen.clip(max=len(sample) - 1)), problem.width).astype(
            np.float64
        )
        outcomes = [np.minimum(squared, nearest_centroids(sample.rows, row[None])[1]) for row in candidates]
        winner = int(np.argmin([outcome.sum() for outcome in outcomes]))
        centroids[k], squared = candidates[winner], outcomes[winner]
    return centroids
