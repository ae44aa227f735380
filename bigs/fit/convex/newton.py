"""Newton's method where the Hessian is cheap, and else L-BFGS preconditioned by it, with a line search.

See Nocedal and Wright (2006), chapters 3 and 7. A kink in the loss is rounded, and sharpened in stages.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bigs.classic.sgd import SgdOptions
from bigs.errors import DivergedError
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.convergence import ConjugateGradients, duality_gap, newton_decrement
from bigs.fit.convex.gradient import ConvexObjective, HessianProduct, Point
from bigs.fit.convex.hessian import (
    Curvatures,
    GradientAndHessian,
    HessianBudget,
    Mask,
    Preconditioner,
    pinned,
    ridge_of,
)
from bigs.fit.convex.lbfgs import (
    Pairs,
    inner,
    lbfgs_direction,
    within_orthant,
)
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, no_costs, with_cost
from bigs.fit.scans import Scan
from bigs.kernels.layout import Doubles

MAX_ITERATIONS = 5_000
# A fifth of the aims of 0.1% and 1%. A small smooth problem is cheap to finish.
TOLERANCE, _KINKED_TOLERANCE, QUICK_TOLERANCE = 2e-4, 2e-3, 1e-7
_ROUGHNESS = 10
_PAIRS, _PAIR_BYTES = 20, 2**26
_MAX_BACKTRACKS = 12
_SHARPENING = 4
_RESOLVES = 3
_ROUNDING = 1e-6
"""A change of less than this share of the cost may be float32's."""
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 0.03, 1e-4, 1e6
_SOFTMAX_DAMPING, _RESTART_DAMPING = 0.3, 0.1
"""At the constant model, and where a sample grows. Measured on tables with rare classes and rare features."""
_SAMPLE_ROWS, _LEAST_STRIDE, _GROWTH = 2**15, 4, 8
_SAMPLE_STEPS = 12
_LOOSE_BOUND = 1e3
"""Where the duality gap is this many times the estimated one, conjugate gradients are the quicker proof."""

Outcome = Literal["converged", "stalled", "stopped short"]


