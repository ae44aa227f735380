"""The Hessian: how much of it to measure, the scan that does, and the preconditioner that is made of it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs import kernels
from bigs.kernels.layout import NO_FEATURE, Doubles, Integers, Rows
from bigs.losses.loss import softmax
from bigs.serialization import serializable
from bigs.solvers.convex import AtWeights, ConvexObjective
from bigs.solvers.proximal import minimise_with_l1
from bigs.solvers.scans import Batch, PartitionReader, Steps
from bigs.solvers.solver import Problem
from bigs.table.csr import densify, narrowed, take
from bigs.table.products import SIDE_BY_SIDE, Multiplier, parts

MAX_DENSE_FEATURES = 2_048
_MAX_DENSE_ENTRIES = 2**23
_MAX_COUPLED = 1_024
_ROWS_PER_FEATURE = 4
_LEAST_READ = 2**16
_WORTH_NEWTON = 4
"""Curvature that costs no more passes than this is measured in every iteration."""
# Rough nanoseconds, of which only the ratios matter.
_ROUND, _MARGIN, _ENTRY, _DENSE_PRODUCT, _MATRIX_ENTRY = 5e6, 10.0, 0.3, 0.04, 15.0


@serializable
@dataclass(frozen=True)
class HessianBudget:
    """How much to spend on curvature. It depends on the table alone, never on the machine or the clock."""

    stride: int
    share: float
    """Of the rows that are read, about how many go into the products. 0 for the diagonal alone."""
    interval: int
    """The iterations that cost as much as measuring the curvature once."""
    is_large: bool
    matrices: int = 0
    is_coupled: bool = False
    """One matrix holds the blocks between a softmax's classes too."""

    @staticmethod
    def of(problem: Problem[Any], reads_all: bool) -> "HessianBudget":
        stats, outputs, size = problem.stats, problem.outputs, len(problem.active) + 1
        is_sparse = problem.view.features.is_sparse
        entry = _ENTRY * (6 if is_sparse else 1)
        one_pass = _ROUND + stats.rows * outputs * (_MARGIN + entry * stats.entries)
        is_large = one_pass > 8 * _ROUND
        if not has_matrices(size, outputs):
            return HessianBudget(1 if reads_all else _diagonal_stride(problem), 0.0, 2, is_large)
        stride = 1 if reads_all else max(int(stats.rows / max(_LEAST_READ, 256 * size)), 1)
        read = stats.rows / stride
        is_coupled = problem.objective.loss(outputs).couples_outputs and outputs * size <= _MAX_COUPLED
        if is_coupled:
            outputs, size, is_sparse = 1, outputs * size, False
        per_row = outputs * (0.75 * stats.entries**2 if is_sparse else _DENSE_PRODUCT * size**2 + 2 * size)
        sampled = min(max(_ROWS_PER_FEATURE * size, one_pass / max(per_row, 1)), read)
        matrices = (
            outputs * size**2 * (_MATRIX_ENTRY * (1 + len(stats.sizes) / 2) + _DENSE_PRODUCT * size / 3)
        )
        cost = 2 * one_pass / stride + sampled * per_row + matrices
        passes = math.ceil(cost / one_pass)
        interval = passes if passes > _WORTH_NEWTON else 1
        return HessianBudget(stride, sampled / read, interval, is_large, outputs, is_coupled)


def _diagonal_stride(problem: Problem[Any]) -> int:
    """A feature that the sample misses is left with the penalty's curvature, which must outweigh its own."""
    stats, l2 = problem.stats, problem.objective.penalty.l2
    entry_square = problem.mean_squares.sum() / stats.entries
    return max(int(stats.rows * min(l2 / entry_square, 1 / _LEAST_READ)), 1)


def has_matrices(size: int, outputs: int) -> bool:
    return size <= MAX_DENSE_FEATURES and outputs * size**2 <= _MAX_DENSE_ENTRIES


_DOUBLE_GRAM = 128
"""Above this many features, products are summed in float32."""


