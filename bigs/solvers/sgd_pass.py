"""The updates within a partition: positions go into the kernels' working arrays, and come out again."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigs import kernels
from bigs.errors import DivergedError
from bigs.kernels.layout import RULE, Doubles, Indices, Integers, SparseRows, StepKind, padded
from bigs.modules.learning.sgd.process import form_of
from bigs.serialization import serializable
from bigs.solvers.objective import Objective
from bigs.solvers.position import Position, Schedule
from bigs.solvers.sampling import Sampler
from bigs.solvers.scans import Batch, PartitionReader, Scan, Steps, View

_FUSED_WEIGHTS = 2**11
"""Models of more weights than this would push one another out of the fastest cache."""
_LEAST_ABREAST = 4
_NO_WEIGHTS = np.empty(0)


@serializable
@dataclass(frozen=True, eq=False)
class Walk:
    """One model's way through a partition."""

    objective: Objective
    schedule: Schedule
    position: Position
    batch_size: int = 1
    step_kind: int = StepKind.SCHEDULED.value
    by_count: bool = False

    @property
    def keeps_books(self) -> bool:
        return self.schedule.averages or self.objective.penalties()[1] > 0

    def rule(self) -> Any:
        objective, position = self.objective, self.position
        l2, l1 = objective.penalties()
        return objective.rule(
            len(position.iterate),
            **vars(self.schedule),
            step_kind=self.step_kind,
            l2=l2,
            l1=l1,
            fit_bias=objective.fit_bias,
            penalize_bias=objective.penalize_bias,
            updates=position.updates,
            l1_due=position.l1_due,
        )


class Walker:
    """Linear walks go together, if they agree in shape, batch size and books. The others go alone."""

    def __init__(self, walks: Sequence[Walk], stack: ExitStack) -> None:
        self.walks = walks
        self.rules = np.concatenate([stack.enter_context(walk.rule()) for walk in walks], dtype=RULE)

    @staticmethod
    def of(walks: Sequence[Walk], stack: ExitStack) -> "Walker":
        kinds = {"linear": _LinearWalker, "centroids": _CentroidWalker, "custom": _CustomWalker}
        return kinds[form_of(walks[0].objective.algorithm)](walks, stack)

    def walk(self, batch: Batch, order: Indices) -> None:
        raise NotImplementedError

    def ends(self) -> list[Position]:
        raise NotImplementedError

    def _end(self, model: int, iterate: Doubles, total: Doubles | None, **more: Any) -> Position:
        more |= {name: float(self.rules[name][model]) for name in ("updates", "averaged", "l1_due")}
        return Position(iterate, total=total if self.walks[model].schedule.averages else None, **more)


class _LinearWalker(Walker):
    def __init__(self, walks: Sequence[Walk], stack: ExitStack) -> None:
        super().__init__(walks, stack)
        weights = np.concatenate([walk.position.iterate for walk in walks])
        self._outputs, self._width = len(walks[0].position.iterate), weights.shape[1] - 1
        self._vectors, self._biases = padded(weights[:, :-1]), np.zeros((len(weights), 3))
        self._biases[:, 0] = weights[:, -1]
        self._offsets = np.zeros((len(weights), self._width * any(walk.schedule.averages for walk in walks)))
        self._paid = np.zeros((len(weights), self._width * bool(self.rules["l1"].any())))
        for model, walk in enumerate(walks):
            if walk.position.paid is not None and self.rules["l1"][model]:
                self._paid[self._of(model)] = walk.position.paid[:, :-1]
                self._biases[self._of(model), 2] = walk.position.paid[:, -1]
        self._scratch = np.empty((walks[0].batch_size, len(weights))), np.empty(self._outputs)
        self._flags = self._outputs > 1, walks[0].batch_size > 1, walks[0].keeps_books
        is_plain = not any(self._flags) and (self.rules["step_kind"] == StepKind.SCHEDULED).all()
        self._go_abreast = is_plain and _LEAST_ABREAST <= len(walks) <= kernels.abreast.MODELS

    def _of(self, model: int) -> slice:
        return slice(model * self._outputs, (model + 1) * self._outputs)

    def walk(self, batch: Batch, order: Indices) -> None:
        weights = _NO_WEIGHTS if batch.weights is None else batch.weights
        given = batch.y, order, weights, self.rules, self._vectors, self._offsets
        if self._go_abreast and not isinstance(batch.rows, SparseRows):
            kernels.abreast.descend(batch.rows, *given, self._biases, np.empty(kernels.abreast.WORK))
        else:
            kernels.linear.descent(*self._flags)(batch.rows, *given, self._paid, self._biases, *self._scratch)

    def ends(self) -> list[Position]:
        ends = []
        for model, (walk, rule) in enumerate(zip(self.walks, self.rules, strict=True)):
            own = self._of(model)
            vectors, biases = self._vectors[own, : self._width].astype(np.float64), self._biases[own]
            total = paid = None
            if walk.schedule.averages:
                total = np.c_[rule["scale_sum"] * vectors - self._offsets[own], biases[:, 1]]
            if rule["l1"]:
                paid = np.c_[self._paid[own], biases[:, 2]]
            ends.append(self._end(model, np.c_[rule["scale"] * vectors, biases[:, 0]], total, paid=paid))
        return ends


