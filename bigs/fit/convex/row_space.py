"""The cost of a smooth loss under an L2 penalty, on a table with few rows for its columns.

The weights are sought along the rows' principal axes, of which there are no more than rows. These come from
the kernel matrix, so a search makes no pass. Along them the Hessian is nearly diagonal, and for a squared loss
exactly so, which leaves conjugate gradients little to do.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.hessian import Curvatures
from bigs.fit.convex.kernel_matrix import KernelMatrix
from bigs.fit.convex.lbfgs import inner
from bigs.fit.convex.newton import Cost, Point, Search, minimise
from bigs.fit.convex.preconditioner import Preconditioner
from bigs.fit.objective import Objective
from bigs.fit.problem import Problem
from bigs.fit.rounds import Rounds, finished
from bigs.fit.spec import MAX_DENSE_FEATURES
from bigs.kernels.layout import Doubles
from bigs.model.loss import evaluate

_MANY_COLUMNS = 100
"""Fewer are cheap to fit and to screen, and are too many only if they outnumber the rows."""
_MOST_VALUES = 2**25
"""Of a split's dense rows, which are in memory while they are multiplied: 128 MB."""
_WIDEST_RANGE = 1e8
"""Of the columns' mean squares. In their sum, float64 then keeps eight digits of the least."""
_NO_AXIS = 1e-13
"""An eigenvalue below this share of the largest is rounding."""
_FORCING = 1e-3
"""Conjugate gradients end when the residual's square has fallen to this share."""


def is_wide(rows: float, columns: float) -> bool:
    return columns > rows or columns >= max(rows / 2, _MANY_COLUMNS)


def suits(problem: Problem[Any]) -> bool:
    """A run of a given number of `iterations` is left out, since where it starts would matter."""
    stats, loss, penalty = problem.stats, problem.objective.loss(problem.outputs), problem.objective.penalty
    is_smooth = loss.kink is None and not loss.is_users
    is_ridge = penalty.l2 > 0 and not penalty.l1 and not penalty.on_bias and problem.basis.is_plain
    fits = stats.rows <= MAX_DENSE_FEATURES and 0 < stats.rows * len(problem.active) <= _MOST_VALUES
    if not (is_smooth and is_ridge and fits and is_wide(stats.rows, stats.entries)):
        return False
    squares = problem.mean_squares[problem.mean_squares > 0]
    return problem.options.iterations == "auto" and bool(squares.max() <= _WIDEST_RANGE * squares.min())


class RowSpace:
    """The principal axes of the rows that a split trains on. Weights are arrays (outputs, axes + 1)."""

    def __init__(self, kernel: KernelMatrix, counts: Doubles, fit_bias: bool) -> None:
        self._kernel, self._own = kernel, np.flatnonzero(counts)
        self.labels = replace(kernel.labels.take(self._own), counts=counts[self._own])
        assert self.labels.factors is not None
        self._shares = self.labels.factors / self.labels.factors.sum() * fit_bias
        """Of each row in the centre. Without a bias, that is the origin."""
        roots = np.sqrt(self.labels.factors)
        products = kernel.products[np.ix_(self._own, self._own)]
        self._with_centre = self._shares @ products
        variances, vectors = np.linalg.eigh(self._centred(products) * roots * roots[:, None])
        kept = variances > _NO_AXIS * variances[-1]
        axes = vectors[:, kept] * roots[:, None] / np.sqrt(variances[kept])
        self._axes = axes - np.outer(self._shares, axes.sum(axis=0))
        """(rows, axes): each axis as a sum of the rows."""
        along = vectors[:, kept] / roots[:, None] * np.sqrt(variances[kept])
        self.rows = np.column_stack([along, np.ones(len(along))])
        """About the centre, with a 1 for the bias."""

    def _centred(self, products: Doubles) -> Doubles:
        less = products - self._with_centre
        return np.asarray(less - (less @ self._shares)[:, None])

    def combination(self, weights: Doubles) -> tuple[Doubles, Doubles]:
        """The weights as multiples (rows, outputs) of the split's rows, and the biases that go with them."""
        multiples = self._axes @ weights[:, :-1].T
        return multiples, weights[:, -1] - self._with_centre @ multiples

    def margins(self, weights: Doubles) -> Doubles:
        """Of all the kernel's rows, held out or not."""
        multiples, biases = self.combination(weights)
        return self._kernel.labels.offset(self._kernel.products[:, self._own] @ multiples + biases)


