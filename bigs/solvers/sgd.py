"""The iterations of parallel SGD: their rounds, the guard against divergence, and when to stop."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bigs.errors import DivergedError
from bigs.kernels.layout import Doubles, StepKind
from bigs.solvers.objective import Measure, Sums
from bigs.solvers.position import Position, Schedule
from bigs.solvers.problem import Fit, Fitted, Problem, no_costs, with_cost
from bigs.solvers.sampling import Sampler
from bigs.solvers.scans import Batch, Scan
from bigs.solvers.scheduling import Scheduled
from bigs.solvers.sgd_pass import Pass

MAX_AUTO_ITERATIONS = 1_000
_PATIENCE = 5
_BACK_OFF, _MAX_BACK_OFFS = 4, 15
_MEASURED_ROWS, _MAX_STRIDE = 2**15, 8
"""A large table's cost is estimated on at least so many rows, and at least an eighth of them."""


@dataclass(eq=False)
class Descent(Scheduled):
    """A round makes the next iteration's pass, and beside it measures the cost after the last."""

    costs: Doubles = field(default_factory=no_costs)
    first_cost: float = math.inf
    best: float = math.inf
    stalls: int = 0
    back_offs: int = 0
    is_last: bool = False
    """This round only measures."""

    @classmethod
    def begin(cls, problem: Problem, sample: Batch) -> Self:
        recipe, start = problem.recipe, problem.start
        averages = recipe.average is not False and (recipe.average is not None or recipe.form != "centroids")
        if start is None:
            position = cls._first_position(problem, sample)
        elif recipe.method == "tuned":
            position = Position(start.weights, counts=start.memory.get("counts"))
        else:
            position = Position.of(start, averages)
        descent = cls(problem, position, position, Schedule(1.0))
        descent.schedule = descent._schedule(sample, averages)
        return descent

    # What each form of model adds.

    @classmethod
    def _first_position(cls, problem: Problem, sample: Batch) -> Position:
        raise NotImplementedError

    def _merged(self, ends: list[Position]) -> Position:
        return self.position.followed_by(ends)

    def _stepped(self, sums: Sums, gradient: Doubles, step: float) -> Doubles:
        """The weights after a step of batch gradient descent, given the mean gradient of the loss."""
        return self.position.iterate - step * gradient

    def _criterion(self, cost: float, moved: Position) -> float:
        """What must keep falling for `iterations: auto` to go on."""
        return cost

    def _default_tolerance(self) -> float:
        return 1e-4

    def _blow_up(self) -> float:
        """By how many times the cost must rise to show divergence, and not merely too long a step."""
        return math.inf

    def _finished(self, sums: Sums) -> Fit | Fitted:
        raise NotImplementedError

    # The rounds.

    @property
    def _done(self) -> int:
        return self.position.iteration - self.origin.iteration

    @property
    def _limit(self) -> int:
        iterations = self.problem.recipe.iterations
        return MAX_AUTO_ITERATIONS if iterations == "auto" else iterations

    @property
    def _tolerance(self) -> float:
        tolerance = self.problem.recipe.tolerance
        return self._default_tolerance() if tolerance is None else tolerance

    @property
    def _is_guarded(self) -> bool:
        recipe = self.problem.recipe
        return not recipe.hessian and (recipe.step_size == "auto" or recipe.method == "tuned")

    def chosen(self) -> dict[str, Any]:
        is_open_ended = self.problem.recipe.iterations == "auto"
        return super().chosen() | ({"tolerance": self._tolerance} if is_open_ended else {})

    def progress(self) -> tuple[int, int | None]:
        return self._done, None if self.problem.recipe.iterations == "auto" else self._limit

    def _stride(self) -> int:
        return int(np.clip(self.problem.facts.rows // _MEASURED_ROWS, 1, _MAX_STRIDE))

    def _pass(self) -> Scan:
        problem, recipe = self.problem, self.problem.recipe
        if recipe.batch_size == "all":
            return Measure(self.objective, problem.view, self.position.iterate, with_gradient=True)
        sampler = Sampler(recipe.sampling, self._instances, recipe.seed, self.position.iteration)
        walk = replace(self._walk(), position=replace(self.position, total=None))
        return Pass(walk, problem.view, sampler, problem.facts.sizes)

    def scans(self) -> list[Scan]:
        problem = self.problem
        measure = Measure(self.objective, problem.view, self.position.weights, self._stride())
        if self.is_last:
            return [measure]
        is_watched = self._is_guarded or problem.recipe.iterations == "auto" or problem.view.split is None
        return [self._pass(), measure] if is_watched or not self._done else [self._pass()]

    def _after(self, results: list[Any]) -> Position:
        position = self.position
        if self.problem.recipe.batch_size == "all":
            sums, updates = Sums.merged(results), position.updates + 1
            assert sums.gradient is not None
            iterate = self._stepped(
                sums, sums.gradient / sums.rows, self.schedule.step_after(position.updates)
            )
            end = Position(iterate, updates=updates, counts=sums.sizes)
            if updates >= self.schedule.average_from:
                end = replace(end, total=iterate, averaged=1.0)
            position = position.followed_by([end])
        else:
            position = self._merged([end for end in results if end is not None])
        return position

    def advance(self, results: list[list[Any]]) -> Fit | Fitted:
        position = self.position
        if self.problem.recipe.average is None and position.total is not None and not self.is_last:
            # Early iterates are forgotten, as in the polynomial-decay averaging of Shamir and Zhang (2013).
            kept = self._done / (self._done + 4)
            self.position = replace(position, total=kept * position.total, averaged=kept * position.averaged)
        moved = position if self.is_last else self._after(results[0])
        if self.is_last or len(results) > 1:
            sums = Sums.merged(results[-1])
            cost = self.objective.mean_cost(sums, position.weights)
            if not self._done:
                self.first_cost = cost
            elif self._has_blown_up(cost):
                return self._back_off(position)
            self._record(cost, moved)
            if self.is_last:
                return self._finished(sums)
            moved = self._mended(moved, sums)
        if not np.isfinite(moved.weights.astype(np.float32)).all():
            return self._back_off(moved)
        self.position = moved
        has_stalled = self.problem.recipe.iterations == "auto" and self.stalls >= _PATIENCE
        self.is_last = has_stalled or self._done >= self._limit
        return self

    def _mended(self, moved: Position, sums: Sums) -> Position:
        return moved

    def _has_blown_up(self, cost: float) -> bool:
        limit = self._blow_up()
        if self._is_guarded and limit < math.inf and self.back_offs < _MAX_BACK_OFFS // 2:
            return cost > abs(self.first_cost) * 10 + float(np.finfo(np.float32).eps)
        return cost == math.inf or cost > limit * max(abs(self.first_cost), 1)

    def _record(self, cost: float, moved: Position) -> None:
        iteration = self.position.iteration
        has_cost = self.problem.recipe.form != "custom" or self.objective.methods.has_cost
        if has_cost and math.isfinite(cost) and iteration not in self.costs[-1:, 0]:
            self.costs = with_cost(self.costs, iteration, cost)
        if self._done and not self.is_last:
            criterion = self._criterion(cost, moved)
            gains = self.best == math.inf or criterion < self.best - self._tolerance * abs(self.best)
            self.stalls, self.best = 0 if gains else self.stalls + 1, min(self.best, criterion)

    def _back_off(self, position: Position) -> Fit:
        """Begin again with a shorter step, if the step was ours to choose."""
        problem, step = self.problem, self.schedule.step
        if self._is_guarded and self.back_offs < _MAX_BACK_OFFS:
            schedule = self._decaying_from(step / _BACK_OFF, self.schedule.average_from)
            return type(self)(problem, self.origin, self.origin, schedule, back_offs=self.back_offs + 1)
        remedy = "Check the cost function." if self._is_guarded else "Remove stepSize to have it chosen."
        if column := problem.largest_column():
            remedy = f"{remedy.removesuffix('.')}, or set standardize: true."
        raise DivergedError(
            f"diverged in iteration {position.iteration} with stepSize {step:g}.{column} {remedy}"
        )

    def _remedy_for_rising(self) -> str:
        if self._is_guarded:
            return " Check that the cost function's gradient is that of its cost."
        is_scheduled = self.problem.recipe.step_kind == StepKind.SCHEDULED
        remedy = "Remove stepSize to have it chosen." if is_scheduled else "Set method: tuned."
        return f"{self.problem.largest_column()} {remedy}"

    def _fitted(self, *notes: str, **fields: Any) -> Fitted:
        recipe, converged, said = self.problem.recipe, None, list(notes)
        if recipe.iterations == "auto" and not (converged := self.stalls >= _PATIENCE):
            said.append(
                f"stopped after {self._done:,} iterations, short of convergence. Give iterations a number."
            )
        if self.back_offs and recipe.step_size != "auto":
            said.append(f"diverged with stepSize {recipe.step_size:g}, and so used {self.schedule.step:g}.")
        if len(self.costs) and self.costs[-1, 1] > 2 * self.first_cost > 0:
            said.append(f"ended at a higher cost than it began with.{self._remedy_for_rising()}")
            converged = None if converged is None else False
        memory = self.position.memory() | ({} if recipe.hessian else {"step": self.schedule.step})
        model = self.problem.model(self.position.weights, memory, **fields)
        return Fitted(model, self.costs, self.chosen(), converged, tuple(said))
