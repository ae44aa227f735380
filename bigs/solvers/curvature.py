"""The scan that measures each output's Hessian, on enough of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigs import kernels
from bigs.kernels.layout import Doubles, Integers, Rows, Rules, SparseRows
from bigs.losses.loss import evaluate
from bigs.model.trained import margins
from bigs.serialization import serializable
from bigs.solvers.effort import HessianBudget
from bigs.solvers.gradient import Place
from bigs.solvers.objective import BLAS_OUTPUTS
from bigs.solvers.scans import PartitionReader, Scan, Steps
from bigs.table.csr import narrowed, take

_DOUBLE_GRAM = 128
"""Above this many features, products are summed in float32."""
_SECANT = 0.05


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
class Curvature(Scan):
    place: Place
    effort: HessianBudget
    label_scale: float
    damping: float
    bend: float
    """The width of the loss's bend."""

    def run(self, source: PartitionReader) -> Steps[Curvatures]:
        place, effort, weights = self.place, self.effort, self.place.full_weights()
        rows, totals = 0.0, np.zeros(len(weights))
        powers = np.zeros((len(weights), place.objective.width, 2))
        grams = [_Gram(place, effort.share) for _ in weights] if effort.share else []
        with place.objective.rule(len(weights), smoothing=place.smoothing) as rule:
            for batch in source.batches(place.view, source.every(effort.stride)):
                z = margins(batch.rows, weights)
                curvatures = batch.weighted(self._curvatures(z, batch.y, rule))
                if self.damping:
                    curvatures = curvatures + batch.weighted(self._damping(z, batch.y))
                rows += batch.training_count
                totals += curvatures.sum(axis=0)
                _add_powers(batch.rows, curvatures, powers)
                norms = np.zeros(len(batch))
                if 0 < effort.share < 1:
                    kernels.products.squared_norms(batch.rows, norms)
                for gram, column in zip(grams, curvatures.T, strict=False):
                    gram.add(batch.rows, column, norms)
                yield
        sums, squares = (np.c_[powers[:, place.active, power], totals] for power in (0, 1))
        return Curvatures(rows, sums, squares, np.array([g.total() for g in grams]) if grams else None)

    def _curvatures(self, z: Doubles, y: Doubles, rule: Rules) -> Doubles:
        if not self.place.objective.loss(z.shape[1]).is_users:
            return evaluate(z, y, rule)[2]
        reach = _SECANT * self.label_scale
        rise = evaluate(z + reach, y, rule)[1] - evaluate(z - reach, y, rule)[1]
        return np.maximum(rise, 0) / (2 * reach)

    def _damping(self, z: Doubles, y: Doubles) -> Doubles:
        """A row on a straight part of the loss is given curvature by its nearness to a bend."""
        is_regressor = self.place.view.target.purpose == "regressor"
        distances: Doubles = np.abs(z - y[:, None] if is_regressor else np.abs(z) - 1)
        return self.damping / (distances + self.bend)


class _Gram:
    """One output's products, from about `share` of the rows."""

    def __init__(self, place: Place, share: float) -> None:
        size = len(place.active) + 1
        self._place, self._share = place, share
        self._sum: Doubles = np.zeros((size, size), np.float64 if size <= _DOUBLE_GRAM else np.float32)
        self._waiting: list[Doubles] = []

    def add(self, rows: Rows, curvatures: Doubles, norms: Doubles) -> None:
        """A row is sampled in proportion to what it adds to the trace, and weighted to make up for that."""
        chosen, factors = _sampled(curvatures, curvatures * (norms + 1), self._share)
        part = narrowed(take(rows, chosen), self._place.active, self._place.objective.width)
        if isinstance(part, SparseRows):
            half = np.zeros(self._sum.shape)
            kernels.products.add_outer_products(part, factors, half)
            self._sum += half + half.T
            return
        rooted = np.empty((len(part), len(self._sum)), self._sum.dtype)
        rooted[:, -1] = np.sqrt(factors)
        np.multiply(part, rooted[:, -1:], out=rooted[:, :-1])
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
    if isinstance(rows, SparseRows) or len(powers) < BLAS_OUTPUTS:
        for column, out in zip(curvatures.T, powers, strict=True):
            kernels.products.add_powers(rows, np.ascontiguousarray(column), out)
    else:
        singles = np.where(curvatures < 1e-20, 0, curvatures).astype(np.float32).T
        powers[:, :, 0] += singles @ rows
        powers[:, :, 1] += singles @ np.square(rows)


def _sampled(values: Doubles, importance: Doubles, share: float) -> tuple[Integers, Doubles]:
    """Systematic sampling, which needs no random numbers where the rows are in random order."""
    wanted = share * len(values)
    if np.count_nonzero(importance) <= wanted or not np.isfinite(total := importance.sum()):
        chances = (importance > 0).astype(np.float64)
    else:
        chances = np.minimum(importance * (wanted / total), 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    return chosen, values[chosen] / chances[chosen]
