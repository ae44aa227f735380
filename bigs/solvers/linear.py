"""Descent for linear models."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigs.custom.base import has_own_loss
from bigs.kernels.layout import Doubles, Loss, StepKind
from bigs.model.trained import Link
from bigs.serialization import serializable
from bigs.solvers.objective import Objective, Sums
from bigs.solvers.position import Position
from bigs.solvers.problem import Fit, Fitted, Problem
from bigs.solvers.scans import Batch
from bigs.solvers.sgd import Descent

_QUADRATIC = (Loss.SQUARED, Loss.ADALINE, Loss.SQUARED_HINGE, Loss.USER)


def loss_of(objective: Objective, outputs: int) -> Loss:
    linear = objective.linear
    return Loss.USER if not linear or has_own_loss(linear) else Loss(linear._rule_fields(outputs)["loss"])


def link_of(objective: Objective, outputs: int) -> Link:
    loss = loss_of(objective, outputs)
    return "softmax" if loss == Loss.SOFTMAX else objective.linear._link if objective.linear else "none"


@serializable
@dataclass(eq=False)
class LinearDescent(Descent):
    @classmethod
    def _first_position(cls, problem: Problem, sample: Batch) -> Position:
        recipe, weights = problem.recipe, np.zeros((problem.outputs, problem.width + 1))
        has_free_bias = recipe.fit_bias and not recipe.penalize_bias
        if recipe.method == "tuned" and problem.view.target.purpose == "regressor" and has_free_bias:
            weights[:, -1] = np.median(sample.y)
        return Position(weights)

    @property
    def _loss(self) -> Loss:
        return loss_of(self.objective, self.problem.outputs)

    def _merged(self, ends: list[Position]) -> Position:
        """A weight that is zero in most partitions is left with their unpaid L1 penalty, which it pays here."""
        position = super()._merged(ends)
        if position.paid is None or len(ends) == 1:
            return position
        before = position.iterate
        after = self._shrunk(before, np.maximum(position.l1_due + np.sign(before) * position.paid, 0))
        return replace(position, iterate=after, paid=position.paid + after - before)

    def _after(self, results: list[Any]) -> Position:
        position = super()._after(results)
        if position.paid is None and self.objective.penalties()[1]:
            # Batch descent owes no penalty, but `paid` is also what keeps the zeros in an average.
            return replace(position, paid=np.zeros_like(position.iterate))
        return position

    def _shrunk(self, weights: Doubles, by: Doubles | float) -> Doubles:
        shrunk: Doubles = np.sign(weights) * np.maximum(np.abs(weights) - by, 0) + 0.0
        if not self.objective.penalize_bias:
            shrunk[:, -1] = weights[:, -1]
        return shrunk

    def _stepped(self, sums: Sums, gradient: Doubles, step: float) -> Doubles:
        weights, objective = self.position.iterate, self.objective
        l2, l1 = objective.penalties()
        change = gradient + l2 * weights
        if not objective.penalize_bias:
            change[:, -1] = gradient[:, -1]
        change[:, -1] *= objective.fit_bias
        return self._shrunk(weights - step * change, step * l1)

    def _criterion(self, cost: float, moved: Position) -> float:
        if self.problem.recipe.step_kind != StepKind.SCHEDULED:
            return cost + self.first_cost / 100  # with no penalty, separable rows would gain a share for ever
        if self._loss != Loss.PERCEPTRON:
            return cost
        weights = self.position.weights  # shrinking them lowers the cost and changes no prediction
        return max(cost - self.objective.penalty(weights), 0) / (float(np.linalg.norm(weights)) or 1)

    def _default_tolerance(self) -> float:
        if self._loss == Loss.PERCEPTRON:
            return 1e-2  # its cost has no floor, and falls long after its predictions have settled
        return super()._default_tolerance() if self.problem.recipe.step_kind == StepKind.SCHEDULED else 1e-3

    def _blow_up(self) -> float:
        is_scheduled = self.problem.recipe.step_kind == StepKind.SCHEDULED
        return 1e6 if is_scheduled and self._loss in _QUADRATIC else math.inf

    def _finished(self, sums: Sums) -> Fit | Fitted:
        return self._fitted(link=link_of(self.objective, self.problem.outputs))
