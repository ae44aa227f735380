"""The warm-up: one pass of averaged SGD, which goes most of the way for the price of a pass or less."""

from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from bigs.custom.base import loss_of
from bigs.kernels.layout import Doubles
from bigs.serialization import serializable
from bigs.solvers import least_squares, wide
from bigs.solvers.baseline import Baseline, baseline_of
from bigs.solvers.hessian import HessianBudget, has_matrices
from bigs.solvers.linear import LinearSgd
from bigs.solvers.quasi_newton import QuasiNewton, stopped_short
from bigs.solvers.scans import Batch, Scan, View
from bigs.solvers.sgd import SgdOptions
from bigs.solvers.sgd_pass import Position, Schedule
from bigs.solvers.solver import SAMPLE_ROWS, Problem, Solution, Solver

_LEAST_ROWS, _ROWS_PER_FEATURE = 2**18, 2**13
"""More rows than this gain less in the warm-up than in Newton steps."""


_NO_WARMUP = {"stepSize": 1.0, "schedule": "constant", "powerT": 0.0, "average": 0}
"""The keys in force are then those of a Newton step."""


@dataclass(frozen=True, eq=False)
class OptimumOptions(SgdOptions):
    """For training that goes on to the optimum, and can tell that it has arrived."""

    def solver(self, problem: Problem[Any], sample: Batch) -> Solver:
        baseline = baseline_of(problem, sample)
        if problem.start:
            return after_warmup(problem, baseline, problem.start.weights, {})
        rows = round(problem.stats.rows / len(problem.stats.sizes))
        chosen = _NO_WARMUP | {"instancesPerDataPartition": rows}
        if least_squares.suits(problem):
            return least_squares.LeastSquares.begin(problem, baseline, chosen)
        if not self._warms_up(problem, baseline):
            return after_warmup(problem, baseline, None, chosen)
        origin = Position(baseline.weights(problem.width))
        warmup = SgdWarmup(
            problem, origin, origin, Schedule(1.0), first_cost=baseline.cost, baseline=baseline
        )
        warmup.schedule = warmup.chosen_schedule(sample, self.average is not False)
        return warmup

    def path_key(self) -> Hashable:
        loss = loss_of(self.algorithm, 1)
        if self.iterations != "auto" or loss.kink is not None or loss.is_users:
            return None
        own = (getattr(self, key.name) for key in fields(self) if key.name != "algorithm")
        return *own, *(self.algorithm.values() | {"regularization": None}).items()

    def _warms_up(self, problem: Problem[Any], baseline: Baseline) -> bool:
        """Where a key asks for it, or where it was measured to save time."""
        keys = (self.instances_per_data_partition, self.schedule, self.power_t, self.average)
        if (
            self.step_size != "auto"
            or self.batch_size != 1
            or self.iterations == 1
            or any(key is not None for key in keys)
        ):
            return True
        if wide.suits(problem):
            return problem.stats.rows > 4 * len(problem.active)
        return not takes_newton_steps(problem, baseline)

    def centres(self, view: View) -> bool:
        return self.fit_bias and not self.penalize_bias  # beside a free bias, it changes no prediction

    def history_bytes(self, view: View) -> int:
        return min(160 * self.weights(view), 2**27)  # L-BFGS's pairs

    def state_bytes(self, view: View) -> int:
        size, outputs = view.features.width + 1, view.target.outputs
        return super().state_bytes(view) + 4 * outputs * size**2 * has_matrices(size, outputs)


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
