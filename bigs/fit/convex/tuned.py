"""The tuned method for a convex loss: its options, and which solver they begin with."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any, Literal

from bigs.classic.sgd import SgdOptions
from bigs.errors import SettingError
from bigs.fit.convex import least_squares, wide
from bigs.fit.convex.baseline import Baseline, baseline_of
from bigs.fit.convex.hessian import has_matrices
from bigs.fit.convex.penalty_path import PenaltyPath
from bigs.fit.convex.polish import NewtonPolish, is_worth_polishing
from bigs.fit.convex.standard_errors import check_standard_errors
from bigs.fit.convex.warmup import SgdWarmup, after_warmup, takes_newton_steps
from bigs.fit.cost_function import automatic_keys, loss_of, penalty_of
from bigs.fit.learning.request import TermRequest
from bigs.fit.problem import Problem, Solver
from bigs.fit.scans import Batch, View
from bigs.fit.spec import FitSpec

_NO_WARMUP = {"stepSize": 1.0, "schedule": "constant", "powerT": 0.0, "average": 0}
"""The keys in force are then those of a Newton step."""


@dataclass(frozen=True, eq=False)
class OptimumOptions(FitSpec, SgdOptions):
    """For training that goes on to the optimum, and can tell that it has arrived."""

    standard_errors: Literal["none", "classic", "robust"] = "none"

    def check(self, view: View) -> None:
        if self.standard_errors != "none":
            check_standard_errors(self, self.standard_errors, view)
        if self.has_grids:
            request = TermRequest.of(self, view.features.terms)
            if (request.increasing or request.decreasing) and view.target.outputs > 1:
                raise SettingError(
                    "increasing and decreasing are for a number or two classes. Set positiveClass."
                )

    def solver(self, problem: Problem[Any], sample: Batch) -> Solver:
        baseline = baseline_of(problem, sample)
        first = self._first_solver(problem, sample, baseline)
        if problem.view.split is None and (self.standard_errors != "none" or is_worth_polishing(problem)):
            return NewtonPolish.after(first, self.standard_errors, baseline)
        return first

    def _first_solver(self, problem: Problem[Any], sample: Batch, baseline: Baseline) -> Solver:
        rows = round(problem.stats.rows / len(problem.stats.sizes))
        chosen = _NO_WARMUP | {"instancesPerDataPartition": rows}
        if "regularization" in automatic_keys(self.algorithm):
            if problem.learned is None or len(problem.learned.penalties) < problem.learned.size:
                return PenaltyPath(problem, baseline, chosen)
            problem = problem.choosing(regularization=0.0)  # no term is left for it
        if problem.guess is not None:
            return after_warmup(problem, baseline, problem.guess, chosen)
        if problem.start:
            return after_warmup(problem, baseline, problem.start.weights, {})
        if least_squares.suits(problem):
            return least_squares.LeastSquares.begin(problem, baseline, chosen)
        if not self._warms_up(problem, baseline):
            return after_warmup(problem, baseline, None, chosen)
        return SgdWarmup.begin(problem, baseline, sample)

    def path_key(self) -> Hashable:
        loss = loss_of(self.algorithm, 1)
        if self.iterations != "auto" or loss.kink is not None or loss.is_users:
            return None
        is_polished = self.standard_errors != "none" or (
            loss.is_quadratic and not penalty_of(self.algorithm).strength
        )
        if is_polished or automatic_keys(self.algorithm) or self.candidates:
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
        matrices = 4 * outputs * size**2 * has_matrices(size, outputs)
        return super().state_bytes(view) + matrices * (1 if self.standard_errors == "none" else 4)
