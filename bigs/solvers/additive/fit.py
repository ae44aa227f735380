"""Fitting effects and their variances to a sample that is in memory.

The loss is taken as quadratic about the present margins. Variances follow Fellner and Schall's update (Wood and
Fasiolo, 2017), which climbs the marginal likelihood, and coefficients then descend the true loss.
"""

from collections.abc import Iterator

import numpy as np

from bigs.kernels.layout import Doubles, Rules, Singles
from bigs.losses.loss import Loss, evaluate
from bigs.solvers.additive.effects import Component, Effect, likeliest_ratio
from bigs.solvers.hessian import jittered_cholesky
from bigs.solvers.lbfgs import two_loop_direction
from bigs.solvers.scans import Batch

FAINT = 0.1
"""A shape whose signal-to-noise ratio is below this is left out: its penalty would all but remove it."""
LEAST_GAIN = 0.3
"""In log likelihood, for a component to be taken up."""
_MOST_SHAPES = 1_400
_GRAM_PRODUCTS, _GRAM_ROWS_PER_SHAPE = 8e9, 12
_CHUNK = 2_048
_UPDATES = 4


class AdditiveFit:
    def __init__(
        self, sample: Batch, loss: Loss, rule: Rules, biases: Doubles, is_class: bool, growth: float
    ) -> None:
        """`growth` is the training rows over the sample's."""
        self.sample, self.loss, self.growth = sample, loss, growth
        self._rule, self._is_class = rule.copy(), is_class
        self.effects: list[Effect] = []
        self.biases, self.outputs = biases.copy(), len(biases)
        self.free_outputs = self.outputs - loss.couples_outputs
        self.freedom = 1.0
        """The effective number of coefficients of an output."""
        self.z = sample.offset(np.tile(biases, (len(sample), 1)))
        self._linearise()

    def _linearise(self) -> None:
        """Set the residuals, the curvature that the outputs share, and the dispersion."""
        sample, loss, z = self.sample, self.loss, self.z
        if loss.kink is not None:  # a corner is rounded over the width of a typical residual
            width = 1.0 if self._is_class else float(np.median(np.abs(z[:, 0] - sample.y)))
            self._rule["smoothing"] = (
                max(width or float(np.abs(z[:, 0] - sample.y).mean()) or 1.0, loss.kink) / loss.max_slope
            )
        _, slopes, curvatures = evaluate(z, sample.y, self._rule)
        curvatures = loss.curvatures(z, sample.y, self._rule) if loss.is_users else curvatures
        own = curvatures.sum(axis=1, keepdims=True) / self.free_outputs
        # Where the loss is straight, a row has a slope and no curvature to check a step.
        own += (own.mean() or 1.0) * (1e-3 if loss.dispersion or loss.couples_outputs else 0.2)
        self.residuals, self.curvatures = -sample.weighted(slopes), sample.weighted(own)[:, 0]
        self.estimate_dispersion(self.residuals)

    def estimate_dispersion(self, residuals: Doubles) -> None:
        """The variance of a residual over its curvature. Classes have no more than their probabilities imply."""
        weights, total = self.sample.weights, self.curvatures.sum()
        if self.loss.link in ("logistic", "softmax"):
            self.dispersion = 1.0 if weights is None else float(weights @ self.curvatures / total)
            return
        unexplained = max(1 - self.freedom / len(self.z), 0.05)
        dispersion = float(np.vdot(residuals, residuals) / total / self.outputs / unexplained)
        self._first_dispersion: float = getattr(self, "_first_dispersion", dispersion or 1.0)
        self.dispersion = max(dispersion, 1e-10 * self._first_dispersion)

    # One effect at a time, against the others' residuals.

    def gain_of(self, effect: Effect, residuals: Doubles) -> float:
        """In log likelihood, from the best component of an effect that is not yet fitted."""
        by_cell = effect.sums(residuals)
        return max((self._likeliest(own, own.sums(by_cell))[1] for own in effect.components), default=0.0)

    def take_up(self, effect: Effect, residuals: Doubles) -> None:
        """Give a variance to each of its idle components that the residuals call for, and reduce them by its fit."""
        idle = [own for own in effect.components if not own.variance or own.shapes is None]
        if not idle:
            return
        by_cell, change = effect.sums(residuals), np.zeros((effect.cells, self.outputs))
        for own in idle:
            scores = own.sums(by_cell) + own.information[:, None] * own.coefficients
            ratio, gain = self._likeliest(own, scores)
            if gain > LEAST_GAIN or own.variance:
                own.variance = ratio * self.dispersion
                table = own.table(scores / (own.information + 1 / ratio)[:, None] - own.coefficients)
                if own is not idle[-1]:
                    by_cell -= effect.gram(self.curvatures) @ table
                change += table
        if change.any():
            effect.add_values(-change, residuals, self.curvatures)

    def replace(self, old: Effect, new: Effect, residuals: Doubles) -> None:
        """`residuals` are those without the old effect."""
        self.effects[self.effects.index(old)] = new
        by_cell = new.sums(residuals)
        self.take_up(new, residuals)
        for own in new.components:
            own.coefficients = (
                own.sums(by_cell)
                * (own.variance / (own.variance * own.information + self.dispersion))[:, None]
            )
        old.add_values(-old.table(), self.z)
        new.add_values(new.table(), self.z)
        self._linearise()

    def _likeliest(self, component: Component, scores: Doubles) -> tuple[float, float]:
        squares = np.square(scores).sum(axis=1) / self.dispersion
        ratio, gain = likeliest_ratio(component.information, squares, self.free_outputs)
        return float(ratio), float(gain)

    # All together.

    def refine(self) -> None:
        """Take up idle components, update all the variances, and descend."""
        residuals = self.residuals.copy()
        for effect in self.effects:
            if effect.components and (own := effect.components[0]).shapes is None:
                own.information = effect.sums(self.curvatures[:, None])[:, 0]
            self.take_up(effect, residuals)
            self.estimate_dispersion(residuals)
        self._joint = joint = _Joint(self)
        if joint.has_dropped:
            self.z = self.sample.offset(joint.margins(joint.coefficients))
            self._linearise()
            self.estimate_dispersion(residuals)
        joint.update_variances(self._gram(joint), -joint.sums(self.residuals))
        self.freedom = joint.freedom
        joint.store(self._descend(joint))
        self._linearise()

    def _gram_rows(self, joint: "_Joint") -> int:
        return min(len(self.z), max(int(_GRAM_PRODUCTS / joint.dense**2), _GRAM_ROWS_PER_SHAPE * joint.dense))

    def _gram(self, joint: "_Joint") -> Doubles:
        """The shapes' correlations may come from the first rows, but their sizes are those on all of them."""
        count, gram = self._gram_rows(joint), np.zeros((joint.dense, joint.dense))
        roots = np.sqrt(self.curvatures / self.curvatures.mean()).astype(np.float32)
        for rows, design in joint.designs(count):
            design *= roots[rows, None]
            gram += design.T @ design
        sizes = np.diagonal(gram).copy()
        if count == len(self.z):
            return gram * float(self.curvatures.mean())
        wanted = joint.information(self.curvatures)
        scales = np.sqrt(wanted / np.maximum(sizes, 1e-300))
        gram *= np.outer(scales, scales)
        np.fill_diagonal(gram, wanted)
        return gram

    def _descend(self, joint: "_Joint") -> Doubles:
        """A few steps of L-BFGS, of which the first is nearly Newton's."""
        u, penalties = joint.coefficients, joint.penalties[:, None]

        def cost_at(z: Doubles, coefficients: Doubles) -> tuple[float, Doubles]:
            values, slopes, _ = evaluate(z, self.sample.y, self._rule)
            return float(self.sample.weighted(values).sum() + (penalties * coefficients**2).sum() / 2), slopes

        cost, gradient = cost_at(self.z, u)[0], penalties * u - joint.sums(self.residuals)
        pairs: list[tuple[Doubles, Doubles]] = []
        for _ in range(6 if self.outputs == 1 and joint.dense == len(u) else 16):
            step = two_loop_direction(gradient, pairs, joint.solve)
            if (slope := float(np.vdot(step, gradient))) > -self.dispersion * max(joint.freedom / 200, 0.1):
                break
            change = joint.margins(step)
            for length in 0.5 ** np.arange(30):
                tried, slopes = cost_at(self.z + length * change, u + length * step)
                if tried < cost + 0.1 * length * slope:
                    break
            else:
                break
            u, self.z, cost = u + length * step, self.z + length * change, tried
            if self.loss.is_quadratic and self._gram_rows(joint) == len(self.z) and joint.dense == len(u):
                break
            gradient, before = penalties * u + joint.sums(self.sample.weighted(slopes)), gradient
            pairs.append((length * step, gradient - before))
        return u

    def left_out_margins(self) -> Doubles:
        """For the first rows, about the margin that a fit without each would give it (Rad and Maleki, 2020)."""
        joint = self._joint
        spreads = [
            np.square(design @ joint.root.T.astype(np.float32)).sum(axis=1, dtype=np.float64)
            for _, design in joint.designs(min(len(self.z), 2**15))
        ]
        variance = joint.with_sparse_variances(np.concatenate(spreads))
        rows = slice(len(variance))
        leverage = np.minimum(variance * self.curvatures[rows], 0.99)
        margins: Doubles = self.z[rows, 0] - self.residuals[rows, 0] * variance / (1 - leverage)
        return margins


