"""Descent for linear models."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigs.classic.sgd import ParallelSgd, SgdOptions
from bigs.classic.sgd_pass import Position
from bigs.fit.objective import Sums
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver
from bigs.fit.scans import Batch
from bigs.kernels.layout import Doubles, StepKind
from bigs.model.loss import Loss


@dataclass(frozen=True, eq=False)
class LinearOptions(SgdOptions):
    def solver(self, problem: Problem[Any], sample: Batch) -> Solver:
        return LinearSgd.begin(problem, sample)


@serializable
@dataclass(eq=False)
class LinearSgd(ParallelSgd):
    @classmethod
    def _first_position(cls, problem: Problem[Any], sample: Batch) -> Position:
        options, weights = problem.options, np.zeros((problem.outputs, problem.width + 1))
        has_free_bias = options.fit_bias and not options.penalize_bias
        if options.method == "tuned" and problem.view.target.purpose == "regressor" and has_free_bias:
            weights[:, -1] = np.median(sample.y if sample.offsets is None else sample.y - sample.offsets)
        return Position(weights)

    @property
    def _loss(self) -> Loss:
        return self.objective.loss(self.problem.outputs)

    def _merged(self, ends: list[Position]) -> Position:
        """A weight that is zero in most partitions is left with their unpaid L1 penalty, which it pays here."""
        position = super()._merged(ends)
        if position.paid is None or len(ends) == 1:
            return position
        before = position.iterate
        after = self.objective.penalty.soft_threshold(
            before, np.maximum(position.l1_due + np.sign(before) * position.paid, 0)
        )
        return replace(position, iterate=after, paid=position.paid + after - before)

    def _after(self, results: list[Any]) -> Position:
        position = super()._after(results)
        if position.paid is None and self.objective.penalty.l1:
            # Batch descent owes no penalty, but `paid` is also what keeps the zeros in an average.
            return replace(position, paid=np.zeros_like(position.iterate))
        return position

    def _stepped(self, sums: Sums, gradient: Doubles, step: float) -> Doubles:
        weights, objective = self.position.iterate, self.objective
        l2, l1 = objective.penalty.l2, objective.penalty.l1
        change = gradient + l2 * weights
        if not objective.penalize_bias:
            change[:, -1] = gradient[:, -1]
        change[:, -1] *= objective.fit_bias
        return self.objective.penalty.soft_threshold(weights - step * change, step * l1)

    def _criterion(self, cost: float, moved: Position) -> float:
        if self.problem.options.step_kind != StepKind.SCHEDULED:
            return cost + self.first_cost / 100  # with no penalty, separable rows would gain a share for ever
        if not self._loss.is_scale_free:
            return cost
        weights = self.position.weights  # shrinking them lowers the cost and changes no prediction
        return max(cost - self.objective.penalty.value(weights), 0) / (float(np.linalg.norm(weights)) or 1)

    def _default_tolerance(self) -> float:
        if self._loss.is_scale_free:
            return 1e-2  # its cost has no floor, and falls long after its predictions have settled
        return super()._default_tolerance() if self.problem.options.step_kind == StepKind.SCHEDULED else 1e-3

    def _blow_up(self) -> float:
        is_scheduled = self.problem.options.step_kind == StepKind.SCHEDULED
        return 1e6 if is_scheduled and (self._loss.is_users or self._loss.max_slope == math.inf) else math.inf

    def _finished(self, sums: Sums) -> Solver | Solution:
        return self._solution(link=self._loss.link)
