"""From near the optimum to it. Each iteration is one pass, which tries a step and finds the gradient there."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bigs.errors import DivergedError
from bigs.kernels.layout import Doubles, Loss
from bigs.modules.learning.descent.linear import link_of, loss_of
from bigs.modules.learning.objectives import Objective
from bigs.modules.learning.problem import Fit, Fitted, Problem, no_costs, with_cost
from bigs.modules.learning.tuned.derivatives import Curvature, Curvatures, Gradient, Place
from bigs.modules.learning.tuned.directions import (
    Pairs,
    inner,
    quasi_newton,
    steepest,
    stiffness,
    within_orthant,
)
from bigs.modules.learning.tuned.effort import Effort
from bigs.modules.learning.tuned.preconditioner import Preconditioner
from bigs.modules.parcels import packable
from bigs.modules.scans import Scan

MAX_ITERATIONS = 5_000
_PAIRS, _PAIR_BYTES = 20, 2**26
_MAX_HALVINGS = 12
_SHARPENING = 4
_RESOLVES = 3
_FIRST_DAMPING, _RELIEF = 0.03, 2
_NEGLIGIBLE = 1e-9
"""A cost of this share of the first is as good as none: separable rows with no penalty have no optimum."""


@packable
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


@packable
@dataclass(eq=False)
class Finish(Fit):
    problem: Problem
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
    def begin(problem: Problem, weights: Doubles, opening: dict[str, Any]) -> "Finish":
        finish = Finish(problem, weights.take(np.append(problem.active, -1), axis=1), opening)
        finish.trial = finish._balanced(finish.trial)
        if finish._loss == Loss.HINGE:
            finish.smoothing = 1.0
        elif finish._loss in (Loss.HUBER, Loss.EPSILON_INSENSITIVE):
            finish.smoothing = finish._usable(finish._label_scale / 2)
        finish.damping = _FIRST_DAMPING if finish.smoothing else 0.0
        return finish

    # What does not change.

    @cached_property
    def _objective(self) -> Objective:
        recipe = self.problem.recipe
        return Objective(recipe.algorithm, self.problem.width, recipe.fit_bias, recipe.penalize_bias)

    @cached_property
    def _loss(self) -> Loss:
        return loss_of(self._objective, self.problem.outputs)

    @cached_property
    def _penalties(self) -> tuple[Doubles, Doubles]:
        penalised = np.append(np.ones(len(self.problem.active)), self._objective.penalize_bias)
        l2, l1 = self._objective.penalties()
        return l2 * penalised, l1 * penalised

    @property
    def _label_scale(self) -> float:
        return self.problem.facts.label_deviation or 1.0

    @property
    def _corner(self) -> tuple[float, float]:
        """The loss's steepest slope, and the width over which it is rounded already."""
        epsilon = getattr(self._objective.algorithm, "epsilon", 0.0)
        return (epsilon, epsilon) if self._loss == Loss.HUBER else (1.0, 0.0)

    def _usable(self, smoothing: float) -> float:
        return smoothing if smoothing > self._corner[1] else 0.0

    @property
    def _effort(self) -> Effort:
        return Effort.of(self.problem, self.reads_all)

    @property
    def _tolerance(self) -> float:
        if (tolerance := self.problem.recipe.tolerance) is not None:
            return tolerance
        if self._loss in (Loss.HINGE, Loss.EPSILON_INSENSITIVE):
            return 2e-3
        is_quick = (
            not self._effort.is_large
            and self._effort.share
            and self._loss != Loss.HUBER
            and not self._penalties[1].any()
        )
        return 1e-7 if is_quick else 2e-4

    def _balanced(self, weights: Doubles) -> Doubles:
        """A softmax ignores what all classes share, and L2 is least without it."""
        if self._loss != Loss.SOFTMAX:
            return weights
        balanced: Doubles = weights - weights.mean(axis=0) * (self._penalties[1] == 0)
        return balanced

    def chosen(self) -> dict[str, Any]:
        return self.opening | {"tolerance": self._tolerance}

    def progress(self) -> tuple[int, int | None]:
        iterations = self.problem.recipe.iterations
        return self.iteration, None if iterations == "auto" else iterations

    # The rounds.

    def _place(self, weights: Doubles) -> Place:
        return Place(self._objective, self.problem.view, self.problem.active, weights, self.smoothing)

    def scans(self) -> list[Scan]:
        facts, effort = self.problem.facts, self._effort
        scans: list[Scan] = [
            Gradient.at(self._place(self.trial), bool((facts.moments.known < facts.rows).any()))
        ]
        if self.measures:
            # A dear measure is not risked on a trial that may be refused.
            at = self.trial if self.point is None or effort.interval == 1 else self.point.weights
            height, width = self._corner
            bend = self.smoothing or width or self._label_scale
            sampling = effort.stride, effort.share
            scans.append(
                Curvature(self._place(at), *sampling, self._label_scale, self.damping * height, bend)
            )
        return scans

    def advance(self, results: list[list[Any]]) -> Fit | Fitted:
        tried, before = self._point(results[0]), self.point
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
        limit = self.problem.recipe.iterations
        if has_converged or self.iteration >= (MAX_ITERATIONS if limit == "auto" else limit):
            return self._fitted(has_converged, tried if self.point is None else self.point)
        return self

    def _point(self, parts: list[Any]) -> Point:
        rows, weights = self.problem.facts.rows, self.trial
        (loss, smoothed, slopes), gradient = (sum(part[at] for part in parts) / rows for at in (0, 1))
        penalty, (height, width) = self._objective.penalty(weights), self._corner
        slack = loss - smoothed - (self.smoothing - width) * slopes / (2 * height) if self.smoothing else 0.0
        gradient = gradient + self._penalties[0] * weights
        return Point(weights, float(loss + penalty), float(smoothed + penalty), float(slack), gradient)

    def _slope(self, point: Point) -> Doubles:
        return steepest(point.weights, point.gradient, self._penalties[1])

    def _expected(self, point: Point) -> float:
        """The change in cost from `point` to the trial, if the slope held all the way."""
        return min(inner(self._slope(point), self.trial - point.weights), 0.0)

    def _precondition(self, mean: Curvatures) -> None:
        problem = self.problem
        typical = self._corner[0] / self.smoothing if self.smoothing else 1.0
        ridge = self._penalties[0] + 1e-12 * typical * np.append(
            problem.mean_squares[problem.mean_squares > 0], 1
        )
        if mean.products is None:
            # With few rows to a feature, most directions have only the penalty's curvature, and scaling
            # them by the diagonal would spread that one eigenvalue out (Hsia, Chiang and Lin, 2018).
            ridge[:-1] += self._penalties[0][:-1] * (
                np.clip(10 * len(ridge) / problem.facts.rows, 1, 16) ** 2 - 1
            )
        self.preconditioner = Preconditioner.of(mean, ridge, self._objective.fit_bias)
        self.age, self.measures = 0, False

    @property
    def _is_newton(self) -> bool:
        """Whether the preconditioner is the Hessian at the point, or a close estimate of it."""
        effort = self._effort
        is_close = (
            effort.share >= 1
            or effort.share * self.problem.facts.rows / effort.stride > 64 * self.trial.shape[1]
        )
        return is_close and effort.interval == 1 and self._loss not in (Loss.SOFTMAX, Loss.USER)

    def _accept(self, tried: Point) -> None:
        if self.point is not None and self.length == 1:
            self.damping /= _RELIEF
        if self.point is not None and not self._is_newton:
            kept = int(np.clip(_PAIR_BYTES // (2 * tried.weights.nbytes), 3, _PAIRS))
            pair = tried.weights - self.point.weights, tried.gradient - self.point.gradient
            self.pairs = [*self.pairs, pair][-kept:]
        self.point, self.halvings, self.age = tried, 0, self.age + 1
        self.recent = [*self.recent, tried.smoothed]

    def _aim(self) -> bool:
        """Choose the next trial, or say that there is no need for one."""
        point, l1 = self.point, self._penalties[1]
        assert point is not None and self.preconditioner is not None
        slope = self._slope(point)
        may_enter = (point.weights == 0) & (l1 > 0)
        free = ~may_enter | (slope != 0)
        free[:, -1] &= self._objective.fit_bias
        for _ in range(_RESOLVES):
            self.preconditioner = self.preconditioner.on(free, stiffness(point.weights, l1))
            direction = self._balanced(quasi_newton(self._balanced(slope), self.pairs, self.preconditioner))
            # The others' steps must not count on a weight that will be kept at zero.
            if not (uphill := may_enter & (direction * slope > 0)).any():
                break
            free = free & ~uphill
        gap, allowed = self._gap(point, slope, direction), self._tolerance * abs(point.cost)
        if gap + point.slack <= allowed or 0 <= point.cost <= _NEGLIGIBLE * self.costs[0, 1]:
            return True
        if point.slack > max(gap, allowed / 2):
            return self._sharpen()
        self.direction, self.length = direction, 1.0
        self.trial = within_orthant(point.weights + direction, point.weights, slope, l1)
        self.measures = self.age >= max(self._effort.interval, len(self.recent) // 4)
        return False

    def _gap(self, point: Point, slope: Doubles, direction: Doubles) -> float:
        """How far the smoothed cost is above its least: a bound where there is one, or else an estimate."""
        assert self.preconditioner is not None
        bound = math.inf if slope.any() else 0.0
        if l2 := self._objective.penalties()[0]:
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
        self.smoothing = self._usable(self.smoothing / _SHARPENING)
        self.trial, self.point, self.pairs, self.recent, self.measures = (
            self.point.weights,
            None,
            [],
            [],
            True,
        )
        self.length = 1.0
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
            return self._sharpen() if point.slack > self._tolerance * abs(point.cost) else True
        rise = tried.smoothed - point.smoothed - expected
        cut = float(np.clip(-expected / (2 * rise), 0.1, 0.5)) if 0 < rise < math.inf else 0.1
        self.length *= cut
        if self._loss not in (Loss.SQUARED, Loss.ADALINE):
            self.damping = min(max(self.damping, 1e-4) / cut, 1.0)
        moved = point.weights + self.length * self.direction
        self.trial = within_orthant(moved, point.weights, self._slope(point), self._penalties[1])
        return False

    def _fitted(self, has_converged: bool, point: Point) -> Fitted:
        notes = []
        if not has_converged:
            more = "Raise iterations" if self.problem.recipe.iterations != "auto" else "Raise regularization"
            notes.append(f"stopped after {self.iteration:,} iterations, short of convergence. {more}.")
        weights, link = (
            self._place(point.weights).full_weights(),
            link_of(self._objective, self.problem.outputs),
        )
        return Fitted(
            self.problem.model(weights, {}, link), self.costs, self.chosen(), has_converged, tuple(notes)
        )
