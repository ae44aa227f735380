"""The cost of given weights on batches of rows, and its gradient, for each form of model."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bigs import kernels
from bigs.classic.custom import running
from bigs.data.csr import densify, take
from bigs.data.products import Combination, margins
from bigs.errors import DivergedError
from bigs.fit.cost_function import (
    SgdAlgorithm,
    form_of,
    has_own_loss,
    loss_of,
    penalty_of,
    with_choices,
)
from bigs.fit.packing import serializable
from bigs.fit.penalty import Penalty
from bigs.fit.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.kernels.layout import Doubles, Integers, Rules
from bigs.model.loss import Loss, evaluate
from bigs.model.trained import nearest_centroids

_FARTHEST = 8


@serializable
@dataclass(eq=False)
class Sums:
    """Over some training rows. Only k-means has the last two."""

    rows: float = 0.0
    loss: float = 0.0
    gradient: Doubles | None = None
    sizes: Doubles | None = None
    farthest: list[tuple[float, Doubles]] = field(default_factory=list)
    """A few of the rows that are farthest from every centroid, each after its squared distance."""

    def add(self, other: "Sums") -> "Sums":
        self.rows += other.rows
        self.loss += other.loss
        if other.gradient is not None:
            self.gradient = other.gradient if self.gradient is None else self.gradient + other.gradient
        if other.sizes is not None:
            self.sizes = other.sizes if self.sizes is None else self.sizes + other.sizes
        distinct = {row.tobytes(): (distance, row) for distance, row in self.farthest + other.farthest}
        self.farthest = sorted(distinct.values(), key=lambda pair: -pair[0])[:_FARTHEST]
        return self

    @staticmethod
    def merged(parts: "list[Sums]") -> "Sums":
        total = Sums()
        for part in parts:  # in partition order: float addition is not associative
            total.add(part)
        return total


@serializable
@dataclass(frozen=True, eq=False)
class Objective:
    declared: SgdAlgorithm
    width: int
    fit_bias: bool
    penalize_bias: bool
    choices: dict[str, float] = field(default_factory=dict)
    """For the keys that are declared as auto."""

    @cached_property
    def algorithm(self) -> SgdAlgorithm:
        return with_choices(self.declared, self.choices)

    def sums(self, batch: Batch, weights: Doubles, with_gradient: bool = False) -> Sums:
        """Without the penalty, except for a user's five-method class, whose cost includes it."""
        measure = {"linear": self._linear, "centroids": self._centroids, "custom": self._custom}
        return measure[form_of(self.algorithm)](batch, weights, with_gradient)

    def loss(self, outputs: int) -> Loss:
        return loss_of(self.algorithm, outputs)

    @property
    def is_linear(self) -> bool:
        return form_of(self.algorithm) == "linear"

    @property
    def penalty(self) -> Penalty:
        """A user's five-method class has any penalty within its cost."""
        return penalty_of(self.algorithm if self.is_linear else None, self.penalize_bias)

    def mean_cost(self, sums: Sums, weights: Doubles) -> float:
        cost = sums.loss / max(sums.rows, 1) + self.penalty.value(weights)
        return cost if math.isfinite(cost) else math.inf

    @property
    def methods(self) -> running.Methods:
        return running.Methods(self.algorithm, self.width, self.fit_bias)

    @contextmanager
    def rule(self, outputs: int, **fields: float) -> Iterator[Rules]:
        """A rule that names the loss. A fault in a user's formula is raised on leaving."""
        with ExitStack() as stack:
            if self.is_linear and has_own_loss(self.algorithm):
                fields |= stack.enter_context(running.own_loss(self.algorithm))
            yield self.loss(outputs).rule(**fields)

    def _linear(self, batch: Batch, weights: Doubles, with_gradient: bool) -> Sums:
        with self.rule(len(weights)) as rule:
            values, slopes, _ = evaluate(batch.offset(margins(batch.rows, weights)), batch.y, rule)
        sums = Sums(batch.training_count, batch.total(values.sum(axis=1)))
        if with_gradient:
            gradient = Combination(len(weights), self.width)
            gradient.add(batch.rows, batch.weighted(slopes))
            sums.gradient = gradient.total()
        return sums

    def _centroids(self, batch: Batch, centroids: Doubles, with_gradient: bool) -> Sums:
        nearest, squared = nearest_centroids(batch.rows, centroids)
        counts = np.ones(len(batch)) if batch.factors is None else batch.factors
        sizes = np.bincount(nearest, counts, len(centroids)).astype(np.float64)
        sums = Sums(batch.training_count, batch.total(squared) / 2, sizes=sizes)
        if not sizes.all():
            rows = _largest(np.where(counts > 0, squared, 0), _FARTHEST)
            rounding = 1e-14 * np.square(centroids).sum(axis=1)[nearest[rows]]
            rows = rows[(squared[rows] > rounding) & (counts[rows] > 0)]
            far = densify(take(batch.rows, rows), self.width).astype(np.float64)
            sums.farthest = list(zip(squared[rows].tolist(), far, strict=True))
        if with_gradient:
            totals = np.zeros((len(centroids), self.width + 1))
            kernels.products.add_by_class(batch.rows, nearest.astype(np.float64), counts, totals)
            sums.gradient = centroids * sizes[:, None] - totals[:, :-1]
        return sums

    def _custom(self, batch: Batch, weights: Doubles, with_gradient: bool) -> Sums:
        methods, kept = self.methods, batch if batch.counts is None else batch.take(batch.training_rows)
        sums, weights = Sums(len(kept)), weights.copy()
        try:
            if methods.has_cost:
                sums.loss = kept.total(methods.costs(kept.rows, kept.y, weights))
            if with_gradient:
                factors = np.ones(len(kept)) if kept.weights is None else kept.weights
                sums.gradient = methods.gradient_sum(kept.rows, kept.y, factors, weights)
        except DivergedError:
            return Sums(len(kept), math.inf, np.full_like(weights, np.nan) if with_gradient else None)
        return sums


def _largest(values: Doubles, count: int) -> Integers:
    """Their places, the largest first and equals in order, without sorting the rest."""
    least = np.partition(values, -count)[-count] if len(values) > count else -math.inf
    places = np.flatnonzero(values >= least)
    return places[np.argsort(-values[places], kind="stable")[:count]]


@serializable
@dataclass(frozen=True, eq=False)
class Measure(Scan):
    objective: Objective
    view: View
    weights: Doubles
    stride: int = 1
    with_gradient: bool = False

    def run(self, source: PartitionReader) -> Steps[Sums]:
        total = Sums()
        for batch in source.batches(self.view, source.every(self.stride)):
            total.add(self.objective.sums(batch, self.weights, self.with_gradient))
            yield
        return total