@serializable
@dataclass(eq=False)
class QuasiNewton(Solver):
    """An iteration is one pass. It tries `candidate`, which a backtracking line search accepts or not."""

    problem: Problem[SgdOptions]
    baseline: Baseline
    candidate: Doubles
    warmup: dict[str, Any]
    """What the warm-up chose."""
    smoothing: float = 0.0
    stride: int = 1
    """Above 1, the steps are on a sample of one span in so many, and count as no iterations."""
    costs: Doubles = field(default_factory=no_costs)
    iteration: int = 0
    may_retreat: bool = True
    """A start that is far worse than the constant model gives way to it."""
    point: Point | None = None
    """The last that was accepted."""
    direction: Doubles | None = None
    length: float = 1.0
    backtracks: int = 0
    pairs: Pairs = field(default_factory=list)
    preconditioner: Preconditioner | None = None
    age: int = 0
    """The iterations since the Hessian was measured."""
    measures: bool = True
    """Whether this round measures it."""
    reads_all: bool = False
    damping: float = 0.0
    recent: list[float] = field(default_factory=list)
    """The smoothed costs of the accepted points, since the smoothing last changed."""
    least_slack: float = math.inf
    """Since the smoothing last changed."""
    rounder_optimum: Doubles | None = None
    """The weights at the end of the stage of smoothing before this one."""
    wants_more_rows: bool = False
    in_float64: bool = False
    wants_proof: bool = False
    """L-BFGS sees nothing more to gain, so conjugate gradients come next, or gave the present direction."""
    conjugate: ConjugateGradients | None = None
    curvatures: Curvatures | None = None
    """The latest, kept for the next penalty's first step."""

    @staticmethod
    def begin(
        problem: Problem[Any],
        baseline: Baseline,
        weights: Doubles,
        warmup: dict[str, Any],
        samples_first: bool = False,
    ) -> "QuasiNewton":
        solver = QuasiNewton(problem, baseline, problem.basis.coordinates(weights), warmup)
        objective = solver._objective
        stride = min(int(problem.stats.rows // _SAMPLE_ROWS), min(map(len, problem.stats.sizes)))
        solver.stride = stride if samples_first and stride >= _LEAST_STRIDE else 1
        solver.candidate = objective.within_bounds(objective.balanced(solver.candidate))
        solver.smoothing = objective.smoothing_for(objective.margin_scale)
        solver.damping = _FIRST_DAMPING if solver.smoothing else _SOFTMAX_DAMPING * solver._budget.is_coupled
        return solver

    @cached_property
    def _objective(self) -> ConvexObjective:
        return ConvexObjective(self.problem, self.baseline.users_kink)

    @property
    def _budget(self) -> HessianBudget:
        return HessianBudget.of(self.problem, self.reads_all, self.stride)

    @cached_property
    def _tolerance(self) -> float:
        kink, budget = self._objective.loss.kink, HessianBudget.of(self.problem, reads_all=False)
        if kink == 0:
            return tolerance_of(self.problem, _KINKED_TOLERANCE)
        is_quick = budget.share and not budget.is_large and not kink and not self._objective.penalty.l1
        return tolerance_of(
            self.problem, QUICK_TOLERANCE if is_quick and self.problem.basis.is_plain else TOLERANCE
        )

    def chosen(self) -> dict[str, Any]:
        return self.warmup | {"tolerance": self._tolerance}

    def progress(self) -> tuple[int, int | None]:
        iterations = self.problem.options.iterations
        return self.iteration, None if iterations == "auto" else iterations

    def scans(self) -> list[Scan]:
        objective, budget = self._objective, self._budget
        if self.conjugate and self.point:
            return [HessianProduct(*objective.at(self.point.weights, self.smoothing), self.conjugate.search)]
        gradient = objective.gradient(self.candidate, self.smoothing, self.in_float64, self.stride)
        if not self.measures:
            return [gradient]
        slope = (self.point and self.point.mean_slope) or objective.kink_slope
        width = (objective.loss.kink or 0) + self.smoothing * slope or objective.margin_scale
        spreads = np.sqrt(objective.mean_squares()[:-1])
        return [
            GradientAndHessian(
                **vars(gradient),
                budget=budget,
                damping=self.damping * slope,
                kink_width=width,
                spreads=spreads,
            )
        ]

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        outcome = self._after_product(results[0]) if self.conjugate else self._after_gradient(results)
        if self.stride > 1:
            self._grow_sample()
        elif self.point is not None:
            self.iteration += 1
            self.costs = with_cost(self.costs, self.iteration, self.point.cost)
            limit = self.problem.options.iterations
            if outcome or self.iteration >= (MAX_ITERATIONS if limit == "auto" else limit):
                return self._solution(outcome or "stopped short", self.point)
            if self.direction is None and not self.conjugate:  # the objective has changed under the point
                self.point = None
        return self

    def warm_started(self, problem: Problem[Any]) -> Solver:
        """The gradient and the Hessian that ended this search give the next one's first step, with no pass."""
        assert self.point is not None
        weights = self._objective.widened(self.point.weights)
        solver = QuasiNewton.begin(problem, self.baseline, weights, self.warmup)
        solver.may_retreat = False
        if self.curvatures and not self.smoothing and not self._objective.loss.is_users:
            solver.damping = self.damping
            solver._precondition(self.curvatures)
            solver._accept(point := solver._objective.repenalised(self.point, self._objective))
            solver._try(solver._direction(point, solver._slope(point)), 1.0)
            if not solver._expected(point) < -_ROUNDING * abs(
                point.cost
            ):  # a line search would see only noise
                solver.point, solver.direction = None, None
        return solver

    def _after_gradient(self, results: list[list[Any]]) -> Outcome | None:
        tried, before = self._objective.point(self.candidate, self.smoothing, results[0]), self.point
        may_retreat, self.may_retreat = self.may_retreat, False
        # The baseline's cost is a sample's, which can miss the rows that cost most.
        if may_retreat and not tried.cost <= self.baseline.cost + abs(self.baseline.cost):
            self.candidate = self.baseline.weights(self.problem.basis.size)
            return None
        if before is None and not math.isfinite(tried.cost):
            remedy = "Check the label and any offset for huge values."
            remedy = "Set standardize: true." if self.problem.may_standardize else remedy
            raise DivergedError(f"has a cost that overflows.{self.problem.largest_column()} {remedy}")
        is_accepted = before is None or self._is_lower(tried, before)
        hessians = None
        # An expensive Hessian is kept even from a rejected candidate, which is near enough to precondition.
        if self.measures and (is_accepted or self._budget.interval > 1):
            mean = pinned(Curvatures.mean([part[2] for part in results[0]]), self._objective)
            self._precondition(mean)
            self.age, self.measures = 0, False
            hessians = mean.products if not self.damping and self._is_whole else None
        if not is_accepted:
            return self._backtrack(tried)
        self._accept(tried)
        return self._aim(hessians) if self.stride == 1 else self._aim_on_sample(tried)

    def _is_lower(self, tried: Point, before: Point) -> bool:
        """A weakly penalised shape needs a smaller gradient for its proof than a cost in float32 can steer to.

        The slope along the step then shows the descent (Hager and Zhang, 2005).
        """
        expected = self._expected(before)
        if (
            self.problem.basis.is_plain
            or not abs(tried.smoothed - before.smoothed) < _ROUNDING * before.smoothed
        ):
            return tried.smoothed < before.smoothed + 1e-4 * expected
        return abs(inner(tried.gradient, tried.weights - before.weights)) < -0.9 * expected

    def _precondition(self, mean: Curvatures) -> None:
        ridge = ridge_of(self._objective, self.smoothing, is_diagonal=mean.products is None)
        core = self.problem.basis.core_coordinates
        self.preconditioner = Preconditioner.of(mean, ridge, self.problem.options.fit_bias, core)
        self.curvatures = mean if self.problem.penalties > 1 and self._is_newton else None

    def _slope(self, point: Point) -> Doubles:
        return self._objective.balanced(self._objective.subgradient(point.weights, point.gradient))

    def _expected(self, point: Point) -> float:
        """The change in cost from `point` to the candidate, if the slope held all the way."""
        penalty = (self._objective.l1 * (np.abs(self.candidate) - np.abs(point.weights))).sum()
        return min(inner(point.gradient, self.candidate - point.weights) + float(penalty), 0.0)

    def _allowed(self, point: Point) -> float:
        """The gap in the smoothed cost that leaves the true one within the tolerance."""
        return self._tolerance * abs(point.cost) - point.slack

    @property
    def _is_whole(self) -> bool:
        """Whether the matrices leave out no block of the Hessian."""
        has_all_outputs = self._budget.is_coupled or not self._objective.loss.couples_outputs
        return has_all_outputs and self.problem.basis.is_core is None

    @property
    def _is_newton(self) -> bool:
        """Whether the preconditioner is the Hessian at the point, or a close estimate of it."""
        budget = self._budget
        sampled = budget.share * self.problem.stats.rows / budget.stride
        is_close = budget.share >= 1 or sampled > 64 * self.candidate.size / max(budget.matrices, 1)
        return is_close and budget.interval == 1 and self._is_whole

    @property
    def _is_proximal(self) -> bool:
        has_matrices = self.preconditioner is not None and self.preconditioner.matrices is not None
        return self._objective.penalty.l1 > 0 and self._is_newton and has_matrices

    def _accept(self, tried: Point) -> None:
        if self.point is not None:
            self.wants_proof = False
            if self.length == 1:
                self.damping = (
                    self.damping
                    / (2 if self.smoothing else 4)
                    * (self.damping > _LEAST_DAMPING or self.smoothing > 0)
                )
        if self._is_newton:
            self.pairs = []
        elif self.point is not None:
            kept = int(np.clip(_PAIR_BYTES // (2 * tried.weights.nbytes), 3, _PAIRS))
            pair = tried.weights - self.point.weights, tried.gradient - self.point.gradient
            self.pairs = [*self.pairs, pair][-kept:]
        self.point, self.backtracks, self.age = tried, 0, self.age + 1
        self.recent, self.least_slack = [*self.recent, tried.smoothed], min(self.least_slack, tried.slack)

    def _aim(self, hessians: Doubles | None = None) -> Outcome | None:
        """Choose what comes after the accepted point. `hessians` are the true ones there, if they are at hand."""
        point, objective = self.point, self._objective
        assert point is not None and self.preconditioner is not None
        slope, allowed = self._slope(point), self._allowed(point)
        gap = duality_gap(objective, point, self.preconditioner)
        if gap <= allowed or self._is_negligible(point.cost):
            return "converged"
        direction = self._direction(point, slope)
        predicted = abs(inner(slope, direction)) / 2
        if (
            hessians is not None
            and predicted <= allowed
            and newton_decrement(objective, slope, hessians) <= allowed
        ):
            return "converged"
        estimate = min(self._estimated_gap(point, predicted), gap)
        # A diagonal is slow to make up what it leaves undone, and slower with each sharpening.
        patience = 10 if self._budget.share else 100
        slack = self.least_slack  # a single row that strays across the kink can inflate one point's
        if 2 * slack > allowed + point.slack and estimate < max(
            slack / patience, (allowed + point.slack) / 2
        ):
            return self._sharpen()
        is_loose = estimate * _LOOSE_BOUND <= gap and self.problem.basis.is_plain
        if self.wants_proof or (is_loose and estimate <= allowed / 16):
            return self._prove()
        self._try(direction, 1.0)
        self.measures = self.age >= max(self._budget.interval, len(self.recent) // 4)
        return None

    def _aim_on_sample(self, point: Point) -> Outcome | None:
        """A sample's optimum is off by about the cost × weights ÷ rows, so it is not worth coming nearer."""
        slope = self._slope(point)
        direction = self._direction(point, slope)
        noise = abs(point.cost) * point.weights.size * self.stride / self.problem.stats.rows
        self.wants_more_rows = (
            abs(inner(slope, direction)) / 2 < 2 * noise or len(self.recent) >= _SAMPLE_STEPS
        )
        self.measures = True
        self._try(direction, 1.0)
        return None

    def _grow_sample(self) -> None:
        if self.wants_more_rows:
            self.stride = self.stride // _GROWTH if self.stride >= _GROWTH * _LEAST_STRIDE else 1
            self.point, self.direction, self.pairs, self.recent, self.length = None, None, [], [], 1.0
            self.wants_more_rows, self.reads_all, self.measures, self.may_retreat, self.backtracks = (
                False,
                False,
                True,
                True,
                0,
            )
            self.damping = max(self.damping, _RESTART_DAMPING * self._budget.is_coupled)

    def _is_negligible(self, cost: float) -> bool:
        """A cost that is as good as none. Separable rows with no penalty have no optimum to stop at."""
        if self._objective.loss.is_users and min(cost, self.baseline.cost) < 0:
            return False
        if self.problem.view.target.purpose == "classifier" and self._objective.penalty.is_zero:
            return cost <= 1e-3 / self.problem.stats.rows
        return cost <= 1e-13 * self.baseline.cost  # the square of float32's rounding, with room to spare

    def _free(self, point: Point, slope: Doubles) -> Mask:
        """The weights that a step may move."""
        free: Mask = (point.weights != 0) | ~self._objective.stops_at_zero | (slope != 0)
        free[:, -1] &= self.problem.options.fit_bias
        return free

    def _direction(self, point: Point, slope: Doubles) -> Doubles:
        assert self.preconditioner is not None
        objective = self._objective
        may_enter, free = (point.weights == 0) & objective.stops_at_zero, self._free(point, slope)
        if self._is_proximal:
            l1 = np.append(objective.l1[:-1], objective.l1[-1] if self.problem.options.fit_bias else np.inf)
            return objective.balanced(self.preconditioner.proximal_step(point.weights, point.gradient, l1))
        for _ in range(_RESOLVES):
            self.preconditioner = self.preconditioner.on(free, objective.stiffness(point.weights))
            direction = objective.balanced(lbfgs_direction(slope, self.pairs, self.preconditioner))
            # The others' steps must not count on a weight that will be kept at zero.
            if not (uphill := may_enter & (direction * slope > 0)).any():
                break
            free = free & ~uphill
        return direction

    def _estimated_gap(self, point: Point, predicted: float) -> float:
        """A guess, which says when to sharpen and when to seek a proof, and never that the search is over."""
        if self._is_newton and not self.smoothing and not self.damping:
            return predicted
        # The curvature at hand may not hold far, so the latest steps must have gained little too.
        window = max(8 if self.smoothing else 3, len(self.recent) // 3)
        gained = self.recent[-1 - window] - point.smoothed if len(self.recent) > window else math.inf
        return max(predicted, gained) * (10 if self.smoothing else 1)

    def _try(self, direction: Doubles, length: float) -> None:
        point = self.point
        assert point is not None
        self.direction, self.length = direction, length
        moved = point.weights + length * direction
        may_cross = self._is_proximal and not self.wants_proof
        self.candidate = (
            moved
            if may_cross
            else within_orthant(moved, point.weights, self._slope(point), self._objective.stops_at_zero)
        )

    def _measure_again(self) -> None:
        assert self.point is not None
        self.candidate, self.direction, self.length, self.measures = self.point.weights, None, 1.0, True

    def _sharpen(self) -> Outcome | None:
        self.smoothing = self._objective.smoothing_for(
            self._objective.kink_width(self.smoothing) / _SHARPENING
        )
        self.pairs, self.recent, self.wants_proof, self.least_slack = [], [], False, math.inf
        self._measure_again()
        earlier, self.rounder_optimum = self.rounder_optimum, self.candidate
        if earlier is not None:  # the optimum is piecewise linear in the smoothing
            ahead = self.candidate + (self.candidate - earlier) * (self.candidate != 0) / _SHARPENING
            self.candidate = self._objective.within_bounds(ahead)
        return None

    def _prove(self) -> Outcome | None:
        """Conjugate gradients either prove the point good enough, or find the step that L-BFGS missed."""
        assert self.point is not None and self.preconditioner is not None
        self.wants_proof = True
        if self.in_float64:
            free = self._free(self.point, self._slope(self.point))
            self.preconditioner = self.preconditioner.on(free, self._objective.stiffness(self.point.weights))
            self.conjugate = ConjugateGradients.begin(self._objective, self.point, self.preconditioner)
        else:
            self.in_float64 = self.reads_all = True
            self._measure_again()
        return None

    def _after_product(self, parts: list[Doubles]) -> Outcome | None:
        point, preconditioner = self.point, self.preconditioner
        assert point is not None and preconditioner is not None and self.conjugate is not None
        product = sum(parts[1:], parts[0]) / self.problem.stats.rows
        self.conjugate = conjugate = self.conjugate.after(product, self._objective, point, preconditioner)
        if conjugate.gap(self._objective, point, preconditioner) <= self._allowed(point):
            return "converged"
        if conjugate.has_step(self._allowed(point)):
            self.conjugate, self.backtracks, self.measures = None, 0, True
            self._try(conjugate.step, 1.0)
        return None

    def _backtrack(self, tried: Point) -> Outcome | None:
        point = self.point
        assert point is not None and self.direction is not None
        expected = self._expected(point)
        self.backtracks, self.reads_all = self.backtracks + 1, True
        rounding = (1e-14 if self.in_float64 else 1e-8) * abs(point.smoothed)
        if self.backtracks > _MAX_BACKTRACKS or abs(tried.smoothed - point.smoothed) - expected <= rounding:
            self.backtracks = 0
            if self.stride > 1:
                self.candidate, self.wants_more_rows = point.weights, True
                return None
            if point.slack > self._allowed(point):
                return self._sharpen()
            return "stalled" if self.wants_proof else self._prove()
        cut = backtracked(tried.smoothed - point.smoothed, expected)
        if not self._objective.loss.is_quadratic:
            self.damping = min(max(self.damping, _LEAST_DAMPING) / cut, _MOST_DAMPING)
        self._try(self.direction, self.length * cut)
        return None

    def _solution(self, outcome: Outcome, point: Point) -> Solution:
        notes = {
            "converged": (),
            "stopped short": (stopped_short(self.problem, self.iteration),),
            "stalled": (
                f"stalled at iteration {self.iteration:,}: no step lowers the cost, but it may not be the least. "
                f"Raise {_easing_keys(self.problem)}, or ignore columns that nearly repeat others.",
            ),
        }
        weights = self._objective.widened(point.weights)
        model = self.problem.model(weights, {}, self._objective.loss.link)
        return Solution(model, self.costs, self.chosen(), outcome == "converged", notes[outcome])


def tolerance_of(problem: Problem[Any], default: float) -> float:
    if (given := problem.options.tolerance) is not None:
        return float(given)
    default = min(default, problem.objective.loss(problem.outputs).tolerance)
    return min(_ROUGHNESS * default, _KINKED_TOLERANCE) if problem.is_rough else default


def backtracked(change: float, expected: float) -> float:
    """The share of a rejected step at which the parabola through what is known is least."""
    rise = change - expected
    return float(np.clip(-expected / (2 * rise), 0.1, 0.5)) if 0 < rise < math.inf else 0.1


def stopped_short(problem: Problem[Any], iteration: int) -> str:
    keys = _easing_keys(problem) if problem.options.iterations == "auto" else "iterations"
    return f"stopped at iteration {iteration:,}, short of convergence. Raise {keys}."


def _easing_keys(problem: Problem[Any]) -> str:
    """A penalty that is auto, or that the cost function lacks, cannot be raised."""
    is_number = problem.options.algorithm.values().get("regularization", "auto") != "auto"
    return "regularization or tolerance" if is_number else "tolerance"
