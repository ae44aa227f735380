"""Choosing a step size by trying several on a sample (Bottou, 2012)."""

import math
from dataclasses import replace

import numpy as np

from bigs import kernels
from bigs.classic.sgd_pass import PassStart, Position, Schedule, passes
from bigs.data.csr import narrowed, unmixed
from bigs.data.products import margins
from bigs.fit.scans import Batch, Steps
from bigs.fit.spec import SAMPLE_ROWS

_LEAST_BATCHES = 10
_CAUTIOUS = 0.25


def calibrated_step(start: PassStart, sample: Batch, label_deviation: float | None, averages: bool) -> float:
    """The constant step that leaves the least cost after `SAMPLE_ROWS` rows. Classes have no `label_deviation`."""
    start = _trial_start(start, averages)
    sample = sample.take(np.arange(min(len(sample), SAMPLE_ROWS), dtype=np.uint32))
    objective, batch = start.objective, min(start.batch_size, len(sample))
    linear, l2, loss = objective.is_linear, objective.penalty.l2, objective.loss(1)
    if start.position.counts is not None:
        unit, longest = 1 / 16, 1.0  # a centroid's step is the share of the way that it moves
    else:
        norms = np.empty(len(sample))
        kernels.products.squared_norms(sample.rows, norms)
        unit, longest = 1 / (norms.mean() + objective.fit_bias or 1), 0.5 / l2 if l2 else math.inf
        if linear and loss.link == "log":
            unit /= _log_link_curvature(start, sample)
        elif label_deviation is not None and loss.max_slope < math.inf:
            # The slope does not grow with the label, so the step must.
            reach = label_deviation / loss.max_slope
            unit *= (reach or 1) if loss.kink == 0 else max(reach, 1)
        if loss.is_scale_free if linear else not objective.has_cost:  # no cost tells the steps apart
            return min(_CAUTIOUS * unit, longest)
    steps = sorted(
        {min(unit * 2.0**power, longest) for power in range(-7, 4 + min(int(math.log2(batch)), 6))}
    )
    start, sample = _on_fewer_features(replace(start, batch_size=batch), sample)
    starts = [replace(start, schedule=replace(start.schedule, step=step)) for step in steps]
    order = np.resize(np.arange(len(sample), dtype=np.uint32), max(SAMPLE_ROWS, _LEAST_BATCHES * batch))
    costs = []
    for together in [starts] if linear else [[one] for one in starts]:
        for end in _completed(passes(together, [(sample, order)])):
            costs.append(objective.mean_cost(objective.sums(sample, end.weights), end.weights))
    return steps[int(np.argmin(costs))]


def _completed(steps: Steps[list[Position]]) -> list[Position]:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        ends: list[Position] = stop.value
        return ends


def _log_link_curvature(start: PassStart, sample: Batch) -> float:
    """It has no bound, so this is its mean at the start, or at the labels' mean if it is larger there."""
    objective, at_start = start.objective, sample.offset(margins(sample.rows, start.position.iterate))
    at_mean = np.full_like(at_start, math.log(np.abs(sample.y).mean() or 1))
    with objective.rule(1) as rule:
        means = [objective.loss(1).curvatures(z, sample.y, rule).mean() for z in (at_start, at_mean)]
    return float(max(means)) if 0 < max(means) < math.inf else 1.0


def _trial_start(start: PassStart, averages: bool) -> PassStart:
    """As `start`, from its weights alone, with a constant step and any averaging over the second half."""
    half = max(SAMPLE_ROWS // start.batch_size, _LEAST_BATCHES) / 2
    position = Position(start.position.weights, counts=start.position.counts)
    return replace(
        start, position=position, schedule=Schedule(0, average_from=half if averages else math.inf)
    )


def _on_fewer_features(start: PassStart, sample: Batch) -> tuple[PassStart, Batch]:
    """A dozen models of every hashed feature would cost more than the sample does."""
    if not start.objective.is_linear or isinstance(rows := unmixed(sample.rows), np.ndarray):
        return start, sample
    width = start.objective.width
    features = np.flatnonzero(np.bincount(rows.indices, minlength=1)[:width])
    if not len(features):
        return start, sample
    position = Position(start.position.iterate.take(np.append(features, width), axis=1))
    return replace(start, position=position), replace(sample, rows=narrowed(rows, features, width))
