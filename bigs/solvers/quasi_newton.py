"""From near the optimum to it. Each iteration is one pass, which tries a step and finds the gradient there."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bigs.errors import DivergedError
from bigs.kernels.layout import Doubles
from bigs.serialization import serializable
from bigs.solvers.curvature import Curvature, Curvatures
from bigs.solvers.directions import Pairs, inner, quasi_newton, steepest, stiffness, within_orthant
from bigs.solvers.effort import HessianBudget
from bigs.solvers.goal import Goal, Point
from bigs.solvers.gradient import Gradient
from bigs.solvers.preconditioner import Preconditioner
from bigs.solvers.scans import Scan
from bigs.solvers.sgd import SgdOptions
from bigs.solvers.solver import Problem, Solution, Solver, no_costs, with_cost

MAX_ITERATIONS = 5_000
_PAIRS, _PAIR_BYTES = 20, 2**26
_MAX_HALVINGS = 12
_SHARPENING = 4
_RESOLVES = 3
_FIRST_DAMPING, _RELIEF = 0.03, 2


@serializable
@dataclass(eq=False)
class QuasiNewton(Solver):
    problem: Problem[SgdOptions]
    trial: Doubles
    opening: dict[str, Any]
    smoothing: float = 0.0
    retreat: tuple[float, Doubles] | None = None
    """If the first trial costs more than this, begin again from these biases alone."""
    costs: Doubles = field(default_factory=no_costs)
    iteration: int = 0
    point: Point | None = None
    direction: Doubles | None = None
    length: float = 1.0
    halvings: int = 0
    pairs: Pairs = field(default_factory=list)
    preconditioner: Preconditioner | None = None
    age: int = 0
    """The iterations since the curvature was measured."""
    measures: bool = True
    """Whether this round measures it."""
    reads_all: bool = False
    damping: float = 0.0
    recent: list[float] = field(default_factory=list)
    """The smoothed costs of the accepted points, since the smoothing last changed."""

    @staticmethod
    def begin(problem: Problem[Any], weights: Doubles, opening: dict[str, Any]) -> "QuasiNewton":
        finish = QuasiNewton(problem, weights.take(np.append(problem.active, -1), axis=1), opening)
        finish.trial, finish.smoothing = finish._goal.balanced(finish.trial), finish._goal.first_smoothing()
        finish.damping = _FIRST_DAMPING if finish.smoothing else 0.0
        return finish

    @cached_property
    def _goal(self) -> Goal:
        return Goal(self.problem)

    @property
    def _effort(self) -> HessianBudget:
        return HessianBudget.of(self.problem, self.reads_all)

    def chosen(self) -> dict[str, Any]:
        return self.opening | {"tolerance": self._goal.tolerance}

    def progress(self) -> tuple[int, int | None]:
        iterations = self.problem.options.iterations
        return self.iteration, None if iterations == "auto" else iterations

    def scans(self) -> list[Scan]:
        stats, effort, goal = self.problem.stats, self._effort, self._goal
        has_missing = bool((stats.moments.known < stats.rows).any())
        gradient = Gradient.at(goal.place(self.trial, self.smoothing), has_missing)
        if not self.measures:
            return [gradient]
        # A dear measure is not risked on a trial that may be refused.
        at = self.trial if self.point is None or effort.interval == 1 else self.point.weights
        damping = self.damping * goal.steepest, self.smoothing or goal.corner or goal.label_scale
        place = goal.place(at, self.smoothing)
        return [gradient, Curvature(place, effort, goal.label_scale, *damping)]

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        tried, before = self._goal.point(self.trial, self.smoothing, results[0]), self.point
        retreat, self.retreat = self.retreat, None
        if retreat and not tried.cost <= retreat[0]:
            self.trial = np.zeros_like(self.trial)
            self.trial[:, -1] = retreat[1]
            return self
        if before is None and not math.isfinite(tried.cost):
            raise DivergedError(
                f"has a cost that overflows.{self.problem.largest_column()} Set standardize: true."
            )
        self.iteration += 1
        is_accepted = before is None or tried.smoothed < before.smoothed + 1e-4 * self._expected(before)
        if self.measures and (is_accepted or self._effort.interval > 1):
            self._precondition(Curvatures.mean(results[1]))
        if is_accepted:
            self._accept(tried)
        assert self.point is not None
        self.costs = with_cost(self.costs, self.iteration, self.point.cost)
        has_converged = self._aim() if is_accepted else self._shorten(tried)
        limit = self.problem.options.iterations
        if has_converged or self.iteration >= (MAX_ITERATIONS if limit == "auto" else limit):
            return self._solution(has_converged, self.point or tried)
        return self

    def _slope(self, point: Point) -> Doubles:
        return steepest(point.weights, point.gradient, self._goal.l1)

    def _expected(self, point: Point) -> float:
        """The change in cost from `point` to the trial, if the slope held all the way."""
        return min(inner(self._slope(point), self.trial - point.weights), 0.0)

    def _precondition(self, mean: Curvatures) -> None:
        ridge = self._goal.ridge(self.smoothing, is_diagonal=mean.products is None)
        self.preconditioner = Preconditioner.of(mean, ridge, self._goal.objective.fit_bias)
        self.age, self.measures = 0, False

    @property
    def _is_newton(self) -> bool:
        """Whether the preconditioner is the Hessian at the point, or a close estimate of it."""
        effort = self._effort
        is_close = (
            effort.share >= 1
            or effort.share * self.problem.stats.rows / effort.stride > 64 * self.trial.shape[1]
        )
        return (
            is_close
            and effort.interval == 1
            and not (self._goal.loss.couples_outputs or self._goal.loss.is_users)
        )

    def _accept(self, tried: Point) -> None:
        if self.point is not None and self.length == 1:
            self.damping /= _RELIEF
        if self._is_newton:
            self.pairs = []
        elif self.point is not None:
            kept = int(np.clip(_PAIR_BYTES // (2 * tried.weights.nbytes), 3, _PAIRS))
            pair = tried.weights - self.point.weights, tried.gradient - self.point.gradient
            self.pairs = [*self.pairs, pair][-kept:]
        self.point, self.halvings, self.age = tried, 0, self.age + 1
        self.recent = [*self.recent, tried.smoothed]

    def _aim(self) -> bool:
        """Choose the next trial, or say that there is no need for one."""
        point, l1 = self.point, self._goal.l1
        assert point is not None and self.preconditioner is not None
        slope = self._slope(point)
        may_enter = (point.weights == 0) & (l1 > 0)
        free = ~may_enter | (slope != 0)
        free[:, -1] &= self._goal.objective.fit_bias
        for _ in range(_RESOLVES):
            self.preconditioner = self.preconditioner.on(free, stiffness(point.weights, l1))
            direction = self._goal.balanced(
                quasi_newton(self._goal.balanced(slope), self.pairs, self.preconditioner)
            )
            # The others' steps must not count on a weight that will be kept at zero.
            if not (uphill := may_enter & (direction * slope > 0)).any():
                break
            free = free & ~uphill
        gap, allowed = self._gap(point, slope, direction), self._goal.tolerance * abs(point.cost)
        if gap + point.slack <= allowed or 0 <= point.cost <= self._goal.negligible(self.costs[0, 1]):
            return True
        # A diagonal is slow to mend what it leaves undone, and slower with each sharpening.
        patience = 1 if self._effort.share else 100
        if point.slack > allowed / 2 and gap < max(point.slack / patience, allowed / 2):
            return self._sharpen()
        self.direction, self.length = direction, 1.0
        self.trial = within_orthant(point.weights + direction, point.weights, slope, l1)
        self.measures = self.age >= max(self._effort.interval, len(self.recent) // 4)
        return False

    def _gap(self, point: Point, slope: Doubles, direction: Doubles) -> float:
        """How far the smoothed cost is above its least: a bound where there is one, or else an estimate."""
        assert self.preconditioner is not None
        bound = math.inf if slope.any() else 0.0
        if l2 := self._goal.objective.penalty.l2:
            squares = np.square(self.preconditioner.centred(slope))
            bound = (
                squares[:, :-1].sum() / l2 + (squares[:, -1] / self.preconditioner.diagonal[:, -1]).sum()
            ) / 2
        estimate = abs(inner(slope, direction)) / 2
        if self.smoothing or self.damping > 1e-4 or not self._is_newton:
            # The curvature at hand may not hold far, so the latest steps must have gained little too.
            window = max(8 if self.smoothing else 3, len(self.recent) // 3)
            gained = self.recent[-1 - window] - point.smoothed if len(self.recent) > window else math.inf
            estimate = max(estimate, gained) * (10 if self.smoothing else 1)
        return min(estimate, float(bound))

    def _sharpen(self) -> bool:
        assert self.point is not None
        self.smoothing = self._goal.usable(self.smoothing / _SHARPENING)
        self.trial, self.length, self.measures = self.point.weights, 1.0, True
        self.point, self.pairs, self.recent = None, [], []
        return False

    def _shorten(self, tried: Point) -> bool:
        """Go back to the least of the parabola through what is known. True if no step gains anything."""
        point = self.point
        assert point is not None and self.direction is not None
        expected = self._expected(point)
        self.halvings, self.reads_all = self.halvings + 1, True
        is_lost_in_rounding = abs(tried.smoothed - point.smoothed) - expected < 1e-8 * abs(point.smoothed)
        if self.halvings > _MAX_HALVINGS or is_lost_in_rounding:
            if self.pairs:
                self.pairs, self.halvings = [], 0
                return self._aim()
            return self._sharpen() if point.slack > self._goal.tolerance * abs(point.cost) else True
        rise = tried.smoothed - point.smoothed - expected
        cut = float(np.clip(-expected / (2 * rise), 0.1, 0.5)) if 0 < rise < math.inf else 0.1
        self.length *= cut
        if not self._goal.loss.is_quadratic:
            self.damping = min(max(self.damping, 1e-4) / cut, 1.0)
        moved = point.weights + self.length * self.direction
        self.trial = within_orthant(moved, point.weights, self._slope(point), self._goal.l1)
        return False

    def _solution(self, has_converged: bool, point: Point) -> Solution:
        notes = () if has_converged else (stopped_short(self.problem, self.iteration),)
        weights = self._goal.place(point.weights, 0).full_weights()
        model = self.problem.model(weights, {}, self._goal.loss.link)
        return Solution(model, self.costs, self.chosen(), has_converged, notes)


def stopped_short(problem: Problem[Any], iteration: int) -> str:
    key = "regularization" if problem.options.iterations == "auto" else "iterations"
    return f"stopped at iteration {iteration:,}, short of convergence. Raise {key}."
