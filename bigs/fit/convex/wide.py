"""L-BFGS for a smooth loss under an L2 penalty, on sparse rows with too many features for a Hessian matrix.

With millions of weights, sweeping them costs more than a pass over the rows does. So they are float32, a
feature's weights for all the classes lie side by side, and the classes share one diagonal preconditioner.
What this cannot prove converged, it hands on to `QuasiNewton`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigs import kernels
from bigs.classic.sgd import SgdOptions
from bigs.fit.convex.baseline import Baseline
from bigs.fit.convex.hessian import has_matrices
from bigs.fit.convex.newton import (
    MAX_ITERATIONS,
    TOLERANCE,
    QuasiNewton,
    backtracked,
    stopped_short,
    tolerance_of,
)
from bigs.fit.objective import Objective
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, no_costs, with_cost
from bigs.fit.scans import PartitionReader, Scan, Steps, View
from bigs.kernels.layout import LANES, Doubles, Singles, aligned_zeros
from bigs.model.loss import evaluate

_CHUNK = 512
_PAIRS, _PAIR_BYTES = 10, 2**27
_MAX_BACKTRACKS = 8
_PATIENCE = 40
"""The iterations in which the cost must fall by a tenth of the tolerance."""
_NEAR = 30
"""Lower bounds are averaged once one of them comes within this many tolerances."""
_NO_OUTPUT = np.empty((0, 0), np.float32)


def _swept(kernel: Callable[..., None], *arguments: Any) -> float:
    """Run a kernel of `kernels.vectors`, and return its inner product."""
    result = np.empty(1)
    kernel(*arguments, result)
    return result.item()


def suits(problem: Problem[Any]) -> bool:
    objective, active = problem.objective, len(problem.active)
    loss, penalty = objective.loss(problem.outputs), objective.penalty
    is_smooth = loss.kink is None and not loss.is_users
    is_ridge = penalty.l2 > 0 and not penalty.l1 and not penalty.on_bias and problem.basis.is_plain
    is_wide = not has_matrices(active + 1, problem.outputs) and 4 * active > problem.width
    return is_smooth and is_ridge and is_wide and problem.view.features.is_sparse


@dataclass(frozen=True)
class Shape:
    """A vector is rows of `_CHUNK`, in which lie each feature's weights, padded, and then the biases."""

    width: int
    outputs: int

    @property
    def stride(self) -> int:
        return 1 if self.outputs == 1 else -(-self.outputs // LANES) * LANES

    def zeros(self) -> Singles:
        return aligned_zeros(-(-(self.width + 1) * self.stride // _CHUNK), _CHUNK)

    def table(self, vector: Singles) -> Singles:
        """A view (features + 1, padded outputs)."""
        return vector.reshape(-1)[: (self.width + 1) * self.stride].reshape(-1, self.stride)

    def biases(self, vector: Singles) -> Doubles:
        return self.table(vector)[-1, : self.outputs].astype(np.float64)


@serializable
@dataclass(frozen=True, eq=False)
class WideSums:
    loss: float
    gradient: Singles
    curvatures: Doubles
    """For each output."""
    powers: Doubles | None
    """(features, 2): the sums of x and of x², weighted by the mean of the outputs' curvatures."""


@serializable
@dataclass(frozen=True, eq=False)
class WideGradient(Scan):
    objective: Objective
    view: View
    weights: Singles
    origin: Doubles
    """The biases of the constant model. Those in `weights` are added to them, and so keep their digits."""
    with_powers: bool

    def run(self, source: PartitionReader) -> Steps[WideSums]:
        shape, products = Shape(self.objective.width, len(self.origin)), kernels.products
        weights, biases = shape.table(self.weights), self.origin + shape.biases(self.weights)
        loss, gradient, (slope_sums, curvature_sums) = 0.0, shape.zeros(), np.zeros((2, shape.outputs))
        sums, scratch = np.zeros((1, shape.width + 1)), np.zeros((1, shape.stride), np.float32)
        powers = np.zeros((shape.width, 2)) if self.with_powers else None
        with self.objective.rule(shape.outputs) as rule:
            for batch in source.batches(self.view):
                z = batch.offset(np.tile(biases, (len(batch), 1)))
                if shape.outputs == 1:
                    products.margins(batch.rows, weights.reshape(1, -1), z)
                else:
                    products.margins_by_feature(batch.rows, weights, scratch, z)
                values, slopes, curvatures = map(batch.weighted, evaluate(z, batch.y, rule))
                if shape.outputs == 1:
                    products.combine(batch.rows, slopes, _NO_OUTPUT, sums)
                else:
                    products.combine_by_feature(
                        batch.rows, slopes, np.zeros_like(scratch), shape.table(gradient)
                    )
                if powers is not None:
                    products.add_powers(batch.rows, curvatures.mean(axis=1), powers)
                loss += float(values.sum())
                slope_sums += slopes.sum(axis=0)
                curvature_sums += curvatures.sum(axis=0)
                yield
        if shape.outputs == 1:
            shape.table(gradient)[:, 0] = sums[0]
        shape.table(gradient)[-1, : shape.outputs] = slope_sums
        return WideSums(loss, gradient, curvature_sums, powers)


@serializable
@dataclass(frozen=True, eq=False)
class Diagonal:
    """The inverse of the Hessian's diagonal, about the features' centre, where they do not meet the bias."""

    centre: Singles
    of_features: Singles
    of_biases: Doubles

    def solve(self, shape: Shape, vector: Singles, scale: float) -> None:
        """In place."""
        biases = shape.biases(vector) * self.of_biases * scale
        shifts = self._sweep(shape, vector, self.of_features * np.float32(scale), shape.table(vector))[1]
        shape.table(vector)[-1, : shape.outputs] = biases - shifts

    def square(self, shape: Shape, vector: Singles, of_features: Singles | None = None) -> float:
        """vᵀ M⁻¹ v, or the same with another diagonal for the features."""
        squares = self._sweep(
            shape, vector, self.of_features if of_features is None else of_features, _NO_OUTPUT
        )[0]
        return float(squares.sum() + np.square(shape.biases(vector)) @ self.of_biases)

    def _sweep(self, shape: Shape, vector: Singles, factors: Singles, out: Singles) -> Doubles:
        table, sums = shape.table(vector), np.zeros((2, shape.stride))
        kernels.vectors.centre_and_scale(table, self.centre, table[-1].copy(), factors, out, sums.reshape(-1))
        return sums[:, : shape.outputs]


@serializable
@dataclass(eq=False)
class WideLbfgs(Solver):
    problem: Problem[SgdOptions]
    baseline: Baseline
    warmup: dict[str, Any]
    candidate: Singles
    may_retreat: bool
    costs: Doubles = field(default_factory=no_costs)
    iteration: int = 0
    cost: float = math.inf
    accepted: tuple[Singles, Singles] | None = None
    """The weights that have that cost, and their gradient."""
    direction: tuple[Singles, float] | None = None
    """Uphill, with the cost's slope along it."""
    length: float = 1.0
    backtracks: int = 0
    pairs: list[tuple[Singles, Singles, float, float]] = field(default_factory=list)
    """A direction, the change in the gradient, their inner product, and the multiple of it that was the step."""
    diagonal: Diagonal | None = None
    measures: bool = True
    age: int = 0
    bound: tuple[Singles, float] | None = None
    """A paraboloid of curvature γ that lies under the cost: its gradient here, and how far under it lies."""

    @staticmethod
    def begin(
        problem: Problem[Any], baseline: Baseline, weights: Doubles | None, warmup: dict[str, Any]
    ) -> "WideLbfgs":
        """Without `weights`, from the constant model."""
        shape = Shape(problem.width, problem.outputs)
        candidate = shape.zeros()
        if weights is not None:
            shape.table(candidate)[problem.active, : shape.outputs] = weights[:, problem.active].T
            shape.table(candidate)[-1, : shape.outputs] = weights[:, -1] - baseline.biases
        return WideLbfgs(problem, baseline, warmup, candidate, weights is not None)

    @property
    def _shape(self) -> Shape:
        return Shape(self.problem.width, self.problem.outputs)

    @property
    def _l2(self) -> float:
        return self.problem.objective.penalty.l2

    @property
    def _tolerance(self) -> float:
        return tolerance_of(self.problem, TOLERANCE)

    def chosen(self) -> dict[str, Any]:
        return self.warmup | {"tolerance": self._tolerance}

    def progress(self) -> tuple[int, int | None]:
        iterations = self.problem.options.iterations
        return self.iteration, None if iterations == "auto" else iterations

    def scans(self) -> list[Scan]:
        problem = self.problem
        return [
            WideGradient(problem.objective, problem.view, self.candidate, self.baseline.biases, self.measures)
        ]

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        shape, parts, rows = self._shape, results[0], self.problem.stats.rows
        squares = (
            _swept(kernels.vectors.inner, self.candidate, self.candidate)
            - np.square(shape.biases(self.candidate)).sum()
        )
        cost = float(sum(part.loss for part in parts) / rows + self._l2 * squares / 2)
        may_retreat, self.may_retreat = self.may_retreat, False
        if may_retreat and not cost <= self.baseline.cost:
            self.candidate = shape.zeros()
            return self
        slope = self.direction[1] if self.direction else 0.0
        has_converged = False
        if cost < self.cost - 1e-4 * self.length * slope:
            has_converged = self._accept(cost, parts)
        elif self.backtracks < _MAX_BACKTRACKS and self.length * slope > 1e-8 * self.cost:
            self.backtracks += 1
            self._try(self.length * backtracked(cost - self.cost, -self.length * slope))
        else:
            return self._handed_on()
        self.iteration += 1
        self.costs = with_cost(self.costs, self.iteration, self.cost)
        limit = self.problem.options.iterations
        if has_converged or self.iteration >= (MAX_ITERATIONS if limit == "auto" else limit):
            model = self.problem.model(self._weights(), {}, self.problem.objective.loss(shape.outputs).link)
            notes = () if has_converged else (stopped_short(self.problem, self.iteration),)
            return Solution(model, self.costs, self.chosen(), has_converged, notes)
        recent = self.costs[-_PATIENCE:, 1]
        if len(recent) == _PATIENCE and recent[0] - self.cost < self._tolerance * self.cost / 10:
            return self._handed_on()
        return self

    def warm_started(self, problem: Problem[Any]) -> Solver:
        if not suits(problem):
            return QuasiNewton.begin(problem, self.baseline, self._weights(), self.warmup)
        return WideLbfgs.begin(problem, self.baseline, self._weights(), self.warmup)

    def _accept(self, cost: float, parts: list[WideSums]) -> bool:
        """Whether the candidate is proved good enough. If not, the next one is chosen."""
        shape, gradient = self._shape, self._gradient(parts)
        if self.measures:
            self.diagonal = self._diagonal(parts)
        if self.accepted and self.direction:
            direction, change = self.direction[0], shape.zeros()
            product = _swept(kernels.vectors.mix, gradient, 1.0, self.accepted[1], -1.0, direction, change)
            kept = int(np.clip(_PAIR_BYTES // (2 * change.nbytes), 3, _PAIRS))
            self.pairs = (
                [*self.pairs, (direction, change, product, -self.length)][-kept:] if product < 0 else []
            )
        gap = self._gap(cost, gradient)
        self.cost, self.accepted, self.backtracks = cost, (self.candidate, gradient), 0
        if gap <= self._tolerance * cost:
            return True
        self.age = 0 if self.measures else self.age + 1
        self.measures = self.age >= 1 + self.iteration // 12  # the curvature settles as the steps shrink
        self.direction = self._two_loops(gradient)
        self._try(1.0)
        return False

    def _gradient(self, parts: list[WideSums]) -> Singles:
        shape, share, gradient = self._shape, 1 / self.problem.stats.rows, self._shape.zeros()
        _swept(kernels.vectors.mix, self.candidate, self._l2, parts[0].gradient, share, gradient, gradient)
        for part in parts[1:]:
            _swept(kernels.vectors.add_then_inner, part.gradient, share, gradient, gradient)
        biases = sum(shape.biases(part.gradient) for part in parts) * share
        shape.table(gradient)[-1, : shape.outputs] = biases * self.problem.options.fit_bias
        return gradient

    def _diagonal(self, parts: list[WideSums]) -> Diagonal:
        rows, fit_bias = self.problem.stats.rows, self.problem.options.fit_bias
        of_biases = np.sum([part.curvatures for part in parts], axis=0) / rows + 1e-12
        sums, squares = np.sum([part.powers for part in parts if part.powers is not None], axis=0).T / rows
        centre = sums / of_biases.mean() * fit_bias
        # With few rows to a feature, most directions have only the penalty's curvature, and scaling them by
        # the diagonal would spread that one eigenvalue out (Hsia, Chiang and Lin, 2018).
        ridge = self._l2 * np.clip(10 * len(centre) / rows, 1, 16)
        inverse = 1 / (np.maximum(squares - centre * sums, 0) + ridge)
        return Diagonal(centre.astype(np.float32), inverse.astype(np.float32), fit_bias / of_biases)

    def _gap(self, cost: float, gradient: Singles) -> float:
        """The duality gap, ‖∇‖² / 2γ, tightened by quadratic averaging (Drusvyatskiy, Fazel and Roy, 2018)."""
        shape, l2 = self._shape, self._l2
        assert self.diagonal is not None
        below = 0.0
        if self.bound and self.direction:
            (earlier, below), direction, step = self.bound, self.direction[0], -self.length
            biases, difference = shape.biases(direction), shape.zeros()
            below += cost - self.cost - step * _swept(kernels.vectors.inner, earlier, direction)
            below -= (
                l2
                * step**2
                * (_swept(kernels.vectors.inner, direction, direction) - float(biases @ biases))
                / 2
            )
            _swept(kernels.vectors.mix, earlier, 1.0, direction, l2 * step, difference, difference)
            shape.table(difference)[-1] = shape.table(earlier)[-1]
            square = _swept(kernels.vectors.add_then_inner, gradient, -1.0, difference, difference)
            below = max(below, 0.0)
            share = float(
                np.clip(
                    -(below * l2 + _swept(kernels.vectors.inner, gradient, difference)) / (square or 1), 0, 1
                )
            )
            averaged = shape.zeros()
            _swept(kernels.vectors.mix, gradient, 1.0, difference, share, averaged, averaged)
            gradient, below = averaged, below * share
        gap = below + self.diagonal.square(shape, gradient, np.full(shape.width, 1 / l2, np.float32)) / 2
        self.bound = (gradient, below) if gap < _NEAR * self._tolerance * cost else None
        return gap

    def _two_loops(self, gradient: Singles) -> tuple[Singles, float]:
        """The recursion of L-BFGS (Nocedal, 1980). Each sweep also takes the inner product that the next needs."""
        shape, pairs = self._shape, self.pairs
        assert self.diagonal is not None
        result, shares, scale = shape.zeros(), [], 1.0
        product = _swept(
            kernels.vectors.add_then_inner, gradient, 1.0, pairs[-1][0] if pairs else gradient, result
        )
        for at in reversed(range(len(pairs))):
            shares.append(product / pairs[at][2])
            product = _swept(
                kernels.vectors.add_then_inner, pairs[at][1], -shares[-1], pairs[max(at - 1, 0)][0], result
            )
        if pairs:
            _, change, bend, step = pairs[-1]
            scale = bend * step / self.diagonal.square(shape, change)
        self.diagonal.solve(shape, result, scale)
        others = [*(change for _, change, _, _ in pairs), gradient]
        product = _swept(kernels.vectors.inner, others[0], result)
        for (direction, _, bend, step), share, other in zip(pairs, reversed(shares), others[1:], strict=True):
            product = _swept(
                kernels.vectors.add_then_inner, direction, share * step - product / bend, other, result
            )
        return result, product

    def _try(self, length: float) -> None:
        assert self.accepted is not None and self.direction is not None
        self.length, self.candidate = length, self._shape.zeros()
        _swept(
            kernels.vectors.mix,
            self.accepted[0],
            1.0,
            self.direction[0],
            -length,
            self.candidate,
            self.candidate,
        )

    def _weights(self) -> Doubles:
        shape = self._shape
        table = shape.table(self.accepted[0] if self.accepted else self.candidate)
        weights = np.ascontiguousarray(table[:, : shape.outputs].T, np.float64)
        weights[:, -1] += self.baseline.biases
        return weights

    def _handed_on(self) -> Solver:
        solver = QuasiNewton.begin(self.problem, self.baseline, self._weights(), self.warmup)
        return replace(solver, costs=self.costs, iteration=self.iteration)
