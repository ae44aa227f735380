"""A quadratic loss under many penalties. One pass gives its Gram matrix, and that gives every optimum.

See Friedman, Hastie and Tibshirani (2010), section 2.2.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigs.classic.sgd import SgdOptions
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.convergence import duality_gap
from bigs.fit.convex.exact import ExactSums, Quadratic
from bigs.fit.convex.gradient import ConvexObjective, Point
from bigs.fit.convex.hessian import Curvatures, Preconditioner, has_matrices
from bigs.fit.convex.newton import QUICK_TOLERANCE, QuasiNewton, tolerance_of
from bigs.fit.convex.proximal import minimise_with_l1
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, no_costs
from bigs.fit.scans import Scan
from bigs.kernels.layout import Doubles

_ENTRIES_PER_PENALTY = 32
"""The Gram matrix of rows with so many entries costs about as much as one fit."""
_CANCELLATION = 1e-12
"""A cost that is worked out from the Gram matrix may be wrong by this share of the constant model's."""


def suits(problem: Problem[Any]) -> bool:
    is_cheap = problem.penalties > 1 and problem.stats.entries <= _ENTRIES_PER_PENALTY * problem.penalties
    is_quadratic = problem.objective.loss(problem.outputs).is_quadratic
    return is_quadratic and is_cheap and problem.learned is None and has_matrices(len(problem.active) + 1, 1)


@serializable
@dataclass(eq=False)
class LeastSquares(Solver):
    problem: Problem[SgdOptions]
    baseline: Baseline
    warmup: dict[str, Any]
    origin: Doubles
    """The constant model."""
    weights: Doubles
    quadratic: Quadratic | None = None
    """The loss about `origin`."""
    centring: Preconditioner | None = None
    costs: Doubles = field(default_factory=no_costs)

    @staticmethod
    def begin(problem: Problem[Any], baseline: Baseline, warmup: dict[str, Any]) -> "LeastSquares":
        origin = baseline.weights(len(problem.active))
        return LeastSquares(problem, baseline, warmup, origin, origin)

    def chosen(self) -> dict[str, Any]:
        return self.warmup | {"tolerance": tolerance_of(self.problem, QUICK_TOLERANCE)}

    def scans(self) -> list[Scan]:
        return [] if self.quadratic else [ExactSums(*ConvexObjective(self.problem, 0).at(self.origin, 0))]

    def warm_started(self, problem: Problem[Any]) -> Solver:
        return replace(self, problem=problem)

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        if self.quadratic is None or self.centring is None:
            self.quadratic = Quadratic.mean(results[0], self.problem.stats.rows)
            hessian = self.quadratic.hessian
            curvatures = Curvatures(1, hessian[-1:], np.diagonal(hessian)[None], None)
            self.centring = Preconditioner.of(curvatures, np.zeros(1), self.problem.options.fit_bias)
        objective, chosen = ConvexObjective(self.problem, 0), self.chosen()
        self.weights = self._least(objective, self.quadratic)
        point = self._point(objective, self.quadratic)
        gap = duality_gap(objective, point, self.centring) + _CANCELLATION * self.quadratic.loss
        weights = objective.widened(self.weights)
        if not gap <= chosen["tolerance"] * point.cost:
            return QuasiNewton.begin(self.problem, self.baseline, np.nan_to_num(weights), self.warmup)
        model = self.problem.model(weights, {}, objective.loss.link)
        return Solution(model, np.array([[1, point.cost]]), chosen, converged=True)

    def _least(self, objective: ConvexObjective, quadratic: Quadratic) -> Doubles:
        scales = 1 / np.sqrt(np.diagonal(quadratic.hessian) + objective.l2)
        unit, l1 = quadratic.hessian * np.outer(scales, scales), objective.l1 * scales
        np.fill_diagonal(unit, 1)
        l1[-1] = l1[-1] if self.problem.options.fit_bias else np.inf
        by_output = zip(
            self._point(objective, quadratic).gradient * scales, self.weights / scales, strict=True
        )
        least: Doubles = np.array([minimise_with_l1(unit, *own, l1) for own in by_output]) * scales
        return least

    def _point(self, objective: ConvexObjective, quadratic: Quadratic) -> Point:
        step = self.weights - self.origin
        gradient = quadratic.gradient + step @ quadratic.hessian
        cost = quadratic.loss + float(np.vdot(quadratic.gradient + gradient, step)) / 2
        cost += objective.penalty.value(self.weights)
        gradient += objective.l2 * self.weights
        gradient[:, -1] *= self.problem.options.fit_bias
        return Point(self.weights, cost, cost, 0.0, gradient, 0.0)