class _CentroidWalker(Walker):
    def __init__(self, walks: Sequence[Walk], stack: ExitStack) -> None:
        super().__init__(walks, stack)
        (self._walk,) = walks
        centroids, counts = self._walk.position.iterate, self._walk.position.counts
        self._vectors, self._books = padded(centroids), np.zeros((4, len(centroids)))
        self._books[kernels.centroids.SCALE] = 1
        self._books[kernels.centroids.NORM] = np.square(self._vectors, dtype=np.float64).sum(axis=1)
        self._books[kernels.centroids.COUNT] = 0 if counts is None else counts
        self._offsets = np.zeros((len(centroids), centroids.shape[1] * self._walk.schedule.averages))
        self._scratch = np.empty(self._walk.batch_size, np.uint32), np.zeros(len(centroids))

    def walk(self, batch: Batch, order: Indices) -> None:
        books = self._vectors, self._offsets, self._books
        kernels.centroids.descend(
            batch.rows, batch.y, order, self.rules, self._walk.by_count, *books, *self._scratch
        )

    def ends(self) -> list[Position]:
        vectors = self._vectors[:, : self._walk.objective.width].astype(np.float64)
        scales, _, counts, scale_sums = self._books
        total = scale_sums[:, None] * vectors - self._offsets if self._walk.schedule.averages else None
        return [self._end(0, scales[:, None] * vectors, total, counts=counts)]


class _CustomWalker(Walker):
    def __init__(self, walks: Sequence[Walk], stack: ExitStack) -> None:
        super().__init__(walks, stack)
        (self._walk,) = walks
        self._methods, self._iterate = self._walk.objective.methods, self._walk.position.iterate.copy()
        self._total = np.zeros_like(self._iterate)

    def walk(self, batch: Batch, order: Indices) -> None:
        weights, size = _NO_WEIGHTS if batch.weights is None else batch.weights, self._walk.batch_size
        try:
            self._methods.descend(
                batch.rows, batch.y, order, weights, size, self.rules, self._iterate, self._total
            )
        except DivergedError:
            self._iterate.fill(np.nan)

    def ends(self) -> list[Position]:
        return [self._end(0, self._iterate, self._total)]


@serializable
@dataclass(frozen=True, eq=False)
class Pass(Scan):
    """One iteration in one partition. The result is None where there are no training rows."""

    walk: Walk
    view: View
    sampler: Sampler
    sizes: list[Integers]

    def fusion_key(self) -> Hashable:
        walk = self.walk
        if not walk.objective.linear or walk.position.iterate.size > _FUSED_WEIGHTS:
            return id(self)
        return self.view.key, self.sampler, walk.batch_size, walk.keeps_books

    def run_fused(self, scans: Sequence[Self], source: PartitionReader) -> Steps[list[Any]]:
        sizes = self.sizes[source.partition.index]
        if not sizes.any():
            return [None] * len(scans)
        with ExitStack() as stack:
            walker = Walker.of([scan._own_walk() for scan in scans], stack)
            for batch, order in self.sampler.orders(source, self.view, sizes):
                walker.walk(batch, order)
                yield
        return list(walker.ends())

    def _own_walk(self) -> Walk:
        """Each partition takes its share of the centroids' counts, so that merging adds them up again."""
        position = self.walk.position
        if position.counts is None:
            return self.walk
        partitions = sum(bool(sizes.any()) for sizes in self.sizes)
        return replace(self.walk, position=replace(position, counts=position.counts / partitions))
