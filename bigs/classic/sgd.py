"""Parallel SGD (Zinkevich et al., 2010): every partition descends from the same weights, and their mean is next."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from bigs.classic.sgd_pass import PassStart, Position, Sampler, Sampling, Schedule, SgdPass
from bigs.classic.step_size import calibrated_step, trial_start
from bigs.errors import DivergedError
from bigs.fit.objective import Measure, Objective, Sums
from bigs.fit.problem import Problem, Solution, Solver, no_costs, with_cost
from bigs.fit.scans import Batch, Scan
from bigs.fit.spec import SAMPLE_ROWS, Spec
from bigs.kernels.layout import Doubles, StepKind

MAX_AUTO_ITERATIONS = 1_000
_PATIENCE = 5
_BACK_OFF, _MAX_BACK_OFFS = 4, 15
_MEASURED_ROWS, _MAX_STRIDE = 2**15, 8
"""A large table's cost is estimated on at least so many rows, and at least an eighth of them."""


@dataclass(frozen=True, eq=False)
class SgdOptions(Spec):
    step_size: float | Literal["auto"] = "auto"
    iterations: int | Literal["auto"] = 1
    tolerance: float | None = None
    instances_per_data_partition: int | None = None
    sampling: Sampling = "shuffle"
    schedule: Literal["constant", "optimal", "invscaling"] | None = None
    power_t: float | None = None
    average: bool | int | None = None
    batch_size: int | Literal["all"] = 1
    step_kind: StepKind = StepKind.SCHEDULED

    @property
    def steps_by_count(self) -> bool:
        """Whether the step is 1 / a count of rows, and follows no schedule."""
        return False


