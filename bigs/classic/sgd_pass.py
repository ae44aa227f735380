"""One pass of SGD over a partition: where it starts, which rows it takes, and the kernels that update it."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from bigs import kernels
from bigs.errors import DivergedError
from bigs.fit.cost_function import form_of
from bigs.fit.objective import Objective
from bigs.fit.packing import serializable
from bigs.fit.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.kernels.layout import RULE, Doubles, Indices, Integers, StepKind, padded
from bigs.model.trained import TrainedModel
from bigs.randomness import drawn, generator, shuffled, stream


@serializable
@dataclass(frozen=True)
class Schedule:
    """After t updates the step is step × (1 + decay × t)^−power."""

    step: float
    decay: float = 0.0
    power: float = 0.0
    average_from: float = math.inf
    """The first update, from 1, that is averaged."""

    @property
    def averages(self) -> bool:
        return self.average_from < math.inf

    def step_after(self, updates: float) -> float:
        return float(self.step * (1 + self.decay * updates) ** -self.power)


@serializable
@dataclass(frozen=True, eq=False)
class Position:
    iterate: Doubles
    iteration: int = 0
    updates: float = 0.0
    """In each partition."""
    total: Doubles | None = None
    """The sum of the iterates after `averaged` updates."""
    averaged: float = 0.0
    paid: Doubles | None = None
    """How far the L1 penalty has moved each weight, of the `l1_due` by which it could have."""
    l1_due: float = 0.0
    counts: Doubles | None = None
    """The rows that have moved each centroid."""

    @property
    def weights(self) -> Doubles:
        if self.total is None or not self.averaged:
            return self.iterate
        average = self.total / self.averaged
        return average if self.paid is None else np.where(self.iterate == 0, 0.0, average)

    def memory(self) -> dict[str, Any]:
        remembered = {name: value for name, value in vars(self).items() if value is not None}
        return {name: value for name, value in remembered.items() if name != "iterate" or self.averaged}

    @staticmethod
    def of(model: TrainedModel, averages: bool) -> "Position":
        known = {name: value for name, value in model.memory.items() if name in Position.__dataclass_fields__}
        position = replace(Position(model.weights), **known)
        return position if averages else replace(position, iterate=model.weights, total=None, averaged=0.0)

    def followed_by(self, ends: "list[Position]", shares: list[Any] | None = None) -> "Position":
        """The mean of the partitions' ends, each of which has only its own pass in `total` and `averaged`."""

        def mean(name: str, by: list[Any] | None = None) -> Any:
            values = [getattr(end, name) for end in ends]
            if values[0] is None or len(values) == 1:
                return values[0]
            # In partition order: float addition is not associative.
            return sum(v * s for v, s in zip(values, by, strict=True)) if by else sum(values) / len(values)

        total = mean("total")
        return Position(
            mean("iterate", shares),
            self.iteration + 1,
            max(end.updates for end in ends),
            total if total is None or self.total is None else self.total + total,
            self.averaged + mean("averaged"),
            mean("paid"),
            mean("l1_due"),
            None if ends[0].counts is None else mean("counts") * len(ends),
        )


Sampling = Literal["replacement", "shuffle", "sequential"]
_LEAST_DRAW = 2**16


@serializable
@dataclass(frozen=True)
class Sampler:
    """Spans are taken one at a time, so a streamed pass equals a cached one."""

    sampling: Sampling
    instances: int | None
    seed: int
    iteration: int
    """From 0, counting an initial model's too."""

    def orders(self, source: PartitionReader, view: View, sizes: Integers) -> Iterator[tuple[Batch, Indices]]:
        """Batches, each with the rows to take from it. `sizes` are the spans' training rows."""
        rows = int(sizes.sum())
        wanted = rows if self.instances is None or not rows else self.instances
        per_lap = max(rows, _LEAST_DRAW) if self.sampling == "replacement" else rows
        for lap, done in enumerate(range(0, wanted, per_lap or 1)):
            name = self.seed, self.iteration, source.partition.index, lap
            runs = self._runs(sizes, min(per_lap, wanted - done), self.iteration * wanted % rows, name)
            batches = source.batches(view, [span for span, _, _ in runs])
            for batch, (span, first, count) in zip(batches, runs, strict=True):
                if self.sampling == "replacement":
                    yield batch, drawn(batch.training_rows, count, stream(*name, span))
                elif self.sampling == "shuffle":
                    yield batch, shuffled(batch.training_rows, stream(*name, span))[:count]
                else:
                    yield batch, batch.training_rows[first : first + count]

    def _runs(
        self, sizes: Integers, wanted: int, offset: int, name: tuple[int, ...]
    ) -> list[tuple[int, int, int]]:
        """For one lap: a span, its first row if sequential, and how many rows it gives."""
        if self.sampling == "sequential":
            ends = np.cumsum(np.tile(sizes, 2))
            starts = ends - np.tile(sizes, 2)
            spans, firsts = np.tile(np.arange(len(sizes)), 2), np.maximum(offset - starts, 0)
            counts = np.minimum(ends, offset + wanted) - starts - firsts
        elif len(sizes) == 1:
            return [(0, 0, wanted)]
        else:
            random = generator(*name)
            spans, firsts = random.permutation(len(sizes)), np.zeros(len(sizes), np.int64)
            if self.sampling == "replacement":
                counts = random.multinomial(wanted, sizes[spans] / sizes.sum())
            else:
                counts = np.diff(np.minimum(np.cumsum(sizes[spans]), wanted), prepend=0)
        return [
            (span, first, count) for span, first, count in np.c_[spans, firsts, counts].tolist() if count > 0
        ]


