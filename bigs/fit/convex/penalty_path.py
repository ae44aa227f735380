"""`regularization: auto`: a warm-started path of penalties, judged on rows held out of the training rows.

It starts where glmnet's does (Friedman, Hastie and Tibshirani, 2010), and takes longer steps where the
held-out loss is flat.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigs.errors import SettingError
from bigs.fit.convex import wide
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.solving import Optimum, optimum
from bigs.fit.objective import Measure, Objective, Sums
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, no_costs
from bigs.fit.rounds import Rounds, checkpoint, phase, scanned, together
from bigs.fit.scans import PartitionReader, Steps, SummingScan, View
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
class HeldOutLoss(SummingScan):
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


@phase
def chosen_penalty(problem: Problem[Any], baseline: Baseline) -> Rounds[tuple[float, Doubles, Doubles]]:
    """The best penalty, weights near its optimum, and rows of each penalty that was tried with its held-out loss."""
    penalty, inner = yield from _inner_problems(problem, baseline)
    is_wide = not _is_small(problem) and wide.suits(problem.choosing(regularization=penalty))
    optima: list[Optimum | Doubles | None] = [problem.guess] * len(inner)
    path, best = no_costs(), no_costs()
    while True:
        penalty, optima, path, best = yield from checkpoint((penalty, optima, path, best))
        fits = [part.choosing(regularization=penalty) for part in inner]
        found = yield from together(
            optimum(fit, baseline, start) for fit, start in zip(fits, optima, strict=True)
        )
        scans = [
            HeldOutLoss(fit.objective, _on(fit.view, fit.view.split.scored()), end.weights)
            for fit, end in zip(fits, found, strict=True)
            if fit.view.split
        ]
        held_out = Sums.merged((yield from scanned(*scans)))
        if not held_out.rows:
            raise _too_few_rows()
        loss = held_out.loss / held_out.rows * problem.view.weight_scale
        loss = loss if math.isfinite(loss) else float(np.finfo(np.float32).max)
        if loss < path[:, 1].min(initial=math.inf):
            best = np.mean([end.weights for end in found], axis=0)
        optima, path = [*found], np.concatenate([path, [[penalty, loss]]])
        if (weaker := _next_penalty(problem, path, is_wide)) is None:
            return _best_penalty(path, is_wide), best, path
        penalty = weaker


def _on(view: View, split: Split) -> View:
    return replace(view, split=split, weight_scale=1.0)


def _is_small(problem: Problem[Any]) -> bool:
    stats = problem.stats
    return stats.rows < _SMALL_ROWS and stats.rows * stats.entries * problem.outputs < _SMALL_VALUES


@phase
def _inner_problems(problem: Problem[Any], baseline: Baseline) -> Rounds[tuple[float, list[Problem[Any]]]]:
    """The strongest penalty, and a problem for each split of the training rows."""
    folds = _FOLDS if _is_small(problem) else 1
    splits = problem.dependence.inner_splits(problem.view.split, folds, problem.options.seed)
    plain = replace(problem.view, features=problem.view.features.unscaled(), class_weights=None)
    constant = Measure(problem.objective, problem.view, baseline.weights(problem.width), with_gradient=True)
    at_constant, *surveys = yield from scanned(constant, *(Survey(_on(plain, split), 1) for split in splits))
    inner = []
    for split, parts in zip(splits, surveys, strict=True):
        stats = merge_surveys(parts)[0]
        if 0 < stats.frequency < problem.stats.frequency:
            view = replace(problem.view, split=split, weight_scale=stats.weight_scale)
            inner.append(replace(problem, view=view, stats=stats, penalties=_LONGEST, is_rough=True))
    if not inner:
        raise _too_few_rows()
    return _strongest(problem, Sums.merged(at_constant)), inner


def _strongest(problem: Problem[Any], at_constant: Sums) -> float:
    """The least L1 penalty under which every weight is zero."""
    moments = problem.stats.moments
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


def _best_penalty(path: Doubles, is_wide: bool) -> float:
    """On a wide table each penalty takes many passes, so few are tried, and the best is interpolated."""
    (penalties, losses), best = path.T, int(path[:, 1].argmin())
    if not (is_wide and 0 < best < len(losses) - 1):
        return float(penalties[best])
    before, after = losses[[best - 1, best + 1]] - losses[best]
    return float(f"{penalties[best] * 10 ** ((after - before) / (after + before) / 2):.3g}")


def _next_penalty(problem: Problem[Any], path: Doubles, is_wide: bool) -> float | None:
    (penalties, losses), best = path.T, path[:, 1].argmin()
    noise = _FLAT * np.clip(10 * np.abs(losses), abs(losses[0]) / 100, abs(losses[0]))
    is_flat = np.abs(np.diff(losses)) <= noise[1:]
    has_risen = penalties[-1] <= penalties[best] / 10 and losses[-1] > losses[best] + noise[best]
    has_settled = not is_flat.all() and is_flat[-_FLAT_DECADES:].all()
    if has_risen or has_settled or len(path) >= _LONGEST or penalties[-1] < penalties[0] * 1e-18:
        return None
    has_l1 = problem.objective.penalty.l1 > 0
    is_idle = is_flat[-1] if len(is_flat) else not has_l1
    steps_per_decade = 1 if is_idle or is_wide else (3 if _is_small(problem) else 2) + 2 * has_l1
    return float(f"{penalties[-1] / 10 ** (1 / steps_per_decade):.3g}")


def _too_few_rows() -> SettingError:
    return SettingError("has too few rows or groups to choose a penalty from. Give regularization a number.")