class RowCost(Cost):
    def __init__(self, space: RowSpace, objective: Objective, baseline: Baseline, tolerance: float) -> None:
        self._rows, self._labels, self._objective = space.rows, space.labels, objective
        self._baseline, self._tolerance = baseline, tolerance
        self._loss = objective.loss(len(baseline.biases))
        self._rule, self._l2 = self._loss.rule(), objective.penalty.by_weight(space.rows.shape[1])[0]

    def minimised(self, start: Doubles | None) -> Search:
        """From the constant model, if there is no `start`."""
        start = self._baseline.weights(len(self._l2) - 1) if start is None else start
        ended: Search = finished(minimise(self, Search(start)))
        return ended

    def measure(self, search: Search, weights: Doubles) -> Rounds[Point]:
        yield from ()
        labels = self._labels
        values, slopes, _ = evaluate(self._margins(weights), labels.y, self._rule)
        cost = labels.total(values.sum(axis=1)) / labels.training_count
        cost += inner(self._l2 * weights, weights) / 2
        return Point(weights, cost, self._free(self._means(slopes, self._rows) + self._l2 * weights), cost)

    def _margins(self, weights: Doubles) -> Doubles:
        return self._labels.offset(self._rows @ weights.T)

    def _means(self, by_row: Doubles, rows: Doubles) -> Doubles:
        return self._labels.weighted(by_row).T @ rows / self._labels.training_count

    def _free(self, vector: Doubles) -> Doubles:
        """Without a bias that is not fitted, and without what all of a softmax's classes share."""
        vector[:, -1] *= self._objective.fit_bias
        return vector - vector.mean(axis=0) if self._loss.couples_outputs else vector

    def rounding(self, search: Search) -> float:
        return 1e-14

    def accept(self, search: Search, point: Point, length: float | None) -> None:
        super().accept(search, point, None)  # a Newton step needs no pairs

    def step(self, search: Search, is_stuck: bool) -> Rounds[Doubles | None]:
        yield from ()
        point = search.point
        assert point is not None
        z = self._margins(point.weights)
        diagonal = self._diagonal(evaluate(z, self._labels.y, self._rule)[2])
        # A label that is fitted exactly leaves a cost that is all rounding.
        allowed = self._tolerance * abs(point.cost) + 1e-20 * (abs(self._baseline.cost) + inner(z, z))
        of_axes = diagonal.centred(point.gradient)[:, :-1]
        gap = inner(of_axes, of_axes) / (2 * self._objective.penalty.l2)
        if gap + diagonal.bias_decrement(point.gradient) <= allowed:
            search.outcome = "converged"
        elif is_stuck:  # Under a faint penalty the duality gap is too loose, and the decrement is the proof.
            assert search.direction is not None
            is_near = 2 * abs(inner(point.gradient, search.direction)) <= allowed
            search.outcome = "converged" if is_near else "stalled"
        else:
            return self._newton_step(point.gradient, z, diagonal)
        return None

    def _diagonal(self, curvatures: Doubles) -> Preconditioner:
        sums, squares = self._means(curvatures, self._rows), self._means(curvatures, np.square(self._rows))
        ridge = np.append(self._l2[:-1], 1e-12 * self._l2[:-1].max(initial=1e-12))
        return Preconditioner.of(Curvatures(1, sums, squares, None), ridge, self._objective.fit_bias)

    def _newton_step(self, gradient: Doubles, z: Doubles, diagonal: Preconditioner) -> Doubles:
        """By preconditioned conjugate gradients (Nocedal and Wright, 2006, algorithms 5.3 and 7.1)."""
        step, residual = np.zeros_like(gradient), -gradient
        direction = self._free(diagonal.solve(residual))
        first = alignment = inner(residual, direction)
        for _ in range(gradient.size):
            changes = self._loss.slope_change(z, self._labels.y, self._rule, self._rows @ direction.T)
            product = self._free(self._means(changes, self._rows) + self._l2 * direction)
            if not (curvature := inner(direction, product)) > 0:
                break
            step += alignment / curvature * direction
            residual -= alignment / curvature * product
            solved = self._free(diagonal.solve(residual))
            before, alignment = alignment, inner(residual, solved)
            if alignment <= _FORCING * first:
                break
            direction = solved + alignment / before * direction
        return step
