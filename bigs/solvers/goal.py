"""What the finish minimises, and how near to the least it must come."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.serialization import serializable
from bigs.solvers.effort import HessianBudget
from bigs.solvers.gradient import Place
from bigs.solvers.objective import Objective
from bigs.solvers.sgd import SgdOptions
from bigs.solvers.solver import Problem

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

    def __init__(self, problem: Problem[SgdOptions]) -> None:
        options = problem.options
        self._problem = problem
        self.objective = Objective(options.algorithm, problem.width, options.fit_bias, options.penalize_bias)
        self.loss = self.objective.loss(problem.outputs)
        self.l2, self.l1 = self.objective.penalty.by_weight(len(problem.active) + 1)
        self.label_scale = problem.stats.label_deviation or 1.0
        self.corner = self.loss.kink or 0.0
        """The width over which the loss is rounded already."""
        self.steepest = self.corner or 1.0

    @cached_property
    def tolerance(self) -> float:
        if (given := self._problem.options.tolerance) is not None:
            return given
        if self.loss.kink == 0:
            return _KINKED_TOLERANCE
        effort = HessianBudget.of(self._problem, reads_all=False)
        is_quick = effort.share and not effort.is_large and not self.corner and not self.l1.any()
        return _QUICK_TOLERANCE if is_quick else _TOLERANCE

    def negligible(self, first_cost: float) -> float:
        """A cost that is as good as none. Separable rows with no penalty have no optimum to stop at."""
        if self._problem.view.target.purpose == "classifier" and not self.objective.penalty.strength:
            return 1e-3 / self._problem.stats.rows
        return 1e-9 * first_cost

    def first_smoothing(self) -> float:
        if self.loss.kink is not None and self._problem.view.target.purpose == "regressor":
            return self.usable(self.label_scale / 2)
        return float(self.loss.kink == 0)

    def usable(self, smoothing: float) -> float:
        return smoothing if smoothing > self.corner else 0.0

    def balanced(self, weights: Doubles) -> Doubles:
        """A softmax ignores what all classes share, and L2 is least without it."""
        if not self.loss.couples_outputs:
            return weights
        balanced: Doubles = weights - weights.mean(axis=0) * (self.l1 == 0)
        return balanced

    def place(self, weights: Doubles, smoothing: float) -> Place:
        return Place(self.objective, self._problem.view, self._problem.active, weights, smoothing)

    def point(self, weights: Doubles, smoothing: float, parts: list[Any]) -> Point:
        """From each partition's result of a `Gradient`."""
        rows = self._problem.stats.rows
        loss, smoothed, slopes = np.sum([sums for sums, _ in parts], axis=0) / rows
        gradient = sum(own for _, own in parts) / rows
        slack = loss - smoothed - (smoothing - self.corner) * slopes / (2 * self.steepest) if smoothing else 0
        penalty, gradient = self.objective.penalty.value(weights), gradient + self.l2 * weights
        return Point(weights, float(loss + penalty), float(smoothed + penalty), float(slack), gradient)

    def ridge(self, smoothing: float, is_diagonal: bool) -> Doubles:
        """What the preconditioner adds to the loss's curvature. It is never zero."""
        squares, rows = self._problem.mean_squares, self._problem.stats.rows
        typical = self.steepest / smoothing if smoothing else 1.0
        ridge: Doubles = self.l2 + 1e-12 * typical * np.append(squares[squares > 0], 1)
        if is_diagonal:
            # With few rows to a feature, most directions have only the penalty's curvature, and scaling
            # them by the diagonal would spread that one eigenvalue out (Hsia, Chiang and Lin, 2018).
            ridge[:-1] += self.l2[:-1] * (np.clip(10 * len(ridge) / rows, 1, 16) ** 2 - 1)
        return ridge
