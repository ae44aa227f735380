"""Newton steps in float64 on every row, after another solver, until the coefficients have stopped moving."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigs.errors import SettingError
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.coefficients import Identified, centred, identified, ill_conditioning
from bigs.fit.convex.exact import Quadratic
from bigs.fit.convex.gradient import ConvexObjective
from bigs.fit.convex.standard_errors import (
    MAX_FEATURES,
    ErrorKind,
    StandardErrors,
    Variability,
    VariabilitySums,
)
from bigs.fit.cost_function import automatic_keys
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, no_costs, with_cost
from bigs.fit.scans import Scan
from bigs.kernels.layout import Doubles

_SETTLED = 1e-4
"""Of a standard error."""
_MAX_STEPS = 40
_MOST_PRODUCTS = 1e10


def is_worth_polishing(problem: Problem[Any]) -> bool:
    """Least squares with no penalty. Its cost can be at its least while the coefficients are far from theirs."""
    objective, options, size = problem.objective, problem.options, len(problem.active)
    is_plain = (
        objective.loss(problem.outputs).is_quadratic
        and not objective.penalty.strength
        and problem.basis.is_plain
    )
    is_cheap = (
        problem.outputs == 1 and size <= MAX_FEATURES and problem.stats.rows * size**2 <= _MOST_PRODUCTS
    )
    return is_plain and is_cheap and options.iterations == "auto" and options.tolerance is None


@serializable
@dataclass(eq=False)
class NewtonPolish(Solver):
    problem: Problem[Any]
    first: Solver
    kind: ErrorKind
    costs: Doubles = field(default_factory=no_costs)
    solution: Solution | None = None
    """That of `first`."""
    weights: Doubles = field(default_factory=no_costs)
    """Of the active features and the bias, to be tried next."""
    accepted: tuple[Doubles, float] | None = None
    """The weights that the latest step left, and their cost."""
    columns: Identified | None = None
    steps: int = 0

    @staticmethod
    def after(first: Solver, kind: ErrorKind, baseline: Baseline) -> "NewtonPolish":
        if baseline.users_kink and kind != "none":
            raise SettingError(
                "has a loss with a corner, whose standard errors would mislead. Remove standardErrors."
            )
        return NewtonPolish(first.problem, first, kind)

    def chosen(self) -> dict[str, Any]:
        return self.first.chosen()

    def progress(self) -> tuple[int, int | None]:
        return self.first.progress()[0] + self.steps, None

    def scans(self) -> list[Scan]:
        if self.solution is None:
            return self.first.scans()
        # The first step is nearly always followed by a second, so it needs no sums for the errors.
        kind = self.kind if self.steps else "none"
        return [VariabilitySums(*ConvexObjective(self.problem, 0).at(self.weights, 0), kind)]

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        if self.solution is not None:
            return self._step(self.solution, results[0])
        outcome = self.first.advance(results)
        self.costs = outcome.costs
        if isinstance(outcome, Solution):
            model, keys = outcome.model, automatic_keys(self.problem.options.algorithm)
            self.problem = self.problem.choosing(**{key: model.cost_parameters[key] for key in keys})
            self.solution, self.weights = (
                outcome,
                model.weights.take(np.append(self.problem.active, -1), axis=1),
            )
        else:
            self.first = outcome
        return self

    def _step(self, solution: Solution, parts: list[Any]) -> Solver | Solution:
        problem, objective = self.problem, ConvexObjective(self.problem, 0)
        quadratic = Quadratic.mean([part[0] for part in parts], problem.stats.rows)
        cost = quadratic.loss + objective.penalty.value(self.weights)
        self.steps += 1
        if self.accepted and not cost <= self.accepted[1] + 1e-9 * abs(self.accepted[1]) + self._rounding:
            if self.steps >= _MAX_STEPS:
                return self._unsettled(solution)
            self.weights = (self.weights + self.accepted[0]) / 2
            return self
        if not np.isfinite(quadratic.hessian).all():
            return self._unsettled(solution)
        self.columns = columns = self.columns or identified(problem, quadratic.hessian)
        hessian, gradient = (
            quadratic.hessian + np.diag(objective.l2),
            quadratic.gradient + objective.l2 * self.weights,
        )
        is_free = columns.is_fitted if objective.penalty.l2 else columns.is_kept
        inverse = _inverse(hessian, is_free)
        # With standard errors, what has no coefficient gets no weight. The others make up for it.
        dropped = self.weights * (~is_free & (self.kind != "none"))
        step = (dropped @ hessian - gradient) @ inverse - dropped
        variability = Variability.merged([part[1] for part in parts])
        count = max(problem.stats.rows, variability.frequency)
        dispersion = variability.pearson / problem.stats.rows if objective.loss.dispersion != "one" else 1.0
        errors = np.sqrt(np.abs(np.diagonal(inverse)) * dispersion / count)  # rough, and rather too small
        rounding = 1e-12 * np.abs(self.weights).max()
        is_settled = self.steps > 1 and bool((np.abs(step) <= _SETTLED * errors + rounding).all())
        self.accepted, self.weights = (self.weights, cost), self.weights + step
        self.costs = with_cost(self.costs, int(self.costs[-1, 0]) + 1, cost)
        # After three steps on a quadratic, what is left of a step is rounding.
        if not is_settled and self.steps < (3 if objective.loss.is_quadratic else _MAX_STEPS):
            return self
        notes = ill_conditioning(quadratic.hessian, columns)
        if self.kind != "none" and problem.options.fit_bias and not objective.penalty.l2:
            self.weights = centred(self.weights, quadratic.hessian, columns)
        model = replace(solution.model, weights=objective.widened(self.weights))
        has_converged = bool(solution.converged) or (is_settled and not notes)
        notes += () if has_converged else solution.notes
        solution = replace(solution, model=model, costs=self.costs, converged=has_converged, notes=notes)
        if self.kind == "none":
            return solution
        return StandardErrors.of(problem, solution, self.kind, columns, inverse, variability, step)

    @property
    def _rounding(self) -> float:
        """Of the cost of a model that fits exactly."""
        labels = self.problem.stats.labels
        return 1e-20 * float(labels.mean[0] ** 2 + self.problem.stats.label_deviation**2)

    def _unsettled(self, solution: Solution) -> Solution:
        if self.kind == "none":
            return solution
        raise SettingError(
            "has coefficients that do not settle, and so no standard errors. "
            "Set a regularization above 0, or ignore columns that give the label away."
        )


def _inverse(hessian: Doubles, is_free: Any) -> Doubles:
    """Among the free weights, with zeros for the others."""
    own, inverse = hessian[np.ix_(is_free, is_free)], np.zeros_like(hessian)
    scales = 1 / np.sqrt(np.maximum(np.diagonal(own), np.finfo(np.float64).tiny))
    unit = own * scales * scales[:, None]
    np.fill_diagonal(unit, 1 + 4 * np.finfo(np.float64).eps)
    inverse[np.ix_(is_free, is_free)] = np.linalg.inv(unit) * scales * scales[:, None]
    return inverse