_FUSED_WEIGHTS = 2**11
"""Models of more weights than this would push one another out of the fastest cache."""
_LEAST_VECTORISED = 4
_EMPTY = np.empty(0)


def _or_empty(by_row: Doubles | None) -> Doubles:
    return _EMPTY if by_row is None else by_row


@serializable
@dataclass(frozen=True, eq=False)
class PassStart:
    """What one model's pass starts from, and how it steps."""

    objective: Objective
    schedule: Schedule
    position: Position
    batch_size: int = 1
    step_kind: int = StepKind.SCHEDULED.value
    by_count: bool = False

    @property
    def has_l1_or_average(self) -> bool:
        return self.schedule.averages or self.objective.penalty.l1 > 0

    def rule(self) -> Any:
        objective, position = self.objective, self.position
        l2, l1 = objective.penalty.l2, objective.penalty.l1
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


class Updater:
    """Runs passes. Linear ones go together if they agree in shape, batch size and `has_l1_or_average`."""

    def __init__(self, starts: Sequence[PassStart], stack: ExitStack) -> None:
        self.starts = starts
        self.rules = np.concatenate([stack.enter_context(start.rule()) for start in starts], dtype=RULE)

    @staticmethod
    def of(starts: Sequence[PassStart], stack: ExitStack) -> "Updater":
        kinds = {"linear": _LinearUpdater, "centroids": _CentroidUpdater, "custom": _CustomUpdater}
        return kinds[form_of(starts[0].objective.algorithm)](starts, stack)

    def update(self, batch: Batch, order: Indices) -> None:
        raise NotImplementedError

    def ends(self) -> list[Position]:
        raise NotImplementedError

    def _end(self, model: int, iterate: Doubles, total: Doubles | None, **more: Any) -> Position:
        more |= {name: float(self.rules[name][model]) for name in ("updates", "averaged", "l1_due")}
        return Position(iterate, total=total if self.starts[model].schedule.averages else None, **more)


class _LinearUpdater(Updater):
    def __init__(self, starts: Sequence[PassStart], stack: ExitStack) -> None:
        super().__init__(starts, stack)
        weights = np.concatenate([start.position.iterate for start in starts])
        self._outputs, self._width = len(starts[0].position.iterate), weights.shape[1] - 1
        self._vectors, self._biases = padded(weights[:, :-1]), np.zeros((len(weights), 3))
        self._biases[:, 0] = weights[:, -1]
        self._offsets = np.zeros(
            (len(weights), self._width * any(start.schedule.averages for start in starts))
        )
        self._paid = np.zeros((len(weights), self._width * bool(self.rules["l1"].any())))
        for model, start in enumerate(starts):
            if start.position.paid is not None and self.rules["l1"][model]:
                self._paid[self._of(model)] = start.position.paid[:, :-1]
                self._biases[self._of(model), 2] = start.position.paid[:, -1]
        self._scratch = np.empty((starts[0].batch_size, len(weights))), np.empty(self._outputs)
        self._flags = self._outputs > 1, starts[0].batch_size > 1, starts[0].has_l1_or_average
        is_plain = not any(self._flags) and (self.rules["step_kind"] == StepKind.SCHEDULED).all()
        self._is_vectorised = is_plain and _LEAST_VECTORISED <= len(starts) <= kernels.sgd_many_models.MODELS

    def _of(self, model: int) -> slice:
        return slice(model * self._outputs, (model + 1) * self._outputs)

    def update(self, batch: Batch, order: Indices) -> None:
        given, state = (batch.y, order, _or_empty(batch.weights)), (self.rules, self._vectors, self._offsets)
        if self._is_vectorised and isinstance(batch.rows, np.ndarray) and batch.offsets is None:
            kernels.sgd_many_models.descend(
                batch.rows, *given, *state, self._biases, np.empty(kernels.sgd_many_models.WORK)
            )
        else:
            kernels.linear.descent(*self._flags)(
                batch.rows, *given, _or_empty(batch.offsets), *state, self._paid, self._biases, *self._scratch
            )

    def ends(self) -> list[Position]:
        ends = []
        for model, (start, rule) in enumerate(zip(self.starts, self.rules, strict=True)):
            own = self._of(model)
            vectors, biases = self._vectors[own, : self._width].astype(np.float64), self._biases[own]
            total = paid = None
            if start.schedule.averages:
                total = np.c_[rule["scale_sum"] * vectors - self._offsets[own], biases[:, 1]]
            if rule["l1"]:
                paid = np.c_[self._paid[own], biases[:, 2]]
            ends.append(self._end(model, np.c_[rule["scale"] * vectors, biases[:, 0]], total, paid=paid))
        return ends