@serializable
@dataclass(frozen=True, eq=False)
class Curvatures:
    """For each output, sums over `rows` rows of c × [x, 1], of c × [x, 1]², and of c × [x, 1]ᵀ [x, 1]."""

    rows: float
    sums: Doubles
    squares: Doubles
    products: Doubles | None

    @staticmethod
    def mean(parts: "list[Curvatures]") -> "Curvatures":
        rows = max(sum(part.rows for part in parts), 1)

        def mean(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if arrays[0] is None else sum(arrays[1:], arrays[0]) / rows

        return Curvatures(1, mean("sums"), mean("squares"), mean("products"))


@serializable
@dataclass(frozen=True, eq=False)
class Hessian(AtWeights):
    """The scan that measures the Hessian, on as many rows as the budget allows."""

    budget: HessianBudget
    damping: float
    """A row on a straight part of the loss is given this much curvature, over its distance from the kink."""
    kink_width: float

    def run(self, source: PartitionReader) -> Steps[Curvatures]:
        budget, weights = self.budget, self.widened(self.weights)
        loss, rows, totals = self.objective.loss(len(weights)), 0.0, np.zeros(len(weights))
        powers = np.zeros((len(weights), self.objective.width, 2))
        multiplier = Multiplier(weights, uses_blas=True)
        grams = [_Gram(self, budget) for _ in range(budget.matrices)]
        with self.objective.rule(len(weights), smoothing=self.smoothing) as rule:
            for batch in source.batches(self.view, source.every(budget.stride)):
                z = multiplier.margins(batch.rows)
                curvatures = batch.weighted(loss.curvatures(z, batch.y, rule) + self._damping(z, batch.y))
                rows += batch.training_count
                totals += curvatures.sum(axis=0)
                _add_powers(batch.rows, curvatures, powers)
                norms = np.zeros(len(batch))
                if 0 < budget.share < 1:
                    kernels.products.squared_norms(batch.rows, norms)
                if budget.is_coupled:
                    grams[0].add_coupled(batch, softmax(z), curvatures.sum(axis=1), norms)
                for gram, column in zip(grams, () if budget.is_coupled else curvatures.T, strict=False):
                    gram.add(batch.rows, column, norms)
                yield
        sums, squares = (np.c_[powers[:, self.active, power], totals] for power in (0, 1))
        return Curvatures(rows, sums, squares, np.array([g.matrix() for g in grams]) if grams else None)

    def _damping(self, z: Doubles, y: Doubles) -> Doubles | float:
        if not self.damping:
            return 0.0
        is_regressor = self.view.target.purpose == "regressor"
        kink_at = self.objective.loss(1).kink_at if is_regressor else 1
        distances: Doubles = np.abs(np.abs(z - y[:, None] if is_regressor else z) - kink_at)
        return self.damping / (distances + self.kink_width)


class _Gram:
    """One output's products, or all those of a softmax, from a share of the rows."""

    def __init__(self, scan: AtWeights, budget: HessianBudget) -> None:
        self._outputs = len(scan.weights) if budget.is_coupled else 1
        size = self._outputs * (len(scan.active) + 1)
        self._scan, self._share = scan, budget.share
        self._sum: Doubles = np.zeros((size, size), np.float64 if size <= _DOUBLE_GRAM else np.float32)
        self._waiting: list[Doubles] = []

    def add(self, rows: Rows, curvatures: Doubles, norms: Doubles) -> None:
        """A row is sampled in proportion to what it adds to the trace, and weighted to make up for that."""
        chosen, factors = _sampled(curvatures, curvatures * (norms + 1), self._share)
        active, width, size = self._scan.active, self._scan.objective.width, len(self._sum)
        if not isinstance(rows, np.ndarray):
            places, half = np.full(width, NO_FEATURE, np.uint32), np.zeros((size, size))
            places[active] = np.arange(len(active))
            scratch = np.empty(size, np.uint32), np.empty(size)
            kernels.products.add_outer_products(rows, chosen, factors, places, *scratch, half)
            self._sum += half + half.T
            return
        part = rows[chosen] if len(active) == width else rows[np.ix_(chosen, active)]
        rooted = np.empty((len(part), len(self._sum)), self._sum.dtype)
        rooted[:, -1] = np.sqrt(factors)
        np.multiply(part, rooted[:, -1:], out=rooted[:, :-1])
        self._add_roots(rooted)

    def add_coupled(self, batch: Batch, shares: Doubles, traces: Doubles, norms: Doubles) -> None:
        """Sums (p ⊗ x)ᵀ (p ⊗ x), whose blocks between classes are minus those of the Hessian."""
        chosen, factors = _sampled(
            batch.weighted(np.ones((len(batch), 1)))[:, 0], traces * (norms + 1), self._share
        )
        active, width = self._scan.active, self._scan.objective.width
        rows = np.ones((len(chosen), 1, len(active) + 1), self._sum.dtype)
        rows[:, 0, :-1] = densify(narrowed(take(batch.rows, chosen), active, width), len(active))
        roots = (
            np.where(shares[chosen] < 1e-12, 0, shares[chosen]) * np.sqrt(factors)[:, None]
        )  # no subnormals
        self._add_roots((roots.astype(rows.dtype)[:, :, None] * rows).reshape(len(rows), len(self._sum)))

    def matrix(self) -> Doubles:
        total, outputs = self.total(), np.arange(self._outputs)
        if self._outputs == 1:
            return total
        # A class's own block is minus the sum of its others, which loses no digits where p is near 1.
        blocks = -total.reshape(self._outputs, len(total) // self._outputs, self._outputs, -1)
        blocks[outputs, :, outputs] = 0
        blocks[outputs, :, outputs] = -blocks.sum(axis=2)
        return blocks.reshape(total.shape)

    def _add_roots(self, rooted: Doubles) -> None:
        self._waiting.append(rooted)
        if sum(map(len, self._waiting)) >= 4 * len(self._sum):  # a product of few rows is mostly overhead
            self.total()

    def total(self) -> Doubles:
        if self._waiting:
            rows = np.concatenate(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
            self._sum += rows.T @ rows
            self._waiting.clear()
        return self._sum


def _add_powers(rows: Rows, curvatures: Doubles, powers: Doubles) -> None:
    for part, features in parts(rows):
        own = powers if isinstance(features, slice) else np.zeros((len(powers), len(features), 2))
        if isinstance(part, np.ndarray) and len(powers) >= SIDE_BY_SIDE:
            singles = np.where(curvatures < 1e-20, 0, curvatures).astype(np.float32).T
            own[:, :, 0] += singles @ part
            own[:, :, 1] += singles @ np.square(part)
        else:
            for column, out in zip(curvatures.T, own, strict=True):
                kernels.products.add_powers(part, np.ascontiguousarray(column), out)
        if own is not powers:
            powers[:, features] += own


def _sampled(values: Doubles, importance: Doubles, share: float) -> tuple[Integers, Doubles]:
    """Systematic sampling, which needs no random numbers where the rows are in random order."""
    wanted = share * len(values)
    if np.count_nonzero(importance) <= wanted or not np.isfinite(total := importance.sum()):
        chances = (importance > 0).astype(np.float64)
    else:
        chances = np.minimum(importance * (wanted / total), 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    return chosen, values[chosen] / chances[chosen]


Mask = NDArray[np.bool_]


@serializable
@dataclass(frozen=True, eq=False)
class Preconditioner:
    """Whole matrices for few features. For many, the diagonal after centring, which keeps the rows sparse."""

    centre: Doubles
    """The features' mean, weighted by curvature. About it, they do not interact with the bias."""
    diagonal: Doubles
    matrices: Doubles | None
    """Scaled by `scales` to a unit diagonal. Kept only if the free weights can change."""
    scales: Doubles
    factors: Doubles | None = None
    free: Mask | bool = True
    stiffness: Doubles | float = 0.0

    @staticmethod
    def of(mean: Curvatures, ridge: Doubles, fit_bias: bool) -> "Preconditioner":
        """`ridge` is added to the diagonal, and is positive."""
        squares = mean.squares + ridge
        centre = mean.sums[:, :-1] / squares[:, -1:] * fit_bias
        diagonal = squares.copy()
        diagonal[:, :-1] = np.maximum(squares[:, :-1] - centre * mean.sums[:, :-1], 1e-9 * squares[:, :-1])
        if mean.products is None:
            return Preconditioner(centre, diagonal, None, np.empty(0))
        # A feature that the sample missed gets its true curvature, or its weight would be sent far off.
        sampled = np.diagonal(mean.products, axis1=1, axis2=2)
        ridges = np.resize(ridge, sampled.shape)
        scales = 1 / np.sqrt(np.maximum(sampled + ridges, squares.reshape(sampled.shape)))
        matrices = mean.products * scales[:, :, None].astype(mean.products.dtype)
        matrices *= scales[:, None, :].astype(matrices.dtype)
        if not np.isfinite(matrices).all():
            return Preconditioner(centre, diagonal, None, np.empty(0))
        return Preconditioner(centre, diagonal, matrices, scales)

    def on(self, free: Mask, stiffness: Doubles | None) -> "Preconditioner":
        """For the free weights alone. Without `stiffness`, which adds to the diagonal, they never change."""
        ready = replace(self, free=free, stiffness=0.0 if stiffness is None else stiffness)
        if self.matrices is None:
            return ready
        diagonals = 1 + np.resize(ready.stiffness, self.scales.shape) * self.scales**2
        by_matrix = zip(self.matrices, diagonals, free.reshape(self.scales.shape), strict=True)
        factors = np.array([_cholesky(*own) for own in by_matrix])
        return replace(ready, matrices=None if stiffness is None else self.matrices, factors=factors)

    def proximal_step(self, weights: Doubles, gradient: Doubles, l1: Doubles) -> Doubles:
        """To the least of the quadratic model plus the L1 penalty. An infinite `l1` holds a weight at zero."""
        assert self.matrices is not None
        shape, moved = self.scales.shape, []
        parts = (
            self.matrices,
            self.scales,
            gradient.reshape(shape),
            weights.reshape(shape),
            np.resize(l1, shape),
        )
        for matrix, scales, own_gradient, own_weights, own_l1 in zip(*parts, strict=True):
            unit = matrix.astype(np.float64)
            unit *= 1 - float(np.finfo(matrix.dtype).eps) ** 0.7
            np.fill_diagonal(unit, 1)
            moved.append(
                scales * minimise_with_l1(unit, own_gradient * scales, own_weights / scales, own_l1 * scales)
            )
        return np.reshape(moved, weights.shape) - weights

    def centred(self, gradient: Doubles) -> Doubles:
        centred = gradient.copy()
        centred[:, :-1] -= self.centre * gradient[:, -1:]
        return centred

    def bias_decrement(self, gradient: Doubles) -> float:
        """What a Newton step in the biases alone would gain."""
        return float((np.square(gradient[:, -1]) / self.diagonal[:, -1]).sum()) / 2

    def solve(self, gradient: Doubles) -> Doubles:
        if self.factors is None:
            solution = self.centred(gradient) * self.free / (self.diagonal + self.stiffness)
            solution[:, -1] -= (self.centre * solution[:, :-1]).sum(axis=1)
            return solution
        scaled = (gradient * self.free).reshape(self.scales.shape) * self.scales
        unit = np.abs(scaled).max() or 1.0  # keeps it within float32's range
        pairs = zip(self.factors, (scaled / unit).astype(self.factors.dtype), strict=True)
        solved: Doubles = np.array([_solved(factor, row) for factor, row in pairs])
        return (solved * self.scales * unit).reshape(gradient.shape)


def _cholesky(matrix: Doubles, diagonal: Doubles, free: Mask) -> Doubles:
    """Duplicated and one-hot columns make it singular but for the ridge, which rounding can undo."""
    from scipy.linalg import LinAlgError, cholesky

    jitter = float(np.finfo(matrix.dtype).eps) ** 0.7
    while True:
        damped = matrix.copy()
        damped[~free], damped[:, ~free] = 0, 0
        np.fill_diagonal(damped, diagonal + jitter)
        try:
            return cholesky(damped.T, overwrite_a=True, check_finite=False).T
        except LinAlgError:
            jitter *= 10


def _solved(factor: Doubles, vector: Doubles) -> Doubles:
    """For one vector, this is several times quicker than `cho_solve`."""
    from scipy.linalg import get_blas_funcs

    (substitute,) = get_blas_funcs(("trsv",), (factor,))
    solved: Doubles = substitute(factor.T, substitute(factor.T, vector, trans=1))
    return solved


def ridge_of(objective: ConvexObjective, smoothing: float, is_diagonal: bool) -> Doubles:
    """What the preconditioner adds to the loss's curvature. It is never zero."""
    ridge: Doubles = objective.l2 + 1e-12 / (smoothing or 1.0) * objective.mean_squares()
    if is_diagonal:
        # With few rows to a feature, most directions have only the penalty's curvature, and scaling
        # them by the diagonal would spread that one eigenvalue out (Hsia, Chiang and Lin, 2018).
        ridge[:-1] += objective.l2[:-1] * (
            np.clip(10 * len(ridge) / objective.problem.stats.rows, 1, 16) ** 2 - 1
        )
    return ridge


def pinned(mean: Curvatures, objective: ConvexObjective) -> Curvatures:
    """A softmax has no curvature along what all classes share. Steps leave that out, so it is given some."""
    outputs = len(mean.squares)
    if mean.products is None or len(mean.products) == outputs:
        return mean
    shared = np.diag(mean.squares.mean(axis=0) * (objective.l1 == 0) / outputs).astype(mean.products.dtype)
    return replace(mean, products=mean.products + np.tile(shared, (outputs, outputs)))
