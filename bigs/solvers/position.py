"""Where a descent stands, which a model remembers so that it can go on."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.trained import TrainedModel
from bigs.serialization import serializable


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
