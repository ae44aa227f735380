"""The scans of the finish: the gradient on every row, and the curvature on enough of them."""

from dataclasses import dataclass, replace

import numpy as np

from bigs import kernels
from bigs.kernels.layout import Doubles, Integers, Loss, Rows, Rules, SparseRows, padded
from bigs.model.features import narrowed, row_count, take
from bigs.modules.learning.objectives import Objective, add_combination, evaluated
from bigs.modules.parcels import packable
from bigs.modules.scans import Scan, Source, Steps, View

_FOLDED_SHIFT = 16
"""Past this many deviations from zero, a column must be centred before float32 can multiply it well."""
_BLAS_OUTPUTS = 3
DOUBLE_GRAM = 128
"""Above this many features, products are summed in float32."""
_SECANT = 0.05


@packable
@dataclass(frozen=True, eq=False)
class Place:
    """Weights of the active features, and the loss to be differentiated there."""

    objective: Objective
    view: View
    active: Integers
    weights: Doubles
    smoothing: float

    def full_weights(self) -> Doubles:
        if len(self.active) == self.objective.width:
            return self.weights
        weights = np.zeros((len(self.weights), self.objective.width + 1))
        weights[:, self.active], weights[:, -1] = self.weights[:, :-1], self.weights[:, -1]
        return weights


class _Products:
    """Rows times weights. BLAS is quicker for several outputs, and on one thread its bits do not vary."""

    def __init__(self, weights: Doubles) -> None:
        self._vectors, self._biases = padded(weights[:, :-1]), weights[:, -1].copy()

    def margins(self, rows: Rows) -> Doubles:
        if not isinstance(rows, SparseRows) and len(self._biases) >= _BLAS_OUTPUTS:
            return np.ascontiguousarray(rows @ self._vectors[:, : rows.shape[1]].T + self._biases)
        out = np.empty((row_count(rows), len(self._biases)))
        kernels.products.margins(rows, self._vectors, self._biases, out)
        return out

    def add_combination(self, rows: Rows, factors: Doubles, out: Doubles) -> None:
        if isinstance(rows, SparseRows) or len(self._biases) < _BLAS_OUTPUTS:
            add_combination(rows, factors, out)
        else:
            singles = np.where(np.abs(factors) < 1e-20, 0, factors).astype(np.float32)  # subnormals are slow
            out[:, :-1] += singles.T @ rows
            out[:, -1] += factors.sum(axis=0)


@packable
@dataclass(frozen=True, eq=False)
class Gradient(Scan):
    place: Place
    folds_scaling: bool

    @staticmethod
    def at(place: Place, has_missing: bool) -> "Gradient":
        """Where it is safe, the weights are unscaled once and the rows are not scaled at all."""
        scaling = place.view.scaling
        assert scaling is not None
        is_near = np.abs(scaling.shift * scaling.factor).max(initial=0) <= _FOLDED_SHIFT
        return Gradient(place, bool(is_near) and not has_missing)

    def run(self, source: Source) -> Steps[tuple[Doubles, Doubles]]:
        """The sums of the loss, of the smoothed loss and of the squared slope; and of the gradient."""
        place, view, weights = self.place, self.place.view, self.place.full_weights()
        scaling = view.scaling if self.folds_scaling else None
        if scaling:
            view, weights = replace(view, scaling=None), scaling.unscaled_weights(weights)
        products, sums, gradient = _Products(weights), np.zeros(3), np.zeros_like(weights)
        with place.objective.rule(len(weights)) as exact:
            smooth = exact.copy()
            smooth["smoothing"] = place.smoothing
            for batch in source.batches(view):
                z = products.margins(batch.rows)
                values, slopes, _ = evaluated(z, batch.y, smooth)
                sums[:2] += batch.weighted(values).sum()
                if place.smoothing:
                    sums[0] += batch.weighted(evaluated(z, batch.y, exact)[0] - values).sum()
                    sums[2] += batch.weighted(slopes * slopes).sum()
                products.add_combination(batch.rows, batch.weighted(slopes), gradient)
                yield
        gradient = scaling.scaled_sums(gradient) if scaling else gradient
        return sums, gradient.take(np.append(place.active, -1), axis=1)