@dataclass(eq=False)
class ParallelSgd(Solver):
    """A round makes the next iteration's pass, and beside it measures the cost after the last."""

    problem: Problem[SgdOptions]
    origin: Position
    position: Position
    schedule: Schedule
    costs: Doubles = field(default_factory=no_costs)
    first_cost: float = math.inf
    best: float = math.inf
    stalls: int = 0
    back_offs: int = 0
    is_last: bool = False
    """This round only measures."""

    @classmethod
    def begin(cls, problem: Problem[Any], sample: Batch) -> Self:
        options, start = problem.options, problem.start
        averages = options.average is not False and (
            options.average is not None or options.form != "centroids"
        )
        if start is None:
            position = cls._first_position(problem, sample)
        elif options.method == "tuned":
            position = Position(start.weights, counts=start.memory.get("counts"))
        else:
            position = Position.of(start, averages)
        descent = cls(problem, position, position, Schedule(1.0))
        descent.schedule = descent.chosen_schedule(sample, averages)
        return descent

    # What each form of model adds.

    @classmethod
    def _first_position(cls, problem: Problem[Any], sample: Batch) -> Position:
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

    def _finished(self, sums: Sums) -> Solver | Solution:
        raise NotImplementedError

    # The schedule: the first step, how it decays, and which iterates are averaged.

    @property
    def objective(self) -> Objective:
        return self.problem.objective

    @property
    def _instances(self) -> int | None:
        return self.problem.options.instances_per_data_partition

    @property
    def _rows_per_iteration(self) -> float:
        return self._instances or self.problem.stats.rows / len(self.problem.stats.sizes)

    def _start(self) -> PassStart:
        options = self.problem.options
        size = SAMPLE_ROWS if options.batch_size == "all" else options.batch_size
        return PassStart(
            self.objective,
            self.schedule,
            self.position,
            size,
            options.step_kind.value,
            options.steps_by_count,
        )

    def chosen_schedule(self, sample: Batch, averages: bool) -> Schedule:
        problem, options = self.problem, self.problem.options
        remembered = problem.start.memory if problem.start and options.method == "textbook" else {}
        if options.step_size != "auto" or options.steps_by_count or "step" in remembered:
            step = remembered.get("step", 1.0) if options.step_size == "auto" else options.step_size
        else:
            deviation = problem.stats.label_deviation if problem.view.target.purpose == "regressor" else None
            step = calibrated_step(trial_start(self._start(), averages), sample, deviation)
            if options.schedule == "constant" and options.batch_size != "all":
                # Noise, and not the distance to go, limits a longer pass.
                step *= np.clip(SAMPLE_ROWS / self._rows_per_iteration, 2**-8, 1) ** (
                    1 / 4 if averages else 1 / 2
                )
        return self._decaying_from(float(step), self._first_averaged() if averages else math.inf)

    def _decaying_from(self, step: float, average_from: float) -> Schedule:
        options = self.problem.options
        decay, power = {
            "constant": (0.0, 0.0),
            "optimal": (step * self.objective.penalty.strength, 1.0),
            "invscaling": (1.0, 0.5),
            None: (0.0, 0.0) if options.batch_size == "all" else self._tuned_decay(step),
        }[options.schedule]
        return Schedule(
            step, decay, power if options.power_t is None or not decay else options.power_t, average_from
        )

    def _first_averaged(self) -> float:
        average = self.problem.options.average
        return 1.0 if average is None else float(max(average, 1))

    def _tuned_decay(self, step: float) -> tuple[float, float]:
        return self._start().batch_size / SAMPLE_ROWS, 0.5

    def chosen(self) -> dict[str, Any]:
        options, schedule = self.problem.options, self.schedule
        chosen: dict[str, Any] = {"instancesPerDataPartition": round(self._rows_per_iteration)}
        chosen["average"] = schedule.averages and (schedule.average_from <= 1 or int(schedule.average_from))
        if not options.steps_by_count:
            decaying = f"stepSize / (1 + {schedule.decay:.3g} t)^powerT" if schedule.decay else "constant"
            chosen |= {
                "stepSize" if options.step_kind == StepKind.SCHEDULED else "aggressiveness": schedule.step,
                "schedule": options.schedule or decaying,
                "powerT": schedule.power,
            }
        return chosen | ({"tolerance": self._tolerance} if options.iterations == "auto" else {})

    # The rounds.

    @property
    def _done(self) -> int:
        return self.position.iteration - self.origin.iteration

    @property
    def _limit(self) -> int:
        iterations = self.problem.options.iterations
        return MAX_AUTO_ITERATIONS if iterations == "auto" else iterations

    @property
    def _tolerance(self) -> float:
        tolerance = self.problem.options.tolerance
        return self._default_tolerance() if tolerance is None else tolerance

    @property
    def _is_guarded(self) -> bool:
        options = self.problem.options
        return not options.steps_by_count and (options.step_size == "auto" or options.method == "tuned")

    @property
    def _has_converged(self) -> bool:
        return self.stalls >= _PATIENCE

    def progress(self) -> tuple[int, int | None]:
        return self._done, None if self.problem.options.iterations == "auto" else self._limit

    def _stride(self) -> int:
        return int(np.clip(self.problem.stats.rows // _MEASURED_ROWS, 1, _MAX_STRIDE))

    def _pass(self) -> Scan:
        problem, options = self.problem, self.problem.options
        if options.batch_size == "all":
            return Measure(self.objective, problem.view, self.position.iterate, with_gradient=True)
        sampler = Sampler(options.sampling, self._instances, options.seed, self.position.iteration)
        start = replace(self._start(), position=replace(self.position, total=None))
        return SgdPass(start, problem.view, sampler, problem.stats.sizes)

    def scans(self) -> list[Scan]:
        problem = self.problem
        measure = Measure(self.objective, problem.view, self.position.weights, self._stride())
        if self.is_last:
            return [measure]
        is_watched = self._is_guarded or problem.options.iterations == "auto" or problem.view.split is None
        return [self._pass(), measure] if is_watched or not self._done else [self._pass()]

    def _after(self, results: list[Any]) -> Position:
        position = self.position
        if self.problem.options.batch_size == "all":
            sums, updates = self.objective.sums_class.merged(results), position.updates + 1
            assert sums.gradient is not None
            iterate = self._stepped(
                sums, sums.gradient / sums.rows, self.schedule.step_after(position.updates)
            )
            end = Position(iterate, updates=updates, counts=getattr(sums, "sizes", None))
            if updates >= self.schedule.average_from:
                end = replace(end, total=iterate, averaged=1.0)
            position = position.followed_by([end])
        else:
            position = self._merged([end for end in results if end is not None])
        return position

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        position = self.position
        if self.problem.options.average is None and position.total is not None and not self.is_last:
            # Early iterates are forgotten, as in the polynomial-decay averaging of Shamir and Zhang (2013).
            kept = self._done / (self._done + 4)
            self.position = replace(position, total=kept * position.total, averaged=kept * position.averaged)
        moved = position if self.is_last else self._after(results[0])
        if self.is_last or len(results) > 1:
            sums = self.objective.sums_class.merged(results[-1])
            cost = self.objective.mean_cost(sums, position.weights)
            if not self._done:
                self.first_cost = cost
            elif self._has_blown_up(cost):
                return self._back_off(position)
            self._record(cost, moved)
            if self.is_last:
                return self._finished(sums)
            moved = self._reseeded(moved, sums)
        if not np.isfinite(moved.weights.astype(np.float32)).all():
            return self._back_off(moved)
        self.position = moved
        has_stalled = self.problem.options.iterations == "auto" and self._has_converged
        self.is_last = has_stalled or self._done >= self._limit
        return self

    def _reseeded(self, moved: Position, sums: Sums) -> Position:
        """For k-means to move its empty centroids."""
        return moved

    def _has_blown_up(self, cost: float) -> bool:
        limit = self._blow_up()
        if self._is_guarded and limit < math.inf and self.back_offs < _MAX_BACK_OFFS // 2:
            return cost > abs(self.first_cost) * 10 + float(np.finfo(np.float32).eps)
        return cost == math.inf or cost > limit * max(abs(self.first_cost), 1)

    def _record(self, cost: float, moved: Position) -> None:
        iteration = self.position.iteration
        has_cost = self.objective.has_cost
        if has_cost and math.isfinite(cost) and iteration not in self.costs[-1:, 0]:
            self.costs = with_cost(self.costs, iteration, cost)
        if self._done and not self.is_last:
            criterion = self._criterion(cost, moved)
            gains = self.best == math.inf or criterion < self.best - self._tolerance * abs(self.best)
            self.stalls, self.best = 0 if gains else self.stalls + 1, min(self.best, criterion)

    def _back_off(self, position: Position) -> Solver:
        """Begin again with a shorter step, if the step was ours to choose."""
        problem, step = self.problem, self.schedule.step
        if self._is_guarded and self.back_offs < _MAX_BACK_OFFS:
            schedule = self._decaying_from(step / _BACK_OFF, self.schedule.average_from)
            return type(self)(problem, self.origin, self.origin, schedule, back_offs=self.back_offs + 1)
        remedy = "Check the cost function." if self._is_guarded else "Remove stepSize to have it chosen."
        if (column := problem.largest_column()) and problem.may_standardize:
            remedy = f"{remedy.removesuffix('.')}, or set standardize: true."
        raise DivergedError(
            f"diverged in iteration {position.iteration} with stepSize {step:g}.{column} {remedy}"
        )

    def _remedy_for_rising(self) -> str:
        if self._is_guarded:
            return " Check that the cost function's gradient is that of its cost."
        is_scheduled = self.problem.options.step_kind == StepKind.SCHEDULED
        remedy = "Remove stepSize to have it chosen." if is_scheduled else "Set method: tuned."
        return f"{self.problem.largest_column()} {remedy}"

    def _solution(self, *notes: str, **fields: Any) -> Solution:
        options, converged, said = self.problem.options, None, list(notes)
        if options.iterations == "auto" and not (converged := self._has_converged):
            said.append(
                f"stopped after {self._done:,} iterations, short of convergence. Give iterations a number."
            )
        if self.back_offs and options.step_size != "auto":
            said.append(f"diverged with stepSize {options.step_size:g}, and so used {self.schedule.step:g}.")
        if len(self.costs) and self.costs[-1, 1] > 2 * self.first_cost > 0:
            said.append(f"ended at a higher cost than it began with.{self._remedy_for_rising()}")
            converged = None if converged is None else False
        memory = self.position.memory() | ({} if options.steps_by_count else {"step": self.schedule.step})
        model = self.problem.model(self.position.weights, memory, **fields)
        return Solution(model, self.costs, self.chosen(), converged, tuple(said))
