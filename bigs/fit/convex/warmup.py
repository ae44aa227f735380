"""The warm-up: one pass of averaged SGD, which goes most of the way for the price of a pass or less."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigs.classic.linear import LinearSgd
from bigs.classic.sgd import Run
from bigs.classic.sgd_pass import Position
from bigs.fit.convex import wide
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.hessian import HessianBudget
from bigs.fit.convex.newton import QuasiNewton, stopped_short
from bigs.fit.objective import Sums
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, no_costs
from bigs.fit.scans import Batch, Scan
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


class _FirstPass(LinearSgd):
    def __init__(self, problem: Problem[Any]) -> None:
        super().__init__(problem)
        stats, enough = problem.stats, max(_LEAST_ROWS, _ROWS_PER_FEATURE * len(problem.active))
        if enough < stats.rows and not self.options.instances_per_data_partition:
            self.options = replace(self.options, instances_per_data_partition=-(-enough // len(stats.sizes)))

    def first_run(self, weights: Doubles, sample: Batch) -> Run:
        options, position = self.options, Position(weights)
        step = self._first_step(position, sample, options.average is not False)
        schedule = self._decaying_from(
            step, math.inf if options.average is False else float(options.average or 1)
        )
        # A rare feature has had few updates, however many there have been in all.
        is_very_sparse = self.problem.stats.entries < len(self.problem.active) / 100
        if options.average is None:
            updates = self._rows_per_iteration // self._pass_start(position, schedule).batch_size
            schedule = replace(schedule, average_from=max(updates * (7 if is_very_sparse else 2) // 8, 1))
        if is_very_sparse and options.schedule is None and options.batch_size != "all":
            decay = step * self.objective.penalty.strength
            power = options.power_t if decay and options.power_t is not None else 1.0
            schedule = replace(schedule, decay=decay, power=power)
        return Run(position, schedule)


@serializable
@dataclass(eq=False)
class SgdWarmup(Solver):
    problem: Problem[Any]
    baseline: Baseline
    run: Run
    costs: Doubles = field(default_factory=no_costs)

    @staticmethod
    def begin(problem: Problem[Any], baseline: Baseline, sample: Batch) -> "SgdWarmup":
        return SgdWarmup(
            problem, baseline, _FirstPass(problem).first_run(baseline.weights(problem.width), sample)
        )

    def chosen(self) -> dict[str, Any]:
        return _FirstPass(self.problem)._chosen(self.run)

    def scans(self) -> list[Scan]:
        """A job of one iteration has no use for the gradient, and measures the cost before and after."""
        sgd = _FirstPass(self.problem)
        passes = [] if self.run.iterations else [sgd._pass(self.run)]
        return [*passes, sgd._measure(self.run)] if sgd.options.iterations == 1 else passes

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        problem, run, sgd = self.problem, self.run, _FirstPass(self.problem)
        moved = run.position if run.iterations else sgd._after(run.position, results[0], run.schedule)
        if sgd.options.iterations != 1:
            return after_warmup(problem, self.baseline, moved.weights, self.chosen())
        run = sgd._with_cost(run, problem.objective.mean_cost(Sums.merged(results[-1]), run.position.weights))
        if run.has_diverged or not np.isfinite(moved.weights.astype(np.float32)).all():
            return after_warmup(problem, self.baseline, None, self.chosen())
        if not run.iterations:
            return SgdWarmup(problem, self.baseline, replace(run, position=moved, iterations=1), run.costs)
        solution = sgd._ended(run, stopped_short(problem, 1), link=sgd._loss.link)
        return replace(solution, model=replace(solution.model, memory={}), converged=False)