@packable
@dataclass(frozen=True, eq=False)
class Curvatures:
    """Sums over `rows` rows of c × [x, 1], of c × [x, 1]², and of c × [x, 1]ᵀ [x, 1], for each output."""

    rows: float
    sums: Doubles
    squares: Doubles
    products: Doubles | None

    @staticmethod
    def mean(parts: "list[Curvatures]") -> "Curvatures":
        rows = sum(part.rows for part in parts)
        arrays = zip(*((part.sums, part.squares, part.products) for part in parts), strict=True)
        sums, squares, products = (None if a[0] is None else sum(a[1:], a[0]) / max(rows, 1) for a in arrays)
        return Curvatures(1, sums, squares, products)  # type: ignore[arg-type]


@packable
@dataclass(frozen=True, eq=False)
class Curvature(Scan):
    place: Place
    stride: int
    share: float
    """Of the rows that are read, about how many go into the products. 0 for the diagonal alone."""
    label_scale: float
    damping: float
    bend: float
    """The width of the loss's bend."""

    def run(self, source: Source) -> Steps[Curvatures]:
        place, weights = self.place, self.place.full_weights()
        products, size = _Products(weights), len(place.active) + 1
        rows, totals = 0.0, np.zeros(len(weights))
        powers = np.zeros((len(weights), place.objective.width, 2))
        precision = np.float64 if size <= DOUBLE_GRAM else np.float32
        grams = np.zeros((len(weights), size, size), precision) if self.share else None
        waiting: list[list[Doubles]] = [[] for _ in weights]
        with place.objective.rule(len(weights), smoothing=place.smoothing) as rule:
            for batch in source.batches(place.view, source.every(self.stride)):
                curvatures = batch.weighted(self._curvatures(products.margins(batch.rows), batch.y, rule))
                rows += batch.training_count
                totals += curvatures.sum(axis=0)
                _add_powers(batch.rows, curvatures, powers)
                if grams is not None:
                    self._add_products(batch.rows, curvatures, grams, waiting)
                yield
        for gram, rest in zip(() if grams is None else grams, waiting, strict=False):
            _flush(rest, gram)
        sums, squares = (np.c_[powers[:, place.active, power], totals] for power in (0, 1))
        return Curvatures(rows, sums, squares, grams)

    def _curvatures(self, z: Doubles, y: Doubles, rule: Rules) -> Doubles:
        if rule["loss"][0] == Loss.USER:
            reach = _SECANT * self.label_scale
            rise = evaluated(z + reach, y, rule)[1] - evaluated(z - reach, y, rule)[1]
            curvatures = np.maximum(rise, 0) / (2 * reach)
        else:
            curvatures = evaluated(z, y, rule)[2]
        if not self.damping:
            return curvatures
        # A row on a straight part of the loss is given curvature by its nearness to a bend.
        distances = np.abs(z - y[:, None] if self.place.view.target.purpose == "regressor" else np.abs(z) - 1)
        return curvatures + self.damping / (distances + self.bend)

    def _add_products(
        self, rows: Rows, curvatures: Doubles, grams: Doubles, waiting: list[list[Doubles]]
    ) -> None:
        """A row is sampled in proportion to what it adds to the trace, and weighted to make up for that."""
        place, norms = self.place, np.ones(len(curvatures))
        if self.share < 1:
            kernels.products.squared_norms(rows, norms)
        for column, gram, rest in zip(curvatures.T, grams, waiting, strict=True):
            chosen, factors = _sampled(column, column * (norms + 1), self.share)
            part = narrowed(take(rows, chosen), place.active, place.objective.width)
            if isinstance(part, SparseRows):
                half = np.zeros(gram.shape)
                kernels.products.add_outer_products(part, factors, half)
                gram += half + half.T
                continue
            rest.append(np.empty((len(part), len(gram)), gram.dtype))
            rest[-1][:, -1] = np.sqrt(factors)
            np.multiply(part, rest[-1][:, -1:], out=rest[-1][:, :-1])
            if sum(map(len, rest)) >= len(gram):  # a product of fewer rows is mostly overhead
                _flush(rest, gram)


def _flush(waiting: list[Doubles], gram: Doubles) -> None:
    if waiting:
        rows = np.concatenate(waiting) if len(waiting) > 1 else waiting[0]
        gram += rows.T @ rows
        waiting.clear()


def _add_powers(rows: Rows, curvatures: Doubles, powers: Doubles) -> None:
    if isinstance(rows, SparseRows) or len(powers) < _BLAS_OUTPUTS:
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