class _CentroidUpdater(Updater):
    def __init__(self, starts: Sequence[PassStart], stack: ExitStack) -> None:
        super().__init__(starts, stack)
        (self._start,) = starts
        centroids, counts = self._start.position.iterate, self._start.position.counts
        self._vectors, self._state = padded(centroids), np.zeros((4, len(centroids)))
        self._state[kernels.centroids.SCALE] = 1
        self._state[kernels.centroids.NORM] = np.square(self._vectors, dtype=np.float64).sum(axis=1)
        self._state[kernels.centroids.COUNT] = 0 if counts is None else counts
        self._offsets = np.zeros((len(centroids), centroids.shape[1] * self._start.schedule.averages))
        self._scratch = np.empty(self._start.batch_size, np.uint32), np.zeros(len(centroids))

    def update(self, batch: Batch, order: Indices) -> None:
        state = self._vectors, self._offsets, self._state
        kernels.centroids.descend(
            batch.rows,
            batch.y,
            order,
            _or_empty(batch.weights),
            self.rules,
            self._start.by_count,
            *state,
            *self._scratch,
        )

    def ends(self) -> list[Position]:
        vectors = self._vectors[:, : self._start.objective.width].astype(np.float64)
        scales, _, counts, scale_sums = self._state
        total = scale_sums[:, None] * vectors - self._offsets if self._start.schedule.averages else None
        return [self._end(0, scales[:, None] * vectors, total, counts=counts)]


class _CustomUpdater(Updater):
    def __init__(self, starts: Sequence[PassStart], stack: ExitStack) -> None:
        super().__init__(starts, stack)
        (self._start,) = starts
        self._methods, self._iterate = self._start.objective.methods, self._start.position.iterate.copy()
        self._total = np.zeros_like(self._iterate)

    def update(self, batch: Batch, order: Indices) -> None:
        weights, size = _or_empty(batch.weights), self._start.batch_size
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
class SgdPass(Scan):
    """One iteration in one partition. The result is None where there are no training rows."""

    start: PassStart
    view: View
    sampler: Sampler
    sizes: list[Integers]

    def fusion_key(self) -> Hashable:
        start = self.start
        if not start.objective.is_linear or start.position.iterate.size > _FUSED_WEIGHTS:
            return id(self)
        return self.view.key, self.sampler, start.batch_size, start.has_l1_or_average

    def run_fused(self, scans: Sequence[Self], source: PartitionReader) -> Steps[list[Any]]:
        sizes = self.sizes[source.partition.index]
        if not sizes.any():
            return [None] * len(scans)
        with ExitStack() as stack:
            updater = Updater.of([scan._own_start() for scan in scans], stack)
            for batch, order in self.sampler.orders(source, self.view, sizes):
                updater.update(batch, order)
                yield
        return list(updater.ends())

    def _own_start(self) -> PassStart:
        """Each partition takes its share of the centroids' counts, so that merging adds them up again."""
        position = self.start.position
        if position.counts is None:
            return self.start
        partitions = sum(bool(sizes.any()) for sizes in self.sizes)
        return replace(self.start, position=replace(position, counts=position.counts / partitions))
