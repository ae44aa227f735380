"""`regularization: auto`: a warm-started path of penalties, judged on rows held out of the training rows.

It starts where glmnet's does (Friedman, Hastie and Tibshirani, 2010), and takes longer steps where the
held-out loss is flat.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from bigs.errors import SettingError
from bigs.fit.convex import least_squares, wide
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.warmup import after_warmup
from bigs.fit.objective import Measure, Objective, Sums
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, no_costs
from bigs.fit.scans import PartitionReader, Scan, Steps, View
from bigs.fit.statistics import Survey, merge_surveys
from bigs.fit.validation.splits import Split
from bigs.kernels.layout import Doubles

_FOLDS = 5
_SMALL_ROWS, _SMALL_VALUES = 20_000, 2**21
"""A table with fewer rows, and fewer stored values × outputs, has folds. A larger has one held-out part."""
_LEAST_L1_RATIO = 1e-3
"""No L2 penalty makes the weights zero, so glmnet starts it as if it had this much L1."""
_FLAT = 1e-4
"""A change in the held-out loss of less than this share of the first one's, or less once it is small."""
_FLAT_DECADES = 3
_LONGEST = 50


@serializable
@dataclass(frozen=True, eq=False)
class HeldOutLoss(Scan):
    """As `Measure`, but the few rows that count are picked out before they are scaled and multiplied."""

    objective: Objective
    view: View
    weights: Doubles

    def run(self, source: PartitionReader) -> Steps[Sums]:
        total, features = Sums(), self.view.features
        for batch in source.batches(replace(self.view, features=features.unscaled())):
            own = batch.take(batch.training_rows)
            total.add(self.objective.sums(replace(own, rows=features.scaling.apply(own.rows)), self.weights))
            yield
        return total


@serializable
@dataclass(eq=False)
class InnerFit:
    solver: Solver
    weights: Doubles | None = None
    """The optimum under the latest penalty, once it is reached."""

    def advance(self, results: list[list[Any]]) -> None:
        """It goes on until it needs the rows again."""
        while not isinstance(outcome := self.solver.advance(results), Solution):
            self.solver, results = outcome, []
            if outcome.scans():
                return
        self.weights = outcome.model.weights

    def held_out_loss(self) -> Scan:
        problem = self.solver.problem
        assert problem.view.split is not None and self.weights is not None
        return HeldOutLoss(problem.objective, _on(problem.view, problem.view.split.scored()), self.weights)


def _on(view: View, split: Split) -> View:
    return replace(view, split=split, weight_scale=1.0)


