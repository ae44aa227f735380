"""The warm-up: one pass of averaged SGD, which goes most of the way for the price of a pass or less."""

from dataclasses import dataclass, field, replace
from typing import Any

from bigs.classic.linear import LinearSgd
from bigs.classic.sgd_pass import Position
from bigs.fit.convex import wide
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.hessian import HessianBudget
from bigs.fit.convex.newton import QuasiNewton, stopped_short
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver
from bigs.fit.scans import Scan
from bigs.fit.spec import SAMPLE_ROWS
from bigs.kernels.layout import Doubles

_LEAST_ROWS, _ROWS_PER_FEATURE = 2**18, 2**13
"""More rows than this gain less in the warm-up than in Newton steps."""


def after_warmup(
    problem: Problem[Any], baseline: Baseline, weights: Doubles | None, chosen: dict[str, Any]
) -> Solver:
    """The solver that goes on from these weights, or from the constant model."""
    if wide.suits(problem):
        return wide.WideLbfgs.begin(problem, baseline, weights, chosen)
    if weights is None:
        return QuasiNewton.begin(
            problem,
            baseline,
            baseline.weights(problem.width),
            chosen,
            samples_first=takes_newton_steps(problem, baseline),
        )
    return QuasiNewton.begin(problem, baseline, weights, chosen)


def takes_newton_steps(problem: Problem[Any], baseline: Baseline) -> bool:
    """Whether the loss is smooth and its Hessian cheap. A few such steps on a sample beat a pass of SGD."""
    budget, loss = HessianBudget.of(problem, reads_all=False), problem.objective.loss(problem.outputs)
    return loss.kink is None and not baseline.users_kink and (budget.is_coupled or budget.interval == 1)


@serializable
@dataclass(eq=False)
class SgdWarmup(LinearSgd):
    baseline: Baseline = field(kw_only=True)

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
        """A job of one iteration has no use for the gradient."""
        return self.problem.options.iterations == 1

    def scans(self) -> list[Scan]:
        return super().scans() if self._is_all else [self._pass()]

    def _solution(self, *notes: str, **fields: Any) -> Solution:
        solution = super()._solution(*notes, stopped_short(self.problem, 1), **fields)
        return replace(solution, model=replace(solution.model, memory={}), converged=False)

    def _back_off(self, position: Position) -> Solver:
        return after_warmup(self.problem, self.baseline, None, self.chosen())

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        if self._is_all:
            return super().advance(results)
        weights = self._after(results[0]).weights
        return after_warmup(self.problem, self.baseline, weights, self.chosen())
