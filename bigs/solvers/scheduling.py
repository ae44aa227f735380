"""Choosing a descent's schedule: its first step, how that decays, and which iterates are averaged."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigs.kernels.layout import StepKind
from bigs.solvers.objective import Objective
from bigs.solvers.position import Position, Schedule
from bigs.solvers.problem import Fit, Problem
from bigs.solvers.scans import Batch
from bigs.solvers.sgd_pass import Walk
from bigs.solvers.step_size import SAMPLE_ROWS, calibrated_step, trial_walk


@dataclass(eq=False)
class Scheduled(Fit):
    problem: Problem
    origin: Position
    position: Position
    schedule: Schedule

    @property
    def objective(self) -> Objective:
        recipe = self.problem.recipe
        return Objective(recipe.algorithm, self.problem.width, recipe.fit_bias, recipe.penalize_bias)

    @property
    def _instances(self) -> int | None:
        return self.problem.recipe.instances_per_data_partition

    @property
    def _rows_per_iteration(self) -> float:
        return self._instances or self.problem.facts.rows / len(self.problem.facts.sizes)

    def _walk(self) -> Walk:
        recipe = self.problem.recipe
        size = SAMPLE_ROWS if recipe.batch_size == "all" else recipe.batch_size
        return Walk(
            self.objective, self.schedule, self.position, size, recipe.step_kind.value, recipe.hessian
        )

    def _schedule(self, sample: Batch, averages: bool) -> Schedule:
        problem, recipe = self.problem, self.problem.recipe
        remembered = problem.start.memory if problem.start and recipe.method == "textbook" else {}
        if recipe.step_size != "auto" or recipe.hessian or "step" in remembered:
            step = remembered.get("step", 1.0) if recipe.step_size == "auto" else recipe.step_size
        else:
            step = calibrated_step(trial_walk(self._walk(), averages), sample, problem.facts.label_deviation)
            if recipe.schedule == "constant" and recipe.batch_size != "all":
                # Noise, and not the distance to go, limits a longer pass.
                step *= np.clip(SAMPLE_ROWS / self._rows_per_iteration, 2**-8, 1) ** (
                    1 / 4 if averages else 1 / 2
                )
        return self._decaying_from(float(step), self._first_averaged() if averages else math.inf)

    def _decaying_from(self, step: float, average_from: float) -> Schedule:
        recipe = self.problem.recipe
        decay, power = {
            "constant": (0.0, 0.0),
            "optimal": (step * sum(self.objective.penalties()), 1.0),
            "invscaling": (1.0, 0.5),
            None: (0.0, 0.0) if recipe.batch_size == "all" else self._tuned_decay(step),
        }[recipe.schedule]
        return Schedule(
            step, decay, power if recipe.power_t is None or not decay else recipe.power_t, average_from
        )

    def _first_averaged(self) -> float:
        average = self.problem.recipe.average
        return 1.0 if average is None else float(max(average, 1))

    def _tuned_decay(self, step: float) -> tuple[float, float]:
        return self._walk().batch_size / SAMPLE_ROWS, 0.5

    def chosen(self) -> dict[str, Any]:
        recipe, schedule = self.problem.recipe, self.schedule
        chosen: dict[str, Any] = {"instancesPerDataPartition": round(self._rows_per_iteration)}
        chosen["average"] = schedule.averages and (schedule.average_from <= 1 or int(schedule.average_from))
        if not recipe.hessian:
            decaying = f"stepSize / (1 + {schedule.decay:.3g} t)^powerT" if schedule.decay else "constant"
            chosen |= {
                "stepSize" if recipe.step_kind == StepKind.SCHEDULED else "aggressiveness": schedule.step,
                "schedule": recipe.schedule or decaying,
                "powerT": schedule.power,
            }
        return chosen
