"""The first iteration: one pass of averaged SGD, which goes most of the way for the price of a pass or less."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigs.errors import SettingError
from bigs.kernels.layout import Doubles
from bigs.losses.loss import evaluate
from bigs.serialization import serializable
from bigs.solvers.effort import has_matrices
from bigs.solvers.linear import LinearSgd
from bigs.solvers.objective import Objective
from bigs.solvers.quasi_newton import QuasiNewton, stopped_short
from bigs.solvers.scans import Batch, Scan, View
from bigs.solvers.sgd import SgdOptions
from bigs.solvers.solver import SAMPLE_ROWS, Problem, Solution, Solver

_LEAST_ROWS, _ROWS_PER_FEATURE = 2**18, 2**13
"""More rows than this gain less in the opening than in the finish."""


@dataclass(frozen=True, eq=False)
class OptimumOptions(SgdOptions):
    """For training that goes on to the optimum, and can tell that it has arrived."""

    def solver(self, problem: Problem[Any], sample: Batch) -> Solver:
        if problem.start:
            return QuasiNewton.begin(problem, problem.start.weights, {})
        return SgdWarmup.begin(problem, sample)

    def centres(self, view: View) -> bool:
        return self.fit_bias and not self.penalize_bias  # beside a free bias, it changes no prediction

    def state_bytes(self, view: View) -> int:
        size, outputs = view.features.width + 1, view.target.outputs
        return super().state_bytes(view) + 4 * outputs * size**2 * has_matrices(size, outputs)


@serializable
@dataclass(eq=False)
class SgdWarmup(LinearSgd):
    @classmethod
    def begin(cls, problem: Problem[Any], sample: Batch) -> Self:
        opening = super().begin(problem, sample)
        weights = opening.origin.weights
        if opening._loss.is_users:
            _check_derivative(opening.objective, sample.y, problem.outputs)
        opening.first_cost = opening.objective.mean_cost(opening.objective.sums(sample, weights), weights)
        return opening

    @property
    def _instances(self) -> int | None:
        stats = self.problem.stats
        enough = max(_LEAST_ROWS, _ROWS_PER_FEATURE * len(self.problem.active))
        return super()._instances or (-(-enough // len(stats.sizes)) if enough < stats.rows else None)

    @property
    def _is_very_sparse(self) -> bool:
        """A rare feature has had few updates, however many there have been in all."""
        return self.problem.stats.entries < len(self.problem.active) / 100

    def _first_averaged(self) -> float:
        if self.problem.options.average is not None:
            return super()._first_averaged()
        updates = self._rows_per_iteration // self._start().batch_size
        return max(updates * (7 if self._is_very_sparse else 2) // 8, 1)

    def _tuned_decay(self, step: float) -> tuple[float, float]:
        if self._is_very_sparse:
            return step * self.objective.penalty.strength, 1.0
        return self._start().batch_size / SAMPLE_ROWS, 0.5

    @property
    def _is_all(self) -> bool:
        """A job of one iteration has no use for the finish's gradient."""
        return self.problem.options.iterations == 1

    def scans(self) -> list[Scan]:
        return super().scans() if self._is_all else [self._pass()]

    def _solution(self, *notes: str, **fields: Any) -> Solution:
        solution = super()._solution(*notes, stopped_short(self.problem, 1), **fields)
        return replace(solution, model=replace(solution.model, memory={}), converged=False)

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        if self._is_all:
            return super().advance(results)
        weights = self._after(results[0]).weights
        if not np.isfinite(weights.astype(np.float32)).all():
            weights = self.origin.weights
        finish = QuasiNewton.begin(self.problem, weights, self.chosen())
        # A sample can miss a rare class, or the rows that cost most.
        limit = math.inf if self._loss.is_users else 2 * self.first_cost
        return replace(finish, retreat=(limit, self.origin.weights[:, -1].copy()))


def _check_derivative(objective: Objective, y: Doubles, outputs: int) -> None:
    """The finish would take a wrong derivative for an optimum, since no step along it lowers the cost."""
    z, reach = np.linspace(-1, 1, len(y) * outputs).reshape(-1, outputs), 1e-5
    with objective.rule(outputs) as rule:
        below, (_, slopes, _), above = (evaluate(z + shift, y, rule) for shift in (-reach, 0, reach))
    rises, rounding = (above[0] - below[0]) / (2 * reach), 1e-9 * np.abs(above[0])
    wrong = np.argwhere(np.abs(rises - slopes) > 0.01 * np.abs(rises) + rounding + 1e-4)
    if len(wrong) > z.size / 10 + 1:  # a few may fall on a kink
        at = tuple(wrong[0])
        raise SettingError(
            f"cannot be tuned: at z = {z[at]:.3g}, {type(objective.algorithm).__name__}.derivative gives "
            f"{slopes[at]:.4g}, but the slope of its loss is {rises[at]:.4g}. Fix it, or set method: textbook."
        )
