"""Choosing a step size by trying several on a sample (Bottou, 2012)."""

import math
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from bigs import kernels
from bigs.kernels.layout import Loss, SparseRows
from bigs.solvers.position import Position, Schedule
from bigs.solvers.scans import Batch
from bigs.solvers.sgd_pass import Walk, Walker
from bigs.table.csr import narrowed

SAMPLE_ROWS = 1_000
_LEAST_BATCHES = 10
_CAUTIOUS = 0.25


def calibrated_step(walk: Walk, sample: Batch, label_deviation: float) -> float:
    """The constant step that leaves the least cost after `SAMPLE_ROWS` rows."""
    sample = sample.take(np.arange(min(len(sample), SAMPLE_ROWS), dtype=np.uint32))
    objective, batch = walk.objective, min(walk.batch_size, len(sample))
    linear, l2 = objective.linear, objective.penalties()[0]
    if walk.position.counts is not None:
        unit, longest = 1 / 16, 1.0  # a centroid's step is the share of the way that it moves
    else:
        norms = np.empty(len(sample))
        kernels.products.squared_norms(sample.rows, norms)
        unit, longest = 1 / (norms.mean() + objective.fit_bias or 1), 0.5 / l2 if l2 else math.inf
        if linear and linear._loss in (Loss.HUBER, Loss.EPSILON_INSENSITIVE):
            # Their slopes do not grow with the label, so the step must.
            slope = getattr(linear, "epsilon", 1) if linear._loss == Loss.HUBER else 1
            unit *= max(label_deviation / slope, 1) if linear._loss == Loss.HUBER else label_deviation or 1
        # The perceptron's cost falls with the size of its weights, whatever their worth.
        if linear._loss == Loss.PERCEPTRON if linear else not objective.methods.has_cost:
            return min(_CAUTIOUS * unit, longest)
    steps = sorted(
        {min(unit * 2.0**power, longest) for power in range(-7, 4 + min(int(math.log2(batch)), 6))}
    )
    walk, sample = _on_fewer_features(replace(walk, batch_size=batch), sample)
    walks = [replace(walk, schedule=replace(walk.schedule, step=step)) for step in steps]
    order = np.resize(np.arange(len(sample), dtype=np.uint32), max(SAMPLE_ROWS, _LEAST_BATCHES * batch))
    costs = []
    for together in [walks] if linear else [[one] for one in walks]:
        with ExitStack() as stack:
            walker = Walker.of(together, stack)
            walker.walk(sample, order)
        for end in walker.ends():
            costs.append(objective.mean_cost(objective.sums(sample, end.weights), end.weights))
    return steps[int(np.argmin(costs))]


def trial_walk(walk: Walk, averages: bool) -> Walk:
    """As `walk`, from its weights alone, with a constant step and any averaging over the second half."""
    half = max(SAMPLE_ROWS // walk.batch_size, _LEAST_BATCHES) / 2
    position = Position(walk.position.weights, counts=walk.position.counts)
    return replace(walk, position=position, schedule=Schedule(0, average_from=half if averages else math.inf))


def _on_fewer_features(walk: Walk, sample: Batch) -> tuple[Walk, Batch]:
    """A dozen models of every hashed feature would cost more than the sample does."""
    if not walk.objective.linear or not isinstance(sample.rows, SparseRows):
        return walk, sample
    width = walk.objective.width
    features = np.flatnonzero(np.bincount(sample.rows.indices, minlength=1)[:width])
    if not len(features):
        return walk, sample
    position = Position(walk.position.iterate.take(np.append(features, width), axis=1))
    return replace(walk, position=position), replace(sample, rows=narrowed(sample.rows, features, width))