@serializable
@dataclass(eq=False)
class PenaltyPath(Solver):
    """First the inner splits are surveyed. Then each penalty is solved on them, and scored. Last comes `final`."""

    problem: Problem[Any]
    baseline: Baseline
    warmup: dict[str, Any]
    costs: Doubles = field(default_factory=no_costs)
    fits: list[InnerFit] = field(default_factory=list)
    penalty: float = math.inf
    path: Doubles = field(default_factory=no_costs)
    """Rows of a penalty and its held-out loss."""
    best_weights: Doubles | None = None
    final: Solver | None = None

    @property
    def _is_small(self) -> bool:
        stats = self.problem.stats
        return stats.rows < _SMALL_ROWS and stats.rows * stats.entries * self.problem.outputs < _SMALL_VALUES

    @property
    def _splits(self) -> list[Split]:
        problem, folds = self.problem, _FOLDS if self._is_small else 1
        return problem.dependence.inner_splits(problem.view.split, folds, problem.options.seed)

    def chosen(self) -> dict[str, Any]:
        return self.final.chosen() if self.final else self.warmup

    def progress(self) -> tuple[int, int | None]:
        return self.final.progress() if self.final else (len(self.path), None)

    def scans(self) -> list[Scan]:
        problem = self.problem
        if self.final:
            return self.final.scans()
        if not self.fits:
            view = replace(problem.view, features=problem.view.features.unscaled(), class_weights=None)
            constant = self.baseline.weights(problem.width)
            surveys = [Survey(_on(view, split), 1) for split in self._splits]
            return [Measure(problem.objective, problem.view, constant, with_gradient=True), *surveys]
        unsolved = [scan for fit in self.fits if fit.weights is None for scan in fit.solver.scans()]
        return unsolved or [fit.held_out_loss() for fit in self.fits]

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        if self.final:
            if isinstance(outcome := self.final.advance(results), Solution):
                return replace(outcome, path=self.path)
            self.final, self.costs = outcome, outcome.costs
        elif not self.fits:
            self._begin(Sums.merged(results[0]), results[1:])
        elif unsolved := [fit for fit in self.fits if fit.weights is None]:
            rest = iter(results)
            for fit in unsolved:
                fit.advance(list(islice(rest, len(fit.solver.scans()))))
        else:
            self._record(Sums.merged([part for parts in results for part in parts]))
        return self

    def _begin(self, at_constant: Sums, surveys: list[list[Any]]) -> None:
        self.penalty = self._strongest(at_constant)
        for split, parts in zip(self._splits, surveys, strict=True):
            stats = merge_surveys(parts)[0]
            if 0 < stats.rows < self.problem.stats.rows:
                view = replace(self.problem.view, split=split, weight_scale=stats.weight_scale)
                inner = replace(self.problem, view=view, stats=stats, penalties=_LONGEST, is_rough=True)
                inner = inner.choosing(regularization=self.penalty)
                if least_squares.suits(inner):
                    self.fits.append(InnerFit(least_squares.LeastSquares.begin(inner, self.baseline, {})))
                else:
                    self.fits.append(InnerFit(after_warmup(inner, self.baseline, inner.guess, {})))
        if not self.fits:
            raise _too_few_rows()

    def _strongest(self, at_constant: Sums) -> float:
        """The least L1 penalty under which every weight is zero."""
        problem, moments = self.problem, self.problem.stats.moments
        assert at_constant.gradient is not None
        gradient = at_constant.gradient / at_constant.rows
        # The constant is a sample's. To first order, this is the gradient at the best one.
        shift, factor, _ = (array[moments.features] for array in problem.scaling.everywhere)
        means = (moments.mean - shift) * factor * problem.options.fit_bias
        basis = problem.basis
        shared = np.isin(moments.features, basis.singles[len(basis.penalties) - basis.shapes :])
        steepest = np.abs(gradient[:, moments.features] - gradient[:, -1:] * means)[:, shared].max(initial=0)
        penalty, least = problem.objective.penalty, _LEAST_L1_RATIO
        if problem.objective.loss(problem.outputs).is_quadratic:  # its L2 penalty has no units
            least *= min(problem.stats.label_deviation or 1, 1)
        return float(steepest / max(penalty.l1 / penalty.strength, least)) or 1.0

    def _record(self, held_out: Sums) -> None:
        if not held_out.rows:
            raise _too_few_rows()
        loss = held_out.loss / held_out.rows * self.problem.view.weight_scale
        loss = loss if math.isfinite(loss) else float(np.finfo(np.float32).max)
        if loss < self.path[:, 1].min(initial=math.inf):
            self.best_weights = np.mean([fit.weights for fit in self.fits if fit.weights is not None], axis=0)
        self.path = np.concatenate([self.path, [[self.penalty, loss]]])
        if (weaker := self._next_penalty()) is None:
            problem = self.problem.choosing(regularization=self._best_penalty())
            self.final, self.fits = after_warmup(problem, self.baseline, self.best_weights, self.warmup), []
            return
        self.penalty = weaker
        for fit in self.fits:
            fit.solver = fit.solver.warm_started(fit.solver.problem.choosing(regularization=weaker))
            fit.weights = None
            if not fit.solver.scans():
                fit.advance([])

    @property
    def _is_wide(self) -> bool:
        """Each penalty then takes many passes, so few are tried, and the best is interpolated."""
        return not self._is_small and wide.suits(self.problem.choosing(regularization=self.penalty))

    def _best_penalty(self) -> float:
        (penalties, losses), best = self.path.T, int(self.path[:, 1].argmin())
        if not (self._is_wide and 0 < best < len(losses) - 1):
            return float(penalties[best])
        before, after = losses[[best - 1, best + 1]] - losses[best]
        return float(f"{penalties[best] * 10 ** ((after - before) / (after + before) / 2):.3g}")

    def _next_penalty(self) -> float | None:
        (penalties, losses), best = self.path.T, self.path[:, 1].argmin()
        noise = _FLAT * np.clip(10 * np.abs(losses), abs(losses[0]) / 100, abs(losses[0]))
        is_flat = np.abs(np.diff(losses)) <= noise[1:]
        has_risen = self.penalty <= penalties[best] / 10 and losses[-1] > losses[best] + noise[best]
        has_settled = not is_flat.all() and is_flat[-_FLAT_DECADES:].all()
        if has_risen or has_settled or len(self.path) >= _LONGEST or self.penalty < penalties[0] * 1e-18:
            return None
        has_l1 = self.problem.objective.penalty.l1 > 0
        is_idle = is_flat[-1] if len(is_flat) else not has_l1
        steps_per_decade = 1 if is_idle or self._is_wide else (3 if self._is_small else 2) + 2 * has_l1
        return float(f"{self.penalty / 10 ** (1 / steps_per_decade):.3g}")


def _too_few_rows() -> SettingError:
    return SettingError("has too few rows or groups to choose a penalty from. Give regularization a number.")