class _Joint:
    """The coefficients that matter, in one array: the dense ones with the bias last, then large categories'."""

    def __init__(self, fit: AdditiveFit) -> None:
        self._fit = fit
        every = [(effect, own) for effect in fit.effects for own in effect.components]
        signals = [own.variance * own.information * fit.growth / fit.dispersion for _, own in every]
        ranked = np.sort(
            np.concatenate(
                [[0.0], *(s for s, (_, own) in zip(signals, every, strict=True) if own.shapes is not None)]
            )
        )
        least = max(FAINT, ranked[-_MOST_SHAPES] if len(ranked) > _MOST_SHAPES else 0)
        self.has_dropped = False
        self._dense: list[tuple[Effect, Component, int]] = []
        self._sparse: list[tuple[Effect, Component, int]] = []
        for (effect, own), signal in zip(every, signals, strict=True):
            count = (
                int((signal > least).sum()) if own.shapes is not None else len(signal) * (own.variance > 0)
            )
            self.has_dropped |= bool(own.coefficients[count:].any())
            own.coefficients[count:], own.variance = 0, own.variance * (count > 0)
            if count:
                (self._sparse if own.shapes is None else self._dense).append((effect, own, count))
        self.dense = sum(count for *_, count in self._dense) + 1
        self._tables: dict[Effect, tuple[int, Doubles]] = {}
        start = 0
        for effect, own, count in self._dense:
            assert own.shapes is not None
            first, before = self._tables.get(effect, (start, np.empty((effect.cells, 0))))
            self._tables[effect], start = (first, np.hstack([before, own.shapes[:, :count]])), start + count
        self._sparse_starts = np.cumsum([self.dense, *(count for *_, count in self._sparse)])
        dense, sparse = (
            [own.coefficients[:count] for _, own, count in part] for part in (self._dense, self._sparse)
        )
        self.coefficients = np.concatenate([*dense, fit.biases[None], *sparse])
        self.root, self.freedom = np.empty((0, 0)), 1.0

    @property
    def penalties(self) -> Doubles:
        dense, sparse = (
            [np.full(count, self._fit.dispersion / own.variance) for _, own, count in part]
            for part in (self._dense, self._sparse)
        )
        return np.concatenate([*dense, [0.0], *sparse])

    def margins(self, coefficients: Doubles) -> Doubles:
        z = np.tile(coefficients[self.dense - 1], (len(self._fit.z), 1))
        for effect, (start, shapes) in self._tables.items():
            effect.add_values(shapes @ coefficients[start : start + shapes.shape[1]], z)
        for (effect, _, count), start in zip(self._sparse, self._sparse_starts, strict=False):
            effect.add_values(coefficients[start : start + count], z)
        return z

    def sums(self, values: Doubles) -> Doubles:
        dense = [shapes.T @ effect.sums(values) for effect, (_, shapes) in self._tables.items()]
        return np.concatenate(
            [*dense, values.sum(axis=0)[None], *(own.sums(values) for own, *_ in self._sparse)]
        )

    def information(self, curvatures: Doubles) -> Doubles:
        own = [
            ((effect.gram(curvatures) @ shapes) * shapes).sum(axis=0)
            for effect, (_, shapes) in self._tables.items()
        ]
        return np.concatenate([*own, [curvatures.sum()]])

    def designs(self, count: int) -> Iterator[tuple[slice, Singles]]:
        """The first rows' values of the dense shapes, a few rows at a time."""
        tables = [
            (effect, start, np.ascontiguousarray(shapes, np.float32))
            for effect, (start, shapes) in self._tables.items()
        ]
        room = np.empty((min(_CHUNK, count), self.dense), np.float32)
        for first in range(0, count, _CHUNK):
            rows = slice(first, min(first + _CHUNK, count))
            design = room[: rows.stop - first]
            for effect, start, shapes in tables:
                effect.fill_columns(rows, shapes, start, design)
            design[:, -1] = 1
            yield rows, design

    def update_variances(self, gram: Doubles, gradient: Doubles) -> None:
        fit, u = self._fit, self.coefficients[: self.dense]
        owners = np.repeat(np.arange(len(self._dense)), [count for *_, count in self._dense]).astype(np.intp)
        for update in range(_UPDATES + 1):
            penalties = self.penalties[: self.dense]
            self.root = _inverse_root(gram + np.diag(penalties))
            freedoms = np.clip(1 - penalties * np.square(self.root).sum(axis=0), 1e-6, 1)
            if update == _UPDATES:
                break
            best = u - self.root.T @ (self.root @ (gradient[: self.dense] + penalties[:, None] * u))
            sizes = np.bincount(owners, np.square(best[:-1]).sum(axis=1)) / fit.free_outputs
            for (_, own, _), wanted in zip(
                self._dense, sizes / np.bincount(owners, freedoms[:-1]), strict=True
            ):
                own.variance = float(np.clip(wanted, own.variance / 30, own.variance * 30))
        self.freedom = float(freedoms.sum() + (self._sparse_information / self._sparse_diagonal).sum())

    @property
    def _sparse_information(self) -> Doubles:
        return np.concatenate([[], *(own.information for _, own, _ in self._sparse)])

    @property
    def _sparse_diagonal(self) -> Doubles:
        return self._sparse_information + self.penalties[self.dense :]

    def solve(self, gradient: Doubles) -> Doubles:
        dense = self.root.T @ (self.root @ gradient[: self.dense])
        return np.concatenate([dense, gradient[self.dense :] / self._sparse_diagonal[:, None]])

    def with_sparse_variances(self, variances: Doubles) -> Doubles:
        """Those of the first rows' margins, over the dispersion."""
        total, inverse = np.zeros((len(self._fit.z), 1)), 1 / self._sparse_diagonal[:, None]
        for (effect, _, count), start in zip(self._sparse, self._sparse_starts - self.dense, strict=False):
            effect.add_values(inverse[start : start + count], total)
        return variances + total[: len(variances), 0]

    def store(self, coefficients: Doubles) -> None:
        start = 0
        for part in (self._dense, self._sparse):
            for _, own, count in part:
                own.coefficients[:count], start = coefficients[start : start + count], start + count
            start += 1
        self._fit.biases = coefficients[self.dense - 1]


def _inverse_root(matrix: Doubles) -> Doubles:
    """L⁻¹ for the Cholesky factor L. Rounding in float32 can leave the matrix a little short of definite."""
    scales = 1 / np.sqrt(np.diagonal(matrix))
    unit = matrix * scales * scales[:, None]
    factor = jittered_cholesky(unit, np.ones(len(unit)), 1e-7)
    return _inverse_of_lower(factor) * scales


def _inverse_of_lower(lower: Doubles) -> Doubles:
    """By halves, which is several times quicker than NumPy's general inverse."""
    if (half := len(lower) // 2) < 32:
        return np.linalg.inv(lower).astype(np.float64, copy=False)
    inverse = np.zeros_like(lower)
    inverse[:half, :half], inverse[half:, half:] = map(
        _inverse_of_lower, (lower[:half, :half], lower[half:, half:])
    )
    inverse[half:, :half] = -inverse[half:, half:] @ (lower[half:, :half] @ inverse[:half, :half])
    return inverse
