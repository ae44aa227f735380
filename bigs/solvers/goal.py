"""What the finish minimises, and how near to the least it must come."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bigs.kernels.layout import Doubles, Loss
from bigs.serialization import serializable
from bigs.solvers.effort import HessianBudget
from bigs.solvers.gradient import Place
from bigs.solvers.linear import loss_of
from bigs.solvers.objective import Objective
from bigs.solvers.problem import Problem

_TOLERANCE, _KINKED_TOLERANCE, _QUICK_TOLERANCE = 2e-4, 2e-3, 1e-7


@serializable
@dataclass(frozen=True, eq=False)
class Point:
    weights: Doubles
    cost: float
    smoothed: float
    """The cost with the loss's kinks rounded, which is what a step must lower."""
    slack: float
    """What the rounding adds to the duality gap."""
    gradient: Doubles
    """Of `smoothed` without the L1 penalty."""


class Goal:
    """Weights here are those of the active features, and then the bias. `smoothing` rounds the loss's kinks."""

    def __init__(self, problem: Problem) -> None:
        recipe = problem.recipe
        self._problem = problem
        self.objective = Objective(recipe.algorithm, problem.width, recipe.fit_bias, recipe.penalize_bias)
        self.loss = loss_of(self.objective, problem.outputs)
        penalised = np.append(np.ones(len(problem.active)), recipe.penalize_bias)
        self.l2, self.l1 = (weight * penalised for weight in self.objective.penalties())
        self.label_scale = problem.facts.label_deviation or 1.0
        self.corner = getattr(recipe.algorithm, "epsilon", 0.0) if self.loss == Loss.HUBER else 0.0
        """The width over which the loss is rounded already."""
        self.steepest = self.corner or 1.0

    @cached_property
    def tolerance(self) -> float:
        if (given := self._problem.recipe.tolerance) is not None:
            return given
        if self.loss in (Loss.HINGE, Loss.EPSILON_INSENSITIVE):
            return _KINKED_TOLERANCE
        effort = HessianBudget.of(self._problem, reads_all=False)
        is_quick = effort.share and not effort.is_large and not self.corner and not self.l1.any()
        return _QUICK_TOLERANCE if is_quick else _TOLERANCE

    def negligible(self, first_cost: float) -> float:
        """A cost that is as good as none. Separable rows with no penalty have no optimum to stop at."""
        if self._problem.view.target.purpose == "classifier" and not any(self.objective.penalties()):
            return 1e-3 / self._problem.facts.rows
        return 1e-9 * first_cost

    def first_smoothing(self) -> float:
        if self.loss in (Loss.HUBER, Loss.EPSILON_INSENSITIVE):
            return self.usable(self.label_scale / 2)
        return float(self.loss == Loss.HINGE)

    def usable(self, smoothing: float) -> float:
        return smoothing if smoothing > self.corner else 0.0

    def balanced(self, weights: Doubles) -> Doubles:
        """A softmax ignores what all classes share, and L2 is least without it."""
        if self.loss != Loss.SOFTMAX:
            return weights
        balanced: Doubles = weights - weights.mean(axis=0) * (self.l1 == 0)
        return balanced

    def place(self, weights: Doubles, smoothing: float) -> Place:
        return Place(self.objective, self._problem.view, self._problem.active, weights, smoothing)

    def point(self, weights: Doubles, smoothing: float, parts: list[Any]) -> Point:
        """From each partition's result of a `Gradient`."""
        rows = self._problem.facts.rows
        loss, smoothed, slopes = np.sum([sums for sums, _ in parts], axis=0) / rows
        gradient = sum(own for _, own in parts) / rows
        slack = loss - smoothed - (smoothing - self.corner) * slopes / (2 * self.steepest) if smoothing else 0
        penalty, gradient = self.objective.penalty(weights), gradient + self.l2 * weights
        return Point(weights, float(loss + penalty), float(smoothed + penalty), float(slack), gradient)

    def ridge(self, smoothing: float, is_diagonal: bool) -> Doubles:
        """What the preconditioner adds to the loss's curvature. It is never zero."""
        squares, rows = self._problem.mean_squares, self._problem.facts.rows
        typical = self.steepest / smoothing if smoothing else 1.0
        ridge: Doubles = self.l2 + 1e-12 * typical * np.append(squares[squares > 0], 1)
        if is_diagonal:
            # With few rows to a feature, most directions have only the penalty's curvature, and scaling
            # them by the diagonal would spread that one eigenvalue out (Hsia, Chiang and Lin, 2018).
            ridge[:-1] += self.l2[:-1] * (np.clip(10 * len(ridge) / rows, 1, 16) ** 2 - 1)
        return ridge
